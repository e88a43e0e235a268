"""Triton's kernel for a benchmark problem, in the config that sets the hardest bar.

No GPU is there to time the usual configs. Of those that would keep it busy, fit, and do
not spill in the main loop, the one with the leanest loop is taken.
"""

import dataclasses

from gpu_peers import launches
from gpu_peers.figures import GPUS, Figures, result_sides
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


def _tilings(problem: Problem, arch: str) -> list[Tiling]:
    if "attention" in problem.kind:
        return _ATTENTION_TILINGS[arch]
    m, n = result_sides(problem)
    return [
        each
        for each in _MATMUL_TILINGS[arch]
        if (each.m == 16) == (m <= 16)
        and n % each.n == 0
        and not (problem.kind == "convolution" and each.tma)
        and each.count(m, n) >= _BUSY_SHARE * GPUS[arch].multiprocessors
    ]


def _figures(launch: Launch, config: str = "") -> Figures:
    built, arch = build(launch), launch.arch
    listings = cached((built.binary, arch), lambda: disassemble(built.binary, arch))
    (kernel,) = read_kernels(listings)
    return Figures.of(kernel, arch, config, built.warps, built.shared_bytes)


def triton_figures(problem: Problem, arch: str) -> Figures:
    kind, shape, element = problem.kind, problem.shape, problem.element
    if kind == "transpose":
        return _figures(launches.transpose(arch, shape, element))
    if not problem.flops:
        return _figures(launches.rows(arch, kind, shape, element))
    candidates = (
        _figures(_launch(problem, arch, x), str(x)).tiled(problem, x.m, x.n)
        for x in _tilings(problem, arch)
    )
    return min(
        (x for x in candidates if x.resident_warps),
        key=lambda x: (not x.loop or x.loop.spills, x.overhead or 0),
    )
