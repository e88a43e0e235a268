"""What can be said of a kernel without running it."""

import dataclasses
import math

from gpu_peers.machine_code import Kernel
from gpu_peers.main_loop import MainLoop, find_main_loop
from tctest.gpu_problems import Problem


@dataclasses.dataclass(frozen=True)
class Gpu:
    """From the vendors' documents, and not from the compiler's table."""

    multiprocessors: int
    lanes: int
    # Of one multiprocessor, which has four schedulers with 512 registers a lane each.
    warps: int
    shared_bytes: int
    reserved_shared_bytes: int  # for each block

    def resident_warps(self, warps: int, registers: int, shared_bytes: int) -> int:
        by_registers = 4 * (512 // (-(-registers // 8) * 8))
        by_memory = self.shared_bytes // (
            shared_bytes + self.reserved_shared_bytes or 1
        )
        return warps * min(min(by_registers, self.warps) // warps, by_memory, 32)


# An A100, an H100 SXM and an MI300X.
GPUS = {
    "sm_80": Gpu(108, 32, 64, 164 << 10, 1024),
    "sm_90a": Gpu(132, 32, 64, 228 << 10, 1024),
    "gfx942": Gpu(304, 64, 32, 64 << 10, 0),
}


def result_sides(problem: Problem) -> tuple[int, int]:
    """M and N, of a matmul or a convolution."""
    shape = problem.shape
    convolves = problem.kind == "convolution"
    return (math.prod(shape) // shape[1] if convolves else shape[0], shape[1])


@dataclasses.dataclass(frozen=True)
class Figures:
    config: str
    registers: int
    spill_bytes: int
    shared_bytes: int
    warps: int
    resident_warps: int
    loop: MainLoop | None
    padding: float = 1  # the FLOPs that its tiles do, over those that are wanted

    @staticmethod
    def of(
        kernel: Kernel, arch: str, config: str, warps: int, shared: int
    ) -> "Figures":
        return Figures(
            config,
            kernel.registers,
            kernel.spill_bytes,
            shared,
            warps,
            GPUS[arch].resident_warps(warps, kernel.registers, shared),
            find_main_loop(kernel, warps),
        )

    def tiled(self, problem: Problem, tile_m: int, tile_n: int) -> "Figures":
        if "attention" in problem.kind:
            return self
        m, n = result_sides(problem)
        covered = (m + -m % tile_m) * (n + -n % tile_n)
        return dataclasses.replace(self, padding=covered / (m * n))

    @property
    def overhead(self) -> float | None:
        """The main loop's other instructions for each million useful matrix FLOPs."""
        return self.padding * self.loop.others_per_megaflop if self.loop else None
