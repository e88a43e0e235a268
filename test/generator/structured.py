"""Steps that add a linalg op: any body, any maps, reductions and their lookalikes."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from generator import scalars
from generator.choices import require
from generator.known import FLOATS, Known, bits, is_integer, joined, part, summed
from generator.movement import pad
from generator.program import MAX_RANK, Program, Value, braced, typed
from generator.scalars import Block, Expression, Scalar, choose_number, choose_predicate
from tctest.exporter import Exporter
from tctest.tensors import Array

_MAX_FOLDED_TERMS = 140


def is_arithmetic(element: str) -> bool:
    return element in FLOATS or is_integer(element)


@dataclasses.dataclass(frozen=True)
class Index:
    """An affine expression, and its value at each point of the loops."""

    text: str
    at: Array


@dataclasses.dataclass(frozen=True)
class _Operand:
    value: Value
    map: str
    scalar: Scalar


class Nest:
    """The loops, operands and body of one op."""

    def __init__(
        self, p: Program, extents: Sequence[int], reduced: Sequence[int] = ()
    ) -> None:
        require(math.prod(extents) <= 8 * p.max_size)
        self.p, self.extents, self.reduced = p, tuple(extents), tuple(sorted(reduced))
        self.parallel = [i for i in range(len(extents)) if i not in reduced]
        self.block = Block()
        counters = np.indices(self.extents, sparse=True)
        self.loops = [Index(f"d{i}", x) for i, x in enumerate(counters)]
        self.ins: list[_Operand] = []
        self._outs: list[tuple[_Operand, list[int]]] = []
        self._extracted: list[Value] = []

    @property
    def is_static(self) -> bool:
        return all(x.value.is_static for x in (*self.ins, *(x for x, _ in self._outs)))

    def _operand(self, x: Value, indices: Sequence[Index]) -> _Operand:
        known = part(x.known, tuple(i.at for i in indices))
        return _Operand(
            x, ", ".join(i.text for i in indices), self.block.argument(known)
        )

    def read(self, x: Value, indices: Sequence[Index]) -> Scalar:
        self.ins.append(self._operand(x, indices))
        return self.ins[-1].scalar

    def _constant(self, number: int) -> Index:
        return Index(str(number), np.full([1] * len(self.extents), number))

    def _unusual_index(self, extent: int) -> Index:
        """One that stays inside an axis of this extent."""
        choose = self.p.choose
        require(extent > 0 and 0 not in self.extents)
        constant = self._constant(choose.below(extent))
        if extent == 1 or not self.loops:
            return constant
        a, b, k = (
            choose.one_of(self.loops),
            choose.one_of(self.loops),
            choose.between(2, 4),
        )
        options = [
            constant,
            Index(f"{a.text} + {k - 1}", a.at + k - 1),
            Index(f"{a.text} * {k}", a.at * k),
            Index(f"{extent - 1} - {a.text}", extent - 1 - a.at),
            Index(f"{a.text} + {b.text}", a.at + b.at),
            Index(f"{a.text} floordiv {k}", a.at // k),
            Index(f"({a.text} + {k}) mod {int(extent)}", (a.at + k) % extent),
        ]
        inside = [i for i in options if i.at.min() >= 0 and i.at.max() < extent]
        return choose.one_of(inside)

    def fit(self, x: Value) -> list[Index]:
        """Each axis takes a loop of its extent, a free one if it can."""
        indices: list[Index] = []
        for extent in x.shape:
            same = [
                i for i, n in zip(self.loops, self.extents, strict=True) if n == extent
            ]
            free = [i for i in same if all(i is not used for used in indices)]
            if same and not self.p.choose.chance(0.06):
                indices.append(self.p.choose.one_of(free or same))
            else:
                indices.append(self._unusual_index(extent))
        return indices

    def read_any(self, element: str) -> Scalar:
        """A value that there is, or a new one that is broadcast or transposed."""
        p, choose = self.p, self.p.choose
        if choose.chance(0.55):
            fitting = [x for x in p.state.pool if set(x.shape) <= {1, *self.extents}]
            x = choose.one_of(p.state.pool if choose.chance(0.25) else fitting)
            return self.read(x, self.fit(x))
        axes = [i for i in range(len(self.loops)) if not choose.chance(0.3)]
        axes = choose.shuffled(axes) if choose.chance(0.25) else axes
        element = p.choose_element() if choose.chance(0.2) else element
        x = p.fresh([self.extents[i] for i in axes], element)
        return self.read(x, [self.loops[i] for i in axes])

    def counter(self, loop: int) -> Scalar:
        known = Known.exactly("index", self.loops[loop].at)
        return self.block.emit(f"linalg.index {loop} : index", known)

    def extract(self, leaves: Sequence[Scalar]) -> Scalar:
        """At indices that are computed from the leaves, and kept in range."""
        choose, block = self.p.choose, self.block
        x = choose.one_of(self.p.state.pool)
        require(x.size > 0)
        sources = [leaf for leaf in leaves if is_integer(leaf.element)]
        indices = []
        for extent in x.shape:
            if sources and choose.chance(0.5):
                index = block.cast(choose.one_of(sources), "index")
            else:
                index = self.counter(choose.below(len(self.loops)))
            if index.known.unsigned.max(initial=0) >= extent:
                op, limit = choose.one_of([("remui", extent), ("minui", extent - 1)])
                index = block.apply(
                    f"arith.{op}", index, block.constant(int(limit), "index")
                )
            indices.append(index)
        known = part(x.known, tuple(i.known.exact for i in indices))
        self._extracted.append(x)
        op = "tensor.extract" if x.kind == "tensor" else "memref.load"
        at = ", ".join(i.name for i in indices)
        return block.emit(f"{op} {x.name}[{at}] : {x.type}", known)

    def expression(self, first: Scalar, *more: Scalar) -> Expression:
        """Its leaves are these and, by chance, every other kind."""
        p, choose, leaves = self.p, self.p.choose, [first, *more]
        for _ in range(choose.weighted({0: 4, 1: 5, 2: 1.5})):
            leaves.append(self.read_any(first.element))
        if self.loops and choose.chance(0.22):
            leaves.append(self.counter(choose.below(len(self.loops))))
        if p.state.scalars and choose.chance(0.5):
            leaves.append(choose.recent(p.state.scalars))
        if choose.chance(0.12):
            leaves.append(self.extract(leaves))
        return Expression(self.block, choose, leaves, p.elements)

    def out_shape(self, axes: Sequence[int]) -> list[int]:
        return [1 if i in self.reduced else self.extents[i] for i in axes]

    def write(self, out: Value, axes: Sequence[int]) -> Scalar:
        """Axis i of `out` is loop axes[i]; a reduced loop leaves a unit axis."""
        indices = [
            self._constant(0) if i in self.reduced else self.loops[i] for i in axes
        ]
        self._outs.append((self._operand(out, indices), list(axes)))
        return self._outs[-1][0].scalar

    def _results(self, finals: Sequence[Known]) -> list[Known]:
        everything = range(len(self.loops))
        return [
            known.spread(tuple(self.out_shape(everything))).moved(
                functools.partial(
                    _laid_out,
                    order=[*axes, *set(everything) - set(axes)],
                    shape=out.value.shape,
                )
            )
            for known, (out, axes) in zip(finals, self._outs, strict=True)
        ]

    def finish_named(self, op: str, final: Known, tail: str = "") -> Value:
        """An op with a `tail` has no arrow."""
        (outs, ins) = ([x.value for x, _ in self._outs], [x.value for x in self.ins])
        self._require_no_overlap()
        text = f"linalg.{op} ins({typed(*ins)}) outs({typed(*outs)}){tail}"
        return self.p.overwrite(text, outs, self._results([final]), arrow=not tail)[0]

    def _require_no_overlap(self) -> None:
        """A memref may be read only at the place that is being written."""
        for out, _ in self._outs if self.p.kind == "memref" else []:
            require(out.value.name not in (x.name for x in self._extracted))
            for x in self.ins:
                require(
                    x.value.name != out.value.name
                    or (x.map == out.map and not self.reduced)
                )

    def finish(
        self, yields: Sequence[Scalar], finals: Sequence[Known] = ()
    ) -> list[Value]:
        """`finals` are the results of a reduction, which keep its axes."""
        self._require_no_overlap()
        outs = [x for x, _ in self._outs]
        operands = [*self.ins, *outs]
        loops = Exporter.loops([x.map for x in operands], len(self.loops), self.reduced)
        ins = f"ins({typed(*(x.value for x in self.ins))}) " if self.ins else ""
        lines = [*self.block.lines, f"linalg.yield {typed(*yields)}"]
        body = braced(lines, [x.scalar for x in operands])
        values = [x.value for x in outs]
        text = f"linalg.generic {loops}\n    {ins}outs({typed(*values)}) {body}"
        return self.p.overwrite(
            text, values, self._results(finals or [x.known for x in yields])
        )

    def terms(self, x: Known) -> Known:
        """With the reduced loops, in order, as one first axis."""
        kept = self.out_shape(range(len(self.loops)))
        count = math.prod(self.extents[i] for i in self.reduced)
        order = [*self.reduced, *self.parallel]
        return x.spread(self.extents).moved(
            lambda a: a.transpose(order).reshape(count, *kept)
        )

    def reduce(self, op: str, start: Scalar, term: Scalar) -> Known:
        """For an op that may be applied in any order."""
        terms = self.terms(term.known)
        first = start.known.spread(terms.shape[1:])
        terms = joined(lambda a, b: np.concatenate([a[None], b]), first, terms)
        if op in ("arith.addf", "arith.addi"):
            return summed(terms, lambda x: x.sum(0), terms.shape[0])
        while (half := terms.shape[0] // 2) > 0:
            parts = [slice(half), slice(half, 2 * half), slice(2 * half, None)]
            a, b, rest = (part(terms, each) for each in parts)
            terms = joined(
                lambda *x: np.concatenate(x), scalars.evaluate(op, a, b), rest
            )
        return part(terms, 0)


def _laid_out(array: Array, order: Sequence[int], shape: Sequence[int]) -> Array:
    return array.transpose(order).reshape(shape)


def _storable(block: Block, x: Scalar) -> Scalar:
    return block.cast(x, "i32") if x.element == "index" else x


def _maybe_shuffled(p: Program, axes: Sequence[int]) -> list[int]:
    return p.choose.shuffled(axes) if p.choose.chance(0.2) else list(axes)


def elementwise(p: Program, like: Value | None = None) -> Value:
    """A parallel generic. With `like`, the result has that value's type."""
    choose, x = p.choose, p.pick()
    extents = list(like.shape if like else x.shape)
    if not like and x.rank < MAX_RANK and choose.chance(0.12):
        extents.append(p.index(p.choose_extent(extents)))
    nest, axes = Nest(p, extents), list(range(len(extents)))
    leaves = [nest.read(like or x, nest.loops[: (like or x).rank])]
    axes = axes if like else _maybe_shuffled(p, axes)
    out = None
    if choose.chance(0.3):
        out = like or p.exactly_like(nest.out_shape(axes), x.element)
        start = nest.write(out, axes)
        leaves += choose.subset([start], 0.7)
    if like and x is not like:
        leaves.append(nest.read(x, nest.fit(x)))
    expression = nest.expression(*leaves)
    last = expression.grow(choose.below(4))
    fixed = like or out
    yields = [
        nest.block.cast(last, fixed.element) if fixed else _storable(nest.block, last)
    ]
    if not out:
        nest.write(p.empty(nest.out_shape(axes), yields[0].element), axes)
    if choose.chance(0.15):
        yields.append(_storable(nest.block, choose.one_of(expression.scalars)))
        axes = _maybe_shuffled(p, axes)
        nest.write(p.empty(nest.out_shape(axes), yields[1].element), axes)
    return nest.finish(yields)[0]


