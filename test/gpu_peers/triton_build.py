"""Compiles a Triton kernel for a named GPU, specialized as a real launch would be."""

import concurrent.futures
import dataclasses
import functools
import hashlib
import importlib
import multiprocessing
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from tctest import paths
from tctest.tensors import TensorType

T = TypeVar("T")

_ELEMENTS = {
    "f16": "fp16",
    "f32": "fp32",
    "f8E4M3FN": "fp8e4nv",
    "f8E5M2": "fp8e5",
    "f8E4M3FNUZ": "fp8e4b8",
    "f8E5M2FNUZ": "fp8e5b16",
    "ui8": "u8",
}


@dataclasses.dataclass(frozen=True)
class Tiled:
    """A matrix that is passed as a tensor descriptor."""

    tensor: TensorType
    box: tuple[int, ...]
    layout: str = ""  # in shared memory; only Gluon's kernels name one


Argument = TensorType | Tiled | int | float | str | None


@dataclasses.dataclass(frozen=True)
class Launch:
    arch: str
    kernel: str  # MODULE.FUNCTION, within this package
    grid: tuple[int, ...]
    arguments: Mapping[str, Argument]
    options: Mapping[str, int]


@dataclasses.dataclass(frozen=True)
class Build:
    llvm_ir: str
    binary: bytes
    parameters: list[str]  # the arguments that specializing has left, in order
    warps: int
    shared_bytes: int
    cluster_size: int
    tensor_maps: list[dict[str, Any]]  # how Triton's launcher would encode each


def cached(key: object, make: Callable[[], T]) -> T:
    """Keeps what `make` returns between runs."""
    file = paths.PEER_CACHE / hashlib.sha256(repr(key).encode()).hexdigest()
    if not file.exists():
        data = pickle.dumps(make())
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_bytes(data)
        draft.replace(file)
    result: T = pickle.loads(file.read_bytes())
    return result


def triton_version() -> str:
    return max(paths.TRITON.glob("triton-*.dist-info")).stem.removeprefix("triton-")


def _type_name(argument: Argument) -> str:
    if isinstance(argument, TensorType):
        return "*" + _ELEMENTS.get(argument.element, argument.element)
    if isinstance(argument, Tiled):
        element = _type_name(argument.tensor)[1:]
        layout = argument.layout and f",{argument.layout}"
        return f"tensordesc<{element}{list(argument.box)}{layout}>"
    return "fp32" if isinstance(argument, float) else "i32"


def _hints(argument: Argument, amd: bool) -> list[list[object]]:
    """Buffers are aligned, and small enough for AMD's buffer instructions."""
    divisible: list[object] = ["tt.divisibility", 16]
    if isinstance(argument, TensorType):
        return [divisible, ["tt.pointer_range", 32]] if amd else [divisible]
    return [divisible] if isinstance(argument, int) and argument % 16 == 0 else []


def _compile(launch: Launch) -> Build:
    if str(paths.TRITON) not in sys.path:
        sys.path.insert(0, str(paths.TRITON))
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.experimental.gluon._runtime import GluonASTSource

    module, name = launch.kernel.split(".")
    kernel = getattr(importlib.import_module(f"gpu_peers.{module}"), name)
    amd = launch.arch.startswith("gfx")
    signature, constants, hints = {}, {}, {}
    for i, parameter in enumerate(kernel.params):
        argument = launch.arguments[parameter.name]
        is_one = isinstance(argument, int) and argument == 1
        if parameter.is_constexpr or argument is None or is_one:
            signature[parameter.name], constants[parameter.name] = "constexpr", argument
        else:
            signature[parameter.name] = _type_name(argument)
            hints[(i,)] = _hints(argument, amd)
    source = GluonASTSource if kernel.is_gluon() else triton.compiler.ASTSource
    target = (
        GPUTarget("hip", launch.arch, 64)
        if amd
        else GPUTarget("cuda", int(launch.arch.strip("sm_a")), 32)
    )
    with tempfile.TemporaryDirectory() as folder:
        triton.knobs.cache.dir = folder
        triton.knobs.compilation.disable_line_info = True
        program = source(kernel, signature, constants, hints)
        options = {"enable_fp_fusion": True, **launch.options}
        compiled = triton.compile(program, target, options)
        return Build(
            llvm_ir=compiled.asm["llir"],
            binary=compiled.kernel,
            parameters=[name for name in signature if name not in constants],
            warps=compiled.metadata.num_warps,
            shared_bytes=compiled.metadata.shared,
            cluster_size=compiled.metadata.num_ctas,
            tensor_maps=getattr(compiled.metadata, "tensordesc_meta", None) or [],
        )


@functools.cache
def _compiler_process() -> concurrent.futures.Executor:
    """Triton has an LLVM of its own, and changes how PyTorch behaves once imported."""
    context = multiprocessing.get_context("forkserver")
    return concurrent.futures.ProcessPoolExecutor(1, context)


def build(launch: Launch) -> Build:
    source = Path(__file__).with_name(f"{launch.kernel.split('.')[0]}.py").read_text()
    key = (triton_version(), Path(__file__).read_text(), source, launch)
    return cached(key, lambda: _compiler_process().submit(_compile, launch).result())
