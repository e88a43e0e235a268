"""Writes @main, which loads the weights and calls what torch-mlir made.

It is text, since torch-mlir's bindings do not know IREE's ops. Their spelling
is iree-turbine's, so iree-compile reads the file too.
"""

import re
from collections.abc import Sequence

from tc_export.weights import Narrowed, Parameter

CALLEE = "forward"
_VIEW = "!hal.buffer_view"


def quote(text: str) -> str:
    """An MLIR string literal."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:02X}"
        for byte in text.encode()
    )
    return f'"{"".join(escaped)}"'


def _dynamic_dimensions(tensor: str) -> list[int]:
    extents = re.findall(r"(\?|\d+)x", tensor)
    return [i for i, extent in enumerate(extents) if extent == "?"]


def _braced(values: Sequence[str]) -> str:
    return f"{{{', '.join(values)}}}" if values else ""


class Entry:
    """Its methods add to @main in order, and return the names of new values."""

    def __init__(self) -> None:
        self.parameters: list[Parameter] = []
        self._globals: list[str] = []
        self._arguments: list[str] = []
        self._body: list[str] = []
        self._extents: dict[str, list[str]] = {}
        self._returned: list[tuple[str, str]] = []

    def argument(self, tensor: str, is_updated: bool) -> str:
        name = f"%input{len(self._arguments)}"
        if not is_updated:
            self._arguments.append(f"{name}: {tensor}")
            return name
        self._arguments.append(f"{name}.view: {_VIEW}")
        self._extents[name] = []
        for i in _dynamic_dimensions(tensor):
            extent = f"{name}.dim{i}"
            self._extents[name].append(extent)
            self._body.append(
                f"{extent} = hal.buffer_view.dim<{name}.view : {_VIEW}>[{i}] : index"
            )
        self._body.append(
            f"{name} = hal.tensor.import {name}.view : {_VIEW} -> "
            f"{tensor}{_braced(self._extents[name])}"
        )
        return name

    def load(self, parameter: Parameter, is_updated: bool = False) -> str:
        symbol = f"weight{len(self.parameters)}"
        self.parameters.append(parameter)
        self._globals.append(
            f"util.global private {'mutable ' * is_updated}@{symbol} = "
            f'#flow.parameter.named<"model"::{quote(parameter.key)}> : {parameter.type}'
        )
        self._body.append(f"%{symbol} = util.global.load @{symbol} : {parameter.type}")
        return f"%{symbol}"

    def widen(self, matrix: Narrowed) -> str:
        operands = [self.load(parameter) for parameter in matrix.parameters]
        self._body += matrix.widen(f"{operands[0]}.wide", operands)
        return f"{operands[0]}.wide"

    def call(self, operands: Sequence[str], signature: str, results: int) -> list[str]:
        names = [f"%result{i}" for i in range(results)]
        self._body.append(
            f"{', '.join(names)} = "
            f"func.call @{CALLEE}({', '.join(operands)}) : {signature}"
        )
        return names

    def update(self, old: str, new: str, tensor: str) -> None:
        """`old` is from `argument` or `load`."""
        if old not in self._extents:
            self._body.append(f"util.global.store {new}, @{old[1:]} : {tensor}")
            return
        # A tied result would also be returned, which costs a copy. The barrier
        # keeps IREE from dropping an alias that nothing uses.
        self._body += [
            f"{old}.new = hal.tensor.alias {new} : "
            f"{tensor}{_braced(self._extents[old])} to {old}.view : {_VIEW}",
            f"{old}.kept = util.optimization_barrier {old}.new : {tensor}",
        ]

    def give(self, value: str, tensor: str) -> None:
        self._returned.append((value, tensor))

    def text(self) -> str:
        values = ", ".join(value for value, _ in self._returned)
        types = ", ".join(tensor for _, tensor in self._returned)
        lines = [
            *self._globals,
            f"func.func @main({', '.join(self._arguments)}) -> ({types}) {{",
            *(f"  {line}" for line in self._body),
            f"  return {values} : {types}" if values else "  return",
            "}",
        ]
        return "".join(f"  {line}\n" for line in lines)
