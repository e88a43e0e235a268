"""Pads, concats, slices, gathers and transposes, at awkward sizes."""

import itertools
import re

import numpy as np
import pytest

from tctest.in_process import Context, Device
from tctest.snippets import DynamicSnippet, Snippet
from tctest.tensors import DTYPES, TensorType
from tctest.tools import compile_program, device_of


def numbered(*shape, element="f32", start=1):
    """Neighbours differ, so an element out of place shows."""
    values = np.arange(start, start + np.prod(shape, dtype=int)).reshape(shape)
    if element == "i1":
        return values * values % 7 < 3
    return (values % 251 if DTYPES[element].itemsize < 4 else values).astype(
        DTYPES[element]
    )


def generic(maps, ins, body, iterators=None):
    """Over %empty. The body's arguments are %a, %b and so on, and it yields %v."""
    loops = sorted(set(re.findall(r"\b[i-l]\b", " ".join(maps))))
    written = ", ".join(f"affine_map<({', '.join(loops)}) -> ({x})>" for x in maps)
    kinds = ", ".join(f'"{x}"' for x in iterators or ["parallel"] * len(loops))
    names, types = (", ".join(sigil + x for x in ins) for sigil in "%!")
    elements = [*ins.values(), body.split()[-1]]
    arguments = ", ".join(
        f"%{x}: {y}" for x, y in zip("abcdef", elements, strict=False)
    )
    inputs = f"ins({names} : {types})" if ins else ""
    return f"""%r = linalg.generic {{indexing_maps = [{written}],
        iterator_types = [{kinds}]}} {inputs} outs(%empty : !r) {{
        ^bb0({arguments}): {body}
        linalg.yield %v : {elements[-1]} }} -> !r"""


def pad(shape, low, high, element="f32"):
    x, fill = numbered(*shape, element=element), DTYPES[element].type(0)
    indices = ", ".join(f"%i{dim}: index" for dim in range(x.ndim))
    ops = f"""%r = tensor.pad %x low{low} high{high} {{
        ^bb0({indices}): tensor.yield %fill : {element} }} : !x to !r"""
    return Snippet(ops, np.pad(x, list(zip(low, high, strict=True))), x=x, fill=fill)


def concat(shape, axis, extents, element="f32"):
    pieces = {
        f"x{i}": numbered(
            *shape[:axis], n, *shape[axis:], element=element, start=i * 99
        )
        for i, n in enumerate(extents)
    }
    names, types = (", ".join(sigil + x for x in pieces) for sigil in "%!")
    ops = f"%r = tensor.concat dim({axis}) {names} : ({types}) -> !r"
    return Snippet(ops, np.concatenate(list(pieces.values()), axis), **pieces)


def roll(columns, shift):
    x = numbered(3, columns)
    ops = "".join(
        f"""%{name} = tensor.extract_slice %x[0, {start}] [3, {size}] [1, 1]
        : !x to tensor<3x{size}xf32>\n"""
        for name, start, size in [
            ("p", columns - shift, shift),
            ("q", 0, columns - shift),
        ]
    )
    ops += f"""%r = tensor.concat dim(1) %p, %q
        : (tensor<3x{shift}xf32>, tensor<3x{columns - shift}xf32>) -> !r"""
    return Snippet(ops, np.roll(x, shift, 1), x=x)


def strided(step, count, element="f32"):
    """The last element read is the tensor's last, or its first."""
    x = numbered(2, abs(step) * (count - 1) + 1, element=element)
    start = 0 if step > 0 else x.shape[1] - 1
    ops = (
        f"%r = tensor.extract_slice %x[0, {start}] [2, {count}] [1, {step}] : !x to !r"
    )
    return Snippet(ops, x[:, ::step], x=x)


def looked_up(columns, count, index_ops, index, element="f32", **arguments):
    """%p is the position along a row, and %q the one to read, which is clamped."""
    x = numbered(9, columns, element=element)
    body = f"""%row = linalg.index 0 : index\n%p = linalg.index 1 : index
        {index_ops}\n%e = tensor.extract %x[%row, %q] : !x
        %v = arith.bitcast %e : {element} to {element}"""
    at = np.clip([index(p) for p in range(count)], 0, columns - 1)
    return Snippet(generic(["i, j"], {}, body), x[:, at], x=x, **arguments)


