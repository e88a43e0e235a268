"""Steps that work along one axis: softmax, norms, scan, sort, top-k and scatter."""

import numpy as np

from generator import scalars
from generator.choices import require
from generator.known import (
    FLOATS,
    Known,
    bits,
    bounded,
    is_integer,
    joined,
    limits,
    magnitude,
    part,
    summed,
)
from generator.program import MAX_RANK, Program, Value, braced, typed, types
from generator.scalars import Block, Scalar
from generator.structured import Nest, is_arithmetic
from tctest import reference
from tctest.tensors import Array

_MAX_SCANNED = 300
_NORM_EPSILON = 2.0**-6
_WITH_AXES = range(1, MAX_RANK + 1)


def _choose_axis(p: Program, x: Value) -> int:
    return p.choose.below(x.rank) if p.choose.chance(0.4) else x.rank - 1


def _is_orderable(element: str) -> bool:
    return is_arithmetic(element) and bits(element) >= 8


class _Spelling:
    """Writes ops around one axis, one generic each, without working out their values.

    tc may rewrite a softmax or a norm as a whole, so only the whole has a bound.
    """

    def __init__(self, p: Program, x: Value, axis: int) -> None:
        self._p, self._x, self._axis = p, x, axis
        self._kept = [i for i in range(x.rank) if i != axis]
        self._pool = list(p.state.pool)

    def constant(self, number: float) -> Scalar:
        return self._p.host().constant(number, self._x.element)

    def _finish(self, nest: Nest, op: str, *operands: Scalar) -> Value:
        text = f"{op} {', '.join(x.name for x in operands)} : {self._x.element}"
        unknown = Known.exactly(self._x.element, 0)
        return nest.finish([nest.block.emit(text, unknown)], [unknown])[0]

    def reduce(self, op: str, x: Value, start: float) -> Value:
        nest = Nest(self._p, x.shape, [self._axis])
        out = self._p.fill(nest.out_shape(self._kept), self.constant(start))
        return self._finish(
            nest, op, nest.read(x, nest.loops), nest.write(out, self._kept)
        )

    def map(self, op: str, x: Value, y: Value | Scalar | None = None) -> Value:
        nest = Nest(self._p, x.shape)
        operands = [nest.read(x, nest.loops)]
        if isinstance(y, Value):
            axes = range(x.rank) if y.rank == x.rank else self._kept
            y = nest.read(y, [nest.loops[i] for i in axes])
        nest.write(self._p.empty(x.shape, x.element), range(x.rank))
        return self._finish(nest, op, *operands, *([y] if y else []))

    def mean(self, x: Value) -> Value:
        count = self.constant(int(x.shape[self._axis]))
        return self.map("arith.divf", self.reduce("arith.addf", x, 0), count)

    def publish(self, result: Value, known: Known) -> None:
        self._p.state.pool = [*self._pool, Value(result.name, result.shape, known)]


def softmax(p: Program) -> None:
    x = p.pick(_WITH_AXES, lambda element: element in FLOATS)
    axis, info = _choose_axis(p, x), limits(x.element)
    shifted = x.known.exact - x.known.exact.max(axis, keepdims=True, initial=-np.inf)
    exact = np.exp(shifted) / np.exp(shifted).sum(axis, keepdims=True)
    # Above and below the line, a power is off by as much as its exponent.
    ulps = 2 * reference.documented_ulps()["exp"] + 8 + 2 * x.shape[axis]
    spread = magnitude(shifted).max(axis, keepdims=True, initial=0)
    drift = x.known.error.max(axis, keepdims=True, initial=0)
    relative = (ulps + spread) * float(info.eps) + 4 * drift
    require(np.all(relative < 0.25))
    error = 2 * relative * exact + 4 * float(info.smallest_subnormal)
    known = bounded(x.element, exact, error, signed_zeros=False)
    if not p.choose.chance(0.6):
        out = p.empty(x.shape, x.element)
        op = f"linalg.softmax dimension({axis}) ins({typed(x)}) outs({typed(out)})"
        p.overwrite(op, [out], [known])
        return
    ops = _Spelling(p, x, axis)
    largest = ops.reduce(
        p.choose.one_of(["arith.maximumf", "arith.maxnumf"]), x, -np.inf
    )
    powers = ops.map("math.exp", ops.map("arith.subf", x, largest))
    ops.publish(
        ops.map("arith.divf", powers, ops.reduce("arith.addf", powers, 0)), known
    )


