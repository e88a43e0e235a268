#!/usr/bin/env python3
"""Checks this bundle's kernels against NumPy, and times its matmuls.

It needs Python, NumPy and a GPU driver. PyTorch is timed too, if installed.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import importlib
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tctest.compare import mismatch

Array = npt.NDArray[Any]
Record = dict[str, Any]

BUNDLE = Path(__file__).resolve().parent
CALL_SECONDS = 60
CHECKED_ROWS = 256
UNIT_ROUNDOFF = {"f16": 2.0**-11, "bf16": 2.0**-8, "f32": 0.0, "i32": 0.0}
TORCH_TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "i8": "int8"}


class Failure(Exception):
    pass


def storage_type(element: str) -> np.dtype[Any]:
    if element == "bf16":
        return np.dtype(np.uint16)
    return np.dtype(f"{element[0]}{int(element[1:]) // 8}")


def encode(values: Array, element: str) -> bytes:
    """The values must be ones that the type holds exactly."""
    if element == "bf16":
        values = values.astype(np.float32).view(np.uint32) >> 16
    return values.astype(storage_type(element)).tobytes()


def decode(data: bytes, element: str) -> Array:
    stored = np.frombuffer(data, storage_type(element))
    if element == "bf16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored


class Session:
    """Calls tc-run, and counts the checks."""

    def __init__(self, scratch: Path, seconds: float) -> None:
        self.tally = collections.Counter(passed=0, failed=0)
        self._scratch = scratch
        self._deadline = time.monotonic() + seconds

    @contextlib.contextmanager
    def check(self, description: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            print(f"FAILED {description}\n  {failure}", flush=True)
            self.tally["failed"] += 1
        else:
            self.tally["passed"] += 1

    def require_time(self) -> float:
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise Failure("not run: out of time")
        return seconds

    def tc_run(self, module: str, target: str, flags: list[str]) -> str:
        path = BUNDLE / f"modules/{module}-{target.replace(':', '-')}.tcm"
        device = f"--device={target.partition(':')[0]}"
        command = [str(BUNDLE / "bin/tc-run"), str(path), device, *flags]
        seconds = min(CALL_SECONDS, self.require_time())
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"no answer in {seconds:.0f} s") from None
        if done.returncode != 0:
            raise Failure(f"exit status {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def call_flags(self, function: str, inputs: list[tuple[str, bytes]]) -> list[str]:
        flags = [f"--function={function}"]
        for i, (tensor_type, data) in enumerate(inputs):
            path = self._scratch / f"input{i}.bin"
            path.write_bytes(data)
            flags.append(f"--input={tensor_type}=@{path}")
        return flags

    def results(
        self, module: str, target: str, flags: list[str], elements: list[str]
    ) -> Iterator[Array]:
        outputs = {self._scratch / f"result{i}.bin": x for i, x in enumerate(elements)}
        self.tc_run(module, target, flags + [f"--output=@{x}" for x in outputs])
        for path, element in outputs.items():
            yield decode(path.read_bytes(), element)
            path.unlink()


def require_match(got: Array, exact: Array, error: Array) -> None:
    if fault := mismatch(got.reshape(exact.shape), exact, error):
        raise Failure(fault)


def check_case(session: Session, target: str, case: Record) -> None:
    arrays = np.load(BUNDLE / f"cases/{case['name']}.npz")
    inputs = [(x, arrays[f"input{i}"].tobytes()) for i, x in enumerate(case["inputs"])]
    flags = session.call_flags(case["name"], inputs)
    for i, got in enumerate(session.results("cases", target, flags, case["results"])):
        require_match(got, arrays[f"exact{i}"], arrays[f"error{i}"])


def make_factors(matmul: Record) -> list[Array]:
    """Floats are multiples of 1/32, so their products sum exactly in f32."""
    m, n, k = matmul["shape"]
    limit, scale = (127, 1) if matmul["element"] == "i8" else (32, 1 / 32)
    generator = np.random.default_rng(0)
    return [
        generator.integers(-limit, limit + 1, shape).astype(np.float32) * scale
        for shape in [(m, k), (k, n)]
    ]


def check_and_time(
    session: Session, target: str, matmul: Record, factors: list[Array]
) -> float:
    """Returns milliseconds. Checks rows from all over the result."""
    a, b = factors
    element, result_element = matmul["element"], matmul["result_element"]
    inputs = [(f"{len(x)}x{x.shape[1]}x{element}", encode(x, element)) for x in factors]
    flags = session.call_flags(matmul["name"], inputs)
    (got,) = session.results("matmuls", target, flags, [result_element])
    rows = np.unique(np.linspace(0, len(a) - 1, CHECKED_ROWS).astype(int))
    exact = a[rows].astype(np.float64) @ b
    error = UNIT_ROUNDOFF[result_element] * np.abs(exact)
    require_match(got.reshape(len(a), -1)[rows], exact, error)
    timing = session.tc_run("matmuls", target, [*flags, "--benchmark", "--json"])
    return float(json.loads(timing)["median_ms"])


def import_torch() -> Any:
    """None without a PyTorch that sees a GPU."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


