"""Writes a function op by op, the way torch-mlir's linalg-on-tensors output does."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

import numpy as np

from tctest.builder import Case, literal
from tctest.reference import Bounded
from tctest.tensors import DTYPES, Array, Shape, TensorType


class Dynamic(int):
    """An extent that types spell as `?`, and the value that holds it."""

    name: str

    @staticmethod
    def of(number: int, name: str) -> "Dynamic":
        extent = Dynamic(number)
        extent.name = name
        return extent

    def __str__(self) -> str:
        return "?"


@dataclasses.dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    element: str = "f32"

    @property
    def type(self) -> str:
        return str(TensorType(self.shape, self.element))


def _types(tensors: Sequence[Tensor]) -> str:
    return ", ".join(x.type for x in tensors)


def typed(*tensors: Tensor) -> str:
    return f"{', '.join(x.name for x in tensors)} : {_types(tensors)}"


def listed(numbers: Sequence[int]) -> str:
    words = (x.name if isinstance(x, Dynamic) else str(x) for x in numbers)
    return f"[{', '.join(words)}]"


def _broadcast_map(shape: Shape, loops: Shape) -> str:
    axes = enumerate(shape, len(loops) - len(shape))
    return ", ".join("0" if n != loops[i] else f"d{i}" for i, n in axes)


class Exporter:
    """In a body, %a, %b, %c, ... are the elements of the inputs, then of the outputs.

    A body's statements are separated by semicolons, and the last is what it yields.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.inputs: list[Array] = []
        self.weights: list[Array] = []
        self._arguments: list[str] = []
        self._lines: list[str] = []
        self._resources: dict[str, bytes] = {}
        self._fresh_names = (f"%{i}" for i in itertools.count())

    def statement(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, op: str) -> str:
        name = next(self._fresh_names)
        self.statement(f"{name} = {op}")
        return name

    def like(self, outs: Sequence[Tensor], op: str) -> list[Tensor]:
        """The results of an op that has one for each of `outs`."""
        name = next(self._fresh_names)
        self.statement(f"{name}:{len(outs)} = {op}")
        return [dataclasses.replace(x, name=f"{name}#{i}") for i, x in enumerate(outs)]

    def finish(
        self,
        results: Sequence[Tensor],
        wants: Sequence[Bounded],
        updated: Sequence[int] = (),
    ) -> Case:
        arguments = ", ".join(self._arguments)
        head = f"func.func @{self.name}({arguments}) -> ({_types(results)}) {{"
        tail = f"return {typed(*results)}" if results else "return"
        text = "\n  ".join([head, *self._lines, tail]) + "\n}\n"
        return Case(
            self.name,
            self.name,
            text,
            self._resources,
            self.inputs,
            [*wants],
            updated,
            self.weights,
        )

    def parameter(self, array: Array, type_: str) -> str:
        name = f"%arg{len(self.inputs)}"
        self.inputs.append(array)
        self._arguments.append(f"{name}: {type_}")
        return name

    def argument(self, array: Array, dynamic: bool = False) -> Tensor:
        shape = tuple(map(Dynamic if dynamic else int, array.shape))
        tensor = TensorType(shape, TensorType.of(array).element)
        name = self.parameter(array, str(tensor))
        for axis, extent in enumerate(shape):
            if isinstance(extent, Dynamic):
                index = self.scalar(axis, "index")
                extent.name = self.emit(f"tensor.dim {name}, {index} : {tensor}")
        return Tensor(name, shape, tensor.element)

    def weight(self, array: Array) -> Tensor:
        key = f"{self.name}_weight{len(self._resources)}"
        self.weights.append(array)
        self._resources[key] = array.tobytes()
        tensor = TensorType.of(array)
        name = self.emit(f"arith.constant dense_resource<{key}> : {tensor}")
        return Tensor(name, tensor.shape, tensor.element)

    def scalar(self, number: float, element: str = "f32") -> str:
        dtype = np.int64 if element == "i1" else DTYPES.get(element, np.int64)
        text = literal(np.asarray(number, dtype))
        return self.emit(f"arith.constant {text} : {element}")

    def empty(self, shape: Shape, element: str = "f32") -> Tensor:
        sizes = ", ".join(x.name for x in shape if isinstance(x, Dynamic))
        op = f"tensor.empty({sizes}) : {TensorType(shape, element)}"
        return Tensor(self.emit(op), shape, element)

    def named(
        self, op: str, ins: Sequence[Tensor], out: Tensor, attributes: str = ""
    ) -> Tensor:
        operands = f"ins({typed(*ins)}) outs({typed(out)})"
        return self.like([out], f"linalg.{op} {attributes} {operands} -> {out.type}")[0]

    def fill(self, shape: Shape, number: float, element: str = "f32") -> Tensor:
        scalar, out = self.scalar(number, element), self.empty(shape, element)
        operands = f"ins({scalar} : {element}) outs({typed(out)})"
        return self.like([out], f"linalg.fill {operands} -> {out.type}")[0]

    @staticmethod
    def region(elements: Sequence[str], body: str, dialect: str = "linalg") -> str:
        pairs = zip("abcdefgh", elements, strict=False)
        arguments = ", ".join(f"%{name}: {element}" for name, element in pairs)
        *ops, yielded = re.split(r";\s*", body)
        lines = [f"^bb0({arguments}):", *ops, f"{dialect}.yield {yielded}"]
        return "{\n    " + "\n    ".join(lines) + "\n  }"

    @staticmethod
    def loops(maps: Sequence[str], rank: int, reduced: Sequence[int] = ()) -> str:
        counters = ", ".join(f"d{i}" for i in range(rank))
        spelled = ", ".join(f"affine_map<({counters}) -> ({x})>" for x in maps)
        kinds = ('"reduction"' if i in reduced else '"parallel"' for i in range(rank))
        return f"{{indexing_maps = [{spelled}], iterator_types = [{', '.join(kinds)}]}}"

    def generic(
        self, loops: str, ins: Sequence[Tensor], outs: Sequence[Tensor], body: str
    ) -> list[Tensor]:
        operands = (f"ins({typed(*ins)}) " if ins else "") + f"outs({typed(*outs)})"
        region = self.region([x.element for x in (*ins, *outs)], body)
        op = f"linalg.generic {loops} {operands} {region} -> ({_types(outs)})"
        return self.like(outs, op)

    def map(self, body: str, *ins: Tensor, out: Tensor | None = None) -> Tensor:
        """Broadcasts as NumPy does to `out`, by default one like the first input."""
        out = out or self.empty(ins[0].shape, ins[0].element)
        maps = [_broadcast_map(x.shape, out.shape) for x in (*ins, out)]
        return self.generic(self.loops(maps, len(out.shape)), ins, [out], body)[0]

    def op(self, name: str, *operands: Tensor | float) -> Tensor:
        """One op, in a generic of its own."""
        tensors = [x for x in operands if isinstance(x, Tensor)]
        element, letters = tensors[0].element, iter("abc")
        names = ", ".join(
            f"%{next(letters)}" if isinstance(x, Tensor) else self.scalar(x, element)
            for x in operands
        )
        return self.map(f"%r = {name} {names} : {element}; %r : {element}", *tensors)

    def cast(self, name: str, x: Tensor, element: str) -> Tensor:
        body = f"%r = {name} %a : {x.element} to {element}; %r : {element}"
        return self.map(body, x, out=self.empty(x.shape, element))

    def sum(self, x: Tensor, *axes: int) -> Tensor:
        """With keepdim."""
        shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape))
        maps = [_broadcast_map(each, x.shape) for each in (x.shape, shape)]
        body = f"%r = arith.addf %a, %b : {x.element}; %r : {x.element}"
        loops = self.loops(maps, len(shape), axes)
        return self.generic(loops, [x], [self.fill(shape, 0, x.element)], body)[0]

    def mean(self, x: Tensor, *axes: int) -> Tensor:
        count = int(np.prod([x.shape[axis] for axis in axes]))
        return self.op("arith.divf", self.sum(x, *axes), count)

    def max_of_rows(self, x: Tensor) -> list[Tensor]:
        """The values and their positions: torch-mlir computes both for either."""
        outs = [self.fill(x.shape[:1], -np.inf), self.fill(x.shape[:1], 0, "i64")]
        body = """%j = linalg.index 1 : index; %k = arith.index_cast %j : index to i64;
            %m = arith.maximumf %a, %b : f32; %p = arith.cmpf ogt, %a, %b : f32;
            %w = arith.select %p, %k, %c : i64; %m, %w : f32, i64"""
        return self.generic(self.loops(["d0, d1", "d0", "d0"], 2, [1]), [x], outs, body)

    def reshape(self, x: Tensor, shape: Shape, groups: list[list[int]]) -> Tensor:
        op = f"tensor.collapse_shape {x.name} {groups}"
        if len(shape) > len(x.shape):
            op = f"tensor.expand_shape {x.name} {groups} output_shape {listed(shape)}"
        out = Tensor("", shape, x.element)
        return self.like([out], f"{op} : {x.type} into {out.type}")[0]

    def transpose(self, x: Tensor, permutation: list[int]) -> Tensor:
        out = self.empty(tuple(x.shape[i] for i in permutation))
        operands = f"ins({typed(x)}) outs({typed(out)})"
        return self.like([out], f"linalg.transpose {operands} {permutation = }")[0]

    def slice(self, x: Tensor, start: int, stop: int) -> Tensor:
        """Of a matrix's columns."""
        out = Tensor("", (x.shape[0], stop - start), x.element)
        op = f"tensor.extract_slice {x.name}[0, {start}] {listed(out.shape)} [1, 1]"
        return self.like([out], f"{op} : {x.type} to {out.type}")[0]

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        shape = list(parts[0].shape)
        shape[axis] = sum(x.shape[axis] for x in parts)
        out, names = Tensor("", tuple(shape)), ", ".join(x.name for x in parts)
        op = f"tensor.concat dim({axis}) {names} : ({_types(parts)}) -> {out.type}"
        return self.like([out], op)[0]

    def pad(self, x: Tensor, widths: list[int], number: float = 0) -> Tensor:
        """By as much on both sides of each axis."""
        if not any(widths):
            return x
        shape = tuple(n + 2 * w for n, w in zip(x.shape, widths, strict=True))
        out = Tensor("", shape, x.element)
        body = f"{self.scalar(number, x.element)} : {x.element}"
        region = self.region(["index"] * len(widths), body, "tensor")
        op = f"tensor.pad {x.name} low{widths} high{widths} {region}"
        return self.like([out], f"{op} : {x.type} to {out.type}")[0]
