#!/usr/bin/env python3
"""Checks this bundle's kernels against the CPU target's results, and times them.

It needs Python, NumPy and a GPU driver. PyTorch is timed too, and NVIDIA's
compute-sanitizer is run, where they are installed.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bundle_checks import check_all, find_sanitizer
from bundle_session import BUNDLE, Failure, Record, Session, is_gpu
from bundle_timing import print_timings, time_peers, time_problem

# By when each part must end, as a share of the whole time. So kernels that hang in one
# part leave time for the others, and a part that ends early gives its time away.
FIRST_CHECKS, PEER, TIMING, SANITIZER, OTHER_CHECKS = 0.3, 0.45, 0.78, 0.92, 1.0


def refusal(session: Session, target: str, wrapper: Sequence[str] = ()) -> str:
    """This module has no kernel, so only the machine can be at fault."""
    try:
        session.tc_run("copy", target, ["--input=16xi8=1"], wrapper)
    except Failure as failure:
        return str(failure)
    return ""


def runnable(session: Session, targets: list[str]) -> list[str]:
    reasons = {target: refusal(session, target) for target in targets}
    for target, reason in reasons.items():
        if reason:
            print(f"{target} does not run here: {reason}")
    return [target for target in targets if not reasons[target]]


def time_problems(
    session: Session, targets: list[str], problems: list[Record], peers: Record
) -> list[Record]:
    rows = []
    for done, problem in enumerate(problems):
        now = time.monotonic()
        # The first problems are the largest, and may take more than their share.
        share = 1.5 * (session.deadline - now) / (len(problems) - done + 1)
        peer = peers.get(problem["name"], {})
        rows += time_problem(session, targets, problem, peer, now + share)
    for target in targets:
        print(f"\n## {target}: times")
        print_timings([row for row in rows if row["target"] == target])
    return rows


def sanitize(session: Session, target: str, checks: list[Record]) -> None:
    print(f"\n## {target}: checks under compute-sanitizer\n", flush=True)
    sanitizer = find_sanitizer()
    reason = refusal(session, target, sanitizer) if sanitizer else "it is not installed"
    if reason:
        print(f"Skipped: {reason}")
    else:
        check_all(session, target, checks, sanitizer)


def run(
    session: Session, targets: list[str], manifest: Record, options: argparse.Namespace
) -> None:
    """The first target is the one that suits the machine best, and gets the most."""
    end, seconds = session.deadline, float(options.seconds)

    def allow(share: float) -> float:
        session.deadline = end - (1 - share) * seconds
        return session.deadline - time.monotonic()

    def check(target: str) -> None:
        print(f"\n## {target}: checks\n", flush=True)
        check_all(session, target, manifest["checks"])

    allow(FIRST_CHECKS)
    check(targets[0])
    if manifest["problems"]:
        print("\n## Timing\n", flush=True)
        peers = time_peers(targets[0], allow(PEER)) if options.pytorch else {}
        allow(TIMING)
        rows = time_problems(session, targets, manifest["problems"], peers)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))
    allow(SANITIZER)
    if targets[0].startswith("cuda"):
        sanitize(session, targets[0], manifest["checks"])
    allow(OTHER_CHECKS)
    for target in targets[1:]:
        check(target)


def keep_cuda_warm() -> None:
    """Each call starts the driver. That takes seconds where it sees many devices, or
    has no other client and so must wake the GPU."""
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuInit(0)


def parse_options(targets: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    gpus = list(filter(is_gpu, targets))
    help_ = "by default each GPU target that runs here; the first is tuned"
    add("--targets", nargs="+", choices=targets, default=gpus, help=help_)
    add("--seconds", type=float, default=450, help="for the whole run")
    add("--call-seconds", type=float, default=20, help="after which a call has hung")
    add("--jobs", type=int, default=min(8, len(os.sched_getaffinity(0))))
    add("--no-pytorch", dest="pytorch", action="store_false")
    add("--json", type=Path, help="a file for every time that was measured")
    return parser.parse_args()


def main() -> int:
    manifest = json.loads((BUNDLE / "manifest.json").read_text())
    options = parse_options(manifest["targets"])
    if any(target.startswith("cuda") for target in options.targets):
        keep_cuda_warm()
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(
            scratch=Path(scratch),
            reference=manifest["reference"],
            call_seconds=options.call_seconds,
            deadline=time.monotonic() + options.seconds,
            jobs=options.jobs,
        )
        targets = runnable(session, options.targets)
        if not targets or not runnable(session, [session.reference]):
            print("error: no chosen target runs on this machine", file=sys.stderr)
            return 1
        run(session, targets, manifest, options)
    tally = session.tally
    if tally["late"]:
        print(f"\n{tally['late']} were not reached in time, and count as failed.")
    print(f"\n{tally['passed']} passed, {tally['failed'] + tally['late']} failed")
    return 1 if tally["failed"] or tally["late"] else 0


if __name__ == "__main__":
    sys.exit(main())