def shifted(offset):
    ops = "%q = arith.addi %p, %offset : index"

    def wrapped(p):
        return (p + offset + 2**63) % 2**64 - 2**63

    return looked_up(40, 35, ops, wrapped, offset=offset)


def with_constant(op, number):
    return f"""%n = arith.constant {number} : index
        %q = arith.{op} %p, %n : index"""


def resized(columns, count, element="f32"):
    scale = np.float32(columns / count)
    ops = f"""%w = arith.index_cast %p : index to i64
        %f = arith.sitofp %w : i64 to f32\n%s = arith.constant {float(scale):.9e} : f32
        %m = arith.mulf %f, %s : f32\n%t = arith.fptosi %m : f32 to i64
        %q = arith.index_cast %t : i64 to index"""
    return looked_up(columns, count, ops, lambda p: int(np.float32(p) * scale), element)


def gather(axis, rows, columns, element="f32"):
    x = numbered(rows, columns, element=element)
    shape = (5,) if axis == 0 else (rows, 19)
    at = np.random.default_rng(0).integers(-2, x.shape[axis] + 2, shape)
    inside = np.clip(at, 0, x.shape[axis] - 1)
    body = f"""%p = linalg.index {1 - axis} : index
        %q = arith.index_cast %a : i64 to index
        %e = tensor.extract %x[{"%p, %q" if axis else "%q, %p"}] : !x
        %v = arith.bitcast %e : {element} to {element}"""
    ops = generic(["i, j" if axis else "i", "i, j"], {"at": "i64"}, body)
    want = np.take_along_axis(x, inside, 1) if axis else x[inside]
    return Snippet(ops, want, x=x, at=at)


def transpose(shape, permutation, element="f32"):
    x = numbered(*shape, element=element)
    ops = f"%r = linalg.transpose ins(%x : !x) outs(%empty : !r) {permutation = }"
    return Snippet(ops, x.transpose(permutation), x=x)


def fused_transpose(rows, columns):
    """Two operands of different widths are turned, and two are not."""
    x, y = numbered(columns, rows, element="i8"), numbered(columns, rows, element="i32")
    z, bias = numbered(rows, columns, element="i32"), numbered(rows, element="i32")
    body = """%w = arith.extsi %a : i8 to i32\n%m = arith.muli %w, %b : i32
        %s = arith.subi %m, %c : i32\n%v = arith.addi %s, %d : i32"""
    ins = {"x": "i8", "y": "i32", "z": "i32", "bias": "i32"}
    ops = generic(["j, i", "j, i", "i, j", "i", "i, j"], ins, body)
    return Snippet(ops, (x * y).T - z + bias[:, None], x=x, y=y, z=z, bias=bias)


