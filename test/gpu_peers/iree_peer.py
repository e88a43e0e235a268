"""IREE's kernel for a benchmark problem on gfx942, from the same program as tc's."""

import importlib.metadata
import tempfile
from pathlib import Path

from gpu_peers.figures import GPUS, Figures
from gpu_peers.machine_code import disassemble, read_kernels
from gpu_peers.triton_build import cached
from tctest.gpu_problems import Problem
from tctest.tools import call

ARCH = "gfx942"
FLAGS = [
    "--iree-hal-target-device=hip",
    "--iree-rocm-target=mi300x",
    "--iree-opt-level=O3",
]


def _compile(program: str) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in.mlir").write_text(program)
        dump = f"--iree-hal-dump-executable-binaries-to={folder}"
        call("iree-compile", folder / "in.mlir", *FLAGS, dump, "-o", folder / "out")
        binaries = sorted(folder.glob("*.hsaco"))
        return [disassemble(binary.read_bytes(), ARCH) for binary in binaries]


def iree_version() -> str:
    return importlib.metadata.version("iree-base-compiler")


def iree_figures(problem: Problem) -> Figures:
    """Of the kernel that multiplies matrices, or else of the longest."""
    program = problem.mlir()
    listings = cached((iree_version(), FLAGS, program), lambda: _compile(program))
    kernel = max(
        (kernel for each in listings for kernel in read_kernels(each)),
        key=lambda x: (
            any(i.matrix_flops for i in x.instructions),
            len(x.instructions),
        ),
    )
    warps = kernel.threads // GPUS[ARCH].lanes
    return Figures.of(kernel, ARCH, "", warps, kernel.static_shared_bytes)