def named_elementwise(p: Program) -> None:
    """As a named op, as arith on tensors, or in mps."""
    choose, a = p.choose, p.pick(allowed=lambda x: is_arithmetic(x) and x != "i1")
    b, op = (
        p.exactly_like(a.shape, a.element),
        choose.one_of(["add", "sub", "mul", "max"]),
    )
    name = scalars.arithmetic_name(op, a.element)
    known = scalars.evaluate(name, a.known, b.known)
    spelling = choose.one_of(
        ["linalg", "arith", "mps"] if p.kind == "tensor" else ["linalg"]
    )
    if spelling == "linalg":
        out = p.empty(a.shape, a.element)
        p.overwrite(
            f"linalg.{op} ins({typed(a, b)}) outs({typed(out)})", [out], [known]
        )
    elif spelling == "arith":
        require(a.type == b.type)
        p.emit(f"{name} {a.name}, {b.name} : {{}}", a.shape, known)
    else:
        require(op != "max" and a.element in FLOATS[:3] and a.is_static and b.is_static)
        name = {"add": "add", "sub": "subtract", "mul": "multiply"}[op]
        p.emit(
            f'"mps.{name}"({a.name}, {b.name}) : ({a.type}, {b.type}) -> {{}}',
            a.shape,
            known,
        )


