"""Times each kind of CPU kernel beside PyTorch, ONNX Runtime and memcpy, as Markdown.

docs/testing.md describes the method.
"""

import argparse
import ctypes
import dataclasses
import fnmatch
import importlib
import importlib.metadata
import importlib.util
import statistics
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import threadpoolctl

import racing
from racing import Contender, Failure, Worker, print_row, speedup, spell
from tctest import compare, paths
from tctest.builder import Case, module_text
from tctest.in_process import Call, Context, Device
from tctest.kinds import KINDS, Kind
from tctest.tensors import Array, Shape
from tctest.tools import ToolError, compile_program

# The module that sets each one up, and its Python package.
PEERS = {
    "PyTorch": ("torch_kernels", "torch"),
    "ONNX Runtime": ("onnx_kernels", "onnxruntime"),
}
MIN_ROUNDS = 3
# The peers state no bounds. This, of the largest result, only shows a wrong form.
PEER_ERROR = 2**-16

Entry = tuple[Callable[[int], Contender], Callable[[Sequence[Array]], str]]


def set_up_tc(case: Case, module: Path, threads: int) -> Contender:
    call = Call(Context(module, Device("cpu", threads)), case.name, case.inputs)
    return Contender([call], lambda _: call.read(case.updated))


def set_up_peer(module: str, case: Case, threads: int) -> Contender:
    # Imported here, to stay out of the other contenders' processes.
    set_up = importlib.import_module(module).set_up
    contender: Contender = set_up(case.name, case.inputs, case.weights, threads)
    return contender


def set_up_memcpy(size: int, threads: int) -> Contender:
    library = ctypes.CDLL(str(paths.BUILD / "lib/libparallel-copy.so"))
    library.copier_create.restype = ctypes.c_void_p
    to, source = (racing.aligned(np.full(size, n, np.uint8)) for n in (0, 1))
    words = map(ctypes.c_size_t, (to.ctypes.data, source.ctypes.data, size, threads))
    copier = ctypes.c_void_p(library.copier_create(*words))
    if not copier:
        raise Failure(f"cannot start {threads} threads")
    call = partial(library.copier_run, copier)
    weakref.finalize(call, library.copier_free, copier)
    return Contender([call], lambda _: [np.asarray(np.array_equal(to, source))])


def peer_mismatch(case: Case, got: Sequence[Array]) -> str:
    for want, array in zip(case.results, got, strict=True):
        if not np.array_equal(array, want.exact):
            error = want.error + PEER_ERROR * np.abs(want.exact).max()
            if fault := compare.mismatch(array, want.exact, error):
                return fault
    return ""


def bytes_moved(case: Case) -> int:
    """Read plus written, by a kernel that touches everything once."""
    written = sum(x.exact.size * x.type.dtype.itemsize for x in case.results)
    return written + sum(x.nbytes for x in (*case.inputs, *case.weights))


def without_results(case: Case) -> Case:
    """What a worker needs, which is less to send."""
    return dataclasses.replace(case, results=[], resources={})


def tc_entry(case: Case, folder: Path) -> Entry:
    try:
        module = compile_program(module_text([case]), folder).path
    except ToolError as error:
        lines = str(error).splitlines()
        first = next((line for line in lines if "error: " in line), lines[0])
        raise Failure(first.partition("error: ")[2] or first) from None
    return partial(set_up_tc, without_results(case), module), case.mismatch


