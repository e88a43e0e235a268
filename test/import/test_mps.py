"""Every mps op against NumPy.

An operand that is an array becomes an argument, and a number or list an si32
constant. Half of the cases leave its results unranked, and the two attribute
spellings alternate too.
"""

import dataclasses
import functools
import itertools
import math
import re
import subprocess

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tctest import compare, paths
from tctest.tensors import DTYPES, TensorType, is_float
from tctest.tools import compile_program, device_of

# No math function errs by more than 4 ULP, which is 8 roundings.
MATH = 8
INF, NAN = math.inf, math.nan
RANDOM = np.random.default_rng(1)


def array(values, element="f32"):
    return np.array(values).astype(DTYPES[element])


def whole(*shape, element="f32", low=-4, high=5):
    """Small whole numbers, whose sums and products are exact."""
    return array(RANDOM.integers(low, high, shape), element)


def reals(*shape, element="f32", low=-3, high=3):
    return array(RANDOM.uniform(low, high, shape), element)


def counting(*shape, element="f32"):
    return array(np.arange(math.prod(shape)).reshape(shape), element)


def element_of(x):
    return TensorType.of(x).element


def wide(x):
    return x.astype(np.float64) if is_float(element_of(x)) else x


def mps_type(shape, element):
    return str(TensorType(shape, re.sub(r"^i(?!1$)", "si", element)))


@dataclasses.dataclass
class Case:
    """A result may be `roundings` of the working type, times `size`, from `want`."""

    op: str
    operands: list
    want: object  # an array, or a list of them; None for a result left unused
    attributes: str = ""
    element: str = ""  # of the results, if not that of the first array
    roundings: float = 0
    size: object = None  # abs(want) by default

    def __post_init__(self):
        self.op = self.op if "." in self.op else f"mps.{self.op}"
        self.inputs = [x for x in self.operands if isinstance(x, np.ndarray)]
        self.element = self.element or element_of(self.inputs[0])
        self.all_wants = self.want if isinstance(self.want, list) else [self.want]
        self.wants = [np.asarray(x) for x in self.all_wants if x is not None]

    def function(self, number):
        lines, names, types = [], [], []
        for i, x in enumerate(self.operands):
            names.append(f"%x{i}")
            if isinstance(x, np.ndarray):
                types.append(mps_type(x.shape, element_of(x)))
                made = '"mps.placeholder"()'
            else:
                types.append(mps_type(np.shape(x), "i32"))
                made = f'"mps.constant"() <{{value = dense<{x}> : {types[-1]}}}>'
            lines.append(f"%x{i} = {made} : () -> {types[-1]}")
        results = [
            mps_type(np.shape(x), self.element)
            if number % 2 and x is not None
            else "tensor<*xf32>"
            for x in self.all_wants
        ]
        attributes = f"{{{self.attributes}}}" if self.attributes else ""
        if attributes and number % 4 < 2:
            attributes = f"<{attributes}>"
        lines.append(
            f'%y:{len(results)} = "{self.op}"({", ".join(names)}) {attributes}'
            f" : ({', '.join(types)}) -> ({', '.join(results)})"
        )
        values = ", ".join(f"%y#{i}" for i in range(len(self.wants)))
        returned = ", ".join(results[: len(self.wants)])
        lines.append(f"return {values} : {returned}")
        return "\n  ".join(
            [f"func.func @f{number}() -> ({returned}) {{", *lines, "}\n"]
        )

    def error(self, want):
        if not self.roundings or not is_float(self.element):
            return np.zeros(want.shape)
        info = ml_dtypes.finfo(DTYPES[self.element])
        unit = float(min(info.eps, np.finfo(np.float32).eps)) / 2
        size = np.abs(want) if self.size is None else self.size
        storing = float(info.eps) / 2 * np.abs(want) + float(info.smallest_subnormal)
        return np.asarray(self.roundings * unit * size + storing)

    def mismatch(self, results):
        for got, want in zip(results, self.wants, strict=True):
            if got.dtype != DTYPES[self.element]:
                return f"expected {self.element}, got {got.dtype}"
            want = want.astype(np.float64 if is_float(self.element) else got.dtype)
            if problem := compare.mismatch(got, want, self.error(want)):
                return problem
        return ""


def mapped(op, function, *operands, **fields):
    return Case(op, list(operands), function(*map(wide, operands)), **fields)


