"""Every op of the linalg dialect gives NumPy's values, or is refused by name."""

import math
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tctest import reference, winograd
from tctest.reference import Bounded
from tctest.snippets import (
    MODES,
    DynamicSnippet,
    Snippet,
    integers,
    mismatches,
    ops_of_dialect,
    ops_used_by,
)

DIALECT = sorted(op.removeprefix("linalg.") for op in ops_of_dialect("linalg"))

X = integers(3, 19) / np.float32(4)
Y = integers(19, 3).T + np.float32(0.5)
POSITIVE = np.abs(Y)


def named(head, want, *inputs, start=None):
    """`head` is the op's name and attributes, and `start` its outs."""
    arguments = {f"x{i}": x for i, x in enumerate(inputs)}
    values, types = (", ".join(sign + name for name in arguments) for sign in "%!")
    outs = "%empty"
    if start is not None:
        arguments["start"], outs = start, "%start"
    ops = f"%r = linalg.{head} ins({values} : {types}) outs({outs} : !r) -> !r"
    return Snippet(ops, want, **arguments)


def within(ulps, function, *inputs):
    """The bounds are those of docs/numerics.md."""
    exact = function(*(x.astype(np.float64) for x in inputs))
    error = ulps * np.spacing(np.abs(exact).astype(np.float32))
    return Bounded("f32", exact, error), *inputs


