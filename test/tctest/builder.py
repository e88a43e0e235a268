"""Writes a function in MLIR, and works out with NumPy what it must return.

An operand's indexing map is a string with one letter for each axis, as in
np.einsum. Every letter is a loop.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tctest import reference
from tctest.reference import Bounded
from tctest.tensors import DTYPES, Array, TensorType, is_float

_MAX_LISTED_ELEMENTS = 64
_RESOURCE_ALIGNMENT = (64).to_bytes(4, "little")

# Each op's reference, and its names on floats and on integers.
_BINARY_OPS = {
    "add": (reference.add, "arith.addf", "arith.addi"),
    "subtract": (reference.subtract, "arith.subf", "arith.subi"),
    "multiply": (reference.multiply, "arith.mulf", "arith.muli"),
    "maximum": (reference.maximum, "arith.maximumf", "arith.maxsi"),
}


@dataclasses.dataclass(frozen=True)
class Value:
    """A tensor; or, in a linalg body, a scalar with its value at every iteration."""

    name: str
    want: Bounded

    @property
    def type(self) -> TensorType:
        return self.want.type

    @property
    def element(self) -> str:
        return self.want.element


Operand = tuple[Value, str]


@dataclasses.dataclass(frozen=True)
class Case:
    """One function, with inputs for it and the results that they must give."""

    name: str
    summary: str
    text: str
    resources: dict[str, bytes]
    inputs: list[Array]
    results: list[Bounded]  # The last are those of the arguments in `updated`.
    updated: Sequence[int] = ()
    weights: Sequence[Array] = ()  # As PyTorch would hold them.

    def mismatch(self, got: Sequence[Array]) -> str:
        pairs = enumerate(zip(self.results, got, strict=True))
        faults = ((i, want.mismatch(array)) for i, (want, array) in pairs)
        return "; ".join(f"result {i}: {fault}" for i, fault in faults if fault)


def _resource_section(resources: dict[str, bytes]) -> str:
    blobs = ",\n".join(
        f'  {name}: "0x{(_RESOURCE_ALIGNMENT + data).hex()}"'
        for name, data in resources.items()
    )
    section = f"\n{{-# dialect_resources: {{ builtin: {{\n{blobs}\n}} }} #-}}\n"
    return section if resources else ""


def module_text(cases: Sequence[Case]) -> str:
    functions = "\n".join(f"// {case.summary}\n{case.text}" for case in cases)
    resources = {name: data for case in cases for name, data in case.resources.items()}
    return functions + _resource_section(resources)


def plain_matmul(
    shape: Sequence[int],
    element: str,
    result_element: str,
    name: str = "main",
    weights: Array | None = None,
) -> str:
    """An MxNxK matmul and no reference. Without weights, rhs is an argument."""
    m, n, k = shape
    lhs, rhs = TensorType((m, k), element), TensorType((k, n), element)
    out = TensorType((m, n), result_element)
    arguments = f"%lhs: {lhs}, %rhs: {rhs}" if weights is None else f"%lhs: {lhs}"
    constant = f"%rhs = arith.constant dense_resource<{name}> : {rhs}"
    resources = {} if weights is None else {name: weights.tobytes()}
    return f"""func.func @{name}({arguments}) -> {out} {{
  {"" if weights is None else constant}
  %zero = arith.constant {literal(np.zeros((), out.dtype))} : {result_element}
  %empty = tensor.empty() : {out}
  %zeros = linalg.fill ins(%zero : {result_element}) outs(%empty : {out}) -> {out}
  %out = linalg.matmul ins(%lhs, %rhs : {lhs}, {rhs}) outs(%zeros : {out}) -> {out}
  return %out : {out}
}}
{_resource_section(resources)}"""


def literal(array: Array) -> str:
    if array.ndim > 0:
        return f"[{', '.join(literal(np.asarray(row)) for row in array)}]"
    if not is_float(TensorType.of(array).element):
        return str(array)
    if math.isfinite(float(array)):
        return f"{float(array):.17e}"
    return f"0x{array.tobytes()[::-1].hex()}"


def _dense(array: Array) -> str:
    if array.size == 0:
        return "dense<>"
    if array.size > _MAX_LISTED_ELEMENTS:
        return f'dense<"0x{array.tobytes().hex()}">'
    return f"dense<{literal(array)}>"


def _names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def _types(values: Sequence[Value]) -> str:
    return ", ".join(str(value.type) for value in values)


def _typed(values: Sequence[Value]) -> str:
    return f"{_names(values)} : {_types(values)}"


def _indexing_maps(loops: str, indices: Sequence[str]) -> str:
    maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(i)})>" for i in indices)
    return f"indexing_maps = [{', '.join(maps)}]"


def _extents(operands: Sequence[Operand]) -> dict[str, int]:
    return {
        loop: extent
        for value, indices in operands
        for loop, extent in zip(indices, value.type.shape, strict=True)
    }


def _spread(want: Bounded, indices: str, extents: dict[str, int]) -> Bounded:
    """What is read at each point of the loops in `extents`."""
    present = "".join(loop for loop in extents if loop in indices)
    shape = [extent if loop in indices else 1 for loop, extent in extents.items()]
    return want.moved(
        lambda x: np.broadcast_to(
            np.einsum(f"{indices}->{present}", x).reshape(shape), [*extents.values()]
        )
    )


class Block:
    """A list of ops, with the scalar ones that a linalg body uses."""

    def __init__(self, prefix: str, extents: dict[str, int]) -> None:
        self.lines: list[str] = []
        self._extents = extents
        self._fresh_names = (f"%{prefix}{i}" for i in itertools.count())

    def value(self, want: Bounded) -> Value:
        return Value(next(self._fresh_names), want)

    def emit(self, op: str) -> str:
        name = next(self._fresh_names)
        self.lines.append(f"{name} = {op}")
        return name

    def constant(self, number: float, element: str) -> Value:
        array = np.asarray(number).astype(DTYPES[element])
        op = f"arith.constant {literal(array)} : {element}"
        return Value(self.emit(op), Bounded.of(array))

    def binary(self, op: str, a: Value, b: Value) -> Value:
        compute, on_floats, on_integers = _BINARY_OPS[op]
        name = on_floats if is_float(a.element) else on_integers
        text = f"{name} {a.name}, {b.name} : {a.element}"
        return Value(self.emit(text), compute(a.want, b.want))

    def sigmoid(self, x: Value) -> Value:
        one = self.constant(1, x.element).name
        negated = self.emit(f"arith.negf {x.name} : {x.element}")
        power = self.emit(f"math.exp {negated} : {x.element}")
        total = self.emit(f"arith.addf {power}, {one} : {x.element}")
        quotient = self.emit(f"arith.divf {one}, {total} : {x.element}")
        return Value(quotient, reference.sigmoid(x.want))

    def cast(self, x: Value, element: str, unsigned: bool = False) -> Value:
        if element == x.element:
            return x
        widens = DTYPES[element].itemsize > x.type.dtype.itemsize
        if is_float(x.element):
            op = "extf" if widens else "truncf"
        elif is_float(element):
            op = "uitofp" if unsigned else "sitofp"
        else:
            op = ("extui" if unsigned else "extsi") if widens else "trunci"
        text = f"arith.{op} {x.name} : {x.element} to {element}"
        return Value(self.emit(text), reference.cast(x.want, element, unsigned))

    def index(self, loop: str) -> Value:
        """The loop's counter, as an i32."""
        counter = self.emit(f"linalg.index {[*self._extents].index(loop)} : index")
        counts = Bounded.of(np.arange(self._extents[loop], dtype=np.int32))
        name = self.emit(f"arith.index_cast {counter} : index to i32")
        return Value(name, _spread(counts, loop, self._extents))