SPECIAL = array([0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 0.3, -7, 9, INF, -INF, NAN])
SIGNED = array([0, 1, -1, 2, 7, -7, 100, 127, -127], "i8")
UNSIGNED = array([0, 1, 2, 7, 100, 127, 128, 200, 255], "ui8")
FINITE = SPECIAL[:-3]


def pairs(x):
    return x[:, None], x


def arithmetic_cases():
    def truncated_quotient(x, y):
        return x / y if x.dtype.kind == "f" else np.trunc(x / y)

    functions = {
        "add": np.add,
        "subtract": np.subtract,
        "multiply": np.multiply,
        "maximum": np.fmax,
        "minimum": np.fmin,
    }
    divisions = {
        "divide": truncated_quotient,
        "floor_divide": np.floor_divide,
        "modulo": np.fmod,
    }
    for op, function in (functions | divisions).items():
        yield mapped(op, function, *pairs(SPECIAL), roundings=1)
        for x in (SIGNED, UNSIGNED):
            yield mapped(op, function, x[:, None], x[1:])
    yield mapped("floor_divide", np.floor_divide, array([1, -1]), array(0.1))
    for op in ("maximum", "minimum"):
        yield mapped(op, getattr(np, op), *pairs(SPECIAL), attributes="propagate_nans")
    yield mapped(
        "add", np.add, whole(2, 1, 3, element="bf16"), array([[1], [2]], "bf16")
    )
    yield mapped("power", np.power, *pairs(SPECIAL), roundings=MATH)
    yield mapped("power", np.power, SIGNED[:, None], array([0, 1, 2, 5], "i8"))
    yield mapped("atan2", np.arctan2, *pairs(SPECIAL), roundings=MATH)
    yield mapped("clamp", np.clip, SPECIAL, array([[-1], [0]]), array(2))
    yield mapped("clamp", np.clip, UNSIGNED, array(2, "ui8"), array(200, "ui8"))
    for condition in (SPECIAL[:, None], SIGNED[:, None] > 0):
        operands = condition, UNSIGNED, array(9, "ui8")
        yield mapped("select", np.where, *operands, element="ui8")
    unary = {
        "absolute": np.abs,
        "absolute_square": np.square,
        "square": np.square,
        "negative": np.negative,
        "sign": np.sign,
        "signbit": np.signbit,
        "not": np.logical_not,
        "relu": lambda x: np.maximum(x, 0),
    }
    for (op, function), x in itertools.product(
        unary.items(), (SPECIAL, SIGNED, UNSIGNED)
    ):
        yield mapped(op, function, x, roundings=1)


def logic_cases():
    for op in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
        for x in (SPECIAL, UNSIGNED):
            yield mapped(op, getattr(np, op), *pairs(x), element="i1")
    for x in (SIGNED, array([0, 1], "i1")):
        yield mapped("less", np.less, *pairs(x), element="i1")
    tests = {"is_nan": np.isnan, "is_finite": np.isfinite, "is_infinite": np.isinf}
    for op, function in tests.items():
        yield mapped(op, function, array(SPECIAL, "f16"), element="i1")
    for op, negated, x in (
        ("and", "nand", SPECIAL),
        ("or", "nor", SIGNED),
        ("xor", "xnor", SIGNED > 0),
    ):
        truth = getattr(np, f"logical_{op}")(*pairs(x))
        yield Case(op, list(pairs(x)), truth)
        yield Case(negated, list(pairs(x)), ~truth)
        yield mapped(f"bitwise_{op}", getattr(np, f"bitwise_{op}"), *pairs(SIGNED))
    for op, x in itertools.product(("left", "right"), (SIGNED, UNSIGNED)):
        yield mapped(f"bitwise_{op}_shift", getattr(np, f"{op}_shift"), *pairs(x))
    yield mapped("bitwise_not", np.invert, UNSIGNED)
    yield Case("bitwise_popcount", [SIGNED], np.bitwise_count(SIGNED.view(np.uint8)))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def math_cases():
    names = "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
    rounded = {
        **{name: getattr(np, name) for name in names.split()},
        "exponent": np.exp,
        "exponent_base_2": np.exp2,
        "exponent_base_10": lambda x: 10**x,
        "logarithm": np.log,
        "logarithm_base_2": np.log2,
        "logarithm_base_10": np.log10,
        "square_root": np.sqrt,
        "reciprocal": np.reciprocal,
        "reciprocal_square_root": lambda x: 1 / np.sqrt(x),
        "reverse_square_root": lambda x: 1 / np.sqrt(x),
        "erf": np.vectorize(math.erf),
    }
    for op, function in rounded.items():
        yield mapped(op, function, SPECIAL, roundings=MATH)
    exact = {
        "floor": np.floor,
        "ceil": np.ceil,
        "rint": np.rint,
        "truncate": np.trunc,
        "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    }
    for op, function in exact.items():
        yield mapped(op, function, SPECIAL)


def activation_cases():
    def leaky(x, alpha):
        return np.where(x >= 0, x, alpha * x)

    def gelu(x):
        return x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))

    for x in (SPECIAL, array(SPECIAL, "f16")):
        yield mapped("sigmoid", sigmoid, x, roundings=MATH + 2)
    yield mapped("swish", lambda x: x * sigmoid(x), SPECIAL, roundings=MATH + 3)
    # erfc magnifies the two roundings of its argument by about x * x.
    yield mapped("gelu", gelu, FINITE, roundings=MATH + 2 + 2 * (1 + 7**2))
    large = np.append(SPECIAL, array([200]))
    yield mapped(
        "softplus", lambda x: np.logaddexp(x, 0), large, roundings=2 * MATH + 1
    )
    yield mapped("softsign", lambda x: x / (1 + abs(x)), SPECIAL, roundings=2)
    yield mapped("leaky_relu", leaky, SPECIAL, array(0.25))
    yield mapped("prelu", leaky, whole(2, 3, 4), whole(1, 3, 1))
    elu = np.where(SPECIAL > 0, SPECIAL, 2 * np.expm1(wide(SPECIAL)))
    yield Case("elu", [SPECIAL, array([2])], elu, roundings=MATH)
    hard = np.clip(wide(SPECIAL) / 4 + 0.5, 0, 1)
    yield Case("sigmoid_hard", [SPECIAL, array(0.25), array(0.5)], hard, roundings=1)
    x, bias = whole(2, 3, 3, 3), counting(3)
    for layout, column in (("NCHW", bias[:, None, None]), ("NHWC", bias)):
        yield Case("bias_add", [x, bias], x + column, layout_attribute("data", layout))


