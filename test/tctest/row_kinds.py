"""The kinds of kernel that work on the rows of a matrix. See kinds.py."""

import math
from collections.abc import Callable

import numpy as np

from tctest import reference
from tctest.builder import Case
from tctest.exporter import Exporter, Tensor, typed
from tctest.reference import Bounded
from tctest.tensors import Array, Shape, TensorType

EPSILON = 1e-5
LEARNING_RATE = 2**-6
PAD = 3
ROLL = 5
TOP_K = 8
UNIT = 2.0**-24


class Data:
    """The same inputs every time, and different ones for each operand."""

    def __init__(self) -> None:
        self.generator = np.random.default_rng(0)

    def reals(self, shape: Shape, low: float = -4, high: float = 4) -> Array:
        unit = self.generator.random(shape, np.float32)
        return np.asarray(low + (high - low) * unit, np.float32)

    def whole(self, shape: Shape) -> Array:
        """So small that sums of them, and of their products, are exact."""
        return self.generator.integers(-4, 5, shape, np.int8).astype(np.float32)

    def distinct(self, shape: Shape) -> Array:
        """No row has a tie, which libraries break in different ways."""
        row = np.arange(shape[1], dtype=np.float32) - shape[1] // 2
        return self.generator.permuted(np.broadcast_to(row, shape), axis=1)


def exactly(array: Array) -> Bounded:
    return within(array, 0, TensorType.of(array).element)


def within(exact: Array, error: Array | float, element: str = "f32") -> Bounded:
    return Bounded(element, exact, np.broadcast_to(error, exact.shape))


def normalized(x: Array, axes: Shape, scale: Array, bias: Array) -> Bounded:
    """The bound holds for two passes and for Welford's method, summed in any order."""
    wide = x.astype(np.float64)
    factor = scale / np.sqrt(wide.var(axes, keepdims=True) + EPSILON)
    scaled = (wide - wide.mean(axes, keepdims=True)) * factor
    roundings = math.prod(x.shape[axis] for axis in axes) + 8
    size = np.abs(x).mean(axes, keepdims=True) * np.abs(factor) + np.abs(bias)
    return within(scaled + bias, roundings * UNIT * (size + np.abs(scaled)))


def normalize(f: Exporter, x: Tensor, *axes: int) -> Tensor:
    centred = f.op("arith.subf", x, f.mean(x, *axes))
    variance = f.mean(f.op("arith.mulf", centred, centred), *axes)
    factor = f.op("math.rsqrt", f.op("arith.addf", variance, EPSILON))
    return f.op("arith.mulf", centred, factor)


def scale_and_shift(f: Exporter, x: Tensor, scale: Array, bias: Array) -> Tensor:
    return f.op("arith.addf", f.op("arith.mulf", x, f.weight(scale)), f.weight(bias))


def add(f: Exporter, shape: Shape) -> Case:
    data = Data()
    x, y = data.reals(shape), data.reals(shape)
    result = f.op("arith.addf", f.argument(x), f.argument(y))
    return f.finish([result], [exactly(x + y)])


def chain(f: Exporter, shape: Shape) -> Case:
    """relu(x * scale + bias) + y"""
    data = Data()
    x, y, scale, bias = map(data.whole, [shape, shape, shape[1:], shape[1:]])
    shifted, zero = scale_and_shift(f, f.argument(x), scale, bias), f.scalar(0)
    relu = f"""%p = arith.cmpf ugt, %a, {zero} : f32;
        %r = arith.select %p, %a, {zero} : f32; %r : f32"""
    result = f.op("arith.addf", f.map(relu, shifted), f.argument(y))
    return f.finish([result], [exactly(np.maximum(x * scale + bias, 0) + y)])


def gelu(f: Exporter, shape: Shape) -> Case:
    x = Data().reals(shape)
    root, one, half = map(f.scalar, [math.sqrt(2), 1, 0.5])
    body = f"""%q = arith.divf %a, {root} : f32; %e = math.erf %q : f32;
        %s = arith.addf %e, {one} : f32; %h = arith.mulf %s, {half} : f32;
        %r = arith.mulf %a, %h : f32; %r : f32"""
    wide = x.astype(np.float64)
    exact = wide * (reference.erf(wide / math.sqrt(2)) + 1) / 2
    roundings = 2 * reference.documented_ulps()["erf"] + 5
    want = within(exact, roundings * UNIT * np.abs(x))
    return f.finish([f.map(body, f.argument(x))], [want])


def math_function(
    op: str, compute: Callable[..., Array], *ranges: tuple[float, float]
) -> Callable[[Exporter, Shape], Case]:
    def build(f: Exporter, shape: Shape) -> Case:
        data = Data()
        inputs = [data.reals(shape, *each) for each in ranges]
        exact = compute(*(x.astype(np.float64) for x in inputs))
        error = 2 * reference.documented_ulps()[op] * UNIT * np.abs(exact)
        result = f.op(f"math.{op}", *map(f.argument, inputs))
        return f.finish([result], [within(exact, error)])

    return build


