"""The seeded generator of test programs. A seed and an index name one case."""

import functools
import math
import random
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tctest.builder import Block, Body, Case, Function, Operand, Value
from tctest.tensors import DTYPES, Array, Shape, TensorType, is_float

T = TypeVar("T")
Extents = dict[str, int]

_PRIMES = [2, 3, 5, 7, 13, 17, 31, 37, 61, 67, 97, 127, 131, 251]
_TILES = [6, 8, 12, 16, 32, 48, 64, 96, 128, 256]
_NEAR_TILES = [tile + step for tile in _TILES for step in (-1, 0, 1)]
_SMALL = [1, 2, 3, 5, 8, 15, 16, 17, 33]
_MEDIUM = [*_PRIMES, *_NEAR_TILES]

# The choices for M, N and K.
_SHAPES = {
    "primes": (_PRIMES, _PRIMES, _PRIMES),
    "near tiles": (_NEAR_TILES, _NEAR_TILES, _NEAR_TILES),
    "mixed": (_MEDIUM, _MEDIUM, _MEDIUM),
    "whole tiles": ([64, 128, 256], [64, 128, 256], [32, 64, 128, 256]),
    "several tiles": ([129, 200, 257], [130, 255, 264], [72, 129, 160]),
    "tiny": ([1, 1, 2, 3], [1, 1, 2, 3], [1, 1, 2, 3]),
    "long m": ([4097], _SMALL, _SMALL),
    "long n": (_SMALL, [4097], _SMALL),
    "long k": (_SMALL, _SMALL, [4097]),
    "deep": ([1, 7, 17], [1, 9, 16], [1000, 2048, 9001]),
    "one row": ([1], _MEDIUM, [*_MEDIUM, 1024]),
    "one column": (_MEDIUM, [1], [*_MEDIUM, 1024]),
    "outer product": (_MEDIUM, _MEDIUM, [1]),
    "empty": (_SMALL, _SMALL, _SMALL),
}
# Past the CPU's cache blocks, and enough work for several threads.
_LARGE_SHAPES = {
    "square": ([385, 512, 601], [383, 640, 1031], [300, 521, 1100]),
    "tall": ([2053, 4097], [33, 96], [257, 600]),
    "wide": ([9, 50], [4097, 5003], [257, 600]),
    "deep": ([31, 100], [48, 70], [8193]),
    "one row": ([1], [1031, 2048], [1025, 2048]),
    "one column": ([1031, 2048], [1], [1025, 2048]),
}
_MAX_BATCHED_WORK = 8_000_000  # multiply-adds

# Which of two i8 inputs are unsigned.
_UNSIGNED = {"ui8": (True, True), "ui8 by i8": (True, False)}
# The types of the inputs and of the result.
_MPS_TYPES = [("f32", "f32"), ("f16", "f16"), ("bf16", "bf16")]
_LINALG_TYPES = [
    *_MPS_TYPES,
    *[("f32", "f32"), ("f16", "f32"), ("bf16", "f32"), ("i8", "i32")] * 2,
    *[(element, "i32") for element in _UNSIGNED],
    ("f64", "f64"),
    ("i32", "i32"),
]
_TRANSPOSES = [(False, False), (False, True), (True, False), (True, True)]
# Of the two operands of mps.matmul.
_BATCHES: list[tuple[Shape, Shape]] = [
    *[((), ())] * 4,
    ((3,), (3,)),
    ((2,), ()),
    ((), (3,)),
    ((1,), (2,)),
    ((2, 1), (1, 3)),
    ((2, 2), (2,)),
]
# The indices of lhs, rhs and result. `j`, `o` and `l` are a second M, N and K.
_FIXED_OPS = {
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "dot": "k,k,",
    "batch_matvec": "bmk,bk,bm",
    "mmt4d": "mkjl,nkol,mnjo",
}
_FREE_FORMS = [
    "mk,kn,mn",
    "mk,kn,nm",
    "bmk,bkn,bmn",
    "bmk,kn,bmn",
    "mk,bkn,bmn",
    "jmk,kno,jmno",
    "mlk,lkn,mn",
    "bjmlk,blkon,bjmon",
    "m,n,mn",
]


