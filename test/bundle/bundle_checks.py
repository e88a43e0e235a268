"""Checks programs against the CPU target's results, several at a time."""

from __future__ import annotations

import concurrent.futures
import functools
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bundle_data import Array, checking_flags, decode
from bundle_session import BUNDLE, Failure, Record, Session
from tctest.compare import mismatch


def _require_match(got: Array, want: Array, error: Array, against: str) -> None:
    if fault := mismatch(got, want, error):
        raise Failure(f"against {against}: {fault}")


def _check_case(
    session: Session, target: str, wrapper: Sequence[str], case: Record, folder: Path
) -> None:
    """A case brings its inputs, and NumPy's results with a bound for each element."""
    arrays = np.load(BUNDLE / f"cases/{case['name']}.npz")
    flags = [f"--function={case['name']}"]
    for i, tensor_type in enumerate(case["inputs"]):
        arrays[f"input{i}"].tofile(folder / f"input{i}.bin")
        flags.append(f"--input={tensor_type}=@{folder}/input{i}.bin")

    def results(side: str, on: str, under: Sequence[str]) -> list[Array]:
        outputs = {folder / f"{side}{i}.bin": x for i, x in enumerate(case["results"])}
        named = [f"--output=@{path}" for path in outputs]
        session.tc_run(case["name"], on, flags + named, under)
        return [decode(path.read_bytes(), x) for path, x in outputs.items()]

    wanted = results("want", session.reference, ())
    for i, got in enumerate(results("got", target, wrapper)):
        exact, error = arrays[f"exact{i}"], arrays[f"error{i}"]
        on_cpu = wanted[i].reshape(exact.shape).astype(exact.dtype)
        _require_match(got.reshape(exact.shape), exact, error, "NumPy")
        # Each of the two may be off by the bound.
        _require_match(got.reshape(exact.shape), on_cpu, 2 * error, session.reference)


def _check(session: Session, target: str, wrapper: Sequence[str], what: Record) -> None:
    under = f" under {Path(wrapper[0]).name}" if wrapper else ""
    with (
        session.check(f"{target} {what['name']}{under} ({what['summary']})"),
        tempfile.TemporaryDirectory(dir=session.scratch) as folder,
    ):
        if "atol" in what:
            flags = checking_flags(session, what, Path(folder))
            session.tc_run(what["name"], target, flags, wrapper)
        else:
            _check_case(session, target, wrapper, what, Path(folder))


def check_all(
    session: Session, target: str, checks: list[Record], wrapper: Sequence[str] = ()
) -> None:
    before = session.tally.copy()
    with concurrent.futures.ThreadPoolExecutor(session.jobs) as pool:
        list(pool.map(functools.partial(_check, session, target, wrapper), checks))
    counts = session.tally - before
    late = f", {counts['late']} not reached in time" if counts["late"] else ""
    print(f"{counts['passed']} of {len(checks)} programs are right{late}.", flush=True)


def find_sanitizer() -> list[str]:
    """The command to run tc-run under; empty where it is not installed."""
    homes = [os.environ.get("CUDA_HOME", "/usr/local/cuda"), "/usr/local/cuda"]
    folders = [os.environ.get("PATH", os.defpath), *(f"{x}/bin" for x in homes)]
    program = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    # A refused cubin is an error of the API, after which the runtime loads PTX.
    flags = ["--tool", "memcheck", "--error-exitcode", "9", "--report-api-errors", "no"]
    return [program, *flags] if program else []
