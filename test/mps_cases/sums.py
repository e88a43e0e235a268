"""Reductions, normalisation, quantisation and matrix products."""

import numpy as np

from mps_cases.case import (
    INF,
    MATH,
    NAN,
    SIGNED,
    UNSIGNED,
    Case,
    array,
    counting,
    mps_type,
    reals,
    whole,
    wide,
)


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
    for element, low_level, high_level in (
        ("i4", -8, 7),
        ("ui4", 0, 15),
        ("i2", -2, 1),
    ):
        levels = np.clip(np.rint(x * 2) + 1, low_level, high_level)
        dtype = f"dtype = {mps_type((), element)[7:-1]}"
        yield Case(
            "quantize", [x, scale[:1], 1], array(levels, element), dtype, element
        )
        packed = whole(2, 6, element=element, low=low_level, high=high_level + 1)
        scales = whole(2, 3, element="f16")
        want = (array(packed) - 1) * scales.repeat(2, 1) + low
        operands = [packed, scales, array(1, element), low]
        yield Case(
            "dequantize", operands, want, "dtype = f16", "f16", static=[[1], [1]]
        )
    for element, most in (("f8E4M3FN", 448), ("f8E5M2", 57344)):
        small = array(np.clip(np.append(x, NAN) * 2, -most, most), element)
        operands = [array(np.append(x, NAN)), scale[:1], array(0)]
        yield Case("quantize", operands, small, f"dtype = {element}", element)
        operands = [small, array(3), array(0, element), low]
        yield Case("dequantize", operands, wide(small) * 3 + low, "dtype = f32", "f32")
    nibbles, table = whole(3, 5, element="ui4", low=0, high=16), reals(16)
    yield Case(
        "dequantize_lut", [nibbles, table], table[nibbles.astype(int)], element="f32"
    )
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