def axis_sum(f: Exporter, shape: Shape, axis: int) -> Case:
    x = Data().whole(shape)
    return f.finish([f.sum(f.argument(x), axis)], [exactly(x.sum(axis, keepdims=True))])


def row_max(f: Exporter, shape: Shape) -> Case:
    x = Data().reals(shape)
    return f.finish(f.max_of_rows(f.argument(x))[:1], [exactly(x.max(1))])


def argmax(f: Exporter, shape: Shape) -> Case:
    x = Data().distinct(shape)
    return f.finish(f.max_of_rows(f.argument(x))[1:], [exactly(x.argmax(1))])


def _softmax_of(x: Array) -> Bounded:
    powers = np.exp(x - x.max(1, keepdims=True).astype(np.float64))
    exact = powers / powers.sum(1, keepdims=True)
    # Rounding x - max moves a power by |x - max| units, above and below the line.
    roundings = x.shape[1] + 2 * float(np.ptp(x)) + 8
    return within(exact, roundings * UNIT * exact)


def softmax(f: Exporter, shape: Shape, dynamic: bool = False) -> Case:
    x = Data().reals(shape)
    rows = f.argument(x, dynamic)
    largest = f.reshape(f.max_of_rows(rows)[0], (rows.shape[0], 1), [[0, 1]])
    powers = f.op("math.exp", f.op("arith.subf", rows, largest))
    return f.finish([f.op("arith.divf", powers, f.sum(powers, 1))], [_softmax_of(x)])


def softmax_op(f: Exporter, shape: Shape) -> Case:
    x = Data().reals(shape)
    rows, out = f.argument(x), f.empty(shape)
    op = f"linalg.softmax dimension(1) ins({typed(rows)}) outs({typed(out)})"
    return f.finish(f.like([out], f"{op} -> {out.type}"), [_softmax_of(x)])


def layer_norm(f: Exporter, shape: Shape) -> Case:
    data = Data()
    x, scale, bias = data.reals(shape, -3, 5), *map(data.reals, [shape[1:]] * 2)
    result = scale_and_shift(f, normalize(f, f.argument(x), 1), scale, bias)
    return f.finish([result], [normalized(x, (1,), scale, bias)])


def transpose(f: Exporter, shape: Shape, permutation: list[int]) -> Case:
    x = Data().reals(shape)
    want = exactly(np.ascontiguousarray(x.transpose(permutation)))
    return f.finish([f.transpose(f.argument(x), permutation)], [want])


def _look_up(f: Exporter, table: Tensor, axis: int, at: str) -> str:
    """A body that checks the index %a, and yields the table's element."""
    zero, extent = f.scalar(0, "i64"), f.scalar(table.shape[axis], "index")
    return f"""%i = arith.index_cast %a : i64 to index;
        %j = linalg.index {1 - axis} : index;
        %below = arith.cmpi slt, %i, {extent} : index;
        cf.assert %below, "index must be smaller than dim size";
        %above = arith.cmpi sge, %a, {zero} : i64;
        cf.assert %above, "index must be larger or equal to 0";
        %r = tensor.extract {table.name}[{at}] : {table.type}; %r : f32"""


def embedding(f: Exporter, shape: Shape) -> Case:
    data = Data()
    x, rows = data.reals(shape), data.generator.integers(shape[0], size=shape[0])
    body = _look_up(f, f.argument(x), 0, "%i, %j")
    loops = f.loops(["d0", "d0, d1"], 2)
    results = f.generic(loops, [f.argument(rows)], [f.empty(shape)], body)
    return f.finish(results, [exactly(x[rows])])


def gather(f: Exporter, shape: Shape) -> Case:
    data = Data()
    x, columns = data.reals(shape), data.generator.integers(shape[1], size=shape)
    body = _look_up(f, f.argument(x), 1, "%j, %i")
    result = f.map(body, f.argument(columns), out=f.fill(shape, 0))
    return f.finish([result], [exactly(np.take_along_axis(x, columns, 1))])


def scatter(f: Exporter, shape: Shape, adds: bool) -> Case:
    """Into half of a table's rows, none twice: ONNX Runtime's threads would race."""
    data, count = Data(), shape[0] // 2
    table, updates = data.whole(shape), data.whole((count, shape[1]))
    rows = data.generator.choice(shape[0], (count, 1), replace=False).astype(np.int32)
    want = table.copy()
    for row, update in zip(rows[:, 0], updates, strict=True):
        want[row] = want[row] + update if adds else update
    out, at, source = map(f.argument, [table, rows, updates])
    body = "%r = arith.addf %a, %b : f32; %r : f32" if adds else "%a : f32"
    op = f"""iree_linalg_ext.scatter dimension_map = [0]
    unique_indices({"false" if adds else "true"})
    ins({typed(source, at)}) outs({typed(out)})
    {f.region(["f32"] * 2, body, "iree_linalg_ext")} -> {out.type}"""
    return f.finish(f.like([out], op), [exactly(want)])


