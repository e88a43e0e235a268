"""Compiles tensor programs, and runs them on NumPy arrays or DLPack tensors.

    module = tc.compile("model.mlir")
    y = module(x)
    module.save("model.tcm")
    y = tc.load("model.tcm")(x)

See docs/python.md.
"""

from tc._compiling import compile
from tc._errors import (
    ArgumentError,
    AssertFailedError,
    BadModuleError,
    CheckFailedError,
    CompileError,
    CompileWarning,
    DeviceError,
    Diagnostic,
    Error,
    NotFoundError,
    OperatingSystemError,
    OutOfMemoryError,
    UnavailableError,
)
from tc._module import Function, Module, load
from tc._runtime import Buffer, Device, __version__
from tc._types import TensorType

__all__ = [
    "ArgumentError",
    "AssertFailedError",
    "BadModuleError",
    "Buffer",
    "CheckFailedError",
    "CompileError",
    "CompileWarning",
    "Device",
    "DeviceError",
    "Diagnostic",
    "Error",
    "Function",
    "Module",
    "NotFoundError",
    "OperatingSystemError",
    "OutOfMemoryError",
    "TensorType",
    "UnavailableError",
    "__version__",
    "compile",
    "load",
]
