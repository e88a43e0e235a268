"""Compiles programs and runs them on NumPy arrays, through the command line.

module = compile_program(text, tmp_path, "cpu,sim:sm_80")
(y,) = module.run(x, w, device="sim", function="main")
"""

import dataclasses
import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tctest import emulator, paths
from tctest.module_file import ModuleFile
from tctest.tensors import Array, TensorType, from_bytes, to_bytes

SIM_TARGETS = ["sim:sm_80", "sim:sm_90a", "sim:gfx942"]
_HANG_SECONDS = 600


class ToolError(AssertionError):
    pass


def call(*command: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
    """Runs a program of the build, of LLVM or of CUDA, and captures its output."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, "PATH": paths.SEARCH_PATH},
        timeout=_HANG_SECONDS,
    )
    # A crash that the compiler survived must not pass for a refusal.
    crashed = "error: the compiler failed on this input" in done.stderr
    if crashed or (check and done.returncode != 0):
        raise ToolError(
            f"exit status {done.returncode}: {shlex.join(words)}\n"
            f"{done.stdout[-2000:]}{done.stderr[:4000]}"
        )
    return done


def device_of(target: str) -> str:
    return target.partition(":")[0]


def input_flag(array: Array, stem: Path) -> str:
    """Saves the array beside `stem`, and returns the flag that passes it."""
    tensor = TensorType.of(array)
    if tensor.fits_npy:
        np.save(f"{stem}.npy", np.asarray(array, order="C"))
        return f"--input=@{stem}.npy"
    Path(f"{stem}.bin").write_bytes(to_bytes(array))
    return f"--input={tensor.short}=@{stem}.bin"


def _load(path: Path, tensor: TensorType) -> Array:
    if not tensor.fits_npy:
        return from_bytes(path.read_bytes(), tensor)
    array: Array = np.load(path)
    assert TensorType.of(array) == tensor, f"{path} does not hold a {tensor}"
    return array


def _settled(declared: list[TensorType], printed: str) -> list[TensorType]:
    """Takes the dynamic extents from what tc-run has printed."""
    shapes = re.findall(r"^(?:result|argument) \d+: ((?:\d+x)*)", printed, re.MULTILINE)
    return [
        TensorType(tuple(map(int, shapes[i].split("x")[:-1])), tensor.element)
        if -1 in tensor.shape
        else tensor
        for i, tensor in enumerate(declared)
    ]


@dataclasses.dataclass
class Module:
    path: Path
    # Stands for tc-run. Without it, a module for AArch64 alone goes to qemu.
    runner: Sequence[str | Path] = ()

    @functools.cached_property
    def aarch64_features(self) -> set[str] | None:
        """What its first target needs, if all are for AArch64."""
        hosts = ModuleFile(self.path).hosts()
        return hosts[0][1] if {arch for arch, _ in hosts} == {"aarch64"} else None

    def _runner(self) -> Sequence[str | Path]:
        if self.runner or self.aarch64_features is None:
            return self.runner or ["tc-run"]
        return emulator.least_aarch64(self.aarch64_features)

    @functools.cached_property
    def result_types(self) -> dict[str, list[TensorType]]:
        return ModuleFile(self.path).result_types()

    def run(
        self,
        *inputs: Array,
        device: str = "cpu",
        function: str = "main",
        flags: Sequence[str] = (),
    ) -> list[Array]:
        """Returns the results, then the arguments that were updated in place.

        A failed call leaves its files beside the module.
        """
        types = self.result_types[function]
        folder = Path(tempfile.mkdtemp(prefix="call-", dir=self.path.parent))
        outputs = [
            folder / f"result{i}.{'npy' if tensor.fits_npy else 'bin'}"
            for i, tensor in enumerate(types)
        ]
        done = call(
            *self._runner(),
            self.path,
            f"--device={device}",
            f"--function={function}",
            *(input_flag(x, folder / f"input{i}") for i, x in enumerate(inputs)),
            *(f"--output=@{output}" for output in outputs),
            *flags,
        )
        results = list(map(_load, outputs, _settled(types, done.stdout)))
        shutil.rmtree(folder)
        return results


def compile_program(
    program: str | Path, folder: Path, targets: str = "cpu", flags: Sequence[str] = ()
) -> Module:
    """Compiles IR text, or a file, into a new subfolder of `folder`."""
    own_folder = Path(tempfile.mkdtemp(prefix="module-", dir=folder))
    if isinstance(program, str):
        text, program = program, own_folder / "program.mlir"
        program.write_text(text)
    module = own_folder / "program.tcm"
    call("tc-compile", program, f"--target={targets}", *flags, "-o", module)
    return Module(module)


def launches(module: Path) -> list[str]:
    """The kernel of each launch that a call of `main` makes, in a one-target module."""
    drawing = call("tc-dump", "--dot", module).stdout.partition('label="main on')[2]
    return re.findall(r'shape=box.*?label="(\w+)', drawing)