def _start(p: Program, shape: Sequence[int], element: str, op: str) -> Value:
    """What a reduction starts from: mostly, but not always, the op's identity."""
    if p.choose.chance(0.25):
        return p.exactly_like(shape, element)
    top = 2 ** (bits(element) - 1) - 1 if is_integer(element) else np.inf
    identities = {"mul": 1, "and": -1, "max": -top - 1, "min": top}
    number = identities.get(op.removeprefix("arith.")[:3], 0)
    number = choose_number(p.choose, element) if p.choose.chance(0.15) else number
    return p.fill(shape, p.host().constant(number, element))


def _reducing_nest(p: Program) -> tuple[Nest, Scalar, list[int]]:
    """Also the element that it reads, and the axes of its results."""
    choose, x = p.choose, p.pick(range(1, MAX_RANK + 1), is_arithmetic)
    reduced = {x.rank - 1 - choose.weighted({i: 0.5**i for i in range(x.rank)})}
    nest = Nest(p, x.shape, list(reduced | set(choose.subset(range(x.rank), 0.2))))
    axes = range(x.rank) if choose.chance(0.4) else nest.parallel
    return nest, nest.read(x, nest.loops), _maybe_shuffled(p, axes)


def _choose_combiner(p: Program, element: str) -> str:
    if is_integer(element):
        others = ["maxsi", "minsi", "maxui", "minui", "muli", "andi", "ori", "xori"]
    else:
        others = ["maximumf", "minimumf", "maxnumf", "minnumf"]
    total = scalars.arithmetic_name("add", element)
    return f"arith.{p.choose.one_of(others)}" if p.choose.chance(0.45) else total


