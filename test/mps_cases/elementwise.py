"""Ops that treat each element alone."""

import itertools
import math

import numpy as np

from mps_cases.case import (
    COMPLEX,
    FINITE,
    MATH,
    NAN,
    SIGNED,
    SPECIAL,
    UNSIGNED,
    Case,
    array,
    counting,
    layout_attribute,
    mapped,
    mps_type,
    whole,
    wide,
)
from tctest.tensors import DTYPES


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


def complex_cases():
    z = COMPLEX
    yield Case(
        "create_complex",
        [FINITE[:, None], FINITE],
        FINITE[:, None] + 1j * FINITE,
        element="complex<f32>",
    )
    yield mapped("real_part", np.real, z, element="f32")
    yield mapped("imaginary_part", np.imag, z, element="f32")
    yield mapped("imaginary_part", np.imag, FINITE)
    yield mapped("conjugate", np.conj, z)
    for op in ("add", "subtract", "multiply", "divide"):
        yield mapped(op, getattr(np, op), *pairs(z), roundings=4)
    yield mapped("power", np.power, z, z[:1], roundings=4 * MATH)
    for op in ("equal", "not_equal"):
        yield mapped(op, getattr(np, op), *pairs(z), element="i1")
    unary = {
        **{
            op: getattr(np, op)
            for op in (
                "negative",
                "square",
                "reciprocal",
                "absolute",
                "sin",
                "cos",
                "tan",
                "tanh",
            )
        },
        "absolute_square": lambda x: abs(x) ** 2,
        "exponent": np.exp,
        "logarithm": np.log,
        "square_root": np.sqrt,
        "reciprocal_square_root": lambda x: 1 / np.sqrt(x),
    }
    for op, function in unary.items():
        yield mapped(op, function, z, roundings=2 * MATH)
    yield mapped("select", np.where, z, z, array(9j, "complex<f32>"))
    for x, element, want in (
        (z, "complex<f64>", z),
        (z, "f16", z.real),
        (SIGNED, "complex<f32>", SIGNED),
    ):
        yield Case("cast", [x], want, f"resultElementType = {element}", element)
    yield Case(
        "reinterpret_cast", [z], z.view(np.float32), "resultElementType = f32", "f32"
    )
    square = z.reshape(2, 2)
    yield mapped("matmul", np.matmul, square, square)
    yield mapped("reduction_mean", np.mean, z, roundings=4)
    yield Case("reduction_prod", [square, 0], square.prod(0))
    yield Case("cumulative_sum", [z, 0], z.cumsum())
    yield Case("gather", [z, [3, 9, 0], 0], z[[3, 0, 0]] * [1, 0, 1])
    yield Case("concat", [square, square.T, 1], np.hstack([square, square.T]))