def norm(p: Program) -> None:
    x = p.pick(_WITH_AXES, lambda element: element in ("f32", "f64"))
    axis, numbers = _choose_axis(p, x), x.known.exact
    require(x.size > 0 and magnitude(numbers).max() < 2**20)
    centred = numbers - numbers.mean(axis, keepdims=True)
    factor = 1 / np.sqrt((centred**2).mean(axis, keepdims=True) + _NORM_EPSILON)
    # How far a centred element can be off, as a share of the deviation.
    rounding = (x.shape[axis] + 8) * float(limits(x.element).eps)
    largest = magnitude(numbers).max(axis, keepdims=True)
    drift = 2 * (rounding * largest + x.known.error.max(axis, keepdims=True))
    relative = magnitude(drift * factor) + rounding
    require(np.all(relative < 0.25))
    exact = centred * factor
    known = bounded(x.element, exact, 2 * relative * (1 + np.abs(exact)), False)
    ops = _Spelling(p, x, axis)
    deviations = ops.map("arith.subf", x, ops.mean(x))
    variance = ops.mean(ops.map("arith.mulf", deviations, deviations))
    scale = ops.map(
        "math.rsqrt", ops.map("arith.addf", variance, ops.constant(_NORM_EPSILON))
    )
    ops.publish(ops.map("arith.mulf", deviations, scale), known)


def _region(op: str, result: str, *elements: str) -> str:
    """It has two arguments for each element type, and yields `op` of the first two."""
    block = Block()
    arguments = [
        block.argument(Known.exactly(x, 0)) for x in elements for _ in range(2)
    ]
    a, b = arguments[:2]
    made = block.emit(
        f"{op} {a.name}, {b.name} : {a.element}", Known.exactly(result, 0)
    )
    return braced([*block.lines, f"iree_linalg_ext.yield {typed(made)}"], arguments)


def _define(p: Program, op: str, outs: list[Value], knowns: list[Known]) -> list[Value]:
    return p.overwrite(f"iree_linalg_ext.{op} -> {types(outs)}", outs, knowns, False)


def _running(op: str, terms: Known) -> Known:
    """Along the first axis."""
    if op in ("arith.addf", "arith.addi"):
        return summed(terms, lambda x: x.cumsum(0), terms.shape[0])
    require(terms.shape[0] <= _MAX_SCANNED)
    rows = [part(terms, i) for i in range(terms.shape[0])]
    for i in range(1, len(rows)):
        rows[i] = scalars.evaluate(op, rows[i - 1], rows[i])
    return joined(lambda *x: np.stack(x), *rows)


def scan(p: Program) -> None:
    choose, x = p.choose, p.pick(_WITH_AXES, _is_orderable)
    axis, inclusive = _choose_axis(p, x), not choose.chance(0.3)
    require(x.shape[axis] > 0)
    # Subtraction is not associative, so it must be done in order.
    op = scalars.arithmetic_name(
        choose.one_of(["add", "add", "max", "min", "sub"]), x.element
    )
    start = p.exactly_like(x.shape[:axis] + x.shape[axis + 1 :], x.element)
    terms = x.known.moved(lambda a: np.moveaxis(a, axis, 0))
    if not inclusive:
        terms = joined(
            lambda a, b: np.concatenate([a[None], b[:-1]]), start.known, terms
        )
    running = _running(op, terms)
    outs = [x if choose.chance(0.2) else p.empty(x.shape, x.element), start]
    text = (
        f"scan dimension({axis}) inclusive({str(inclusive).lower()}) "
        f"ins({typed(x)}) outs({typed(*outs)}) {_region(op, x.element, x.element)}"
    )
    knowns = [running.moved(lambda a: np.moveaxis(a, 0, axis)), part(running, -1)]
    _define(p, text, outs, knowns)
    if x.shape[axis] == 1:
        p.state.pool.pop()  # IREE leaves the second result undefined.