def reduction(p: Program) -> None:
    choose = p.choose
    nest, x, axes = _reducing_nest(p)
    terms = [x]
    if choose.chance(0.5):
        terms = [_storable(nest.block, nest.expression(x).grow(choose.below(3)))]
    terms += choose.subset([x], 0.15)
    yields, finals = [], []
    for term in terms:
        require(is_arithmetic(term.element))
        op = _choose_combiner(p, term.element)
        start = nest.write(_start(p, nest.out_shape(axes), term.element, op), axes)
        finals.append(nest.reduce(op, start, term))
        a, b = choose.shuffled([start, term])
        yields.append(
            nest.block.emit(f"{op} {a.name}, {b.name} : {a.element}", a.known)
        )
    is_plain = len(nest.block.lines) == len(nest.ins) == 1 and axes == nest.parallel
    if is_plain and nest.is_static and choose.chance(0.4):
        dimensions = list(nest.reduced)
        nest.finish_named(f"reduce {{ {op} }}", finals[0], f" {dimensions = }")
    else:
        nest.finish(yields, finals)


# From the accumulators, then the terms, to the accumulators' next values.
Update = Callable[..., list[Scalar]]


def _fold(
    nest: Nest, update: Update, starts: Sequence[Scalar], terms: Sequence[Scalar]
) -> None:
    """Finishes a reduction whose terms must be taken in order."""
    listed = [nest.terms(x.known) for x in terms]
    require(listed[0].shape[0] <= _MAX_FOLDED_TERMS)
    held = list(starts)
    for i in range(listed[0].shape[0]):
        held = update(Block(), *held, *(Scalar("", part(x, i)) for x in listed))
    nest.finish(update(nest.block, *starts, *terms), [x.known for x in held])


