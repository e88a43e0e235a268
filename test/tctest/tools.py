"""Compiles programs and runs them on NumPy arrays, through the command line.

module = compile_program(text, tmp_path, "cpu,sim:sm_80")
(y,) = module.run(x, w, device="sim", function="main")
"""

import dataclasses
import functools
import os
import re
import shlex
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tctest import paths
from tctest.tensors import Array, TensorType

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
    if check and done.returncode != 0:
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
    array.tofile(f"{stem}.bin")
    return f"--input={tensor.short}=@{stem}.bin"


def _load(path: Path, tensor: TensorType) -> Array:
    if not tensor.fits_npy:
        return np.fromfile(path, tensor.dtype).reshape(tensor.shape)
    array: Array = np.load(path)
    assert TensorType.of(array) == tensor, f"{path} does not hold a {tensor}"
    return array


def _read_result_types(path: Path) -> dict[str, list[TensorType]]:
    """Each function's results, read as tc/module_format.h lays them out."""
    header = (paths.ROOT / "runtime/include/tc/element_type.h").read_text()
    elements = {int(n): e for n, e in re.findall(r'X\(\w+, (\d+), "(.+)"', header)}
    data = path.read_bytes()
    (section_count,) = struct.unpack_from("<I", data, 20)
    offsets = {}
    for entry in range(32, 32 * (section_count + 1), 32):
        kind, record_size, offset, size = struct.unpack_from("<IIQQ", data, entry)
        offsets[kind] = range(offset, offset + size, record_size)
    strings, tensors, functions = (offsets.get(kind, range(0)) for kind in (1, 2, 3))

    def tensor_at(offset: int) -> TensorType:
        element, rank, *dims = struct.unpack_from("<II8q", data, offset)
        return TensorType(tuple(dims[:rank]), elements[element])

    types = {}
    for offset in functions:
        name, first, arguments, results = struct.unpack_from("<4I", data, offset)
        text = data[strings[name] : data.index(0, strings[name])].decode()
        types[text] = [tensor_at(at) for at in tensors[first + arguments :][:results]]
    return types


@dataclasses.dataclass
class Module:
    path: Path

    @functools.cached_property
    def result_types(self) -> dict[str, list[TensorType]]:
        return _read_result_types(self.path)

    def run(
        self,
        *inputs: Array,
        device: str = "cpu",
        function: str = "main",
        flags: Sequence[str] = (),
    ) -> list[Array]:
        """Returns the results. A failed call leaves its files beside the module."""
        types = self.result_types[function]
        folder = Path(tempfile.mkdtemp(prefix="call-", dir=self.path.parent))
        outputs = [
            folder / f"result{i}.{'npy' if tensor.fits_npy else 'bin'}"
            for i, tensor in enumerate(types)
        ]
        call(
            "tc-run",
            self.path,
            f"--device={device}",
            f"--function={function}",
            *(input_flag(x, folder / f"input{i}") for i, x in enumerate(inputs)),
            *(f"--output=@{output}" for output in outputs),
            *flags,
        )
        results = list(map(_load, outputs, types))
        for file in folder.iterdir():
            file.unlink()
        folder.rmdir()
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
