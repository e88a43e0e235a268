"""Steps that move elements about, and those that pass between tensors and scalars."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from generator.choices import require
from generator.known import Known, is_integer, joined
from generator.program import MAX_RANK, Program, Value, braced, names, typed, types
from generator.scalars import Block, Expression, Scalar, choose_number
from tctest.exporter import Dynamic, listed
from tctest.tensors import Array

_WITH_AXES = range(1, MAX_RANK + 1)


def _any_scalar(p: Program, element: str) -> Scalar:
    found = [x for x in p.state.scalars if x.element == element]
    if found and p.choose.chance(0.5):
        return p.choose.recent(found)
    number = choose_number(p.choose, element) if p.choose.chance(0.6) else 0
    return p.host().constant(number, element)


def transpose(p: Program) -> None:
    x = p.pick(_WITH_AXES[1:])
    permutation = p.choose.shuffled(range(x.rank)[::-1])
    out = p.empty([x.shape[i] for i in permutation], x.element)
    op = f"linalg.transpose ins({typed(x)}) outs({typed(out)}) {permutation = }"
    p.overwrite(op, [out], [x.known.moved(lambda a: a.transpose(permutation))], False)


def broadcast(p: Program) -> None:
    x = p.pick()
    axis, extent = p.choose.below(x.rank + 1), p.index(p.choose_extent(x.shape))
    out = p.empty([*x.shape[:axis], extent, *x.shape[axis:]], x.element)
    op = f"linalg.broadcast ins({typed(x)}) outs({typed(out)}) dimensions = [{axis}]"
    p.overwrite(op, [out], [x.known.moved(lambda a: np.expand_dims(a, axis))], False)


def fill(p: Program) -> None:
    x = p.pick()
    p.fill(x.shape, _any_scalar(p, x.element))


def _assigned(into: Known, where: Any, part: Known) -> Known:
    def assign(whole: Array, piece: Array) -> Array:
        whole = whole.copy()
        whole[where] = piece
        return whole

    return joined(assign, into, part)


def pad(p: Program, x: Value | None = None, axes: Sequence[int] = ()) -> Value:
    """With a constant, or with what the position gives."""
    choose, x = p.choose, x or p.pick(_WITH_AXES)
    axes = axes or [i for i in range(x.rank) if not choose.chance(0.4)]
    low, high = (
        [
            p.index(choose.one_of([1, 0, 1, 2, 3])) if i in axes else 0
            for i in range(x.rank)
        ]
        for _ in range(2)
    )
    shape = []
    for parts in zip(x.shape, low, high, strict=True):
        dynamic = [n for n in parts if isinstance(n, Dynamic)]
        shape.append(p.index(sum(parts), dynamic[0]) if dynamic else sum(parts))
    require(math.prod(shape) <= 4 * p.max_size)
    block = Block()
    position = [
        block.argument(Known.exactly("index", i))
        for i in np.indices(shape, sparse=True)
    ]
    if choose.chance(0.1):
        outside = block.cast(choose.one_of(position), x.element)
    else:
        outside = _any_scalar(p, x.element)
    body = braced([*block.lines, f"tensor.yield {typed(outside)}"], position)
    inside = tuple(slice(a, a + n) for a, n in zip(low, x.shape, strict=True))
    op = f"tensor.pad {x.name} low{listed(low)} high{listed(high)} {body}"
    known = _assigned(outside.known.spread(tuple(shape)), inside, x.known)
    return p.emit(f"{op} : {x.type} to {{}}", shape, known)


def _choose_slice(p: Program, x: Value) -> tuple[list[int], list[int], list[int]]:
    """Offsets, sizes and strides."""
    require(all(n > 0 or isinstance(n, Dynamic) for n in x.shape))
    choose, offsets, sizes, strides = p.choose, [], [], []
    for extent in x.shape:
        offset, size, stride = 0, extent, 1
        if extent > 0 and choose.chance(0.6):
            offset, stride = choose.below(min(extent, 5)), choose.one_of([1, 1, 2, 3])
            most = (extent - 1 - offset) // stride + 1
            size = p.index(
                max(0, most - choose.one_of([0, 0, 1, most - 1, most // 2])), extent
            )
            offset = p.index(offset)
        offsets.append(offset)
        sizes.append(size)
        strides.append(stride)
    return offsets, sizes, strides


def _spelled(bounds: Sequence[Sequence[int]]) -> tuple[str, tuple[slice, ...]]:
    """For MLIR and for NumPy."""
    triples = zip(*bounds, strict=True)
    where = tuple(slice(at, at + size * step, step) for at, size, step in triples)
    return " ".join(map(listed, bounds)), where


def extract_slice(p: Program) -> None:
    x = p.pick(_WITH_AXES)
    bounds = _choose_slice(p, x)
    text, where = _spelled(bounds)
    shape = [n for n in bounds[1] if str(n) != "1" or not p.choose.chance(0.4)]
    known = x.known.moved(lambda a: a[where].reshape(shape))
    p.emit(f"tensor.extract_slice {x.name}{text} : {x.type} to {{}}", shape, known)


def _retyped(p: Program, x: Value, shape: Sequence[int]) -> Value:
    """The same elements, with a `?` wherever `shape` has one."""
    if list(map(str, shape)) == list(map(str, x.shape)):
        return x
    return p.emit(f"tensor.cast {x.name} : {x.type} to {{}}", shape, x.known)


def cast_shape(p: Program) -> None:
    x = p.pick()
    require(p.dynamic)
    _retyped(p, x, [p.index(n) for n in x.shape])


def insert_slice(p: Program) -> None:
    into = p.pick(_WITH_AXES)
    bounds = _choose_slice(p, into)
    text, where = _spelled(bounds)
    x = _retyped(p, p.exactly_like(bounds[1], into.element), bounds[1])
    op = f"tensor.insert_slice {x.name} into {into.name}{text} : {x.type} into {{}}"
    p.emit(op, into.shape, _assigned(into.known, where, x.known))


def copy_to_subview(p: Program) -> None:
    into = p.pick(_WITH_AXES)
    offsets, sizes, steps = bounds = _choose_slice(p, into)
    text, where = _spelled(bounds)
    x, view = (
        p.exactly_like(sizes, into.element),
        p.value(sizes, Known.exactly(into.element, 0)),
    )
    require(x.name != into.name and into.is_static and into.size > 0)
    strides = [math.prod(into.shape[i + 1 :]) for i in range(into.rank)]
    moves = any(isinstance(n, Dynamic) for n in offsets)
    start = "?" if moves else int(np.dot(offsets, strides))
    layout = f"strided<{np.multiply(strides, steps).tolist()}, offset: {start}>"
    view_type = f"{view.type[:-1]}, {layout}>"
    p.write(
        f"{view.name} = memref.subview {into.name}{text} : {into.type} to {view_type}"
    )
    op = f"memref.copy {x.name}, {view.name} : {x.type} to {view_type}"
    p.overwrite(op, [into], [_assigned(into.known, where, x.known)])


def concat(p: Program) -> None:
    choose, x = p.choose, p.pick(_WITH_AXES)
    axis, parts, shape = choose.below(x.rank), [x], list(x.shape)
    for _ in range(choose.weighted({1: 4, 2: 1, 3: 0.5})):
        if choose.chance(0.6):
            shape[axis] = p.choose_extent(shape[:axis] + shape[axis + 1 :])
        parts.insert(choose.below(len(parts) + 1), p.exactly_like(shape, x.element))
    known = joined(lambda *a: np.concatenate(a, axis), *(part.known for part in parts))
    shape[axis] = p.index(known.shape[axis], x.shape[axis])
    op = f"tensor.concat dim({axis}) {names(parts)} : ({types(parts)}) -> {{}}"
    p.emit(op, shape, known)


def _groups(rank: int, axis: int) -> list[list[int]]:
    """Of `rank` axes, the one at `axis` stands for two."""
    return [[i, i + 1] if i == axis else [i + (i > axis)] for i in range(rank)]


def _reshaped(shape: Sequence[int]) -> Callable[[Array], Array]:
    return lambda array: array.reshape(shape)


def collapse(p: Program) -> None:
    x = p.pick(_WITH_AXES[1:])
    axis = p.choose.below(x.rank - 1)
    a, b = x.shape[axis : axis + 2]
    like = a if isinstance(a, Dynamic) else b
    extent = p.index(a * b, like) if isinstance(like, Dynamic) else a * b
    shape = [*x.shape[:axis], extent, *x.shape[axis + 2 :]]
    op = f"tensor.collapse_shape {x.name} {_groups(x.rank - 1, axis)}"
    p.emit(f"{op} : {x.type} into {{}}", shape, x.known.moved(_reshaped(shape)))


def expand(p: Program) -> None:
    x = p.pick(_WITH_AXES)
    axis = p.choose.below(x.rank)
    extent = x.shape[axis]
    factor = p.choose.one_of([n for n in range(1, 18) if extent % n == 0])
    other = (
        p.index(extent // factor, extent)
        if isinstance(extent, Dynamic)
        else extent // factor
    )
    shape = [*x.shape[:axis], *p.choose.shuffled([factor, other]), *x.shape[axis + 1 :]]
    op = f"tensor.expand_shape {x.name} {_groups(x.rank, axis)}"
    op += f" output_shape {listed(shape)}"
    p.emit(f"{op} : {x.type} into {{}}", shape, x.known.moved(_reshaped(shape)))


def reshape(p: Program) -> None:
    """To the same extents backwards, or to one axis."""
    x = p.pick(_WITH_AXES)
    shape = x.shape[::-1] if p.choose.chance(0.7) else (p.index(x.size),)
    extents = ", ".join(_index_name(p, n) for n in shape)
    name, listing = p.fresh_name(), f"tensor<{len(shape)}xindex>"
    p.write(f"{name} = tensor.from_elements {extents} : {listing}")
    op = f"tensor.reshape {x.name}({name}) : ({x.type}, {listing}) -> {{}}"
    p.emit(op, shape, x.known.moved(_reshaped(shape)))


def gather(p: Program) -> None:
    """Whole slices along one axis."""
    x = p.pick(_WITH_AXES)
    axis, count = p.choose.below(x.rank), p.choose_extent(x.shape[1:])
    require(x.size > 0 and x.is_static)
    places = np.random.default_rng(p.choose.below(1000)).integers(
        x.shape[axis], size=(count, 1)
    )
    at = p.given(Known.exactly(p.choose.one_of(["i32", "i64"]), places))
    known = x.known.moved(lambda a: np.moveaxis(a.take(places, axis), axis, 0))
    at = _retyped(p, at, [at.shape[0], 1])
    op = f"tensor.gather {x.name}[{at.name}] gather_dims([{axis}])"
    op += f" : ({types([x, at])}) -> {{}}"
    p.emit(op, [at.shape[0], *known.shape[1:]], known)


def pack(p: Program) -> None:
    """One axis into padded tiles, and at times back."""
    x = p.pick(_WITH_AXES)
    axis, tile = p.choose.below(x.rank), p.choose.one_of([2, 3, 8, 16])
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    count, outside = -(-extent // tile), _any_scalar(p, x.element)
    padded = outside.known.spread((*before, count * tile, *after))
    padded = _assigned(padded, tuple(map(slice, x.shape)), x.known)
    split = padded.moved(_reshaped([*before, count, tile, *after]))
    tiles = p.index(count, extent) if isinstance(extent, Dynamic) else count
    out = p.empty([*before, tiles, *after, tile], x.element)
    tiling = f"inner_dims_pos = [{axis}] inner_tiles = [{tile}]"
    op = (
        f"linalg.pack {x.name} padding_value({typed(outside)}) {tiling} into {out.name}"
    )
    known = split.moved(lambda a: np.moveaxis(a, axis + 1, -1))
    packed = p.emit(f"{op} : {x.type} -> {{}}", out.shape, known)
    if p.choose.chance(0.4):
        out = p.empty(x.shape, x.element)
        op = f"linalg.unpack {packed.name} {tiling} into {out.name}"
        p.emit(f"{op} : {packed.type} -> {{}}", x.shape, x.known)


def _index_name(p: Program, number: int) -> str:
    if isinstance(number, Dynamic):
        return number.name
    return p.host().constant(number, "index").name


def _choose_place(p: Program, x: Value) -> tuple[str, tuple[int, ...]]:
    place = tuple(p.choose.below(n) for n in x.shape)
    spelled = [_index_name(p, p.index(i)) for i in place]
    return f"{x.name}[{', '.join(spelled)}]", place


def host_scalar(p: Program) -> Scalar:
    """An argument or an element, and what the host computes from it."""
    choose = p.choose
    if choose.chance(0.5):
        x = p.pick()
        text, place = _choose_place(p, x)
        op = "tensor.extract" if x.kind == "tensor" else "memref.load"
        first = p.host().emit(
            f"{op} {text} : {x.type}", x.known.moved(lambda a: a[place])
        )
    else:
        first = p.scalar_argument(p.random((), p.choose_element()))
    leaves = [first, *choose.subset(p.state.scalars[-2:])]
    host = p.host()
    scalar = Expression(host, choose, leaves, p.elements).grow(choose.below(3))
    p.state.scalars.append(scalar)
    return scalar


def insert(p: Program) -> None:
    x = p.pick()
    scalar, (text, place) = _any_scalar(p, x.element), _choose_place(p, x)
    known = _assigned(x.known, place, scalar.known)
    if x.kind == "tensor":
        p.emit(f"tensor.insert {scalar.name} into {text} : {{}}", x.shape, known)
    else:
        p.overwrite(f"memref.store {scalar.name}, {text} : {x.type}", [x], [known])


def generate(p: Program) -> None:
    """Of positions, through affine's index ops."""
    x, block = p.pick(_WITH_AXES), Block()
    position = [
        block.argument(Known.exactly("index", i))
        for i in np.indices(x.shape, sparse=True)
    ]
    a, b, k = p.choose.one_of(position), position[-1], p.choose.between(2, 5)
    i, j = a.known.exact, b.known.exact
    op, results, numbers = p.choose.one_of(
        [
            ("apply", f"(i - j * 2) floordiv {k}", (i - j * 2) // k),
            ("apply", f"(i - j) mod {k}", (i - j) % k),
            ("min", f"i, {k} - j", np.minimum(i, k - j)),
            ("max", f"i ceildiv {k}, j", np.maximum(-(-i // k), j)),
        ]
    )
    text = f"affine.{op} affine_map<(i, j) -> ({results})>({a.name}, {b.name})"
    element = x.element if is_integer(x.element) else "f32"
    last = block.cast(block.emit(text, Known.exactly("index", numbers)), element)
    sizes = ", ".join(n.name for n in x.shape if isinstance(n, Dynamic))
    body = braced([*block.lines, f"tensor.yield {typed(last)}"], position)
    p.emit(f"tensor.generate {sizes} {body} : {{}}", x.shape, last.known)


def keep_unsigned(p: Program) -> None:
    x = p.pick(allowed=lambda element: is_integer(element) and element != "i1")
    result = p.value(x.shape, Known.exactly(f"u{x.element}", x.known.exact))
    p.write(f"{result.name} = tensor.bitcast {x.name} : {x.type} to {result.type}")
    p.state.kept.append(result)


def keep(p: Program) -> None:
    """Makes a result of a value that may be used again, or be an argument."""
    p.state.kept.append(p.choose.one_of(p.state.pool))