def arg_reduction(p: Program) -> None:
    """Argmax and its relatives, which differ in what ties and NaNs do."""
    choose = p.choose
    nest, x, axes = _reducing_nest(p)
    relation = choose.one_of(["gt", "lt", "ge", "le"])
    predicate = choose_predicate(choose, x.element, [relation])
    op, by_select = "max" if relation[0] == "g" else "min", choose.chance(0.5)
    position = nest.block.cast(
        nest.counter(nest.reduced[-1]), choose.one_of(["i64", "i32"])
    )
    starts = [
        nest.write(_start(p, nest.out_shape(axes), element, each), axes)
        for element, each in [(x.element, op), (position.element, "add")]
    ]

    def update(
        b: Block, best: Scalar, where: Scalar, x: Scalar, i: Scalar
    ) -> list[Scalar]:
        wins = b.compare(predicate, x, best)
        best = b.select(wins, x, best) if by_select else b.arithmetic(op, x, best)
        return [best, b.select(wins, i, where)]

    _fold(nest, update, starts, [x, position])


# In postfix, where s is the accumulator. None of them is a sum of terms or products.
_LOOKALIKES = [
    "x y mul s sub",
    "x s sub",
    "x y mul",
    "s x mul y add",
    "s x y add max",
    "s s add x y mul add",
    "s x y mul add x max",
    "s x y mul add s sub",
    "s x add y min",
    "s s y mul add",
    "x y mul y add",
]


def _postfix(formula: str, block: Block, *operands: Scalar) -> list[Scalar]:
    stack, named = [], dict(zip("sxy", operands, strict=True))
    for word in formula.split():
        if word in named:
            stack.append(named[word])
        else:
            stack[-2:] = [block.arithmetic(word, *stack[-2:])]
    return stack


def lookalike(p: Program) -> None:
    """The loops of a sum or of a matmul, around a body that is neither."""
    if p.choose.chance(0.5):
        nest, x, axes = _reducing_nest(p)
        y = nest.block.cast(nest.read_any(x.element), x.element)
    else:
        a = p.pick([2], is_arithmetic)
        nest, axes = (
            Nest(p, [a.shape[0], p.choose_extent(a.shape), a.shape[1]], [2]),
            [0, 1],
        )
        (m, n, k), b = nest.loops, p.exactly_like(nest.extents[:0:-1], a.element)
        x, y = nest.read(a, [m, k]), nest.read(b, [k, n])
    start = nest.write(_start(p, nest.out_shape(axes), x.element, "add"), axes)
    _fold(
        nest, functools.partial(_postfix, p.choose.one_of(_LOOKALIKES)), [start], [x, y]
    )


# The axes of the two inputs and the output. D, H and W are those that a window
# slides over: D is d * stride + k * dilation, and likewise H with i and W with j.
_CONTRACTIONS = {
    "matmul": "mc cn mn",
    "batch_matmul": "bmc bcn bmn",
    "matvec": "mc c m",
    "vecmat": "c cn n",
    "dot": "c c ",
    "batch_reduce_matmul": "bmc bcn mn",
    "mmt4d": "mcae ncbe mnab",
}
_WINDOWS = {
    "conv_2d_nchw_fchw": "ncHW fcij nfhw",
    "conv_2d_nhwc_hwcf": "nHWc ijcf nhwf",
    "conv_2d_nhwc_fhwc": "nHWc fijc nhwf",
    "conv_2d_ngchw_gfchw": "ngcHW gfcij ngfhw",
    "conv_2d_nhwgc_gfhwc": "nHWgc gfijc nhwgf",
    "conv_1d_ncw_fcw": "ncW fcj nfw",
    "conv_1d_nwc_wcf": "nWc jcf nwf",
    "conv_3d_ndhwc_dhwcf": "nDHWc kijcf ndhwf",
    "depthwise_conv_2d_nchw_chw": "ncHW cij nchw",
    "depthwise_conv_2d_nhwc_hwc": "nHWc ijc nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc ijcm nhwcm",
    "pooling_nchw_max": "ncHW ij nchw",
    "pooling_nchw_sum": "ncHW ij nchw",
    "pooling_nhwc_max": "nHWc ij nhwc",
    "pooling_nhwc_min": "nHWc ij nhwc",
    "pooling_nhwc_sum": "nHWc ij nhwc",
    "pooling_nwc_max": "nWc j nwc",
}
_TAPS = {"D": "k", "H": "i", "W": "j"}
_WIDER = {
    "f16": "f32",
    "bf16": "f32",
    "i8": "i32",
    "i16": "i32",
    "i4": "i32",
    "i2": "i8",
}


