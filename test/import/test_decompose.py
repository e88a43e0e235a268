"""The upstream ops that import turns into generics give NumPy's values."""

import numpy as np
import pytest

from tctest.snippets import MODES, Snippet, mismatches, ops_of_dialect, ops_used_by
from tctest.tensors import DTYPES, TensorType


def numbers(*shape, element="f32", start=1):
    values = np.arange(start, start + np.prod(shape, dtype=int)).reshape(shape)
    return (values % 3 == 0) if element == "i1" else values.astype(DTYPES[element])


X = numbers(5, 3, 37)


def extract(window, want, x=X, **scalars):
    ops = f"%r = tensor.extract_slice %x{window} : !x to !r"
    return Snippet(ops, want, x=x, **scalars)


def insert(window, where, **scalars):
    want = X.copy()
    want[where] = part = -numbers(*X[where].shape)
    ops = f"%r = tensor.insert_slice %part into %x{window} : !part into !x"
    return Snippet(ops, want, x=X, part=np.asarray(part), **scalars)


def pad(x, widths, value):
    low, high = (list(side) for side in zip(*widths, strict=True))
    indices = ", ".join(f"%i{dim}: index" for dim in range(x.ndim))
    ops = f"""%r = tensor.pad %x low{low} high{high} {{
      ^bb0({indices}): tensor.yield %value : !value
    }} : !x to !r"""
    return Snippet(ops, np.pad(x, widths, constant_values=value), x=x, value=value)


def concat(axis, *pieces):
    named = {f"p{i}": piece for i, piece in enumerate(pieces)}
    values, types = (", ".join(sign + name for name in named) for sign in "%!")
    ops = f"%r = tensor.concat dim({axis}) {values} : ({types}) -> !r"
    return Snippet(ops, np.concatenate(pieces, axis), **named)


def slices():
    flags = numbers(4, 19, element="i1")
    deep = numbers(3, *[1] * 6, 4)
    return {
        "inner": extract("[1, 1, 2] [3, 2, 33] [1, 1, 1]", X[1:4, 1:, 2:35]),
        "leading": extract("[0, 0, 0] [4, 3, 20] [1, 1, 1]", X[:4, :, :20]),
        "strided": extract("[0, 0, 1] [3, 2, 12] [2, 2, 3]", X[::2, ::2, 1::3]),
        "reversed": extract("[4, 0, 36] [5, 3, 19] [-1, 1, -2]", X[::-1, :, ::-2]),
        "fewer_dims": extract("[2, 1, 0] [1, 1, 37] [1, 1, 1]", X[2, 1:2]),
        "first_column": extract("[0, 0, 0] [5, 3, 1] [1, 1, 1]", X[..., 0]),
        "no_dims": extract("[4, 2, 7] [1, 1, 1] [1, 1, 1]", X[4, 2, 7]),
        "no_elements": extract("[1, 0, 0] [2, 0, 5] [1, 1, 1]", X[1:3, :0, :5]),
        "flags": extract("[1, 0] [2, 17] [1, 1]", flags[1:3, :17], flags),
        "run_time": extract(
            "[%i, 1, %j] [2, 1, 9] [1, 1, %step]", X[3:, 1, 2:29:3], i=3, j=2, step=3
        ),
        "clamped": extract(
            "[%i, 0, %j] [2, 3, 3] [1, 1, 1]", X[[4, 4]][..., [0, 0, 1]], i=4, j=-1
        ),
        "most_dims": Snippet(
            f"""%deep = tensor.expand_shape %x [{list(range(9))}, [9], [10], [11], [12],
                [13], [14], [15]] output_shape [3, {"1, " * 14}4]
                : !x into tensor<3x{"1x" * 14}4xf32>
            %cut = tensor.extract_slice %deep{[0] * 16} {[2, *[1] * 14, 3]} {[1] * 16}
                : tensor<3x{"1x" * 14}4xf32> to tensor<2x{"1x" * 14}3xf32>
            %r = tensor.collapse_shape %cut [{list(range(15))}, [15]]
                : tensor<2x{"1x" * 14}3xf32> into !r""",
            deep.reshape(3, 4)[:2, :3],
            x=deep,
        ),
    }


