"""Times tc's CPU matmuls beside ONNX Runtime's and NumPy's, as Markdown.

docs/testing.md describes the method.
"""

import argparse
import dataclasses
import functools
import importlib.metadata
import itertools
import math
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import threadpoolctl

import contenders
import racing
from contenders import Problem
from racing import Contender, positive, print_row, speedup, spell
from tctest import reference
from tctest.reference import Bounded
from tctest.tensors import Array, Shape
from tctest.tools import call

SHAPES = ["1024x1024x1024", "128x3072x768", "1x4096x4096", "197x768x768", "10x64x128"]

SetUp = Callable[[Problem], Contender]
LIBRARIES: dict[str, SetUp] = {
    "tc": contenders.tc,
    "ONNX Runtime": contenders.onnx_runtime,
    "NumPy": contenders.numpy,
}


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    set_up: SetUp
    problem: Problem
    want: Bounded

    def check(self, got: Sequence[Array]) -> str:
        return self.want.mismatch(got[0])


def measure_peak(threads: int) -> tuple[float, str]:
    """GFLOP/s, and the instruction set."""
    rate, instructions = call("fma-peak", str(threads)).stdout.split()
    return float(rate), instructions


def race(entries: Sequence[Entry], rounds: int) -> tuple[list[Array], float]:
    """Each entry's seconds for a call in each round, and the rounds' FMA peak."""
    peaks = []
    with racing.workers(len(entries)) as workers:
        for entry, worker in zip(entries, workers, strict=True):
            try:
                worker.enter(
                    functools.partial(entry.set_up, entry.problem), entry.check
                )
            except racing.Failure as failure:
                sys.exit(f"error: {entry.name}: {failure}")
        contest = racing.Race(workers)
        for _ in range(rounds):
            contest.run_round()
            peaks.append(measure_peak(entries[0].problem.threads)[0])
    return contest.seconds(), statistics.median(peaks)


def make_data(shape: Shape, element: str) -> tuple[Array, Array, Bounded]:
    m, n, k = shape
    generator = np.random.default_rng(0)
    shapes = [(m, k), (k, n)]
    if element == "i8":
        a, b = (generator.integers(-128, 128, each, np.int8) for each in shapes)
        return a, b, Bounded.of((a.astype(np.float64) @ b).astype(np.int32))
    a, b = (generator.uniform(-1, 1, each).astype(np.float32) for each in shapes)
    return a, b, reference.matmul(Bounded.of(a), Bounded.of(b))


def make_entries(
    libraries: Sequence[str], shape: Shape, element: str, threads: int, weights: str
) -> list[Entry]:
    a, b, want = make_data(shape, element)
    problem = Problem(a, b, want.type, threads, weights == "constant")
    return [Entry(name, LIBRARIES[name], problem, want) for name in libraries]


def print_heading(*figures: str) -> None:
    print_row("MxNxK", "threads", "weights", *figures)
    print_row("---", "---:", "---", *["---:"] * len(figures))


def giga_ops(shape: Shape, seconds: Sequence[Array]) -> list[float]:
    return [2 * math.prod(shape) / float(np.median(each)) / 1e9 for each in seconds]


def compare_with_peers(options: argparse.Namespace) -> None:
    print("\nf32, in GFLOP/s:\n")
    print_heading(*LIBRARIES, "tc / faster peer", "FMA peak", "tc / peak")
    ratios = []
    for shape, threads, weights in itertools.product(
        options.shapes, options.threads, options.weights
    ):
        entries = make_entries([*LIBRARIES], shape, "f32", threads, weights)
        seconds, peak = race(entries, options.rounds)
        rates = giga_ops(shape, seconds)
        ratios.append(min(speedup(seconds[0], peer) for peer in seconds[1:]))
        figures = [f"{rate:.1f}" for rate in rates]
        figures += [f"{ratios[-1]:.2f}", f"{peak:.1f}", f"{rates[0] / peak:.0%}"]
        print_row(spell(shape), threads, weights, *figures)
    mean = statistics.geometric_mean(ratios)
    print(f"\ntc / faster peer: geometric mean {mean:.2f}, lowest {min(ratios):.2f}.")


def report_call_overhead(options: argparse.Namespace) -> None:
    entries = make_entries([*LIBRARIES], (1, 1, 1), "f32", 1, "constant")
    seconds, _ = race(entries, min(options.rounds, 5))
    costs = (
        f"{np.median(x) * 1e6:.1f} µs in {e.name}"
        for e, x in zip(entries, seconds, strict=True)
    )
    print(
        "\nEvery time includes one call from Python. A 1x1x1 matmul, which is "
        f"only that, takes {', '.join(costs)}."
    )


def compare_i8_with_f32(options: argparse.Namespace) -> None:
    flags = set(Path("/proc/cpuinfo").read_text().split())
    vnni = "has" if flags & {"avx512_vnni", "avx_vnni"} else "lacks"
    print(f"\ntc's i8 (checked exact) and f32, in GOP/s. This CPU {vnni} VNNI.\n")
    print_heading("i8", "f32", "i8 / f32")
    shape = options.shapes[0]
    for threads, weights in itertools.product(options.threads, options.weights):
        entries = [
            *make_entries(["tc"], shape, "i8", threads, weights),
            *make_entries(["tc"], shape, "f32", threads, weights),
        ]
        seconds, _ = race(entries, options.rounds)
        i8, f32 = giga_ops(shape, seconds)
        figures = [f"{i8:.1f}", f"{f32:.1f}", f"{speedup(*seconds):.2f}"]
        print_row(spell(shape), threads, weights, *figures)


def describe_machine() -> None:
    libraries = ", ".join(
        f"{library['internal_api']} {library['version']} {library.get('architecture')}"
        for library in threadpoolctl.threadpool_info()
    )
    print(
        f"{racing.describe_processor()}, {measure_peak(1)[1]}. "
        f"ONNX Runtime {importlib.metadata.version('onnxruntime')}, "
        f"NumPy {np.__version__} ({libraries})."
    )


def parse_shape(text: str) -> Shape:
    m, n, k = map(positive, text.split("x"))
    return m, n, k


def main() -> None:
    parts = {
        "f32": compare_with_peers,
        "overhead": report_call_overhead,
        "i8": compare_i8_with_f32,
    }
    kinds = ["constant", "run-time"]
    parser = argparse.ArgumentParser(prog="tools/benchmark.sh", description=__doc__)
    parser.add_argument(
        "--shapes",
        nargs="+",
        type=parse_shape,
        default=list(map(parse_shape, SHAPES)),
        metavar="MxNxK",
        help="i8 is timed on the first",
    )
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2])
    parser.add_argument("--weights", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--rounds", type=positive, default=24)
    options = parser.parse_args()

    # This process is never stopped, so its BLAS must have no threads to spin.
    threadpoolctl.threadpool_limits(1)
    describe_machine()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