def _two_inputs(p: Program, name: str, spec: str, x: Value) -> None:
    """A named op of the tables, or the generic that it stands for."""
    choose, (x_axes, y_axes, out_axes) = p.choose, spec.split(" ")
    extents, steps = dict(zip(x_axes, x.shape, strict=True)), {}
    for axis in filter(str.isupper, x_axes):
        stride, dilation = choose.weighted({1: 3, 2: 2, 3: 0.3}), 1 + choose.chance(0.2)
        length = extents.pop(axis)
        require(length > 0)
        taps = min(choose.one_of([1, 3, 3, 2, 5]), (length - 1) // dilation + 1)
        count = (length - dilation * (taps - 1) - 1) // stride + 1
        extents |= {axis.lower(): p.index(count, like=length), _TAPS[axis]: taps}
        steps[axis] = stride, dilation
    for axis in y_axes:
        if axis not in extents:
            extents[axis] = p.choose_extent([math.prod(extents.values()) // 8])
    order = list(dict.fromkeys(out_axes + "".join(extents)))
    nest = Nest(p, [extents[a] for a in order], range(len(out_axes), len(order)))
    loops = dict(zip(order, nest.loops, strict=True))
    for axis, (stride, dilation) in steps.items():
        a, b = loops[axis.lower()], loops[_TAPS[axis]]
        text = f"{a.text} * {stride} + {b.text} * {dilation}"
        loops[axis] = Index(text, a.at * stride + b.at * dilation)

    element = _WIDER.get(x.element, x.element) if choose.chance(0.6) else x.element
    y_shape, pools = [extents[a] for a in y_axes], name.startswith("pooling")
    y = p.empty(y_shape, x.element) if pools else p.exactly_like(y_shape, x.element)
    term, factor = (
        nest.read(v, [loops[a] for a in axes]) for v, axes in [(x, x_axes), (y, y_axes)]
    )
    named = not choose.chance(0.3)
    term = nest.block.cast(term, element, not named and choose.chance(0.3))
    if not pools:
        term = nest.block.arithmetic("mul", term, nest.block.cast(factor, element))
    combine = name[-3:] if name[-3:] in ("max", "min") else "add"
    op, axes = scalars.arithmetic_name(combine, element), range(len(out_axes))
    start = nest.write(_start(p, nest.out_shape(axes), element, op), axes)
    final = nest.reduce(op, start, term)
    if named:
        nest.finish_named(
            f"{name} {_window_attributes(list(steps.values()))}".strip(), final
        )
    else:
        text = f"{op} {start.name}, {term.name} : {element}"
        nest.finish([nest.block.emit(text, start.known)], [final])


def _window_attributes(steps: Sequence[tuple[int, int]]) -> str:
    fields = (
        f"{name} = dense<{list(numbers)}> : tensor<{len(steps)}xi64>"
        for name, numbers in zip(
            ["strides", "dilations"], zip(*steps, strict=True), strict=False
        )
    )
    return f"{{{', '.join(fields)}}}" if steps else ""


def _multiplies(element: str) -> bool:
    return is_arithmetic(element) and element != "i1"


def contraction(p: Program) -> None:
    name = p.choose.one_of(["matmul", "matmul", *_CONTRACTIONS])
    spec = _CONTRACTIONS[name]
    _two_inputs(p, name, spec, p.pick([spec.index(" ")], _multiplies))


def window(p: Program) -> None:
    """A convolution or a pooling, often of a padded image."""
    name = p.choose.one_of(list(_WINDOWS))
    axes = _WINDOWS[name].split(" ")[0]
    x = p.pick([len(axes)], _multiplies)
    if p.kind == "tensor" and p.choose.chance(0.6):
        x = pad(p, x, [i for i, axis in enumerate(axes) if axis.isupper()])
    _two_inputs(p, name, _WINDOWS[name], x)