def insertions():
    row = numbers(6)
    return {
        "insert": insert("[1, 0, 2] [3, 3, 20] [1, 1, 1]", np.s_[1:4, :, 2:22]),
        "insert_strided": insert("[0, 1, 1] [3, 1, 9] [2, 1, 4]", np.s_[::2, 1, 1::4]),
        "insert_reversed": insert("[3, 0, 0] [2, 3, 37] [-3, 1, 1]", np.s_[3::-3]),
        "insert_no_dims": insert("[4, 2, 7] [1, 1, 1] [1, 1, 1]", np.s_[4, 2, 7]),
        "insert_nothing": insert("[1, 0, 0] [0, 3, 37] [1, 1, 1]", np.s_[1:1]),
        "insert_run_time": insert(
            "[%i, 0, 30] [1, 3, 4] [1, 1, %step]", np.s_[2, :, 30:10:-5], i=2, step=-5
        ),
        "insert_past_end": Snippet(
            "%r = tensor.insert_slice %p into %x[%i] [3] [1] : !p into !x",
            np.float32([1, 2, 3, 4, -1, -2]),
            x=row,
            p=-row[:3],
            i=4,
        ),
        "insert_into_itself": Snippet(
            """%p = tensor.extract_slice %x[0] [4] [1] : !x to tensor<4xf32>
            %y = tensor.insert_slice %p into %x[2] [4] [1] : tensor<4xf32> into !x
            %r = arith.addf %x, %y : !x""",
            row + row[[0, 1, 0, 1, 2, 3]],
            x=row,
        ),
        "insert_element": Snippet(
            """%c1 = arith.constant 1 : index
            %r = tensor.insert %v into %x[%i, %c1] : !x""",
            np.float32([[1, 2], [3, 4], [5, 9]]),
            x=numbers(3, 2),
            v=np.float32(9),
            i=2,
        ),
    }


def pads_and_concats():
    widths = [1, 3, 0, 17, 2, 1, 1, 4, 2, 5, 1, 1, 2, 3, 1, 2, 1, 6]
    pieces = [numbers(2, n, element="i32", start=50 * i) for i, n in enumerate(widths)]
    by_position = np.float32(10 * np.arange(4)[:, None] + np.arange(6))
    by_position[1:3, 2:5] = numbers(2, 3)
    return {
        "pad": pad(X, [(1, 2), (0, 0), (3, 1)], np.float32(-np.inf)),
        "pad_bytes": pad(
            numbers(3, 40, element="ui8"), [(0, 1), (30, 0)], np.uint8(200)
        ),
        "pad_nothing": pad(numbers(0, 2), [(1, 1), (0, 1)], np.float32(7)),
        "pad_by_position": Snippet(
            """%r = tensor.pad %x low[%top, 2] high[%top, 1] {
            ^bb0(%i: index, %j: index):
              %k = affine.apply affine_map<(i, j) -> (10 * i + j)>(%i, %j)
              %n = arith.index_cast %k : index to i32
              %v = arith.sitofp %n : i32 to f32
              tensor.yield %v : f32
            } : !x to !r""",
            by_position,
            x=numbers(2, 3),
            top=1,
        ),
        "concat": concat(1, X, -X[:, :1], X[:, 1:] * 2),
        "concat_halves": concat(
            0, numbers(3, element="bf16"), numbers(70, element="bf16")
        ),
        "concat_many": concat(1, *pieces),
    }


def gather(dims, x, at, want):
    ops = f"%r = tensor.gather %x[%at] gather_dims({dims}) : (!x, !at) -> !r"
    return Snippet(ops, want, x=x, at=at)


def reshape(x, *shape):
    extents = TensorType((len(shape),), "i64")
    ops = f"""%shape = arith.constant dense<{list(shape) or ""}> : {extents}
    %r = tensor.reshape %x(%shape) : (!x, {extents}) -> !r"""
    return Snippet(ops, x.reshape(shape), x=x)


def other_tensor_ops():
    at = np.int32([[[4, 36], [0, 5]], [[2, 2], [1, 0]], [[3, 9], [4, 36]]])
    picked = X[at[..., 0], :, at[..., 1]]
    return {
        "gather": gather([0, 2], X, at, picked),
        "gather_keeping_dims": gather([0, 2], X, at, picked[:, :, None, :, None]),
        "gather_clamped": gather([0], X, np.int64([[-3], [1], [99]]), X[[0, 1, 4]]),
        "reshape": reshape(X, 37, 1, 15),
        "reshape_to_vector": reshape(X, X.size),
        "reshape_one": reshape(numbers(1, 1), 1, 1, 1),
        "reshape_to_no_dims": reshape(numbers(1, 1)),
        "bitcast": Snippet("%r = tensor.bitcast %x : !x to !r", X.view("u4"), x=X),
        "from_elements": Snippet(
            """%c = arith.constant 7 : i16
            %r = tensor.from_elements %a, %b, %c, %b, %b, %a : !r""",
            np.int16([[1, 2, 7], [2, 2, 1]]),
            a=np.int16(1),
            b=np.int16(2),
        ),
        "last_extent": Snippet(
            """%any = tensor.cast %x : !x to tensor<*xf32>
            %rank = tensor.rank %any : tensor<*xf32>
            %last = affine.apply affine_map<(rank) -> (rank - 1)>(%rank)
            %extent = tensor.dim %any, %last : tensor<*xf32>
            %n = arith.index_cast %extent : index to i32
            %r = tensor.splat %n : !r""",
            np.int32([37, 37]),
            x=X,
        ),
        "generate": Snippet(
            """%r = tensor.generate {
            ^bb0(%i: index, %j: index):
              %v = tensor.extract %x[%j, %k, %i] : !x
              tensor.yield %v : f32
            } : !r""",
            X[:, 2].T,
            x=X,
            k=2,
        ),
    }