def elementwise():
    bytes_ = integers(3, 19, element="i8")
    divisors = np.int8(POSITIVE + 1)
    table = {
        "abs": (np.abs(X), X),
        "add": (X + Y, X, Y),
        "ceil": (np.ceil(X), X),
        "copy": (np.float32(bytes_), bytes_),
        "div": (X / Y, X, Y),
        "div_unsigned": (np.int8(bytes_.view("u1") // divisors), bytes_, divisors),
        "erf": within(3.5, np.vectorize(math.erf), X),
        "exp": within(1, np.exp, X),
        "fill": (np.full((3, 19), -3, np.float32), np.float32(-3)),
        "floor": (np.floor(X), X),
        "log": within(1.5, np.log, POSITIVE),
        "max": (np.maximum(X, Y), X, Y),
        "min": (np.minimum(bytes_, divisors), bytes_, divisors),
        "mul": (X * Y, X, Y),
        "negf": (-X, X),
        "powf": within(2.5, np.power, POSITIVE, X),
        "reciprocal": (1 / Y, Y),
        "round": (np.trunc(X + np.copysign(np.float32(0.5), X)), X),
        "rsqrt": within(1.5, lambda x: x**-0.5, POSITIVE),
        "select": (np.where(bytes_ > 0, X, Y), bytes_ > 0, X, Y),
        "sqrt": (np.sqrt(POSITIVE), POSITIVE),
        "square": (X * X, X),
        "sub": (X - Y, X, Y),
        "tanh": within(3, np.tanh, X),
    }
    head = """elementwise kind=#linalg.elementwise_kind<sub> indexing_maps = [
        affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (j)>,
        affine_map<(i, j) -> (i, j)>]"""
    return {name: named(name, *row) for name, row in table.items()} | {
        "elementwise": named(head, X - Y[0], X.T, Y[0])
    }


def sum_of_products(head, formula, x, y, view=lambda x: x, quantized=False):
    """Adds `formula` of view(x) and y to the outs."""
    inputs = [x, y]
    if quantized:
        zero_points = [np.int32(3), np.int32(-2)]
        inputs = [np.int8(x), np.int8(y), *zero_points]
        x, y = np.int32(x) - zero_points[0], np.int32(y) - zero_points[1]
    sums = np.einsum(formula, view(x), y)
    start = integers(*sums.shape).astype(sums.dtype)
    return named(head, start + sums, *inputs, start=start)


def contractions():
    sizes = {"b": 2, "m": 3, "n": 5, "k": 7, "M": 2, "N": 4, "K": 6}
    maps = """indexing_maps = [affine_map<(m, n, k) -> (k, m)>,
        affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n, m)>]"""
    formulas = {
        "batch_matmul": "bmk,bkn->bmn",
        "batch_matvec": "bmk,bk->bm",
        "batch_mmt4d": "bMKmk,bNKnk->bMNmn",
        "batch_reduce_matmul": "bmk,bkn->mn",
        "batch_vecmat": "bk,bkn->bn",
        f"contract {maps}": "km,nk->nm",
        "dot": "k,k->",
        "matmul": "mk,kn->mn",
        "matvec": "mk,k->m",
        "mmt4d": "MKmk,NKnk->MNmn",
        "quantized_batch_matmul": "bmk,bkn->bmn",
        "quantized_matmul": "mk,kn->mn",
        "vecmat": "k,kn->n",
    }
    found = {}
    for head, formula in formulas.items():
        x, y, _ = (
            integers(*map(sizes.get, each)) for each in re.split(",|->", formula)
        )
        found[head.split()[0]] = sum_of_products(
            head, formula, x, -y, quantized="quantized" in head
        )
    return found


# By the letters of a layout. The capitals are a window's dimensions.
EXTENTS = dict(zip("ngcfmdhwDHW", [2, 2, 3, 5, 2, 5, 7, 9, 2, 3, 2], strict=True))
STRIDES = {"d": 2, "h": 1, "w": 3}
DILATIONS = {"d": 1, "h": 2, "w": 2}


class Windows:
    """The windows that a convolution or a pooling reads from this layout."""

    def __init__(self, layout):
        self.layout = layout
        self.spatial = [letter for letter in layout if letter in "dhw"]
        self.letters = "".join(self.spatial).upper()
        self.image = integers(*map(EXTENTS.get, layout))
        # The ops with no batch dimension take no attributes.
        self.steps = {
            name: [steps[letter] if "n" in layout else 1 for letter in self.spatial]
            for name, steps in [("strides", STRIDES), ("dilations", DILATIONS)]
        }

    def head(self, name):
        attributes = ", ".join(
            f"{key} = dense<{steps}> : tensor<{len(steps)}xi64>"
            for key, steps in self.steps.items()
        )
        return f"{name} {{{attributes}}}" if "n" in self.layout else name

    def view(self, x):
        """Its dimensions are the layout's, then the window's."""
        for letter, *steps in zip(self.spatial, *self.steps.values(), strict=True):
            axis, (stride, dilation) = self.layout.index(letter), steps
            span = (EXTENTS[letter.upper()] - 1) * dilation + 1
            x = sliding_window_view(x, span, axis)[..., ::dilation]
            x = x.take(range(0, x.shape[axis], stride), axis)
        return x


def convolution(name):
    """The name spells the layouts: conv_2d_nhwc_hwcf_q."""
    rank, image, kernel = re.search(r"(\d)d(?:_(\w+?)_([a-z]+))?", name).groups()
    windows = Windows(image or "dhw"[-int(rank) :])
    image = windows.layout
    kernel = re.sub("[dhw]", lambda found: found[0].upper(), kernel or image)
    out = image.replace("c", "f") if "f" in kernel else image + "m" * ("m" in kernel)
    return sum_of_products(
        windows.head(name),
        f"{image}{windows.letters},{kernel}->{out}",
        windows.image,
        integers(*map(EXTENTS.get, kernel)),
        windows.view,
        quantized=name.endswith("_q"),
    )


def pooling(name):
    """The name spells the layout and the reduction: pooling_nwc_max_unsigned."""
    _, layout, kind, *unsigned = name.split("_")
    combine = {"sum": np.add, "max": np.maximum, "min": np.minimum}[kind]
    windows = Windows(layout)
    stored, meant = ("i4", "u4") if unsigned else ("f4", "f4")
    x = windows.image.astype(stored)
    view = windows.view(x.view(meant))
    pooled = combine.reduce(view, tuple(range(x.ndim, view.ndim)))
    start = integers(*pooled.shape).astype(stored)
    want = combine(pooled, start.view(meant)).view(stored)
    window = np.zeros(view.shape[x.ndim :], stored)
    return named(windows.head(name), want, x, window, start=start)


def fill_rng_2d():
    low, high, seed = np.float64(-2), np.float64(5), np.int32(42)
    state = seed
    for index in np.indices((3, 19), np.int32):
        state = (index + state) * np.int32(1103515245) + np.int32(12345)
    scale = np.asarray((high - low) * 2.3283064e-10)
    scaled = reference.multiply(Bounded.of(state + 2147483647.0), Bounded.of(scale))
    want = reference.add(scaled, Bounded.of(np.asarray(low)))
    return named("fill_rng_2d", want, low, high, seed)


def softmax(x, axis):
    """The inputs are quarters, from which the largest subtracts exactly."""
    with np.errstate(invalid="ignore"):
        powers = np.exp(np.float64(x) - np.float64(x).max(axis, keepdims=True))
    exact = powers / powers.sum(axis, keepdims=True)
    # Two exps of 1 ULP, which is 2 roundings, then the sum and the division.
    wide = Bounded("f32", exact, (2 * 2 + x.shape[axis]) * 2.0**-24 * exact)
    want = reference.cast(wide, Bounded.of(x).element)
    return named(f"softmax dimension({axis})", want, x)


def softmaxes():
    special = X * 4 + 1000
    special[0, 3], special[1, 5], special[2] = -np.inf, np.nan, -np.inf
    return {
        "softmax": softmax(special, 1),
        "softmax_inner_axis": softmax(integers(2, 5, 19) / np.float32(4), 1),
        "softmax_long_halves": softmax(np.float16(integers(3000) / 4), 0),
    }


def packs():
    x = integers(5, 3, 8)
    padded = np.pad(x, [(0, 1), (0, 0), (0, 0)], constant_values=77)
    tiled = padded.reshape(3, 2, 3, 2, 4).transpose(2, 3, 0, 4, 1)
    tiling = "outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [4, 2]"
    rest = "into %empty : !x -> !r"
    return {
        "pack": Snippet(
            f"%r = linalg.pack %x inner_dims_pos = [1] inner_tiles = [3] {rest}",
            x[:, None].swapaxes(2, 3),
            x=x,
        ),
        "pack_padded": Snippet(
            f"%r = linalg.pack %x padding_value(%v : f32) {tiling} {rest}",
            tiled,
            x=x,
            v=np.float32(77),
        ),
        "unpack": Snippet(f"%r = linalg.unpack %x {tiling} {rest}", x, x=tiled),
    }


def ops_with_own_syntax():
    ins = "ins(%x : !x) outs(%empty : !r)"
    return {
        "broadcast": Snippet(
            f"%r = linalg.broadcast {ins} dimensions = [1]", np.stack([X, X], 1), x=X
        ),
        "transpose": Snippet(
            f"%r = linalg.transpose {ins} permutation = [1, 2, 0]",
            integers(2, 3, 5).transpose(1, 2, 0),
            x=integers(2, 3, 5),
        ),
        "map": Snippet(f"%r = linalg.map {{math.absf}} {ins}", np.abs(X), x=X),
        "reduce": Snippet(
            """%r = linalg.reduce {arith.addf} ins(%x : !x) outs(%start : !r)
                dimensions = [0]""",
            X.sum(0) + Y[0],
            x=X,
            start=Y[0],
        ),
        "generic": Snippet(
            """%r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>],
                iterator_types = ["parallel"]} outs(%empty : !r) {
            ^bb0(%out: i32):
              %i = linalg.index 0 : index
              %n = arith.index_cast %i : index to i32
              linalg.yield %n : i32
            } -> !r""",
            np.arange(19, dtype=np.int32),
        ),
    }


def all_snippets():
    return {
        **elementwise(),
        **contractions(),
        **{name: convolution(name) for name in DIALECT if "conv_" in name},
        **{name: pooling(name) for name in DIALECT if "pooling_" in name},
        "fill_rng_2d": fill_rng_2d(),
        "winograd": winograd.convolution(2, 3, "hw"),
        **softmaxes(),
        **packs(),
        **ops_with_own_syntax(),
    }


@pytest.mark.parametrize("mode", MODES)
def test_values(mode, tmp_path):
    assert mismatches(all_snippets(), tmp_path, mode) == {}


@pytest.mark.parametrize("mode", MODES)
def test_dynamic_values(mode, tmp_path):
    snippets = all_snippets()
    # These spell out their extents; upstream wants Winograd's static.
    static = {*ops_with_own_syntax(), *packs()}
    names = sorted(
        x for x in snippets.keys() - static if "winograd" not in snippets[x].ops
    )
    # Every third, since those of one family differ only in their maps.
    chosen = names[list(MODES).index(mode) :: len(MODES)]
    snippets = {name: DynamicSnippet(snippets[name]) for name in chosen}
    assert mismatches(snippets, tmp_path, mode) == {}


def test_every_op_is_run():
    assert ops_used_by(all_snippets(), "linalg") == ops_of_dialect("linalg")