def cast_cases():
    casts = [
        (SIGNED, "ui32"),
        (SIGNED, "ui8"),
        (SIGNED, "f16"),
        (UNSIGNED, "i64"),
        (UNSIGNED, "bf16"),
        (SIGNED > 0, "i32"),
        (SIGNED > 0, "f32"),
        (array([256, 0, -300], "i32"), "i1"),
        (array([256, 0, -300], "i32"), "i8"),
        (SPECIAL, "i1"),
        (SPECIAL, "f32"),
        (SPECIAL, "f64"),
        (FINITE, "i16"),
        (array([0, 2.9, 3e9]), "ui32"),
        (array(SPECIAL, "f16"), "bf16"),
    ]
    for x, element in casts:
        attributes = f"resultElementType = {mps_type((), element)[7:-1]}"
        yield Case("cast", [x], array(wide(x), element), attributes, element)
    words = array([[1.5, -2], [NAN, 1e-3]])
    for x, element in (
        (words, "ui32"),
        (words, "i8"),
        (words, "f64"),
        (UNSIGNED[1:], "i32"),
    ):
        attributes = f"resultElementType = {mps_type((), element)[7:-1]}"
        yield Case(
            "reinterpret_cast", [x], x.view(DTYPES[element]), attributes, element
        )


def shape_cases():
    x, thin = counting(2, 3, 4), counting(1, 3, 1, element="ui8")
    yield Case("identity", [x], x)
    yield Case("transpose", [x, 0, [-1]], x.swapaxes(0, 2))
    yield Case("permute", [x, [1, -1, 0]], x.transpose(1, 2, 0))
    yield Case("reshape", [x, [4, -1, 2]], x.reshape(4, 3, 2))
    yield Case("reshape", [array(7), [1, 1]], [array([[7]])])
    yield Case("reshape", [counting(0, 3), [-1, 1]], counting(0, 1))
    yield Case("flatten_2d", [x, 2], x.reshape(6, 4))
    yield Case("expand_dims", [x, [-1, 1]], x.reshape(2, 1, 3, 4, 1))
    yield Case("squeeze", [thin], thin.squeeze())
    yield Case("squeeze", [thin, [-1]], thin.squeeze(-1))
    yield Case("squeeze", [array([[7]])], array(7))
    yield Case(
        "broadcast_to", [thin, [2, 1, 1, 5]], np.broadcast_to(thin, (2, 1, 3, 5))
    )
    yield Case("tile", [x, [2, 1, 3]], np.tile(x, (2, 1, 3)))
    yield Case("reverse", [x], np.flip(x))
    yield Case("reverse", [x, [1]], np.flip(x, 1))
    image = counting(2, 3, 4, 6)
    blocks = image.reshape(2, 3, 2, 2, 3, 2)
    for flag, order in (
        ("", (0, 3, 5, 1, 2, 4)),
        (", pixel_shuffle", (0, 1, 3, 5, 2, 4)),
    ):
        deep = blocks.transpose(order).reshape(2, 12, 2, 3)
        attributes = f"block_size = 2 : ui32{flag}"
        yield Case("space_to_depth_2d", [image, 3, 2, 1], deep, attributes)
        last = [deep.transpose(0, 2, 3, 1), -2, 1, -1]
        yield Case("depth_to_space_2d", last, image.transpose(0, 2, 3, 1), attributes)
    yield Case("shape", [x], np.array(x.shape), element="i32")
    yield Case("size", [x], 24, element="i32")
    yield Case("rank", [x], 3, element="i32")
    yield Case("dimension_size", [x, [-1, 0]], np.array([4, 2]), element="i32")


