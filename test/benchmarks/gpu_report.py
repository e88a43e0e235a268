"""Compares tc's GPU kernels with Triton's and IREE's, from machine code alone.

The exit status is 1 if one of tc's spills, has bank conflicts or a serialized wgmma in
its main loop, or issues over 1.1 times the leaner peer's other instructions there.
"""

import argparse
import dataclasses
import fnmatch
import re
import sys
from collections.abc import Iterator

from gpu_peers import iree_peer
from gpu_peers.figures import GPUS, Figures
from gpu_peers.tc_figures import Compiled, compile_with_tc
from gpu_peers.triton_build import triton_version
from gpu_peers.triton_peer import triton_figures
from tctest import paths
from tctest.gpu_problems import PROBLEMS, Problem, read_config
from tctest.tools import ToolError, call

MAX_RATIO = 1.1
_DOCUMENT = paths.ROOT / "docs/gpu-report.md"
_COLUMNS = ["Problem", "Compiler", "Config", "Warps", "Registers", "Spilled bytes"]
_COLUMNS += ["Shared KiB", "Resident warps", "Other per MFLOP", "Ratio", "Conflicts"]


@dataclasses.dataclass(frozen=True)
class Comparison:
    problem: Problem
    tc: Compiled
    peers: dict[str, Figures]

    @property
    def ratio(self) -> float | None:
        own = self.tc.kernels[0].overhead
        bars = [peer.overhead for peer in self.peers.values() if peer.overhead]
        return own / min(bars) if own is not None and bars else None

    def shortfalls(self) -> Iterator[str]:
        if spilled := sum(kernel.spill_bytes for kernel in self.tc.kernels):
            yield f"spills {spilled} bytes"
        if self.tc.bank_conflicts:
            yield f"has {self.tc.bank_conflicts} bank conflicts"
        if self.tc.serialized:
            yield f"has its wgmma serialized ({', '.join(self.tc.serialized)})"
        if self.ratio and self.ratio > MAX_RATIO:
            yield f"issues {self.ratio:.2f} times the peer's other instructions"
        # A product with one row is bound by memory, and needs no matrix instruction.
        is_vector = self.problem.kind == "matmul" and self.problem.shape[0] == 1
        if self.problem.flops and not is_vector and not self.tc.kernels[0].loop:
            yield "has no loop of matrix instructions"


def _row(*cells: object) -> str:
    return f"| {' | '.join('' if cell is None else str(cell) for cell in cells)} |"


def _cells(x: Figures) -> list[object]:
    resources = [x.registers, x.spill_bytes, f"{x.shared_bytes / 1024:.0f}"]
    overhead = round(x.overhead) if x.overhead is not None else None
    return [x.config, x.warps, *resources, x.resident_warps, overhead]


def _rows(each: Comparison) -> Iterator[str]:
    first, *others = each.tc.kernels
    ratio = each.ratio and f"{each.ratio:.2f}"
    yield _row(each.problem.name, "tc", *_cells(first), ratio, each.tc.bank_conflicts)
    for name, figures in [*(("tc, also", x) for x in others), *each.peers.items()]:
        yield _row("", name, *_cells(figures), "", "")


def _explain(name: str, x: Figures) -> None:
    if x.loop:
        opcodes = ", ".join(f"{n} {op}" for op, n in x.loop.opcodes().most_common())
        feeding = f"{x.loop.producer_share:.2f} x {len(x.loop.producer)} of a producer"
        print(f"    {name}: {x.loop.flops} FLOPs a turn; {opcodes}; {feeding}")


def _compare(problem: Problem, arch: str, options: argparse.Namespace) -> Comparison:
    peers = {"Triton": triton_figures(problem, arch)}
    if arch == iree_peer.ARCH:
        peers["IREE"] = iree_peer.iree_figures(problem)
    config = read_config(options.config)
    return Comparison(
        problem, compile_with_tc(problem, arch, config, options.simulate), peers
    )


def _report(arch: str, options: argparse.Namespace, failures: list[str]) -> list[str]:
    lines = [f"## {arch}", "", _row(*_COLUMNS), _row(*["---"] * len(_COLUMNS))]
    print("\n".join(lines))
    for problem in options.problems:
        try:
            comparison = _compare(problem, arch, options)
        except (ToolError, ValueError) as error:
            print(error, file=sys.stderr)
            failures.append(f"{problem.name} on {arch} could not be measured")
            continue
        rows = list(_rows(comparison))
        print("\n".join(rows), flush=True)
        lines += rows
        failures += [f"{problem.name} on {arch} {x}" for x in comparison.shortfalls()]
        if options.opcodes:
            for each in [("tc", comparison.tc.kernels[0]), *comparison.peers.items()]:
                _explain(*each)
    print()
    return [*lines, ""]


def _verdict(failures: list[str]) -> list[str]:
    listed = [f"- {failure}." for failure in failures]
    return ["## Shortfalls", "", *(listed or ["None."]), ""]


def _write_document(lines: list[str]) -> None:
    """The text above the tables is written by hand."""
    marker = "<!-- The rest is written by tools/benchmark.sh gpu. -->"
    preface = _DOCUMENT.read_text().partition(marker)[0]
    ptxas = re.findall(r"release ([\d.]+)", call("ptxas", "--version").stdout)[0]
    versions = f"Triton {triton_version()} with its own `ptxas`, "
    versions += f"IREE {iree_peer.iree_version()}, and tc with `ptxas` {ptxas}."
    _DOCUMENT.write_text("\n".join([preface + marker, "", versions, "", *lines]))


def _matching(pattern: str) -> list[Problem]:
    if found := [x for x in PROBLEMS if fnmatch.fnmatch(x.name, pattern)]:
        return found
    names = ", ".join(problem.name for problem in PROBLEMS)
    raise argparse.ArgumentTypeError(f"'{pattern}' matches none of {names}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/benchmark.sh gpu", description=__doc__)
    add = parser.add_argument
    add("--problems", nargs="+", type=_matching, default=[PROBLEMS], metavar="GLOB")
    add("--architectures", nargs="+", choices=GPUS, default=[*GPUS])
    add("--config", default="", help="amends tc's choice, as in 'tile_m = 64'")
    add("--opcodes", action="store_true", help="list what each main loop holds")
    add("--no-conflicts", dest="simulate", action="store_false", help="do not simulate")
    options = parser.parse_args()
    if not paths.FEATURES["ptxas"] and options.architectures != [iree_peer.ARCH]:
        parser.error("ptxas is not installed; without it, use --architectures gfx942")
    options.problems = [problem for found in options.problems for problem in found]

    failures: list[str] = []
    tables = [x for a in options.architectures for x in _report(a, options, failures)]
    print("\n".join(_verdict(failures)), end="")
    if len(sys.argv) == 1:
        _write_document(_verdict(failures) + tables)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
