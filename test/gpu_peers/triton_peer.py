"""Triton's kernel for a benchmark problem, in the config that sets the hardest bar.

No GPU is there to time the usual configs. Of those that would keep it busy, fit, and do
not spill in the main loop, the one with the leanest loop is taken.
"""

import dataclasses
import math

from gpu_peers import launches
from gpu_peers.figures import GPUS, Figures
from gpu_peers.launches import Tiling
from gpu_peers.machine_code import disassemble, read_kernels
from gpu_peers.triton_build import Launch, build, cached
from tctest.gpu_problems import Problem

_BUSY_SHARE = 3 / 4  # of the multiprocessors

_AMPERE = [
    Tiling(128, 256, 64, 8, 3),
    Tiling(256, 128, 64, 8, 3),
    Tiling(128, 128, 64, 4, 3),
    Tiling(128, 128, 32, 4, 4),
    Tiling(256, 64, 64, 4, 3),
    Tiling(128, 64, 64, 4, 4),
    Tiling(64, 64, 64, 4, 4),
    Tiling(16, 64, 128, 4, 4),
    Tiling(16, 32, 128, 2, 4),
]
_CDNA3 = [
    Tiling(m, n, k, warps, 2, mfma=16, packed=packed)
    for m, n, k, warps in [
        (256, 256, 64, 8),
        (256, 128, 64, 8),
        (128, 128, 64, 4),
        (128, 64, 64, 4),
        (64, 64, 64, 4),
        (16, 64, 128, 4),
        (16, 16, 256, 1),
    ]
    for packed in (1, 2)
]
_MATMUL_TILINGS = {
    "sm_80": _AMPERE,
    "sm_90a": _AMPERE + [dataclasses.replace(each, tma=True) for each in _AMPERE],
    "gfx942": _CDNA3,
}
_ATTENTION_TILINGS = {
    "sm_80": [
        Tiling(128, 128, 0, 8, 2),
        Tiling(128, 64, 0, 4, 3),
        Tiling(128, 64, 0, 8, 3),
        Tiling(128, 32, 0, 4, 3),
    ],
    "sm_90a": [
        Tiling(128, keys, 0, warps, 3, tma)
        for keys, warps in [(128, 8), (64, 8), (64, 4)]
        for tma in (False, True)
    ],
    "gfx942": [
        Tiling(queries, 64, 0, queries // 32, stages, mfma=32, packed=2)
        for queries in (256, 128)
        for stages in (1, 2)
    ],
}


def _launch(problem: Problem, arch: str, tiling: Tiling) -> Launch:
    kind, shape, element = problem.kind, problem.shape, problem.element
    if "attention" in kind:
        folded = (shape[0] * shape[1], *shape[2:])
        return launches.attention(arch, folded, element, tiling, "causal" in kind)
    if "conv" in kind:
        return launches.convolution(arch, shape, element, tiling)
    return launches.matmul(arch, shape, (element, element), tiling, gelu="gelu" in kind)


def _candidates(problem: Problem, arch: str) -> list[tuple[str, Launch]]:
    kind, shape = problem.kind, problem.shape
    if kind == "transpose":
        return [("64x64", launches.transpose(arch, shape, problem.element))]
    if kind in ("softmax", "layer_norm"):
        return [("", launches.rows(arch, kind, shape, problem.element))]
    if "attention" in kind:
        tilings = _ATTENTION_TILINGS[arch]
    else:
        convolves = "conv" in kind
        m, n = (math.prod(shape) // shape[1], shape[1]) if convolves else shape[:2]
        tilings = [
            each
            for each in _MATMUL_TILINGS[arch]
            if (each.m == 16) == (m <= 16)
            and n % each.n == 0
            and not (convolves and each.tma)
            and each.count(m, n) >= _BUSY_SHARE * GPUS[arch].multiprocessors
        ]
    return [(str(tiling), _launch(problem, arch, tiling)) for tiling in tilings]


def _figures(config: str, launch: Launch) -> Figures:
    built, arch = build(launch), launch.arch
    listings = cached((built.binary, arch), lambda: disassemble(built.binary, arch))
    (kernel,) = read_kernels(listings)
    return Figures.of(kernel, arch, config, built.warps, built.shared_bytes)


def triton_candidates(problem: Problem, arch: str) -> list[Figures]:
    """The best comes first."""
    return sorted(
        (_figures(*each) for each in _candidates(problem, arch)),
        key=lambda x: (
            not x.resident_warps,
            bool(x.loop and x.loop.spills),
            x.overhead or 0,
        ),
    )
