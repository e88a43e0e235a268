"""Runs a Triton kernel in the simulator, with the arguments of Triton's launcher."""

import ctypes
import math
import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpu_peers.inline_ptx import replace_inline_ptx
from gpu_peers.triton_build import Build, Launch, Tiled
from tctest.simulator import Image, create, driver
from tctest.tensors import DTYPES, Array, TensorType

_FLOAT_TYPES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
_FLOAT_WORDS = re.compile(
    rf"\b({'|'.join(_FLOAT_TYPES)})\b"
    r"|(?<=[ (])(f0x\w+|[-+]inf\b|[-+]qnan\b|[-+]nan\(\w+\)|-?\d+\.\d+(?:e[-+]\d+)?)"
)
_MAX_DYNAMIC_SHARED_BYTES = 8  # a CUfunction_attribute
_L2_PROMOTION_128_BYTES = 2
# Triton numbers a tensor map's element types as PTX does, and the driver differs.
_DRIVER_ELEMENTS = {8: 10, 9: 8, 10: 9}


def _respell_floats(line: str) -> str:
    """Triton's LLVM is newer than ours, and has other spellings. Hex is always read."""
    dtype = DTYPES["f64"]

    def respell(word: re.Match[str]) -> str:
        nonlocal dtype
        if word[1]:
            dtype = DTYPES[_FLOAT_TYPES[word[1]]]
            return word[0]
        if word[2].startswith("f0x"):
            number = np.array(int(word[2][3:], 16), f"u{dtype.itemsize}").view(dtype)
        else:
            number = np.array(math.nan if "nan" in word[2] else float(word[2]), dtype)
        return f"0x{struct.pack('>d', float(number)).hex()}"

    return _FLOAT_WORDS.sub(respell, line)


def simulator_ir(llvm_ir: str) -> str:
    lines = llvm_ir.splitlines()
    text = "\n".join(_respell_floats(x) if x.startswith("  ") else x for x in lines)
    # Dynamic shared memory starts on 1024 bytes, and Triton's swizzles rely on it.
    text = re.sub(r"(@global_smem = .*, align )\d+", r"\g<1>1024", text)
    # The back end would answer libdevice's one question: yes, flush to zero.
    reflect = "define i32 @__nvvm_reflect(ptr %question) { ret i32 1 }"
    text = re.sub(r"declare i32 @__nvvm_reflect.*", reflect, text)
    return replace_inline_ptx(text + "\n")


def _tensor_map(address: int, tensor: TensorType, encoding: dict[str, Any]) -> Array:
    """What Triton's launcher asks of cuTensorMapEncodeTiled."""
    space = np.zeros(256, np.uint8)
    tensor_map = space[-space.ctypes.data % 128 :][:128]
    extents = np.array(tensor.shape[::-1], np.uint64)
    strides = np.cumprod(extents) * np.uint64(encoding["elem_size"])
    box = np.array(encoding["block_size"][::-1], np.uint32)
    steps = np.ones_like(box)
    element = _DRIVER_ELEMENTS.get(encoding["elem_type"], encoding["elem_type"])
    driver(
        "TensorMapEncodeTiled",
        *(tensor_map.ctypes.data, element, len(extents), address),
        *(x.ctypes.data for x in (extents, strides, box, steps)),
        *(0, encoding["swizzle"], _L2_PROMOTION_128_BYTES, 0),
    )
    return tensor_map


def _parameters(launch: Launch, build: Build, places: dict[str, int]) -> list[Array]:
    values: list[Array] = []
    encodings = iter(build.tensor_maps)
    for name in build.parameters:
        argument = launch.arguments[name]
        if isinstance(argument, Tiled):
            shape = argument.tensor.shape
            strides = [math.prod(shape[i + 1 :]) for i in range(len(shape))]
            values.append(_tensor_map(places[name], argument.tensor, next(encodings)))
            values += [np.array(x, np.int64) for x in (*shape, *strides)]
        elif isinstance(argument, float):
            values.append(np.array(argument, np.float32))
        else:
            values.append(np.array(places.get(name, argument), np.int64))
    # Two scratch buffers, which these kernels do not use.
    return values + [np.zeros((), np.int64)] * 2


def simulate(
    launch: Launch, build: Build, inputs: Mapping[str, Array], result: str
) -> Array:
    """Returns the argument `result`, which starts unwritten."""
    written = launch.arguments[result]
    written = written.tensor if isinstance(written, Tiled) else written
    assert isinstance(written, TensorType)
    out = np.empty(written.shape, written.dtype)
    image = Image(simulator_ir(build.llvm_ir), launch.arch)
    function = image.function(launch.kernel.split(".")[1])
    x, y, z = [*launch.grid, 1, 1][:3]
    shape = (x * build.cluster_size, y, z, build.warps * image.lanes, 1, 1)
    arrays = {**inputs, result: out}
    places = {name: create("MemAlloc", each.nbytes) for name, each in arrays.items()}
    try:
        for name, array in inputs.items():
            driver("MemcpyHtoDAsync", places[name], array.ctypes.data, array.nbytes, 0)
        values = _parameters(launch, build, places)
        pointers = (ctypes.c_void_p * len(values))(*(v.ctypes.data for v in values))
        shared = build.shared_bytes
        driver("FuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, shared)
        driver("LaunchKernel", function, *shape, shared, 0, pointers, 0)
        driver("MemcpyDtoHAsync", out.ctypes.data, places[result], out.nbytes, 0)
    finally:
        for place in places.values():
            driver("MemFree", place)
    return out
