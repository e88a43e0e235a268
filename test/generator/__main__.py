"""Checks random programs against NumPy, and shrinks those that fail."""

import argparse
import collections
import concurrent.futures
import functools
import os
import sys
import time
from pathlib import Path

from generator import campaign
from generator.campaign import Failure
from tctest.tools import SIM_TARGETS


def parse_options() -> argparse.Namespace:
    targets = [*campaign.CPU_TARGETS, *SIM_TARGETS, *campaign.ASSEMBLED_TARGETS]
    parser = argparse.ArgumentParser(
        prog="python -m generator",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add(
        "--seed",
        type=int,
        default=0,
        help="of the first program; the next has the next",
    )
    add("--count", type=int, default=10000, help="how many programs")
    add(
        "--gpu-count", type=int, default=1000, help="how many of them go to GPU targets"
    )
    add(
        "--targets",
        nargs="+",
        default=targets,
        help="cuda and rocm are only assembled; an AArch64 CPU runs under qemu",
    )
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes")
    add("--shrink", type=int, default=5, help="how many of the failures")
    add("--shrink-seconds", type=float, default=30, help="for each")
    add("--failures", type=Path, default=campaign.FAILURES, help="where they are kept")
    options = parser.parse_args()
    if options.seed < 0 or min(options.count, options.jobs) < 1:
        parser.error(
            "--seed must not be negative, and --count and --jobs must be positive"
        )
    return options


def plan(options: argparse.Namespace) -> list[tuple[range, list[str]]]:
    """The seeds and the targets of each job."""
    seeds = range(options.seed, options.seed + options.count)
    cpus = [target for target in options.targets if target.startswith("cpu")]
    parts = [
        (seeds[: options.gpu_count], options.targets),
        (seeds[options.gpu_count :], cpus),
    ]
    return [
        (x, targets)
        for part, targets in parts
        if targets
        for x in campaign.batches(part)
    ]


def main() -> int:
    options, start = parse_options(), time.monotonic()
    jobs, failures = plan(options), list[Failure]()
    with concurrent.futures.ProcessPoolExecutor(options.jobs) as pool:
        for found in pool.map(campaign.check_seeds, *zip(*jobs, strict=True)):
            failures += found
            for failure in found:
                print(failure, flush=True)
        seconds = time.monotonic() - start
        # A program that fails on several targets most likely shows one fault.
        chosen = list({x.seed: x for x in reversed(failures)}.values())[::-1][
            : options.shrink
        ]
        shrink = functools.partial(
            Failure.shrink, seconds=options.shrink_seconds, folder=options.failures
        )
        for failure, path in zip(chosen, pool.map(shrink, chosen), strict=True):
            print(f"seed {failure.seed} is shrunk to {path}")
    totals = collections.Counter(
        x for seeds, targets in jobs for x in targets for _ in seeds
    )
    failed = collections.Counter(x.target.spelling for x in failures)
    for target, total in totals.items():
        print(f"{target}: {total - failed[target]} passed, {failed[target]} failed")
    print(f"Checking took {seconds:.0f} s.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