def slice_cases():
    x = counting(3, 4, 7, element="i32")
    yield Case("slice", [x, -1, -5, 3], x[..., 2:5])
    yield Case("slice", [x, 0, 3, 0], x[3:])
    yield Case("split", [x, 1], np.split(x, 2, 1), "num_splits = 2 : ui32")
    yield Case("split", [x, 2, [1, 4, 2]], np.split(x, [1, 5], 2))
    regions = [
        (np.s_[1:, -9:3, 1::3], [[1, -9, 1], [99, -1, 7], [1, 1, 3]], ""),
        (np.s_[::-1, 3:0:-2, 5::-4], [[9, 3, -2], [-9, 0, -9], [-1, -2, -4]], ""),
        (np.s_[-1], [[-1, 0, 0], [0, 4, 7], [1, 1, 1]], "shrink_axis_mask = 1 : ui32"),
        (np.s_[2:1], [[2, 0, 0], [1, 4, 7], [1, 1, 1]], ""),
        (np.s_[1:3, 2:3, 3:5], [[1, -2, 3], [2, 1, 2], [1, 1, 1]], "end_is_size"),
        (
            np.s_[:2, 1, ::-2],
            [[1, 1, 1], [2, 2, 1], [1, 1, -2]],
            "begin_mask = 5 : ui32, end_mask = 4 : ui32, shrink_axis_mask = 2 : ui32",
        ),
    ]
    for region, bounds, attributes in regions:
        yield Case("strided_slice", [x, *bounds], x[region], attributes)
        updated = x.copy()
        updated[region] = update = -x[region]
        yield Case("strided_slice_update", [x, update, *bounds], updated, attributes)
    pieces = [x, x[:, :0], -x[:, :3]]
    yield Case("concat", [*pieces, -2], np.concatenate(pieces, 1))
    yield Case(
        "concat", [x, -x, 1], np.stack([x, -x], 2).reshape(3, 8, 7), "interleave"
    )
    for mode, widths in (
        ("constant", [[0, 0], [1, 2], [9, 0]]),
        ("reflect", [[2, 2], [0, 0], [1, 6]]),
        ("symmetric", [[3, 3], [0, 1], [0, 0]]),
        ("clampToEdge", [[5, 0], [1, 6], [0, 0]]),
    ):
        value = {"constant_values": -5} if mode == "constant" else {}
        want = np.pad(x, widths, mode.replace("clampToE", "e"), **value)
        attributes = f"paddingMode = #mps.padding_mode<{mode}>"
        yield Case("pad", [x, widths, array([-5], "i32")], want, attributes)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def reduced(op, function, x, axes=None, keep=False, flags="", **fields):
    """Without `axes`, the op has no such operand."""
    axis = tuple(axes) if isinstance(axes, list) else axes
    want = function(wide(x), axis=axis, keepdims=keep)
    attributes = ", ".join(filter(None, ["keep_dims" * keep, flags]))
    operands = [x] if axes is None else [x, axes]
    return Case(f"reduction_{op}", operands, want, attributes, **fields)