def make_entries(
    kind: Kind, shape: Shape, peers: Sequence[str], folder: Path
) -> dict[str, Entry]:
    case = kind.case(shape)
    entries = {"tc": tc_entry(case, folder)}
    if kind.static:
        static = dataclasses.replace(kind, build=kind.static).case(shape)
        return entries | {"static": tc_entry(static, folder)}
    for name in peers:
        set_up = partial(set_up_peer, PEERS[name][0], without_results(case))
        entries[name] = set_up, partial(peer_mismatch, case)
    if kind.bandwidth_bound:
        set_up = partial(set_up_memcpy, bytes_moved(case) // 2)
        entries["memcpy"] = set_up, lambda got: "" if got[0] else "nothing is copied"
    return entries


class Benchmark:
    def __init__(self, options: argparse.Namespace, pool: Sequence[Worker]) -> None:
        self._options = options
        self._workers = dict(zip(["tc", "memcpy", *options.peers], pool, strict=True))
        self._workers["static"] = self._workers["memcpy"]  # Never both in one race.
        self.failures: list[str] = []

    def _race(self, entries: dict[str, Entry], threads: int) -> dict[str, Array]:
        for name, (set_up, mismatch) in entries.items():
            try:
                self._workers[name].enter(partial(set_up, threads), mismatch)
            except Failure as failure:
                raise Failure(f"{name}: {failure}") from None
        race = racing.Race([self._workers[name] for name in entries])
        deadline = time.monotonic() + self._options.seconds
        for done in range(1, self._options.rounds + 1):
            race.run_round()
            race.drop_alternatives(slower_by=1.5)
            if done >= MIN_ROUNDS and time.monotonic() > deadline:
                break
        return dict(zip(entries, race.seconds(), strict=True))

    def measure(
        self, kinds: Sequence[Kind]
    ) -> Iterator[tuple[list[object], dict[str, Array]]]:
        """The cells that name each race, and its contenders' seconds by round."""
        for kind in kinds:
            for shape in shapes_for(kind, self._options.shapes):
                try:
                    with tempfile.TemporaryDirectory() as folder:
                        peers = self._options.peers
                        entries = make_entries(kind, shape, peers, Path(folder))
                        for threads in self._options.threads:
                            seconds = self._race(entries, threads)
                            yield [kind.name, spell(shape), threads], seconds
                except Failure as failure:
                    print_row(kind.name, spell(shape), "failed")
                    self.failures.append(f"{kind.name} at {spell(shape)}: {failure}")


def shapes_for(kind: Kind, chosen: Sequence[Shape] | None) -> list[Shape]:
    rank = len(kind.family.awkward_shape)
    return [x for x in chosen or kind.family.timed_shapes if len(x) == rank]


def print_heading(title: str, *figures: str) -> None:
    print(f"\n{title}, in µs for a call:\n")
    print_row("kind", "shape", "threads", *figures)
    print_row("---", "---", *["---:"] * (len(figures) + 1))


def microseconds(seconds: dict[str, Array], *names: str) -> list[str]:
    return [
        f"{np.median(seconds[x]) * 1e6:.1f}" if x in seconds else "-" for x in names
    ]


def summarize(title: str, ratios: Sequence[float], goal: float) -> None:
    if ratios:
        print(
            f"\n{title}: geometric mean {statistics.geometric_mean(ratios):.2f}, "
            f"lowest {min(ratios):.2f}; {sum(x >= goal for x in ratios)} of "
            f"{len(ratios)} reach {goal}."
        )


def compare_with_peers(
    benchmark: Benchmark, kinds: Sequence[Kind], peers: Sequence[str]
) -> None:
    names = ["tc", *peers, "memcpy"]
    groups = {"tc / faster peer": (peers, 1.0), "tc / memcpy": (["memcpy"], 0.8)}
    print_heading("f32 kernels", *names, *groups)
    ratios: dict[str, list[float]] = {title: [] for title in groups}
    for cells, seconds in benchmark.measure(kinds):
        cells += microseconds(seconds, *names)
        for title, (rivals, _) in groups.items():
            each = [speedup(seconds["tc"], seconds[x]) for x in rivals if x in seconds]
            ratios[title] += sorted(each)[:1]
            cells.append(f"{min(each):.2f}" if each else "-")
        print_row(*cells)
    for title, (_, goal) in groups.items():
        summarize(title, ratios[title], goal)


def compare_with_static(benchmark: Benchmark, kinds: Sequence[Kind]) -> None:
    print_heading("Dynamic shapes", "dynamic", "static", "dynamic / static")
    ratios = []
    for cells, seconds in benchmark.measure(kinds):
        ratios.append(speedup(seconds["tc"], seconds["static"]))
        print_row(*cells, *microseconds(seconds, "tc", "static"), f"{ratios[-1]:.2f}")
    summarize("dynamic / static", ratios, 0.9)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/benchmark.sh kernels",
        description=__doc__,
        epilog=f"kinds: {' '.join(KINDS)}",
    )
    add = parser.add_argument
    add("--kinds", nargs="+", default=["*"], help="names, or patterns such as 'conv_*'")
    add(
        "--shapes",
        nargs="+",
        type=lambda text: tuple(map(racing.positive, text.split("x"))),
        metavar="SHAPE",
        help="RxC, MxNxK or NxCxHxW; each kind takes those of its rank",
    )
    add("--threads", nargs="+", type=racing.positive, default=[1, 2])
    add("--peers", nargs="*", choices=PEERS, default=[*PEERS])
    add("--rounds", type=racing.positive, default=24, help="at most")
    add(
        "--seconds",
        type=float,
        default=0.8,
        help=f"after {MIN_ROUNDS} rounds, a row of the table ends once it has had this",
    )
    options = parser.parse_args()
    for pattern in options.kinds:
        if not fnmatch.filter(KINDS, pattern):
            parser.error(f"no kind matches {pattern}")
    for _, package in map(PEERS.__getitem__, options.peers):
        if not importlib.util.find_spec(package):
            parser.error(f"{package} is not installed; --peers chooses others")
    return options


def main() -> int:
    options = parse_options()
    chosen = [
        kind
        for kind in KINDS.values()
        if any(fnmatch.fnmatch(kind.name, pattern) for pattern in options.kinds)
    ]
    versions = (f"{x} {importlib.metadata.version(PEERS[x][1])}" for x in options.peers)
    print(
        ". ".join([racing.describe_processor(), *versions]),
        "Ratios are of speeds.",
        sep=". ",
    )
    # This process is never stopped, so its BLAS must have no threads to spin.
    threadpoolctl.threadpool_limits(1)
    with racing.workers(2 + len(options.peers)) as pool:
        benchmark = Benchmark(options, pool)
        if static := [kind for kind in chosen if not kind.static]:
            compare_with_peers(benchmark, static, options.peers)
        if dynamic := [kind for kind in chosen if kind.static]:
            compare_with_static(benchmark, dynamic)
    for failure in benchmark.failures:
        print(f"error: {failure}", file=sys.stderr)
    return 1 if benchmark.failures else 0


if __name__ == "__main__":
    sys.exit(main())
