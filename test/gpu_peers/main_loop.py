"""Finds a kernel's main loop in its machine code, and counts what a turn issues."""

import collections
import dataclasses
import itertools
import re

from gpu_peers.machine_code import Instruction, Kernel

_WAITS = re.compile(r"\bSYNCS\.PHASECHK")
_BULK_COPIES = re.compile(r"\b(UTMALDG|UBLKCP)")
_COPIES = re.compile(r"\b(UTMALDG|UBLKCP|LDGSTS|STS\b)")
_PRIVATE_ACCESSES = re.compile(r"\b(LDL|STL|scratch_\w+)\b")
_SHARED_ACCESSES = re.compile(r"\b(LDSM|LDGSTS|STSM?\b|ds_read|ds_write)")
_WARPGROUP = 4

Path = list[Instruction]


@dataclasses.dataclass(frozen=True)
class MainLoop:
    """One turn, for one of the warps that multiply."""

    path: Path
    producer: Path  # one turn of the loop that feeds it, if another warp runs that
    producer_share: float

    @property
    def flops(self) -> int:
        return _flops(self.path)

    @property
    def others(self) -> float:
        return _others(self.path) + self.producer_share * len(self.producer)

    @property
    def others_per_megaflop(self) -> float:
        return 1e6 * self.others / self.flops

    @property
    def spills(self) -> bool:
        return _count(_PRIVATE_ACCESSES, self.path) > 0

    @property
    def uses_shared_memory(self) -> bool:
        """Other than through TMA and wgmma, which have no bank conflicts."""
        return _count(_SHARED_ACCESSES, self.path) > 0

    def opcodes(self) -> collections.Counter[str]:
        names = (re.sub(r"^@\S+ ", "", each.text).split()[0] for each in self.path)
        return collections.Counter(name.split(".")[0] for name in names)


def _flops(path: Path) -> int:
    return sum(each.matrix_flops for each in path)


def _others(path: Path) -> int:
    return sum(not each.matrix_flops for each in path)


def _count(pattern: re.Pattern[str], path: Path) -> int:
    return sum(bool(pattern.search(each.text)) for each in path)


class _Graph:
    """Basic blocks, named by the position of their first instruction."""

    def __init__(self, kernel: Kernel) -> None:
        code = kernel.instructions
        ends = (i + 1 for i, x in enumerate(code) if x.target or not x.falls_through)
        starts = sorted({0, len(code), *kernel.labels.values(), *ends})
        self.blocks = {a: code[a:b] for a, b in itertools.pairwise(starts)}
        self.successors: dict[int, list[int]] = {}
        for start, block in self.blocks.items():
            last = block[-1]
            places = [start + len(block)] * last.falls_through
            # A wait is taken to succeed, and a warp to be converged.
            retries = last.falls_through and self._is_retry(kernel, last)
            if last.target and not retries and ".DIV" not in last.text:
                places.append(kernel.labels[last.target])
            self.successors[start] = [x for x in places if x in self.blocks]

    def _is_retry(self, kernel: Kernel, branch: Instruction) -> bool:
        """Whether it goes to a block that only spins, from the same wait."""
        block = self.blocks.get(kernel.labels.get(branch.target, -1), [])
        spins = 0 < len(block) <= 6 and block[-1].target == branch.target
        return spins and _count(_WAITS, block) > 0 and branch.text.startswith("@!")

    def _search(self) -> tuple[list[int], set[tuple[int, int]]]:
        """The blocks in postorder, and the edges that go back."""
        order, back_edges, seen = [], set(), {0}
        open_blocks = {0: iter(self.successors[0])}
        while open_blocks:
            start = next(reversed(open_blocks))
            successor = next(open_blocks[start], None)
            if successor is None:
                order.append(open_blocks.popitem()[0])
            elif successor in open_blocks:
                back_edges.add((start, successor))
            elif successor not in seen:
                seen.add(successor)
                open_blocks[successor] = iter(self.successors[successor])
        return order, back_edges

    def turns(self) -> dict[int, tuple[Path, set[int]]]:
        """For each loop's header, its heaviest path and the blocks on that."""
        order, back_edges = self._search()
        turns = {}
        for header in sorted({header for _, header in back_edges}):
            # From each block round to the header: FLOPs, instructions and blocks.
            heaviest: dict[int, tuple[int, int, list[int]]] = {}
            for start in order[: order.index(header) + 1]:
                rests = [heaviest[x] for x in self.successors[start] if x in heaviest]
                rests += [(0, 0, [])] * ((start, header) in back_edges)
                if rests:
                    (flops, length, rest), block = max(rests), self.blocks[start]
                    flops, length = flops + _flops(block), length + len(block)
                    heaviest[start] = (flops, length, [start, *rest])
            if header in heaviest:
                starts = heaviest[header][2]
                turns[header] = ([x for s in starts for x in self.blocks[s]], {*starts})
        return turns


def _innermost(turns: dict[int, tuple[Path, set[int]]]) -> list[Path]:
    return [
        path
        for header, (path, blocks) in turns.items()
        if blocks & turns.keys() == {header}
    ]


def find_main_loop(kernel: Kernel, warps: int) -> MainLoop | None:
    """The leanest innermost loop of matrix instructions: the steady state.

    If it copies nothing, the last warpgroup is taken to feed it: one warp by TMA, or
    else all four. The two loops' turns are matched by how often they wait.
    """
    turns = _Graph(kernel).turns()
    multiplying = _innermost({h: x for h, x in turns.items() if _flops(x[0])})
    if not multiplying:
        return None
    path = min(multiplying, key=lambda x: _others(x) / _flops(x))
    feeding = _innermost(
        {
            header: (turn, blocks)
            for header, (turn, blocks) in turns.items()
            if _count(_COPIES, turn) and _count(_WAITS, turn) and not _flops(turn)
        }
    )
    if _count(_COPIES, path) or not feeding or warps <= _WARPGROUP:
        return MainLoop(path, [], 0)
    producer = max(feeding, key=lambda x: _count(_WAITS, x))
    consumers = (warps - 1) // _WARPGROUP * _WARPGROUP
    producers = (
        _WARPGROUP if _count(_BULK_COPIES, producer) < _count(_COPIES, producer) else 1
    )
    turns_each = _count(_WAITS, path) / _count(_WAITS, producer)
    return MainLoop(path, producer, turns_each * producers / consumers)