class _Draft:
    """A case in the making: its function, and the choices made so far."""

    def __init__(self, name: str, deck: str, turn: int, large: bool) -> None:
        self.function = Function(name)
        self.random = random.Random(f"{deck} {turn}")
        self.shapes = _LARGE_SHAPES if large else _SHAPES
        self.mps = False
        self.whole_numbers = False
        self.choices: list[str] = []
        self._deck = deck
        self._turn = turn
        self._data = np.random.default_rng(self.random.getrandbits(64))

    def deal(self, what: str, options: Sequence[T]) -> T:
        """Deals from a shuffled deck, so that a few cases see every option."""
        shuffle, card = divmod(self._turn, len(options))
        dealer = random.Random(f"{self._deck} {what} {shuffle}")
        choice = dealer.sample(options, len(options))[card]
        self.choices.append(f"{what}: {choice}")
        return choice

    def shuffled(self, letters: str) -> str:
        return "".join(self.random.sample(letters, len(letters)))

    def array(self, shape: Shape, element: str) -> Array:
        dtype = DTYPES[element]
        if not is_float(element):
            limits = np.iinfo(dtype)
            return self._data.integers(limits.min, limits.max, shape, dtype, True)
        if self.whole_numbers:
            return self._data.integers(-3, 4, shape).astype(dtype)
        return self._data.uniform(-1, 1, shape).astype(dtype)

    def poison(self, array: Array) -> None:
        """Plants non-finite values at the edges, where padding would spread them."""
        if array.size == 0 or not is_float(TensorType.of(array).element):
            return
        for value in self.random.sample([math.nan, math.inf, -math.inf], 2):
            at = (self.random.choice([0, n - 1, n // 2]) for n in array.shape)
            array[tuple(at)] = value

    def tensor(self, array: Array, source: str = "argument") -> Value:
        if source == "argument":
            return self.function.argument(array)
        return self.function.constant(array, source == "resource", self.mps)

    def operand(self, indices: str, extents: Extents, element: str) -> Operand:
        array = self.array(tuple(extents[loop] for loop in indices), element)
        source = self.random.choice(["argument", "argument", "dense", "resource"])
        return self.tensor(array, source), indices


def _matmul_extents(draft: _Draft, batch: int) -> Extents:
    kind = draft.deal("shape", [*draft.shapes])
    sizes = map(draft.random.choice, draft.shapes[kind])
    extents = dict(zip("mnk", sizes, strict=True))
    if kind == "empty":
        extents[draft.random.choice("mnkk")] = 0
    while batch > 1 and batch * math.prod(extents.values()) > _MAX_BATCHED_WORK:
        extents[max(extents, key=extents.__getitem__)] //= 2
    # The bound on a long sum of reals is wide enough to hide a missing term.
    draft.whole_numbers = draft.random.random() < (0.8 if extents["k"] > 500 else 0.2)
    return extents


def _factors(draft: _Draft, shapes: Sequence[Shape], element: str) -> list[Value]:
    arrays = [draft.array(shape, element) for shape in shapes]
    poisoned = draft.deal("non-finite", ["lhs", "rhs", *["none"] * 7])
    if poisoned != "none":
        draft.poison(arrays[poisoned == "rhs"])
    constants = [("argument", "dense"), ("argument", "resource")] * 2
    sources = [*[("argument", "argument")] * 4, *constants, ("resource", "argument")]
    return list(map(draft.tensor, arrays, draft.deal("sources", sources)))


def _axes(x: Value) -> Extents:
    return dict(zip("abcdefgh", x.type.shape, strict=False))


def _map(draft: _Draft, x: Value, body: Body, *others: Operand) -> Value:
    operands = [(x, "".join(_axes(x))), *others]
    return draft.function.elementwise(operands, _axes(x), body)


def _combine(draft: _Draft, op: str, x: Value, indices: str) -> Value:
    """Combines x with a new tensor that has only some of its axes."""
    if draft.mps:
        shape = [n if axis in indices else 1 for axis, n in _axes(x).items()]
        if shape[0] == 1 and draft.random.random() < 0.5:
            del shape[0]
        other = draft.tensor(draft.array(tuple(shape), x.element))
        return draft.function.mps_binary(op, *draft.random.sample([x, other], 2))
    operand = draft.operand(indices, _axes(x), x.element)
    return _map(draft, x, lambda b, u, v: b.binary(op, u, v), operand)


def _relu(block: Block, x: Value) -> Value:
    return block.binary("maximum", x, block.constant(0, x.element))


def _swish(block: Block, x: Value) -> Value:
    x = x if is_float(x.element) else block.cast(x, "f32")
    return block.binary("multiply", x, block.sigmoid(x))


def _step(draft: _Draft, step: str, x: Value) -> Value:
    axes = "".join(_axes(x))
    function = draft.function
    match step:
        case "bias":
            return _combine(draft, "add", x, axes[-1:])
        case "scale":
            return _combine(draft, "multiply", x, axes[-2:-1])
        case "residual":
            return _combine(draft, "add", x, axes)
        case "relu":
            return _map(draft, x, _relu)
        case "swish" if draft.mps:
            return function.mps_binary("multiply", x, function.mps_sigmoid(x))
        case "swish":
            return _map(draft, x, _swish)
        case "cast":
            casts = {"f32": ["f16", "bf16"], "i32": ["i8", "f32"]}
            element = draft.random.choice(casts.get(x.element, ["f32"]))
            return _map(draft, x, lambda b, u: b.cast(u, element))
        case "transpose" if draft.mps:
            return function.mps_transpose(x, draft.random.choice([0, -2]), -1)
        case "transpose":
            order = draft.random.sample(range(len(axes)), len(axes))
            return function.transpose(x, order) if axes else x
    raise ValueError(step)


def _epilogue(draft: _Draft, x: Value) -> list[Value]:
    epilogues = [
        *["none"] * 4,
        "bias",
        "bias relu",
        "bias swish",
        "cast",
        "scale bias cast",
        "residual",
        "bias relu residual",
        "transpose",
        "bias transpose",
        "bias return swish",
        "return relu cast",
    ]
    results = []
    for step in draft.deal("epilogue", epilogues).split():
        if step == "return":
            results.append(x)
        elif step != "none":
            x = _step(draft, step, x)
    return [*results, x]


def _mps_matmul(draft: _Draft) -> list[Value]:
    draft.mps = True
    element, _ = draft.deal("types", _MPS_TYPES)
    batches = draft.deal("batches", _BATCHES)
    m, n, k = _matmul_extents(draft, math.prod(np.broadcast_shapes(*batches))).values()
    flags = draft.deal("flags", _TRANSPOSES)
    swaps = draft.deal("transposes", [(False, False), *_TRANSPOSES])
    shapes = [
        batch + (matrix[::-1] if flag != swap else matrix)
        for batch, matrix, flag, swap in zip(
            batches, [(m, k), (k, n)], flags, swaps, strict=True
        )
    ]
    a, b = (
        draft.function.mps_transpose(x, len(x.type.shape) - 2, -1) if swap else x
        for x, swap in zip(_factors(draft, shapes, element), swaps, strict=True)
    )
    return _epilogue(draft, draft.function.mps_matmul(a, b, *flags))


def _mps_layers(draft: _Draft) -> list[Value]:
    """Matmuls in a row, whose intermediates share the arena."""
    draft.mps = True
    element, _ = draft.deal("types", _MPS_TYPES[:2])
    rows, *widths = draft.random.choices(_SMALL, k=5)
    x = draft.tensor(draft.array((rows, widths[0]), element))
    layers = []
    for width in widths[1:]:
        weight, _ = draft.operand("nk", {"n": width, "k": x.type.shape[1]}, element)
        x = draft.function.mps_matmul(x, weight, transpose_b=True)
        x = _step(draft, draft.random.choice(["bias", "swish"]), x)
        layers.append(x)
    return [layers[0], x] if draft.deal("first is a result", [False, True]) else [x]


def _start(draft: _Draft, extents: Extents, element: str) -> Value:
    """The `outs` of a contraction."""
    tensor = TensorType(tuple(extents.values()), element)
    kind = draft.deal("outs", [*["zero"] * 4, "filled", "tensor", "broadcast"])
    if kind == "tensor":
        return draft.operand("".join(extents), extents, element)[0]
    if kind == "broadcast" and extents:
        row = draft.operand("".join(extents)[1:][-1:], extents, element)
        return draft.function.broadcast(row, extents)
    return draft.function.fill(tensor, 0 if kind == "zero" else -2)


def _linalg_contraction(
    draft: _Draft, op: str, loops: str, indices: Sequence[str], explicit_maps: bool
) -> list[Value]:
    element, result_element = draft.deal("types", _LINALG_TYPES)
    unsigned = _UNSIGNED.get(element, (False, False))
    if any(unsigned):
        element = "i8"  # Ops carry the sign, not tensors.
        op = op if all(unsigned) and op not in _FIXED_OPS else "generic"
    extents = {i: draft.random.choice([1, 2, 3, 4]) for i in loops if i not in "mnk"}
    extents |= _matmul_extents(draft, math.prod(extents.values()))
    shapes = [tuple(extents[loop] for loop in each) for each in indices[:2]]
    a, b = _factors(draft, shapes, element)
    start = _start(draft, {loop: extents[loop] for loop in indices[2]}, result_element)
    operands = (a, indices[0]), (b, indices[1]), (start, indices[2])
    result = draft.function.contraction(op, loops, operands, explicit_maps, unsigned)
    # `outs` is only a starting value: its other users see it unchanged.
    reuses_start = draft.deal("outs is a result", [True, *[False] * 10])
    return _epilogue(draft, result) + [start] * reuses_start


def _linalg_matmul(draft: _Draft) -> list[Value]:
    transpose_a, transpose_b = draft.deal("transposes", _TRANSPOSES)
    a, b = "km" if transpose_a else "mk", "nk" if transpose_b else "kn"
    batched = draft.deal("batched", [*["neither"] * 6, "both", "both", "lhs", "rhs"])
    if batched == "neither":
        op, loops, indices = "matmul", "mnk", [a, b, "mn"]
    else:
        # The op cannot both broadcast and transpose one operand.
        a = "mk" if batched == "rhs" else f"b{a}"
        b = "kn" if batched == "lhs" else f"b{b}"
        op, loops, indices = "batch_matmul", "bmnk", [a, b, "bmn"]
    explicit_maps = transpose_a or transpose_b or batched in ("lhs", "rhs")
    return _linalg_contraction(draft, op, loops, indices, explicit_maps)


def _linalg_fixed(draft: _Draft) -> list[Value]:
    op = draft.deal("op", [*_FIXED_OPS])
    loops = "".join(sorted(set(_FIXED_OPS[op]) - {","}))
    return _linalg_contraction(draft, op, loops, _FIXED_OPS[op].split(","), False)


def _linalg_free(draft: _Draft) -> list[Value]:
    form = draft.deal("form", _FREE_FORMS)
    indices = form.split(",")
    if draft.deal("axes", ["in order", "shuffled"]) == "shuffled":
        indices = list(map(draft.shuffled, indices))
    loops = draft.shuffled("".join(sorted(set(form) - {","})))
    op = draft.deal("op", ["generic", "generic", "contract"]) if "k" in form else None
    return _linalg_contraction(draft, op or "generic", loops, indices, True)


def _product_with_index(b: Block, x: Value, y: Value) -> Value:
    weighted = b.binary("multiply", x, b.cast(b.index("k"), x.element))
    return b.binary("multiply", weighted, y)


def _narrow_product(b: Block, x: Value, y: Value) -> Value:
    return b.cast(b.binary("multiply", x, y), "i32")


# The term that each step computes, and the op that folds it into the result.
_LOOKALIKES: dict[str, tuple[Body, str]] = {
    "subtracted product": (lambda b, x, y: b.binary("multiply", x, y), "subtract"),
    "largest product": (lambda b, x, y: b.binary("multiply", x, y), "maximum"),
    "sum of sums": (lambda b, x, y: b.binary("add", x, y), "add"),
    "max-plus": (lambda b, x, y: b.binary("add", x, y), "maximum"),
    "square of lhs": (lambda b, x, y: b.binary("multiply", x, x), "add"),
    "relu of product": (lambda b, x, y: _relu(b, b.binary("multiply", x, y)), "add"),
    "product with index": (_product_with_index, "add"),
    "product wrapped to i8": (_narrow_product, "add"),
}


def _lookalike(draft: _Draft) -> list[Value]:
    """A generic with the loops and maps of a matmul, but another body."""
    draft.whole_numbers = True
    term, op = _LOOKALIKES[draft.deal("body", [*_LOOKALIKES])]
    element = result_element = draft.random.choice(["f32", "f32", "i32"])
    if term is _narrow_product:
        element, result_element = "i8", "i32"
    extents = {loop: draft.random.choice([16, 17, 32, 37, 64]) for loop in "mnk"}
    a, b = (draft.operand(indices, extents, element) for indices in ("mk", "kn"))
    start = _start(draft, {loop: extents[loop] for loop in "mn"}, result_element)
    return [draft.function.fold(a, b, start, term, op)]


def _multiply_add(b: Block, x: Value, y: Value, z: Value, loops: str) -> Value:
    return b.binary("add", b.binary("multiply", x, y), z)


def _gate(b: Block, x: Value, y: Value, z: Value, loops: str) -> Value:
    gate = _swish(b, b.binary("subtract", x, y))
    return b.binary("maximum", gate, b.cast(z, gate.element))


def _position(b: Block, x: Value, y: Value, z: Value, loops: str) -> Value:
    position = b.constant(0, "i32")
    for loop in loops:
        scaled = b.binary("multiply", position, b.constant(3, "i32"))
        position = b.binary("add", scaled, b.index(loop))
    return b.binary(
        "add", _multiply_add(b, x, y, z, loops), b.cast(position, x.element)
    )


def _round_trip(b: Block, x: Value, y: Value, z: Value, loops: str) -> Value:
    narrow = {"f64": "f32", "f32": "bf16", "i32": "i8"}.get(x.element, x.element)
    return b.binary("maximum", b.cast(b.cast(x, narrow), x.element), y)


_ELEMENTWISE_BODIES: dict[str, Body] = {
    "multiply-add": _multiply_add,
    "gate": _gate,
    "position": _position,
    "round trip": _round_trip,
}
_ELEMENTWISE_SHAPES: list[Shape] = [
    (),
    (1,),
    (4097,),
    (65536,),
    (127, 129),
    (64, 256),
    (1031, 3),
    (1, 37),
    (5, 0),
    (3, 17, 33),
    (7, 1, 61),
    (2, 3, 5, 7),
]


def _elementwise(draft: _Draft) -> list[Value]:
    shape = draft.deal("shape", _ELEMENTWISE_SHAPES)
    element = draft.deal("type", ["f32", "f32", "f16", "bf16", "f64", "i8", "i32"])
    body = _ELEMENTWISE_BODIES[draft.deal("body", [*_ELEMENTWISE_BODIES])]
    if element == "f16" and body is _position:
        shape = tuple(min(extent, 4097) for extent in shape)  # or it would overflow
    extents = dict(zip("abcd", shape, strict=False))
    loops = "".join(extents)
    transposed = draft.deal("transposed", [False, True])
    some = "".join(loop for loop in loops if draft.random.random() < 0.5)
    x = draft.tensor(draft.array(shape, element)), loops
    y = draft.operand(draft.shuffled(loops) if transposed else loops, extents, element)
    z = draft.operand(draft.shuffled(some) if transposed else some, extents, element)
    with_loops = functools.partial(body, loops=loops)
    result = draft.function.elementwise([x, y, z], extents, with_loops)
    then = draft.deal("then", ["nothing", "nothing", "transpose", "bias", "relu"])
    return [result] if then == "nothing" else [result, _step(draft, then, result)]


Family = Callable[[_Draft], list[Value]]

_FAMILIES: list[Family] = [
    *[_linalg_matmul, _mps_matmul, _linalg_free, _linalg_matmul, _elementwise] * 3,
    _mps_matmul,
    _linalg_fixed,
    _linalg_fixed,
    _lookalike,
    _mps_layers,
]
_LARGE_FAMILIES: list[Family] = [_linalg_matmul, _linalg_matmul, _mps_matmul]


def make_case(seed: int, index: int, large: bool = False) -> Case:
    """Large cases are matmuls that would be slow on the simulator."""
    families = _LARGE_FAMILIES if large else _FAMILIES
    cycle, place = divmod(index, len(families))
    family = families[place]
    turn = cycle * families.count(family) + families[:place].count(family)
    name = f"seed{seed}_{'large' if large else 'case'}{index}"
    draft = _Draft(name, f"{seed} {family.__name__} {large}", turn, large)
    results = family(draft)
    return draft.function.finish(results, "; ".join(draft.choices))
