"""Checks and times each benchmark problem in each of its configs."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bundle_data import checking_flags, decode, sample_positions, split_type
from bundle_session import BUNDLE, Hang, Record, Session, is_gpu, run_program

# More than any GPU's caches. Overwriting it takes longer than launching does.
FLUSH_MEBIBYTES = 256
# With fewer than this to a byte, a problem is bound by memory on any GPU.
_FLOPS_PER_BYTE = 32
_HANGS_PER_PROBLEM = 2


def time_peers(target: str, seconds: float) -> dict[str, Record]:
    """PyTorch's figures by problem, as far as it gets."""
    device = "cuda" if is_gpu(target) else "cpu"
    command = [sys.executable, str(BUNDLE / "bundle_peer.py"), device]
    status, output = run_program(command, seconds)
    lines = output.splitlines()
    records = [json.loads(x) for x in lines if x.startswith("{") and x.endswith("}")]
    if status is None:
        print(f"PyTorch did not finish in {seconds:.0f} s.")
    elif status != 0:
        print(f"PyTorch is left out: {lines[-1] if lines else status}")
    for record in records:
        if "version" in record:
            print(f"PyTorch {record['version']}, on {record['device']}")
    return {record["name"]: record for record in records if "name" in record}


def _milliseconds(session: Session, name: str, target: str, flags: list[str]) -> float:
    clock = [f"--device-clock={FLUSH_MEBIBYTES if is_gpu(target) else 0}"]
    flags = [*flags, "--benchmark", "--json", *clock * (not target.startswith("cpu"))]
    output = session.tc_run(name, target, flags)
    (line,) = (x for x in output.splitlines() if x.startswith('{"median_ms"'))
    return float(json.loads(line)["median_ms"])


def _time_configs(
    session: Session, target: str, problem: Record, flags: list[str], until: float
) -> list[Record]:
    """The cost model's config comes first, and runs even after `until`."""
    timed: list[Record] = []
    hangs = 0
    for variant in problem["variants"][target]:
        if timed and (time.monotonic() > until or hangs == _HANGS_PER_PROBLEM):
            break
        timed.append({"config": variant["config"]})
        with session.check(f"{target} {problem['name']} ({variant['config']})"):
            try:
                timed[-1]["ms"] = _milliseconds(session, variant["name"], target, flags)
            except Hang:
                hangs += 1
                raise
    return timed


def _agreeing_peers(problem: Record, peer: Record, want: Path) -> dict[str, float]:
    """Leaves out a way that computes something else. PyTorch states no bounds."""
    values = decode(want.read_bytes(), split_type(problem["results"][0])[1])
    samples = values[sample_positions(len(values))]
    slack = np.abs(samples).max() / 32
    agreeing = {}
    for way, figures in peer.get("ways", {}).items():
        if "error" in figures:
            print(f"PyTorch's {way} cannot run {problem['name']}: {figures['error']}")
        elif np.abs(samples - figures["samples"]).max() <= slack:
            agreeing[way] = figures["ms"]
        else:
            print(f"PyTorch's {way} gives other results for {problem['name']}.")
    return agreeing


def time_problem(
    session: Session, targets: list[str], problem: Record, peer: Record, until: float
) -> list[Record]:
    """A row for each target. Only the first has its candidate configs tried."""
    rows = [{"target": x, "name": problem["name"], "configs": []} for x in targets]
    with (
        session.check(f"{problem['name']}, preparing"),
        tempfile.TemporaryDirectory(dir=session.scratch) as folder,
    ):
        flags = checking_flags(session, problem, Path(folder))
        peers = _agreeing_peers(problem, peer, Path(folder, "want0.bin"))
        for i, row in enumerate(rows):
            limit = 0 if i else until
            row["configs"] = _time_configs(session, targets[i], problem, flags, limit)
            row["untried"] = len(problem["variants"][targets[i]]) - len(row["configs"])
            row |= {"flops": problem["flops"], "bytes": problem["bytes"]}
            row["peers"] = peers
        if problem["flops"] < _FLOPS_PER_BYTE * problem["bytes"]:
            source = [f"--input={problem['bytes'] // 2}xi8=1"]
            copy_ms = _milliseconds(session, "copy", targets[0], source)
            for row in rows:
                row["copy_ms"] = copy_ms
    return rows


def _speed(theirs: float | None, ours: float | None) -> str:
    return f"{theirs / ours:.2f}" if theirs and ours else "-"


def _micros(ms: float | None) -> str:
    return f"{1e3 * ms:.1f}" if ms else "-"


def _print_table(header: list[str], lines: list[list[str]]) -> None:
    print()
    for cells in [header, ["---"] * len(header), *lines]:
        print(f"| {' | '.join(cells)} |")


def _summary(row: Record) -> list[str]:
    chosen = row["configs"][0].get("ms") if row["configs"] else None
    best = min((x["ms"] for x in row["configs"] if "ms" in x), default=None)
    peers, copy_ms = row.get("peers", {}), row.get("copy_ms")
    way = min(peers, key=peers.get, default="-")
    rate = "-"
    if chosen and copy_ms:
        rate = f"{row['bytes'] / chosen / 1e6:.4g} GB/s"
    elif chosen:
        rate = f"{row['flops'] / chosen / 1e9:.3g} TFLOP/s"
    return [
        *(row["name"], _micros(chosen), rate, _micros(peers.get(way)), way),
        *(_speed(peers.get(way), chosen), _speed(peers.get(way), best)),
        *(_speed(copy_ms, chosen), _speed(copy_ms, best)),
    ]


def _rankings(row: Record) -> list[list[str]]:
    chosen = row["configs"][0]
    ranked = sorted(row["configs"], key=lambda x: x.get("ms", np.inf))
    lines = []
    for place, each in enumerate(ranked):
        marks = ["fastest"] * (place == 0 and "ms" in each)
        marks += ["cost model"] * (each is chosen) + ["failed"] * ("ms" not in each)
        speed = _speed(chosen.get("ms"), each.get("ms"))
        cells = [_micros(each.get("ms")), speed, ", ".join(marks), each["config"]]
        lines.append(["" if place else row["name"], *cells])
    if row["untried"]:
        lines.append(["", "-", "-", "not tried", f"{row['untried']} more"])
    return lines


def print_timings(rows: list[Record]) -> None:
    """Of one target. A ratio above 1 means that tc is the faster."""
    header = ["problem", "tc us", "rate", "PyTorch us", "by", "speed / PyTorch"]
    header += ["best config", "speed / copy", "best config"]
    _print_table(header, list(map(_summary, rows)))
    raced = [row for row in rows if len(row["configs"]) > 1]
    if raced:
        header = ["problem", "us", "speed / cost model's", "", "config"]
        _print_table(header, [line for row in raced for line in _rankings(row)])