def scan(f: Exporter, shape: Shape) -> Case:
    x = Data().whole(shape)
    rows, outs = f.argument(x), [f.fill(shape, 0), f.fill(shape[:1], 0)]
    body = "%r = arith.addf %a, %b : f32; %r : f32"
    op = f"""iree_linalg_ext.scan dimension(1) inclusive(true)
    ins({typed(rows)}) outs({typed(*outs)})
    {f.region(["f32"] * 2, body, "iree_linalg_ext")}
    -> {outs[0].type}, {outs[1].type}"""
    return f.finish(f.like(outs, op)[:1], [exactly(x.cumsum(1))])


def _sort_rows(f: Exporter, x: Tensor, predicate: str) -> list[Tensor]:
    count = "%j = linalg.index 1 : index; %r = arith.index_cast %j : index to i64"
    outs = [x, f.map(f"{count}; %r : i64", out=f.empty(x.shape, "i64"))]
    body = f"%r = arith.cmpf {predicate}, %a, %b : f32; %r : i1"
    op = f"""iree_linalg_ext.sort dimension(1) outs({typed(*outs)})
    {f.region(["f32", "f32", "i64", "i64"], body, "iree_linalg_ext")}
    -> {outs[0].type}, {outs[1].type}"""
    return f.like(outs, op)


def _ranked(x: Array, order: Array) -> list[Bounded]:
    return [exactly(np.take_along_axis(x, order, 1)), exactly(order)]


def sort(f: Exporter, shape: Shape) -> Case:
    x = Data().distinct(shape)
    return f.finish(_sort_rows(f, f.argument(x), "ole"), _ranked(x, x.argsort(1)))


def top_k(f: Exporter, shape: Shape) -> Case:
    x, best = Data().distinct(shape), (shape[0], TOP_K)
    rows, outs = f.argument(x), [f.fill(best, -np.inf), f.fill(best, 0, "i32")]
    body = "%r = arith.cmpf ogt, %a, %b : f32; %r : i1"
    op = f"""iree_linalg_ext.topk dimension(1) ins({typed(rows)}) outs({typed(*outs)})
    {f.region(["f32"] * 2, body, "iree_linalg_ext")}
    -> {outs[0].type}, {outs[1].type}"""
    order = (-x).argsort(1)[:, :TOP_K].astype(np.int32)
    return f.finish(f.like(outs, op), _ranked(x, order))


def top_k_by_sort(f: Exporter, shape: Shape) -> Case:
    """What torch-mlir makes of aten.topk."""
    x = Data().distinct(shape)
    results = [f.slice(each, 0, TOP_K) for each in _sort_rows(f, f.argument(x), "oge")]
    return f.finish(results, _ranked(x, (-x).argsort(1)[:, :TOP_K]))


def roll(f: Exporter, shape: Shape) -> Case:
    x, cut = Data().reals(shape), shape[1] - ROLL
    rows = f.argument(x)
    result = f.concat([f.slice(rows, cut, shape[1]), f.slice(rows, 0, cut)], 1)
    return f.finish([result], [exactly(np.roll(x, ROLL, 1))])


def concat(f: Exporter, shape: Shape) -> Case:
    """Along axis 1, of two tensors of this shape."""
    parts = list(map(Data().reals, [shape] * 2))
    result = f.concat(list(map(f.argument, parts)), 1)
    return f.finish([result], [exactly(np.concatenate(parts, 1))])


def pad(f: Exporter, shape: Shape) -> Case:
    """The last two axes."""
    x, widths = Data().reals(shape), [0] * (len(shape) - 2) + [PAD, PAD]
    want = exactly(np.pad(x, [(width, width) for width in widths]))
    return f.finish([f.pad(f.argument(x), widths)], [want])


def sgd(f: Exporter, shape: Shape) -> Case:
    weights, gradient = map(Data().whole, [shape] * 2)
    memref = f"memref<{TensorType.of(weights).short}>"
    out, source = (f.parameter(x, memref) for x in (weights, gradient))
    body = f"""%s = arith.mulf %a, {f.scalar(LEARNING_RATE)} : f32;
        %r = arith.subf %b, %s : f32; %r : f32"""
    f.statement(
        f"linalg.generic {f.loops(['d0, d1'] * 2, 2)} ins({source} : {memref}) "
        f"outs({out} : {memref}) {f.region(['f32'] * 2, body)}"
    )
    return f.finish([], [exactly(weights - LEARNING_RATE * gradient)], updated=[0])


def matmul(f: Exporter, shape: Shape, dynamic: bool = False) -> Case:
    m, n, k = shape
    a, b = map(Data().whole, [(m, k), (k, n)])
    lhs, rhs = f.argument(a, dynamic), f.argument(b, dynamic)
    result = f.named("matmul", [lhs, rhs], f.fill((lhs.shape[0], rhs.shape[1]), 0))
    return f.finish([result], [exactly(a @ b)])