def reduction_cases():
    x = whole(3, 4, 5)
    yield reduced("sum", np.sum, x)
    yield reduced("sum", np.sum, x, [0, -1], keep=True)
    yield reduced("sum", np.sum, counting(3, 0), [1])
    yield reduced("sum", np.sum, UNSIGNED)
    yield reduced("sum", np.sum, np.ones((2, 4096), np.float16), 1)
    yield reduced("prod", np.prod, x, [1])
    yield reduced("prod", np.prod, SIGNED[1:], keep=True)
    yield reduced("mean", np.mean, array(x, "bf16"), [2], keep=True, roundings=1)
    # Four whole numbers have an exact mean, even far from zero.
    yield reduced("variance", np.var, x + 10000, [1])
    yield reduced("and", np.all, x, [1])
    yield reduced("or", np.any, x > 3, [0], keep=True)
    rows = array(
        [[1, NAN, 3, NAN], [NAN] * 4, [-INF] * 4, [2, 5, 5, 2], [INF, 1, 0, 1]]
    )
    for op in ("min", "max"):
        function, place = getattr(np, op), getattr(np, f"arg{op}")
        yield reduced(op, getattr(np, f"f{op}").reduce, rows, [1])
        yield reduced(op, function, rows, [1], True, "propagate_nans = true")
        yield reduced(f"arg{op}", place, rows, -1, element="i32")
        yield reduced(f"arg{op}", place, UNSIGNED.reshape(3, 3), element="i32")
        for integers in (SIGNED, UNSIGNED):
            yield reduced(op, function, integers.reshape(3, 3), [0])
    # With sums above 1, the logarithm does not magnify their error.
    rows = np.vstack([rows, array([[500, 499, 0, 500]])])
    yield reduced("logsumexp", np.logaddexp.reduce, rows, 1, roundings=2 * MATH + 5)


def normalization_cases():
    for x, axis in ((whole(3, 7) + 500, -1), (whole(5, 2, 3, element="f16"), 0)):
        roundings = 2 * MATH + x.shape[axis] + 1
        yield Case("softmax", [x, axis], softmax(wide(x), axis), roundings=roundings)
    x, epsilon = whole(2, 3, 2, 4), "epsilon = 0.25 : f32"
    mean, variance = (f(x, (2, 3), keepdims=True) for f in (np.mean, np.var))
    normal = (x - mean) / np.sqrt(wide(variance) + 0.25)
    yield Case("instance_norm", [x, [2, 3]], normal, epsilon, roundings=MATH + 1)
    gamma, beta = whole(3, 1, 1), whole(4)
    yield Case(
        "normalization",
        [x, mean, variance, gamma, beta],
        normal * gamma + beta,
        epsilon,
        roundings=MATH + 3,
        size=abs(normal * gamma) + abs(beta),
    )


def index_cases():
    x = counting(2, 3, 5) + 1
    wraps = "allow_negative_indices = true"
    at = whole(2, 4, element="i32", low=0, high=3)
    yield Case("gather", [x, at, 1], x.take(at, 1), "batch_dims = 0 : ui32")
    yield Case("gather", [x, 2, -1], x[..., 2])
    batched = np.stack([x[i].take(at[i] - 2, 1) for i in range(2)])
    yield Case("gather", [x, at - 2, 2], batched, f"batch_dims = 1 : ui32, {wraps}")
    outside = array([-1, 2, 3, 2**40], "i64")
    yield Case("gather", [x[0, :, 0], outside, 0], array([0, 11, 0, 0]))
    yield Case("gather", [counting(256), UNSIGNED, 0], UNSIGNED, wraps)
    points = array([[1, 2], [0, -1], [1, 0]], "i64")
    yield Case("gather_nd", [x, points], x[tuple(points.T)], wraps)
    batched = np.stack([x[i][at[i, :2], at[i, 2:]] for i in range(2)])
    points = at.reshape(2, 2, 2).swapaxes(1, 2)
    yield Case("gather_nd", [x, points], batched, "batch_dims = 1 : ui32")
    at = whole(2, 4, 5, element="i32", low=0, high=3)
    yield Case("gather_along_axis", [x, at, 1], np.take_along_axis(x, at, 1))
    at = array([[0, 3], [-1, 4]], "i32")
    hot = at[:, None] == np.arange(4)[:, None]
    yield Case("one_hot", [at, 4, -2], hot, "resultElementType = f16", "f16")
    grid = np.indices((2, 3, 4))
    yield Case("get_coordinates", [[2, 3, 4], 1], grid[1], element="i32")
    yield Case(
        "get_coordinates", [[2, 3, 4], -1], grid[2], "resultElementType = f32", "f32"
    )
    yield Case("band_part", [x, 1, 2], np.tril(np.triu(x, -1), 2))
    yield Case("band_part", [x, -1, 0], np.tril(x))