def _keys(p: Program) -> tuple[Value, int, bool]:
    """Ordered values, an axis, and whether the largest comes first."""
    x = p.pick(_WITH_AXES, _is_orderable)
    require(x.known.is_exact and not np.isnan(x.known.exact).any())
    return x, _choose_axis(p, x), p.choose.chance(0.5)


def _comparison(element: str, relation: str) -> str:
    return (
        f"arith.cmpi s{relation},"
        if is_integer(element)
        else f"arith.cmpf o{relation},"
    )


def _stable_order(keys: Known, axis: int, descending: bool) -> Array:
    flipped = ~keys.exact if is_integer(keys.element) else -keys.exact
    return np.argsort(flipped if descending else keys.exact, axis, kind="stable")


def sort(p: Program) -> None:
    """The comparison is not strict, so ties stay in order."""
    x, axis, descending = _keys(p)
    outs = [x]
    for _ in range(p.choose.below(3)):
        outs.append(p.exactly_like(x.shape, p.choose_element(_is_orderable)))
    order = _stable_order(x.known, axis, descending)
    comparison = _comparison(x.element, "ge" if descending else "le")
    region = _region(comparison, "i1", *(each.element for each in outs))
    knowns = [v.known.moved(lambda a: np.take_along_axis(a, order, axis)) for v in outs]
    _define(p, f"sort dimension({axis}) outs({typed(*outs)}) {region}", outs, knowns)


def top_k(p: Program) -> None:
    x, axis, descending = _keys(p)
    worst = 2 ** (bits(x.element) - 1) - 1 if is_integer(x.element) else np.inf
    worst = -worst - 1 if descending else worst
    require(not np.any(x.known.exact == worst))
    shape = list(x.shape)
    shape[axis] = p.choose.between(1, min(shape[axis], p.choose.one_of([4, 70])))
    outs = [
        p.fill(shape, p.host().constant(*each))
        for each in [(worst, x.element), (0, "i32")]
    ]
    order = _stable_order(x.known, axis, descending).take(range(shape[axis]), axis)
    region = _region(
        _comparison(x.element, "gt" if descending else "lt"), "i1", x.element
    )
    best = x.known.moved(lambda a: np.take_along_axis(a, order, axis))
    op = f"topk dimension({axis}) ins({typed(x)}) outs({typed(*outs)}) {region}"
    _define(p, op, outs, [best, Known.exactly("i32", order)])


def scatter(p: Program) -> None:
    """Repeated indices are combined one after another."""
    choose, table = p.choose, p.pick(_WITH_AXES, _is_orderable)
    depth = choose.between(1, min(table.rank, 2))
    leading, rest = table.shape[:depth], table.shape[depth:]
    count = p.choose_extent(rest)
    require(table.size > 0 and count <= _MAX_SCANNED)
    generator = np.random.default_rng(choose.below(1000))
    places = generator.integers(0, leading, (count, depth))
    unique = len(np.unique(places, axis=0)) == count and choose.chance(0.7)
    indices = p.given(Known.exactly(choose.one_of(["i32", "i64"]), places))
    updates = p.exactly_like([count, *rest], table.element)
    kind = choose.one_of(["set", "add", "max", "sub"])
    op = scalars.arithmetic_name(kind, table.element)
    known = table.known.moved(np.array)
    for i, place in enumerate(map(tuple, places)):
        new = part(updates.known, i)
        if kind != "set":
            new = scalars.evaluate(op, new, part(known, place))
        known.exact[place], known.error[place] = new.exact, new.error
    known = Known(known.element, known.exact, known.error, signed_zeros=False)
    region = _region(op, table.element, table.element)
    if kind == "set":
        a, b = (Scalar(name, table.known) for name in ("%new", "%old"))
        region = braced([f"iree_linalg_ext.yield {typed(a)}"], [a, b])
    text = (
        f"scatter dimension_map = {list(range(depth))} "
        f"unique_indices({str(unique).lower()}) "
        f"ins({typed(updates, indices)}) outs({typed(table)}) {region}"
    )
    _define(p, text, [table], [known])
