"""tc.compile."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack, overload

from tc import _runtime
from tc._errors import (
    ArgumentError,
    CompileError,
    CompileWarning,
    Diagnostic,
    UnavailableError,
)
from tc._exit import hold_exit
from tc._module import Module
from tc._parameters import Params, Path, sort_parameters

_SEVERITIES = ("error", "warning", "remark", "note")  # by tc_severity
_BAD_OPTIONS = 2  # of tc_compile_result


def _decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


class Listener:
    """Keeps what the compiler reports."""

    def __init__(self, dump_dir: Path | None) -> None:
        self.output = io.BytesIO()
        self.messages: list[str] = []
        self.diagnostics: list[Diagnostic] = []
        self._dump_dir = os.fsencode(dump_dir or "")

    def on_output(self, data: bytes) -> None:
        self.output.write(data)

    def on_message(self, text: bytes) -> None:
        self.messages.append(_decode(text))

    def on_diagnostic(
        self, severity: int, message: bytes, file: bytes, line: int, column: int
    ) -> None:
        place = os.fsdecode(file) or None, line or None, column or None
        self.diagnostics.append(
            Diagnostic(_SEVERITIES[severity], _decode(message), *place)
        )

    def on_dump(self, name: bytes, text: bytes) -> None:
        os.makedirs(self._dump_dir, exist_ok=True)
        with open(os.path.join(self._dump_dir, name), "wb") as file:
            file.write(text)


def _names_a_file(text: str) -> bool:
    return "\n" not in text and (
        text.endswith((".mlir", ".mlirbc")) or os.path.exists(text)
    )


def _read(source: object) -> tuple[bytes, bytes]:
    """Returns the program, and its name for messages."""
    if isinstance(source, os.PathLike) or (
        isinstance(source, str) and _names_a_file(source)
    ):
        with open(source, "rb") as file:
            return file.read(), os.fsencode(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), b"<bytes>"
    if type(source).__str__ is object.__str__:
        raise ArgumentError(f"expected MLIR or a path, got {type(source).__name__}")
    return str(source).encode(errors="surrogateescape"), b"<string>"


def _report(listener: Listener, result: int) -> None:
    for diagnostic in listener.diagnostics:
        if diagnostic.severity == "warning":
            warnings.warn(str(diagnostic), CompileWarning, stacklevel=3)
        elif diagnostic.severity == "remark":
            print(diagnostic, file=sys.stderr)
    if result == 0:
        return
    errors = [x for x in listener.diagnostics if x.severity == "error"]
    if errors and result == _BAD_OPTIONS:
        raise ArgumentError(errors[0].message)
    # The error is the last message, which also quotes its line.
    text = listener.messages[-1].rstrip() if listener.messages else "compiling failed"
    first = listener.diagnostics.index(errors[0]) if errors else 0
    raise CompileError(text, listener.diagnostics[first:])


class _Options(TypedDict, total=False):
    params: Params
    optimize: bool
    allow_tf32: bool
    line_tables: bool
    remarks: bool
    transform_spec: object
    dump_dir: Path | None
    cache: bool


_Targets = str | Sequence[str] | None


@overload
def compile(
    source: object,
    target: _Targets = None,
    *,
    device: str | _runtime.Device | None = None,
    threads: int | None = None,
    emit: Literal["module"] = "module",
    **options: Unpack[_Options],
) -> Module: ...
@overload
def compile(
    source: object,
    target: _Targets = None,
    *,
    emit: Literal["linalg", "kernels", "vector", "gpu", "llvm", "asm"],
    **options: Unpack[_Options],
) -> str: ...
@overload
def compile(
    source: object,
    target: _Targets = None,
    *,
    emit: Literal["binary"],
    **options: Unpack[_Options],
) -> bytes: ...
def compile(
    source: object,
    target: _Targets = None,
    *,
    device: str | _runtime.Device | None = None,
    threads: int | None = None,
    emit: str = "module",
    params: Params = None,
    optimize: bool = True,
    allow_tf32: bool = False,
    line_tables: bool = False,
    remarks: bool = False,
    transform_spec: object = None,
    dump_dir: Path | None = None,
    cache: bool = True,
) -> Module | str | bytes:
    """Compiles a program, without the GIL. The options are tc-compile's.

    The module is prepared by its first call, so any target can be compiled and saved
    on any machine.

    Args:
        source: MLIR as text or bytecode, a path, or an object that prints as MLIR.
        target: One or several, such as "cpu:x86-64-v3" or "cuda:sm_90a". By default
            this machine's CPU.
        device, threads: Where the module runs, as for `tc.load`.
        emit: A stage whose text to return in place of a module, or "binary".
        params: As for `tc.load`. Files alone go into the module. Where there is a
            mapping or "random", all weights stay outside it, and are not saved.
        optimize: False is -O0: plain loops on one thread.
        allow_tf32: Lets CUDA round the inputs of f32 matmuls to TF32.
        line_tables: -g, for profilers and disassemblers.
        remarks: Prints what each kernel fuses, and how it is tiled, to sys.stderr.
        transform_spec: A transform-dialect script, in any form that `source` takes.
        dump_dir: A folder for the IR of every stage and kernel.
        cache: Whether to use the kernel cache, in $TC_CACHE_DIR or ~/.cache/tc.

    Raises:
        CompileError: The program is wrong. Warnings come as `tc.CompileWarning`.
    """
    try:
        import tc._compiler as compiler
    except ImportError as error:
        raise UnavailableError(
            f"tc's compiler cannot be loaded ({error}). It needs LLVM and MLIR 22, "
            "and is not part of a runtime-only install"
        ) from None
    text, name = _read(source)
    spec, spec_name = (None, b"") if transform_spec is None else _read(transform_spec)
    parameters = sort_parameters(params)
    embedded = (
        () if parameters.tensors or b"random" in parameters.files else parameters.files
    )
    listener = Listener(dump_dir)
    release = hold_exit()
    try:
        result = compiler.compile(
            listener,
            text,
            name,
            targets=target if isinstance(target, str | None) else ",".join(target),
            stage=emit,
            params=embedded,
            spec=spec,
            spec_name=spec_name,
            optimize=optimize,
            line_tables=line_tables,
            remarks=remarks,
            dump=dump_dir is not None,
            allow_tf32=allow_tf32,
            cache=cache,
        )
    except ValueError as error:
        raise ArgumentError(str(error)) from None
    finally:
        release()
    _report(listener, result)
    output = listener.output.getvalue()
    if emit != "module":
        return output if emit == "binary" else _decode(output)
    outside = sort_parameters(None) if embedded else parameters
    return Module(_runtime.open_bytes(output), device, outside, threads)
