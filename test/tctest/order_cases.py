"""Scans, sorts, top-k and scatters, each with what NumPy makes of it."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from tctest.tensors import DTYPES, Array, Shape, TensorType, is_float

EXT = "iree_linalg_ext"


class Program:
    """Ops that compute %r#0, %r#1 ... from arguments, where !x is the type of %x.

    !r0, !r1 ... are the results' types, !r is all of them, and $x is an element
    of !x. Each of `calls` is the arguments, by name, and the results. A program
    with several calls has dynamic extents wherever they differ.
    """

    def __init__(self, ops: str, *calls: tuple[dict[str, Array], list[Array]]):
        self.ops = ops
        self.calls = calls

    def function(self, name: str) -> str:
        inputs, wants = zip(*self.calls, strict=True)
        types = {key: _type([each[key] for each in inputs]) for key in inputs[0]}
        signature = ", ".join(f"%{key}: {each}" for key, each in types.items())
        results = [_type(list(column)) for column in zip(*wants, strict=True)]
        types |= {f"r{i}": each for i, each in enumerate(results)}
        types["r"] = ", ".join(results)
        returned = ", ".join(f"%r#{i}" for i in range(len(results)))
        text = (
            f"func.func @{name}({signature}) -> (!r) {{\n"
            f"{self.ops}\nreturn {returned} : !r\n}}\n"
        )
        text = re.sub(
            r"\$(\w+)", lambda x: re.findall(r"[<x]([bfi]\w+)>", types[x[1]])[0], text
        )
        return re.sub(r"!(\w+)", lambda found: types[found[1]], text)


def _type(arrays: list[Array]) -> str:
    extents = zip(*(x.shape for x in arrays), strict=True)
    dims = "".join(f"{x[0] if len(set(x)) == 1 else '?'}x" for x in extents)
    return f"tensor<{dims}{TensorType.of(arrays[0]).element}>"


def _region(arguments: str, body: str, dialect: str = EXT) -> str:
    *ops, yielded = body.split(";")
    return "\n".join([f"{{ ^bb0({arguments}):", *ops, f"{dialect}.yield {yielded} }}"])


def whole(shape: Shape, element: str = "f32", bound: int = 4, seed: int = 0) -> Array:
    values = np.random.default_rng([seed, *shape]).integers(-bound, bound, shape)
    return np.asarray(values > 0 if element == "i1" else values).astype(DTYPES[element])


def awkward(shape: Shape, element: str) -> Array:
    """Any bits, and often one of the type's extremes, so that there are ties."""
    if element == "i1":
        return whole(shape, element)
    dtype, generator = DTYPES[element], np.random.default_rng(shape)
    bits = generator.bytes(int(np.prod(shape)) * dtype.itemsize)
    x = np.frombuffer(bits, dtype).reshape(shape)
    if is_float(element):
        extremes = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1], dtype)
    else:
        extremes = np.array([0, -1, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    return np.where(generator.random(shape) < 0.3, generator.choice(extremes, shape), x)


# Scans.


def scan(
    op: str,
    f: np.ufunc,
    axis: int,
    inclusive: bool,
    *inputs: Array,
    dialect: str = EXT,
) -> Program:
    def call(x: Array) -> tuple[dict[str, Array], list[Array]]:
        rows = np.moveaxis(x, axis, 0)
        first = whole(rows.shape[1:], TensorType.of(x).element, seed=1)
        # Half-precision sums are kept in f32.
        totals = rows.astype(
            np.float32 if op == "addf" and x.itemsize == 2 else x.dtype
        )
        if not inclusive:
            totals = np.concatenate([first[None].astype(totals.dtype), totals])[:-1]
        totals = f.accumulate(totals, dtype=totals.dtype).astype(x.dtype)
        last = np.asarray(totals[-1]) if len(totals) else first
        return {"x": x, "first": first}, [np.moveaxis(totals, 0, axis), last]

    region = _region("%a: $x, %b: $x", f"%c = arith.{op} %a, %b : $x; %c : $x", dialect)
    return Program(
        f"%r:2 = {dialect}.scan dimension({axis}) inclusive({str(inclusive).lower()})"
        f" ins(%x : !x) outs(%x, %first : !x, !first) {region} -> !r",
        *map(call, inputs),
    )


def reversed_scan_of_two(shape: Shape, axis: int) -> Program:
    x, y = whole(shape), awkward(shape, "i64")
    a, b = (whole(np.take(x, 0, axis).shape, each) for each in ("f32", "i64"))

    def want(first: Array, terms: Array, f: np.ufunc) -> Array:
        joined = np.concatenate(
            [np.expand_dims(first, axis), np.flip(terms, axis)], axis
        )
        return np.flip(np.delete(f.accumulate(joined, axis), -1, axis), axis)

    region = _region(
        "%p: f32, %q: f32, %i: i64, %j: i64",
        "%s = arith.addf %q, %p : f32; %t = arith.xori %i, %j : i64; %s, %t : f32, i64",
        "tc",
    )
    return Program(
        f"%r:2 = tc.scan {{axis = {axis}, reverse}}"
        " ins(%x, %y, %a, %b : !x, !y, !a, !b)"
        f" outs(%x, %y : !x, !y) {region} -> !r",
        (
            {"x": x, "y": y, "a": a, "b": b},
            [want(a, x, np.add), want(b, y, np.bitwise_xor)],
        ),
    )


def scans() -> Iterator[Program]:
    yield scan("addf", np.add, 1, True, whole((3, 49)))
    yield scan("addf", np.add, 0, False, whole((4500,), "f16"), dialect="tm_tensor")
    yield scan("addf", np.add, 1, False, whole((2, 5, 531), "bf16"))
    yield scan("maximumf", np.fmax, 1, True, whole((5, 300), "f64", 1000))
    yield scan("muli", np.multiply, 1, True, awkward((2, 131), "i8") | 1)
    yield scan("xori", np.logical_xor, 0, False, whole((70, 2), "i1"))
    yield scan("subi", np.subtract, 1, False, awkward((3, 41), "i32"))
    yield scan("addi", np.add, 1, True, whole((3, 0), "i16"))
    shapes = [(3, 1100), (2, 0), (0, 5), (9, 1)]
    yield scan("addf", np.add, 1, False, *map(whole, shapes))
    yield scan("addi", np.add, 0, True, *(whole(each, "i16") for each in shapes))
    yield reversed_scan_of_two((2, 150), 1)
    yield reversed_scan_of_two((6, 19), 0)


# Sorts.


def ranking(x: Array, predicate: str, axis: int) -> Array:
    """Stable, with NaNs first only where the predicate is true of them."""
    if is_float(TensorType.of(x).element):
        with np.errstate(invalid="ignore"):
            x = x.astype(np.float64)
        is_nan = np.isnan(x)
        keys = [np.where(is_nan, 0, -x if "g" in predicate else x)]
        return np.lexsort([*keys, is_nan != predicate.startswith("u")], axis)
    if x.dtype == np.bool_:
        x = -x.astype(np.int8)
    if predicate.startswith("u"):
        x = x.view(f"u{x.itemsize}")
    return np.argsort(~x if "g" in predicate else x, axis, kind="stable")


def _comparison(x: Array, predicate: str) -> str:
    kind = "f" if is_float(TensorType.of(x).element) else "i"
    return f"%c = arith.cmp{kind} {predicate}, %a, %b : $x; %c : i1"


def sort(predicate: str, axis: int, *inputs: Array, body: str = "") -> Program:
    """The key is the second tensor."""

    def call(x: Array) -> tuple[dict[str, Array], list[Array]]:
        order, y = ranking(x, predicate, axis), awkward(x.shape, "i16")
        return {"x": x, "y": y}, [np.take_along_axis(t, order, axis) for t in (y, x)]

    body = body or _comparison(inputs[0], predicate)
    return Program(
        f"%r:2 = {EXT}.sort dimension({axis}) outs(%y, %x : !y, !x)"
        f" {_region('%i: i16, %j: i16, %a: $x, %b: $x', body)} -> !r",
        *map(call, inputs),
    )


def by_difference(predicate: str) -> str:
    """An order of small integers that the compiler does not recognise."""
    return (
        "%d = arith.subi %a, %b : $x; %z = arith.constant 0 : $x;"
        f"%c = arith.cmpi {predicate}, %d, %z : $x; %c : i1"
    )


def _positions(name: str, rank: int, axis: int) -> str:
    dims = ", ".join(f"d{i}" for i in range(rank))
    return f"""%positions = linalg.generic {{
    indexing_maps = [affine_map<({dims}) -> ({dims})>],
    iterator_types = [{", ".join(['"parallel"'] * rank)}]}} outs(%{name} : !{name}) {{
    ^bb0(%unused: ${name}):
    %p = linalg.index {axis} : index
    %q = arith.index_cast %p : index to ${name}
    linalg.yield %q : ${name} }} -> !{name}
    """


def sort_then_slice(rows: int, length: int, k: int) -> Program:
    x = awkward((rows, length), "f32")
    order = ranking(x, "uge", 1)[:, :k]
    region = _region(
        "%a: f32, %b: f32, %i: i64, %j: i64", _comparison(x, "uge"), "tm_tensor"
    )
    window = f"[0, 0] [{rows}, {k}] [1, 1]"
    return Program(
        f"""{_positions("y", 2, 1)}
        %s:2 = tm_tensor.sort dimension(1) outs(%x, %positions : !x, !y)
        {region} -> !x, !y
        %v = tensor.extract_slice %s#0{window} : !x to !r0
        %w = tensor.extract_slice %s#1{window} : !y to !r1
        %r:2 = util.optimization_barrier %v, %w : !r""",
        (
            {"x": x, "y": whole(x.shape, "i64")},
            [np.take_along_axis(x, order, 1), order],
        ),
    )


def sort_by_table() -> Program:
    """The comparator reads a tensor, a scalar, and divides by zero."""
    x, table = whole((2, 37), "i32", 8) + 8, awkward((16,), "i32")
    body = """%z = arith.constant 0 : i32; %n = tensor.extract %one[] : !one;
    %trap = arith.remsi %n, %z : i32; %none = arith.muli %trap, %z : i32;
    %p = arith.index_cast %a : i32 to index; %q = arith.index_cast %b : i32 to index;
    %u = tensor.extract %table[%p] : !table; %v = tensor.extract %table[%q] : !table;
    %w = arith.addi %v, %none : i32; %c = arith.cmpi slt, %u, %w : i32; %c : i1"""
    order = np.argsort(table[x], 1, kind="stable")
    return Program(
        f"%r:1 = {EXT}.sort dimension(1) outs(%x : !x)"
        f" {_region('%a: i32, %b: i32', body)} -> !x",
        (
            {"x": x, "table": table, "one": whole((), "i32")},
            [np.take_along_axis(x, order, 1)],
        ),
    )


def sorts() -> Iterator[Program]:
    yield sort("olt", 1, awkward((3, 49), "f32"))
    yield sort("uge", 0, awkward((4400,), "f32"))
    yield sort("ogt", 0, awkward((211, 2), "f16"))
    yield sort("ule", 1, awkward((2, 33), "bf16"))
    yield sort("ole", 1, awkward((2, 250), "f64"))
    yield sort("ugt", 1, awkward((2, 400), "i8"))
    yield sort("sle", 1, awkward((2, 7, 3), "i16"))
    yield sort("ult", 0, whole((450,), "i32", 300))
    yield sort("sge", 0, awkward((257,), "i64"))
    yield sort("slt", 0, awkward((19,), "i1"))
    yield sort("olt", 0, awkward((0, 3), "f32"))
    yield sort("oge", 1, whole((3, 2), "f32"))
    yield sort("sle", 1, whole((2, 301), "i32", 50), body=by_difference("sle"))
    shapes = [(1, 2100), (2, 0), (0, 5), (3, 1), (2, 17)]
    yield sort("olt", 1, *(awkward(each, "f32") for each in shapes))
    yield sort(
        "sgt", 0, *(whole(x, "i8") for x in shapes[1:]), body=by_difference("sgt")
    )
    yield sort_then_slice(2, 700, 5)
    yield sort_by_table()


# Top-k.


def top_k(
    predicate: str,
    axis: int,
    *calls: tuple[Array, int],
    body: str = "",
    fill: str = "",
    indexed: bool = False,
) -> Program:
    """With `fill`, the outs hold that and index 0; otherwise they are arguments."""

    def call(x: Array, k: int) -> tuple[dict[str, Array], list[Array]]:
        shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
        held, where = whole(shape, TensorType.of(x).element), whole(shape, "i32", 99)
        given = {"x": x, "held": held, "where": where, "y": whole(x.shape, "i32", 99)}
        if fill:
            held, where = np.full_like(held, float(fill)), np.zeros_like(where)
        indices = given["y"] if indexed else np.indices(x.shape, np.int32)[axis]
        both = [np.concatenate(pair, axis) for pair in [(held, x), (where, indices)]]
        both = [
            np.take_along_axis(t, both[1].argsort(axis, kind="stable"), axis)
            for t in both
        ]
        order = np.take(ranking(both[0], predicate, axis), np.arange(k), axis)
        return given, [np.take_along_axis(t, order, axis) for t in both]

    outs = "%held, %where"
    fills = ""
    if fill:
        literal = {"-inf": "0xFF800000"}.get(fill, fill)
        outs = "%best, %at"
        fills = f"""%worst = arith.constant {literal} : $x
        %zero = arith.constant 0 : i32
        %best = linalg.fill ins(%worst : $x) outs(%held : !held) -> !held
        %at = linalg.fill ins(%zero : i32) outs(%where : !where) -> !where
        """
    region = _region("%a: $x, %b: $x", body or _comparison(calls[0][0], predicate))
    name, sorts = ("topk_v2", "is_sorted") if indexed else ("topk", "")
    return Program(
        f"{fills}%r:2 = {EXT}.{name} dimension({axis}) {sorts}"
        f" ins({'%x, %y : !x, !y' if indexed else '%x : !x'})"
        f" outs({outs} : !held, !where) {region} -> !r",
        *(call(*each) for each in calls),
    )


def best_values() -> Program:
    x = awkward((3, 200), "i64")
    region = _region("%a: i64, %b: i64", _comparison(x, "slt"))
    return Program(
        "%e = tensor.empty() : !r\n"
        f"%r:1 = {EXT}.topk_v2 dimension(1) ins(%x : !x) outs(%e : !r) {region} -> !r",
        ({"x": x}, [np.sort(x)[:, :1]]),
    )


def top_ks() -> Iterator[Program]:
    rising = np.arange(1500, dtype=np.float32)
    yield top_k("ogt", 1, (awkward((3, 49), "f32"), 8), fill="-inf")
    yield top_k(
        "ogt",
        1,
        (np.stack([rising, rising * 0, whole((1500,), bound=999)]), 20),
        fill="-inf",
    )
    yield top_k("ugt", 0, (awkward((5, 3), "f32"), 9), fill="-inf")
    yield top_k("slt", 0, (whole((1000, 2), "i16", 999), 110), fill="-900")
    yield top_k(
        "sgt", 1, (whole((2, 400), "i32", 99), 7), fill="-99", body=by_difference("sgt")
    )
    yield top_k("olt", 1, (whole((2, 90)), 6), fill="9.0", indexed=True)
    yield top_k("ogt", 1, (whole((2, 30), "f64"), 5))
    yield top_k(
        "sge", 0, (whole((30,), "i8"), 5), indexed=True, body=by_difference("sge")
    )
    shapes = [((1, 2100), 3), ((2, 0), 2), ((0, 5), 1), ((3, 4), 0), ((2, 17), 17)]
    yield top_k("ogt", 1, *((awkward(x, "f32"), k) for x, k in shapes), fill="-inf")
    yield top_k("olt", 1, *((whole(x, bound=500), 4) for x, _ in shapes), fill="600.0")
    yield best_values()


# Scatters.

COMBINERS: dict[str, tuple[str, Callable[[Array, Array], Array]]] = {
    "set": ("%a : $t", lambda a, _: a),
    "add": ("%c = arith.addf %a, %b : $t; %c : $t", np.add),
    # Any other order gives another result.
    "sub": ("%c = arith.subi %a, %b : $t; %c : $t", np.subtract),
}


def _scattered(
    t: Array, u: Array, mode: str, place: Callable[..., Shape | None]
) -> Array:
    want = t.copy()
    for at in np.ndindex(u.shape):
        to = place(*at)
        if to is not None and all(0 <= i < n for i, n in zip(to, t.shape, strict=True)):
            want[to] = COMBINERS[mode][1](u[at], want[to])
    return want


def _scatter_operands(t: Shape, u: Shape, i: Array, element: str) -> dict[str, Array]:
    return {"t": whole(t, element, 9), "u": whole(u, element, 9, seed=2), "i": i}


def scatter(
    mode: str,
    element: str,
    axes: list[int],
    batch_rank: int,
    *calls: tuple[Shape, Shape, Array],
    unique: bool = False,
    masked: bool = False,
    dialect: str = EXT,
) -> Program:
    """Each call has the shapes of the target and the updates, and the indices."""

    def call(t: Shape, u: Shape, i: Array) -> tuple[dict[str, Array], list[Array]]:
        given = _scatter_operands(t, u, i, element) | {"m": whole(u[:batch_rank], "i1")}

        def place(*at: int) -> Shape | None:
            to = [0] * (len(t) + batch_rank - len(at)) + list(at[batch_rank:])
            index = np.atleast_1d(i[at[:batch_rank]]).tolist()
            for axis, component in zip(axes, index, strict=True):
                to[axis] += component
            is_kept = min(index) >= 0 and (not masked or given["m"][at[:batch_rank]])
            return tuple(to) if is_kept else None

        return given, [_scattered(given["t"], given["u"], mode, place)]

    numbers = ", ".join(map(str, axes))
    the_map = f"dimension_map = [{numbers}]"
    if dialect != EXT:
        the_map = f"{{dimension_map = array<i64: {numbers}>}}"
    return Program(
        f"%r:1 = {dialect}.scatter {the_map} unique_indices({str(unique).lower()})"
        f" ins({'%u, %i, %m : !u, !i, !m' if masked else '%u, %i : !u, !i'})"
        " outs(%t : !t)"
        f" {_region('%a: $t, %b: $t', COMBINERS[mode][0], dialect)} -> !t",
        *(call(*each) for each in calls),
    )


def indices(shape: Shape, extent: int, element: str = "i32") -> Array:
    """Some are just out of range, and some far out."""
    x = np.random.default_rng(shape).integers(-1, extent + 1, shape)
    far = awkward(shape, element)
    return np.where(whole(shape, "i8", 5) == 0, far, x).astype(far.dtype)


def scatter_along_axis(t: Shape, u: Shape, axis: int) -> Program:
    i = indices(u, t[axis], "i64")
    given = _scatter_operands(t, u, i, "i32")
    want = _scattered(
        given["t"], given["u"], "sub", lambda *at: (*at[:axis], i[at], *at[axis + 1 :])
    )
    windows = "-1, 1" if axis == 0 else "0, -1"
    return Program(
        f"""%r:1 = tc.scatter {{index_axes = array<i64: {axis}>,
        index_dims = array<i64: 0, 1>, window_axes = array<i64: {windows}>}}
        ins(%u, %i : !u, !i) outs(%t : !t)
        {_region("%a: $t, %b: $t", COMBINERS["sub"][0], "tc")} -> !t""",
        (given, [want]),
    )


def tensor_scatter(u: Shape) -> Program:
    given = _scatter_operands((3, 5, 4), u, np.array([[4], [0]]), "f32")
    want = given["t"].copy()
    want[:, [4, 0]] = given["u"].reshape(2, 3, 4).swapaxes(0, 1)
    return Program(
        "%r:1 = tensor.scatter %u into %t[%i] scatter_dims([1]) unique"
        " : (!u, !t, !i) -> !t",
        (given, [want]),
    )


def scatter_into_its_updates() -> Program:
    x, order = whole((40, 3), bound=99), np.roll(np.arange(40, dtype=np.int32), 1)
    region = _region("%a: f32, %b: f32", "%a : f32")
    return Program(
        f"""%t = arith.addf %x, %x : !x
        %r:1 = {EXT}.scatter dimension_map = [0] unique_indices(true)
        ins(%t, %i : !x, !i) outs(%t : !x) {region} -> !x""",
        ({"x": x, "i": order}, [np.roll(x + x, -1, 0)]),
    )


def scatters() -> Iterator[Program]:
    distinct = np.array([[7], [-1], [0], [9], [3]], np.int32)
    yield scatter("set", "f16", [0], 1, ((9, 2, 21), (5, 2, 21), distinct), unique=True)
    yield scatter("sub", "i32", [0], 1, ((90, 99), (700, 99), indices((700, 1), 90)))
    yield scatter(
        "add", "f32", [0], 2, ((6, 5), (4, 9, 3), indices((4, 9), 6, "i8")), masked=True
    )
    yield scatter(
        "sub",
        "i64",
        [1, 0],
        1,
        ((4, 4), (300,), indices((300, 2), 4, "i64")),
        dialect="tm_tensor",
    )
    yield scatter("sub", "i8", [0], 1, ((12,), (20, 3), indices((20, 1), 12)))
    yield scatter("set", "i1", [0], 0, ((4, 3), (3,), np.array([2], np.int16)))
    yield scatter("set", "f64", [0], 1, ((4, 3), (0, 3), indices((0, 1), 4)))
    shapes = [((9, 40), (50, 40)), ((0, 3), (2, 3)), ((4, 3), (0, 2)), ((4, 0), (2, 0))]
    yield scatter(
        "sub", "i16", [0], 1, *((t, u, indices((u[0], 1), t[0])) for t, u in shapes)
    )
    yield scatter_along_axis((4, 9), (3, 70), 1)
    yield scatter_along_axis((5, 70), (6, 67), 0)
    yield tensor_scatter((2, 3, 1, 4))
    yield tensor_scatter((2, 3, 4))
    yield scatter_into_its_updates()


def long_rows() -> dict[str, Program]:
    """Those that a GPU cuts into parts."""
    length = 66000
    x = whole((1, length))
    totals = np.cumsum(np.concatenate([[[3]], x[:, :0:-1]], 1), 1)[:, ::-1]
    region = _region("%a: f32, %b: f32", "%c = arith.addf %a, %b : f32; %c : f32", "tc")
    return {
        "backwards": Program(
            "%r:1 = tc.scan {axis = 1, reverse} ins(%x, %first : !x, !first)"
            f" outs(%x : !x) {region} -> !x",
            ({"x": x, "first": np.full(1, 3, np.float32)}, [totals.astype(np.float32)]),
        ),
        "evenly": scan("addi", np.add, 0, True, awkward((1 << 16,), "i16")),
        "best": sort_then_slice(2, 16500, 5),
        "at_the_end": top_k(
            "sgt", 0, (np.arange(16500, dtype=np.int16) // 2, 3), fill="-1"
        ),
    }


def all_programs() -> dict[str, Program]:
    kinds = {"scan": scans, "sort": sorts, "top_k": top_ks, "scatter": scatters}
    return {
        f"{name}_{i}": program
        for name, programs in kinds.items()
        for i, program in enumerate(programs())
    }