def quantization_cases():
    x = array([[-999, -0.75, 0.25], [0.75, 1.25, 999], [INF, -INF, 20]])
    scale, zero = array([0.5, 0.25, 2]), array([3, 0, 130], "ui8")
    levels = np.clip(np.rint(x / scale[:, None]) + zero[:, None], 0, 255)
    yield Case(
        "quantize", [x, scale, zero], levels, "dtype = ui8, axis = 0 : si32", "ui8"
    )
    levels = np.clip(np.rint(x * 2) - 3, -128, 127)
    yield Case("quantize", [x, scale[:1], -3], levels, "dtype = si8", "i8")
    q, low = UNSIGNED.reshape(3, 3), array(0.5)
    real = scale * (array(q) - zero) + low
    attributes = "dtype = f32, axis = -1 : si32"
    yield Case("dequantize", [q, scale, zero, low], real, attributes, "f32")
    table = reals(256, element="f16")
    yield Case("dequantize_lut", [q, table], table[q], element="f16")
    a = whole(2, 3, element="i8")
    yield Case(
        "mpsx.quantized_matmul",
        [a, array(2), array(1, "i8"), array(0), q, scale, zero, low],
        2 * (a - 1) @ real.T,
        "output_type = f32, transpose_rhs = true, weights_quant_params_axis = 1 : si32,"
        " operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0>",
        "f32",
    )


def product_cases():
    a, b = whole(2, 1, 3, 4), whole(3, 5, 4)
    yield Case(
        "matmul", [a, b], a @ b.mT, "transpose_lhs = false, transpose_rhs = true"
    )
    for element in ("f32", "f16"):
        q, k, v = (whole(2, n, 4, element=element) for n in (3, 5, 5))
        mask = array(np.triu(np.full((3, 5), -INF), 2), element)
        weights = softmax(wide(q) @ wide(k).mT / 4 + mask)
        yield Case(
            "mpsx.sdpa",
            [q, k, v, mask, array(0.25, element)],
            weights @ v,
            roundings=2 * (MATH + 5 + 1),
            size=weights @ abs(v),
        )


def layout_attribute(which, layout):
    return f"{which}_layout = #mps.tensor_data_layout<{layout}>"


def window_attributes(strides, dilations, padding, style="EXPLICIT"):
    rank = len(strides)
    given = padding if style == "EXPLICIT" else 0
    return (
        f"strides = dense<{strides}> : tensor<{rank}xui64>, "
        f"dilation_rates = dense<{dilations}> : tensor<{rank}xui64>, "
        f"explicit_padding = dense<{given}> : tensor<{rank}x2xui64>, "
        f"padding_style = #mps.padding_style<{style}>"
    )


def windows(x, sizes, strides, dilations, padding, value=0):
    """The axes of the positions, then those of the window."""
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilations, strict=True)]
    view = sliding_window_view(np.pad(wide(x), padding, constant_values=value), spans)
    return view[tuple(slice(None, None, step) for step in [*strides, *dilations])]