def time_torch(torch: Any, element: str, factors: list[Array]) -> float | None:
    """Times a launch and the wait for it, as tc-run does. None if unsupported."""
    torch.backends.cuda.matmul.allow_tf32 = False
    dtype = getattr(torch, TORCH_TYPES[element])
    multiply = torch._int_mm if element == "i8" else torch.mm
    times = []
    try:
        a, b = (torch.from_numpy(x).to("cuda", dtype) for x in factors)
        out = multiply(a, b)
        for _ in range(60):
            start = time.perf_counter()
            multiply(a, b, out=out)
            torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
    except RuntimeError:
        return None
    return 1e3 * statistics.median(times[10:])


def time_matmuls(session: Session, target: str, matmuls: list[Record]) -> None:
    torch = import_torch() if is_gpu(target) else None
    print("\n| MxNxK | type | tc ms | tc TOP/s | PyTorch ms | tc / PyTorch speed |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for matmul in matmuls:
        with session.check(f"{target} {matmul['name']}"):
            session.require_time()
            shape, element = matmul["shape"], matmul["element"]
            factors = make_factors(matmul)
            ours = check_and_time(session, target, matmul, factors)
            theirs = torch and time_torch(torch, element, factors)
            rate = 2 * math.prod(shape) / ours / 1e9
            peer = f"{theirs:.4f} | {theirs / ours:.2f}" if theirs else "- | -"
            row = f"{'x'.join(map(str, shape))} | {element} | {ours:.4f} | {rate:.3g}"
            print(f"| {row} | {peer} |", flush=True)


def is_gpu(target: str) -> bool:
    return target.startswith(("cuda", "rocm"))


def runs_here(session: Session, target: str) -> bool:
    try:
        session.tc_run("probe", target, ["--input=random"])
    except Failure as failure:
        print(f"{target} does not run here: {failure}")
        return False
    return True


def main() -> int:
    manifest = json.loads((BUNDLE / "manifest.json").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--targets",
        nargs="+",
        choices=manifest["targets"],
        default=list(filter(is_gpu, manifest["targets"])),
        help="default: each GPU target that runs here",
    )
    parser.add_argument(
        "--seconds", type=float, default=450, help="what is not done by then fails"
    )
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        session = Session(Path(scratch), options.seconds)
        targets = [target for target in options.targets if runs_here(session, target)]
        if not targets:
            print("error: no chosen target runs on this machine", file=sys.stderr)
            return 1
        for target in targets:
            print(f"\n## {target}\n\nChecking {len(manifest['cases'])} programs.")
            for case in manifest["cases"]:
                with session.check(f"{target} {case['name']} ({case['summary']})"):
                    check_case(session, target, case)
            time_matmuls(session, target, manifest["matmuls"])
    print("\n{passed} passed, {failed} failed".format_map(session.tally))
    return 1 if session.tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