def indexed(body, want, **arguments):
    """A generic over a vector of i64, whose body computes the index %v from %i."""
    ops = f"""%r = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>],
        iterator_types = ["parallel"]}} outs(%empty : !r) {{
    ^bb0(%out: i64):
      %i = linalg.index 0 : index
      {body}
      %cast = arith.index_cast %v : index to i64
      linalg.yield %cast : i64
    }} -> !r"""
    return Snippet(ops, np.int64(want), **arguments)


def index_arithmetic():
    i = np.arange(24)
    return {
        "affine_apply": indexed(
            """%v = affine.apply affine_map<(i)[n] -> ((i - n) floordiv 4 * 100
                + (i - n) ceildiv 3 * 10 + (i - n) mod 5)>(%i)[%n]""",
            (i - 9) // 4 * 100 - (9 - i) // 3 * 10 + (i - 9) % 5,
            n=9,
        ),
        "affine_min_max": indexed(
            """%m = affine.min affine_map<(i)[n] -> (i - 7, n, 20 - i)>(%i)[%n]
            %v = affine.max affine_map<(m) -> (m, -2)>(%m)""",
            np.minimum(i - 7, 20 - i).clip(-2, 5),
            n=5,
        ),
        "affine_linearize": indexed(
            """%at:3 = affine.delinearize_index %i into (2, %n, 4) : index, index, index
            %v = affine.linearize_index [%at#2, %at#0, %at#1] by (4, 2, %n) : index""",
            i.reshape(4, 2, 3).transpose(1, 2, 0).ravel(),
            n=3,
        ),
        "affine_at_top_level": Snippet(
            """%at:2 = affine.delinearize_index %n into (5, 3) : index, index
            %k = affine.min affine_map<(n) -> (4 * n, 30)>(%n)
            %r = tensor.extract_slice %x[%at#0, %at#1, %k] [1, 1, 7] [1, 1, 1]
              : !x to !r""",
            X[3, 2, 30:],
            x=X,
            n=11,
        ),
        # Where they are not taken, the branches divide by 0 and read outside.
        "branches": indexed(
            """%c0 = arith.constant 0 : index
            %nonzero = arith.cmpi ne, %i, %c0 : index
            %v = scf.if %nonzero -> index {
              %inside = arith.cmpi ult, %i, %n : index
              %pair:2 = scf.if %inside -> (index, index) {
                %element = tensor.extract %x[%i] : !x
                %read = arith.index_cast %element : i32 to index
                scf.yield %read, %c0 : index, index
              } else {
                %quotient = arith.divui %big, %i : index
                scf.yield %quotient, %n : index, index
              }
              %difference = arith.subi %pair#0, %pair#1 : index
              scf.yield %difference : index
            } else {
              %first = tensor.extract %x[%c0] : !x
              %read = arith.index_cast %first : i32 to index
              scf.yield %read : index
            }""",
            [1, 2, 3, *(1000 // i[3:] - 3)],
            x=numbers(3, element="i32"),
            n=3,
            big=1000,
        ),
    }


def all_snippets():
    groups = slices, insertions, pads_and_concats, other_tensor_ops, index_arithmetic
    return {name: each for group in groups for name, each in group().items()}


@pytest.mark.parametrize("mode", MODES)
def test_values(mode, tmp_path):
    assert mismatches(all_snippets(), tmp_path, mode) == {}


def test_every_tensor_op_is_run():
    # test_order.py runs the first; the second stands only in loops.
    others = {"tensor.scatter", "tensor.parallel_insert_slice"}
    assert ops_used_by(all_snippets(), "tensor") == ops_of_dialect("tensor") - others