def divided_map():
    x, (i, j) = numbered(4, 7), np.indices((7, 23))
    maps = ["i floordiv 2, (j - 3 * i) mod 7", "i, j"]
    ops = generic(maps, {"x": "f32"}, "%v = arith.negf %a : f32")
    return Snippet(ops, -x[i // 2, (j - 3 * i) % 7], x=x)


def insert_slice(whole, sizes, offsets, strides):
    x, part = numbered(*whole), -numbered(*(n for n in sizes if n > 1))
    want = x.copy()
    for at in np.ndindex(*sizes):
        to = np.array(offsets) + np.array(at) * strides
        if all((to >= 0) & (to < whole)):
            want[tuple(to)] = part.reshape(sizes)[at]
    moved = {f"o{dim}": n for dim, n in enumerate(offsets) if n}
    starts = ", ".join(f"%o{dim}" if n else "0" for dim, n in enumerate(offsets))
    ops = f"""%r = tensor.insert_slice %part into %x[{starts}] {sizes} {strides}
        : !part into !x"""
    return Snippet(ops, want, x=x, part=part, **moved)


def insert(row, column):
    x = numbered(40, 50)
    rows, columns = np.indices(x.shape)
    ops = "%r = tensor.insert %e into %x[%i, %j] : !x"
    e = np.float32(-1)
    want = np.where((rows == row) & (columns == column), e, x)
    return Snippet(ops, want, x=x, e=e, i=row, j=column)


# These take any extents, so they also run with dynamic ones.
RESIZABLE = [
    pad((2, 5, 14), [0, 3, 3], [0, 3, 3]),
    pad((3, 70), [1, 17], [0, 1], "i8"),
    pad((3, 1, 3), [0, 1, 0], [1, 2, 0], "f64"),
    concat((3,), 1, [49, 1, 16, 7]),
    concat((2, 3, 7), 1, [2, 3], "f16"),
    concat((5,), 1, [32, 8], "i1"),
    gather(0, 7, 36),
    gather(1, 3, 9),
    gather(1, 2, 70, "i16"),
    resized(14, 37),
    transpose((67, 131), [1, 0]),
    transpose((2, 3, 5, 9), [0, 2, 3, 1]),
    transpose((1, 2), [1, 0], "f64"),
    fused_transpose(35, 18),
]
STATIC = [
    pad((40000,), [5], [30]),
    concat((2,), 1, [9] * 7),
    roll(49, 5),
    roll(64, 32),
    *itertools.starmap(strided, [(2, 16), (3, 21), (-1, 19), (-2, 8), (5, 9)]),
    strided(2, 70, "i8"),
    *map(shifted, [0, 3, 9, -11, 2**63 - 4, -(2**63) + 1]),
    looked_up(30, 60, with_constant("remui", 30), lambda p: p % 30),
    looked_up(30, 60, with_constant("divui", 3), lambda p: p // 3),
    looked_up(30, 20, with_constant("muli", 2), lambda p: 2 * p),
    resized(40, 17),
    resized(33, 66, "i8"),
    resized(9, 18, "f64"),
    *(transpose((70, 49), [1, 0], x) for x in ("i1", "i8", "bf16", "f64")),
    transpose((3, 100), [1, 0], "i8"),
    transpose((100, 3), [1, 0]),
    transpose((2, 7, 6, 5), [3, 1, 0, 2]),
    divided_map(),
    insert_slice((2, 40, 24), [2, 1, 24], [0, 7, 0], [1, 1, 1]),
    insert_slice((2, 40, 24), [2, 3, 24], [0, -1, 0], [1, 2, 1]),
    insert_slice((50, 60), [4, 5], [47, 3], [1, 1]),
    insert(39, 2),
    insert(3, 50),
]


def mismatches(snippets, target, folder):
    name, *flags = target.split()
    program = "".join(x.function(f"f{i}") for i, x in enumerate(snippets))
    module = compile_program(program, folder, name, flags)
    context = Context(module.path, Device(device_of(name)))
    found = {}
    for i, snippet in enumerate(snippets):
        (got,) = context.run(f"f{i}", *map(np.asarray, snippet.arguments.values()))
        if fault := snippet.want.mismatch(got):
            found[snippet.function(f"f{i}")] = fault
    return found


@pytest.mark.parametrize("target", ["cpu", "cpu -O0", "sim:sm_80", "sim:gfx942"])
def test_values(target, tmp_path):
    snippets = [*RESIZABLE, *map(DynamicSnippet, RESIZABLE), *STATIC]
    assert mismatches(snippets, target, tmp_path) == {}


def test_dynamic_extents_of_zero(tmp_path):
    snippets = [
        concat((3,), 1, [0, 9, 0]),
        pad((0, 9), [1, 0], [1, 2]),
        transpose((0, 5), [1, 0]),
    ]
    for target in ("cpu", "sim:sm_80"):
        assert mismatches(list(map(DynamicSnippet, snippets)), target, tmp_path) == {}


def test_results_that_are_stored_past_the_caches(tmp_path):
    large = [transpose((1040, 1030), [1, 0]), concat((3100,), 1, [1008, 16])]
    assert all(TensorType.of(x.want.exact).shape[1] % 16 == 0 for x in large)
    assert mismatches([*large, *map(DynamicSnippet, large)], "cpu", tmp_path) == {}


@pytest.mark.parametrize(
    "target",
    [
        pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas")),
        "rocm:gfx942",
        "cpu:znver4",
    ],
)
def test_other_targets_compile(target, tmp_path):
    program = "".join(x.function(f"f{i}") for i, x in enumerate(RESIZABLE))
    assert len(compile_program(program, tmp_path, target).result_types) == len(
        RESIZABLE
    )