def convolution(op, x, w, layouts, strides, dilations, padding, style="EXPLICIT"):
    """`x` is NC..., `w` is OI..., and the geometry is of the spatial axes."""
    geometry = [[1, 1, *strides], [1, 1, *dilations], [[0, 0], [0, 0], *padding]]
    view = windows(x, (1, 1, *w.shape[2:]), *geometry)
    view = view.reshape(*view.shape[: x.ndim], -1)
    if op == "depthwise_conv_2d":
        extra, groups = "", x.shape[1]
        kernels = w.swapaxes(0, 1).reshape(groups, len(w), 1, -1)
    else:
        groups = x.shape[1] // w.shape[1]
        extra = f", groups = {groups} : ui64"
        kernels = w.reshape(groups, len(w) // groups, w.shape[1], -1)
    view = view.reshape(len(x), groups, -1, *view.shape[2:])
    y = np.einsum("ngi...k,goik->ngo...", view, wide(kernels))
    y = y.reshape(len(x), -1, *y.shape[3:])
    data, weights = layouts.split()
    spatial = "DHW"[5 - x.ndim :]
    order = [f"NC{spatial}".index(letter) for letter in data]
    w = w.transpose([f"OI{spatial}".index(letter) for letter in weights])
    attributes = [
        window_attributes(*([each[i] for i in order] for each in geometry), style),
        layout_attribute("data", data),
        layout_attribute("weights", weights) + extra,
    ]
    return Case(op, [x.transpose(order), w], y.transpose(order), ", ".join(attributes))


def transposed_convolution(x, *arguments):
    """Its matrix is the transpose of the one that `convolution` has."""
    forward = convolution("conv_2d", x, *arguments)
    units = np.eye(x.size, dtype=x.dtype).reshape(-1, *x.shape)
    images = [convolution("conv_2d", unit, *arguments) for unit in units]
    y = whole(*forward.want.shape)
    want = sum(image.inputs[0] * np.vdot(image.want, y) for image in images)
    operands = [y, forward.inputs[1], list(want.shape)]
    return Case("conv_2d_data_gradient", operands, want, forward.attributes)


def convolution_cases():
    x, w = whole(2, 4, 6, 7), whole(6, 4, 3, 2)
    none, uneven = [[0, 0], [0, 0]], [[1, 2], [0, 3]]
    for weights, *rest in (
        (w, "NCHW OIHW", [2, 1], [1, 3], uneven),
        (w, "NHWC HWIO", [2, 1], [1, 1], [[0, 1], [0, 1]], "TF_SAME"),
        (w, "NCHW HWIO", [2, 1], [1, 1], [[1, 0], [1, 0]], "ONNX_SAME_LOWER"),
        (w[:, :2], "NHWC OIHW", [1, 2], [2, 1], none, "TF_VALID"),
        (w[:4, :1, :1, :1], "NCHW OIHW", [3, 1], [1, 1], none),
    ):
        yield convolution("conv_2d", x, weights, *rest)
    small = x[:1, :, :4, :5]
    yield transposed_convolution(small, w, "NCHW OIHW", [2, 1], [1, 2], uneven)
    yield transposed_convolution(small, w[:, :2], "NHWC HWIO", [2, 3], [1, 1], none)
    half = [array(each, "f16") for each in (x, w[:2])]
    yield convolution("depthwise_conv_2d", *half, "NHWC HWIO", [1, 2], [1, 1], uneven)
    x, w = whole(1, 2, 3, 4, 5), whole(3, 2, 2, 3, 1)
    geometry = [1, 1, 2], [1, 1, 1], [[1, 0], *uneven]
    yield convolution("conv_3d", x, w, "NDHWC DHWIO", *geometry)


def pooling_cases():
    x, sizes = whole(2, 3, 6, 7), [1, 1, 3, 2]
    padding = [[0, 0], [0, 0], [1, 1], [0, 0]]
    steps = [1, 1, 2, 2], [1, 1, 1, 2]
    attributes = f"window_sizes = dense<{sizes}> : tensor<4xui64>, "
    attributes += window_attributes(*steps, padding)

    def pooled(function, value, padding=padding):
        return function(windows(x, sizes, *steps, padding, value), axis=(4, 5, 6, 7))

    yield Case("pooling_max", [x], [pooled(np.max, -INF), None], attributes)
    yield Case(
        "pooling_max", [array(x, "i8")], [pooled(np.max, -INF), None], attributes
    )
    for want, flag in (
        (pooled(np.nanmean, NAN), ""),
        (pooled(np.mean, 0), ", include_zero_pad"),
        (pooled(np.nanmean, NAN, [[0, 0], [0, 0], [1, 2], [0, 0]]), ", ceil_mode"),
    ):
        yield Case("pooling_average", [x], want, attributes + flag, roundings=1)
    norms = pooled(np.linalg.vector_norm, 0)
    yield Case("pooling_l2_norm", [x], norms, attributes, roundings=1)


GROUPS = {
    name.removesuffix("_cases"): make
    for name, make in list(globals().items())
    if name.endswith("_cases")
}
with np.errstate(all="ignore"):
    CASES = {group: list(make()) for group, make in GROUPS.items()}


@pytest.mark.parametrize("target", ["cpu", "cpu -O0", "sim:sm_80"])
@pytest.mark.parametrize("group", CASES)
def test_ops_agree_with_numpy(group, target, tmp_path):
    target, *flags = target.split()
    cases = CASES[group]
    if target != "cpu":  # To save time, one case for each op.
        cases = list({case.op: case for case in reversed(cases)}.values())
    program = "".join(case.function(i) for i, case in enumerate(cases))
    module = compile_program(program, tmp_path, target, flags)
    run = functools.partial(module.run, device=device_of(target))
    problems = [
        f"@f{i}, {case.op}: {problem}"
        for i, case in enumerate(cases)
        if (problem := case.mismatch(run(*case.inputs, function=f"f{i}")))
    ]
    assert not problems, "\n".join(problems)


SHAPE_ARITHMETIC = """
!t = tensor<*xsi32>
!c = tensor<1xsi32>
func.func @main(%x: tensor<2x3x8xf32>) -> tensor<*xf32> {
  %c0 = "mps.constant"() {value = dense<0> : !c} : () -> !c
  %c1 = "mps.constant"() {value = dense<1> : !c} : () -> !c
  %c2 = "mps.constant"() {value = dense<2> : !c} : () -> !c
  %shape = "mps.shape"(%x) : (tensor<2x3x8xf32>) -> !t
  %tail = "mps.slice"(%shape, %c0, %c1, %c2) : (!t, !c, !c, !c) -> !t
  %three, %eight = "mps.split"(%tail, %c0) : (!t, !c) -> (!t, !t)
  %scalar = "mps.squeeze"(%eight) : (!t) -> !t
  %four = "mps.divide"(%scalar, %c2) : (!t, !c) -> !t
  %two = "mps.gather"(%shape, %c0, %c0) : (!t, !c, !c) -> !t
  %six = "mps.multiply"(%two, %three) : (!t, !t) -> !t
  %one = "mps.subtract"(%three, %two) : (!t, !t) -> !t
  %sum = "mps.add"(%one, %c1) : (!t, !c) -> !t
  %all = "mps.concat"(%six, %sum, %four, %c0) : (!t, !t, !t, !c) -> !t
  %wide = "mps.cast"(%all) {resultElementType = si64} : (!t) -> tensor<3xsi64>
  %y = "mps.reshape"(%x, %wide) : (tensor<2x3x8xf32>, tensor<3xsi64>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}
"""


def test_a_shape_may_be_computed(tmp_path):
    x = counting(2, 3, 8)
    (got,) = compile_program(SHAPE_ARITHMETIC, tmp_path).run(x)
    assert got.tolist() == x.reshape(6, 2, 4).tolist()


def test_a_graph_without_a_return(tmp_path):
    """The unused indices of pooling_max do not become a result."""
    x, w = whole(1, 2, 6, 6), whole(3, 2, 3, 3)
    conv = convolution("conv_2d", x, w, "NCHW OIHW", [1, 1], [1, 1], [[1, 1], [1, 1]])
    pool = window_attributes([1, 1, 2, 2], [1] * 4, 0, "TF_VALID")
    x_type, w_type = TensorType.of(x), TensorType.of(w)
    graph = f"""
    !t = tensor<*xf32>
    func.func @main() {{
      %x = "mps.placeholder"() : () -> {x_type}
      %w = "mps.placeholder"() : () -> {w_type}
      %0 = "mps.conv_2d"(%x, %w) <{{{conv.attributes}}}> : ({x_type}, {w_type}) -> !t
      %1 = "mps.relu"(%0) : (!t) -> !t
      %2:2 = "mps.pooling_max"(%1)
          <{{window_sizes = dense<[1, 1, 2, 2]> : tensor<4xui64>, {pool}}}>
          : (!t) -> (!t, !t)
      %3 = "mps.reverse"(%2#0) : (!t) -> !t
    }}"""
    (got,) = compile_program(graph, tmp_path).run(x, w)
    want = np.maximum(conv.want, 0).reshape(1, 3, 3, 2, 3, 2).max((3, 5))
    assert got.tolist() == np.flip(want).tolist()


def ops_of_the_dialect():
    dialects = paths.ROOT / "dialects"
    includes = [f"-I{dialects}", f"-I{paths.LLVM_BIN.parent / 'include'}"]
    command = [paths.LLVM_BIN / "mlir-tblgen", "-gen-op-doc", *includes]
    manuals = (
        subprocess.check_output([*command, dialects / "mps" / source], text=True)
        for source in ("mps.td", "mpsx.td")
    )
    return set(re.findall(r"^### `([\w.]+)`", "".join(manuals), re.M))


def test_every_op_is_run():
    functions = (case.function(0) for cases in CASES.values() for case in cases)
    assert (
        set(re.findall(r'"(mpsx?\.\w+)"', "".join(functions))) == ops_of_the_dialect()
    )


def test_every_op_is_in_the_manual():
    manual = (paths.ROOT / "docs/mps.md").read_text()
    rows = re.findall(r"^\| (.+?) \|.*\| (?:seen|partly|name|guess) \|$", manual, re.M)
    names = re.findall(r"`([\w.]+)`", "".join(rows))
    assert {x if "." in x else f"mps.{x}" for x in names} == ops_of_the_dialect()