# Takes the Block to write to and a scalar for each input; returns what to yield.
Body = Callable[..., Value]


class Function:
    def __init__(self, name: str) -> None:
        self._name = name
        self._block = Block("t", {})
        self._arguments: list[Value] = []
        self._inputs: list[Array] = []
        self._resources: dict[str, bytes] = {}

    def _emit(self, op: str, want: Bounded) -> Value:
        return Value(self._block.emit(op), want)

    def finish(self, results: Sequence[Value], summary: str) -> Case:
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self._arguments)
        head = f"func.func @{self._name}({arguments}) -> ({_types(results)}) {{"
        lines = [head, *self._block.lines, f"return {_typed(results)}"]
        text = "\n  ".join(lines) + "\n}\n"
        wants = [result.want for result in results]
        return Case(self._name, summary, text, self._resources, self._inputs, wants)

    def argument(self, array: Array) -> Value:
        self._inputs.append(array)
        self._arguments.append(self._block.value(Bounded.of(array)))
        return self._arguments[-1]

    def constant(self, array: Array, resource: bool, mps: bool) -> Value:
        want = Bounded.of(array)
        if resource:
            key = f"{self._name}_weight{len(self._resources)}"
            self._resources[key] = array.tobytes()
            attribute = f"dense_resource<{key}> : {want.type}"
        else:
            attribute = f"{_dense(array)} : {want.type}"
        if mps:
            return self._mps("constant", [], want, f"<{{value = {attribute}}}> ")
        return self._emit(f"arith.constant {attribute}", want)

    def _mps(
        self, op: str, operands: Sequence[Value], want: Bounded, properties: str = ""
    ) -> Value:
        signature = f"({_types(operands)}) -> {want.type}"
        text = f'"mps.{op}"({_names(operands)}) {properties}: {signature}'
        return self._emit(text, want)

    def mps_binary(self, op: str, a: Value, b: Value) -> Value:
        return self._mps(op, [a, b], _BINARY_OPS[op][0](a.want, b.want))

    def mps_sigmoid(self, x: Value) -> Value:
        return self._mps("sigmoid", [x], reference.sigmoid(x.want))

    def mps_transpose(self, x: Value, first: int, second: int) -> Value:
        scalar = "tensor<si32>"
        constant = '"mps.constant"() <{{value = dense<{0}> : {1}}}> : () -> {1}'
        axes = [self._block.emit(constant.format(n, scalar)) for n in (first, second)]
        want = x.want.moved(lambda array: array.swapaxes(first, second))
        signature = f"({x.type}, {scalar}, {scalar}) -> {want.type}"
        text = f'"mps.transpose"({x.name}, {", ".join(axes)}) : {signature}'
        return self._emit(text, want)

    def mps_matmul(
        self, a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False
    ) -> Value:
        lhs = a.want.moved(np.matrix_transpose) if transpose_a else a.want
        rhs = b.want.moved(np.matrix_transpose) if transpose_b else b.want
        flags = f"<{{transpose_lhs = {transpose_a}, transpose_rhs = {transpose_b}}}> "
        return self._mps("matmul", [a, b], reference.matmul(lhs, rhs), flags.lower())

    def _empty(self, like: Bounded) -> Value:
        return self._emit(f"tensor.empty() : {like.type}", like)

    def fill(self, tensor: TensorType, number: float) -> Value:
        scalar = self._block.constant(number, tensor.element)
        want = scalar.want.moved(lambda x: np.broadcast_to(x, tensor.shape))
        operands = f"ins({scalar.name} : {tensor.element}) outs({self._out(want)})"
        return self._emit(f"linalg.fill {operands} -> {tensor}", want)

    def _out(self, like: Bounded) -> str:
        return _typed([self._empty(like)])

    def transpose(self, x: Value, permutation: list[int]) -> Value:
        want = x.want.moved(lambda array: array.transpose(permutation))
        operands = f"ins({_typed([x])}) outs({self._out(want)})"
        return self._emit(f"linalg.transpose {operands} {permutation = }", want)

    def broadcast(self, x: Operand, extents: dict[str, int]) -> Value:
        want = _spread(x[0].want, x[1], extents)
        dimensions = [i for i, loop in enumerate(extents) if loop not in x[1]]
        operands = f"ins({_typed([x[0]])}) outs({self._out(want)})"
        return self._emit(f"linalg.broadcast {operands} {dimensions = }", want)

    def _generic(
        self,
        loops: str,
        operands: Sequence[Operand],
        block: Block,
        scalars: Sequence[Value],
        yielded: Value,
    ) -> str:
        """The last operand is the output, and `scalars` are the block's arguments."""
        *inputs, output = (value for value, _ in operands)
        maps = _indexing_maps(loops, [indices for _, indices in operands])
        iterators = ", ".join(
            '"parallel"' if loop in operands[-1][1] else '"reduction"' for loop in loops
        )
        ins = f"ins({_typed(inputs)}) " if inputs else ""
        lines = [
            f"linalg.generic {{{maps}, iterator_types = [{iterators}]}}",
            f"{ins}outs({_typed([output])}) {{",
            f"^bb0({', '.join(f'{x.name}: {x.element}' for x in scalars)}):",
            *block.lines,
            f"linalg.yield {yielded.name} : {yielded.element}",
        ]
        return self._block.emit("\n    ".join(lines) + f"\n  }} -> {output.type}")

    def elementwise(
        self, inputs: Sequence[Operand], extents: dict[str, int], body: Body
    ) -> Value:
        """A generic whose loops, and whose result's axes, are `extents`."""
        loops = "".join(extents)
        block = Block("s", extents)
        scalars = [block.value(_spread(x.want, i, extents)) for x, i in inputs]
        yielded = body(block, *scalars)
        want = yielded.want.moved(lambda x: np.broadcast_to(x, [*extents.values()]))
        operands = [*inputs, (self._empty(want), loops)]
        scalars.append(block.value(want))
        return Value(self._generic(loops, operands, block, scalars, yielded), want)

    def fold(self, a: Operand, b: Operand, start: Value, term: Body, op: str) -> Value:
        """A generic with a matmul's loops, in which out = op(out, term(a, b)).

        The reference takes k in order, so the data must make the order not matter.
        """
        operands = [a, b, (start, "mn")]
        extents = {loop: _extents(operands)[loop] for loop in "mnk"}
        block = Block("s", extents)
        scalars = [block.value(_spread(x.want, i, extents)) for x, i in operands]
        terms = term(block, *scalars[:2])
        yielded = block.binary(op, scalars[2], terms)
        want = start.want
        for k in range(extents["k"]):
            take = functools.partial(np.take, indices=k, axis=2)
            want = _BINARY_OPS[op][0](want, terms.want.moved(take))
        return Value(self._generic("mnk", operands, block, scalars, yielded), want)

    def contraction(
        self,
        op: str,
        loops: str,
        operands: tuple[Operand, Operand, Operand],
        explicit_maps: bool = False,
        unsigned: tuple[bool, bool] = (False, False),
    ) -> Value:
        """A linalg op. Only a generic can have just one unsigned input."""
        (a, a_indices), (b, b_indices), (start, indices) = operands
        extents = _extents(operands)
        a_want, b_want = (
            reference.cast(x.want, start.element, True) if is_unsigned else x.want
            for x, is_unsigned in zip((a, b), unsigned, strict=True)
        )
        product = functools.partial(
            np.einsum, f"{a_indices},{b_indices}->{indices}", optimize=True
        )
        depth = math.prod(extents[loop] for loop in loops if loop not in indices)
        want = reference.contract(product, a_want, b_want, start.want, depth)
        if op == "generic":
            return Value(self._generic_contraction(loops, operands, unsigned), want)
        words = [f"linalg.{op}"]
        if explicit_maps:
            words.append(_indexing_maps(loops, [a_indices, b_indices, indices]))
        if all(unsigned):
            words.append("{cast = #linalg.type_fn<cast_unsigned>}")
        words.append(f"ins({_typed([a, b])}) outs({_typed([start])}) -> {start.type}")
        return self._emit(" ".join(words), want)

    def _generic_contraction(
        self, loops: str, operands: Sequence[Operand], unsigned: tuple[bool, bool]
    ) -> str:
        block = Block("s", {})
        zeros = (np.zeros((), value.type.dtype) for value, _ in operands)
        a, b, total = (block.value(Bounded.of(zero)) for zero in zeros)
        product = block.binary(
            "multiply",
            block.cast(a, total.element, unsigned[0]),
            block.cast(b, total.element, unsigned[1]),
        )
        # Producers differ in which addend comes first.
        addends = (total, product) if loops[0] < loops[-1] else (product, total)
        yielded = block.binary("add", *addends)
        return self._generic(loops, operands, block, [a, b, total], yielded)
