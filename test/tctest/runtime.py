"""What the tests of the runtime and its tools share."""

import ctypes
import functools
import json
import struct
from collections.abc import Sequence
from pathlib import Path

from tctest import paths
from tctest.tools import call

# main(x: 4xf32) is x + [10, 20, 30, 40].
ADD_WEIGHT = paths.ROOT / "test/runtime/Inputs/add_weight.mlir"


@functools.cache
def library() -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(paths.BUILD / "lib/libtc_runtime.so"))
    runtime.tc_module_from_bytes.restype = ctypes.c_void_p
    runtime.tc_status_message.restype = ctypes.c_char_p
    return runtime


def identity(name: str, types: Sequence[str]) -> str:
    """A function that returns its arguments, whose types read like "2x3xf32"."""
    tensors = ", ".join(f"tensor<{each}>" for each in types)
    arguments = ", ".join(f"%x{i}: tensor<{each}>" for i, each in enumerate(types))
    names = ", ".join(f"%x{i}" for i in range(len(types)))
    return (
        f'func.func @"{name}"({arguments}) -> ({tensors}) {{\n'
        f"  return {names} : {tensors}\n}}\n"
    )


def write_zeros(path: Path, shapes: dict[str, tuple[int, int]]) -> int:
    """A safetensors file of f32 matrices. Returns their bytes."""
    table, end = {}, 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 4 * shape[0] * shape[1]]
        table[name] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    text = json.dumps(table).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    return end


def tc_run(module: Path, function: str, *flags: str | Path) -> list[str | Path]:
    return ["tc-run", module, "--function", function, *flags]


def refusal(*command: str | Path, status: int = 1) -> str:
    """The one error of a command that must fail."""
    done = call(*command, check=False)
    assert done.returncode == status, done.stderr
    (message,) = (line for line in done.stderr.splitlines() if ": error: " in line)
    return message
