"""tc's kernels for a benchmark problem, read as the peers' are."""

import dataclasses
import json
import os
import re
import tempfile
from pathlib import Path
from unittest import mock

from gpu_peers.figures import GPUS, Figures
from gpu_peers.machine_code import Kernel, disassemble, read_kernels
from gpu_peers.main_loop import MainLoop
from tctest.gpu_problems import (
    Config,
    Problem,
    compile_problem,
    configured,
    matrix_config,
)
from tctest.tools import call, compile_program

_SERIALIZED = re.compile(r"\((C75\d\d)\).*(?:serialized|warpgroup\.wait is injected)")


@dataclasses.dataclass(frozen=True)
class Compiled:
    kernels: list[Figures]  # the one that multiplies matrices is first
    serialized: list[str]  # the codes of ptxas's notes that it has serialized wgmma
    bank_conflicts: int | None  # in the main loop, if there is one


def _assemble(source: Path, arch: str, target: str) -> tuple[bytes, str]:
    """The binary, and the assembler's notes."""
    binary, ptx = source.with_suffix(".elf"), source.with_suffix(".ptx")
    if arch.startswith("gfx"):
        call("tc-compile", source, f"--target={target}", "--emit=binary", "-o", binary)
        return binary.read_bytes(), ""
    call("tc-compile", source, f"--target={target}", "--emit=asm", "-o", ptx)
    done = call("ptxas", "-v", f"-arch={arch}", ptx, "-o", binary)
    return binary.read_bytes(), done.stdout + done.stderr


def _summary(config: dict[str, str]) -> str:
    if "instruction" not in config:
        return ""
    sides = [config[key] for key in ("tile_m", "tile_n", "tile_k") if key in config]
    words = ["x".join(sides), config["instruction"]]
    words += [f"{config['stages']}-stage"] if "stages" in config else []
    return ", ".join(filter(None, words))


def _figures(problem: Problem, arch: str, kernel: Kernel, listing: str) -> Figures:
    """`listing` is tc-dump's."""
    entry = listing.split(f"  kernel {kernel.name}\n")[1].split("  kernel ")[0]
    fields = dict(re.findall(r"^    ([\w ]+): (.*)", entry, re.M))
    config = dict(re.findall(r"(\w+)=(\S+)", fields.get("config", "")))
    warps = int(fields["block"].split()[0]) // GPUS[arch].lanes
    shared = int(fields["shared memory"].split()[0])
    figures = Figures.of(kernel, arch, _summary(config), warps, shared)
    if not figures.loop:
        return figures
    sides = (int(config.get(key, 1)) for key in ("tile_m", "tile_n"))
    return figures.tiled(problem, *sides)


def _miniature(problem: Problem) -> Problem:
    """Small enough to simulate, and deep enough to go round a pipeline."""
    limits: tuple[int, ...] = (256, 256, 1024)
    if "attention" in problem.kind:
        limits = (1, 1, 512, 256)
    elif problem.kind == "convolution":
        limits = (1, 128, 16, 16)
    return dataclasses.replace(problem, shape=tuple(map(min, problem.shape, limits)))


def _bank_conflicts(
    problem: Problem, arch: str, config: Config, loop: MainLoop, folder: Path
) -> int:
    small, counters = _miniature(problem), folder / "counters.jsonl"
    module = compile_problem(small, f"sim:{arch}", folder, config)
    with mock.patch.dict(os.environ, TC_SIM_COUNTERS=str(counters)):
        call("tc-run", module.path, "--device=sim", "--input=random")
    launches = [json.loads(line) for line in counters.read_text().splitlines()]
    seen = any(each["main_loop_shared_requests"] for each in launches)
    if loop.uses_shared_memory and not seen:
        raise ValueError(f"{small.name} is too small to have a main loop on {arch}")
    return sum(int(each["main_loop_bank_conflicts"]) for each in launches)


def compile_with_tc(
    problem: Problem, arch: str, config: Config | None, simulate: bool
) -> Compiled:
    target = f"{'rocm' if arch.startswith('gfx') else 'cuda'}:{arch}"
    with tempfile.TemporaryDirectory() as name:
        folder, dump = Path(name), configured(problem, target, config)
        source = folder / "kernels.mlir"
        source.write_text(dump)
        binary, notes = _assemble(source, arch, target)
        listing = call("tc-dump", compile_program(source, folder, target).path).stdout
        kernels = [
            _figures(problem, arch, kernel, listing)
            for kernel in read_kernels(disassemble(binary, arch))
        ]
        kernels.sort(key=lambda x: (not x.loop, not x.config))
        conflicts = None
        if simulate and (loop := kernels[0].loop):
            conflicts = _bank_conflicts(
                problem, arch, matrix_config(dump), loop, folder
            )
    return Compiled(kernels, sorted(set(_SERIALIZED.findall(notes))), conflicts)
