"""TOSA programs give NumPy's values."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tctest.snippets import MODES, DynamicSnippet, Snippet, integers, mismatches
from tctest.tensors import TensorType

IMAGE = integers(1, 6, 8, 3)
X = integers(2, 3, 5)


def const(name, array):
    tensor = TensorType.of(array)
    literal = f"dense<{array.tolist()}> : {tensor}"
    return f'%{name} = "tosa.const"() {{values = {literal}}} : () -> {tensor}\n'


def shape(name, *values):
    literal = f"dense<{list(values)}> : tensor<{len(values)}xindex>"
    kind = f"!tosa.shape<{len(values)}>"
    return f"%{name} = tosa.const_shape {{values = {literal}}} : () -> {kind}\n"


ZERO = const("zero", np.float32([0]))


def layers():
    weights, bias, y = integers(4, 3, 3, 3), integers(4), integers(2, 5, 4)
    padded = np.pad(IMAGE, [(0, 0), (1, 1), (1, 0), (0, 0)])
    windows = sliding_window_view(padded, (3, 3), (1, 2))[:, :, ::2]
    convolved = np.einsum("nhwcHW,fHWc->nhwf", windows, weights) + bias
    spread = np.zeros((1, 13, 17, 4), np.float32)
    for i, j in np.ndindex(3, 3):
        spread[:, i : i + 12 : 2, j : j + 16 : 2] += IMAGE @ weights[:, i, j].T
    return {
        "convolution": Snippet(
            f"""{ZERO}{const("w", weights)}
            %0 = tosa.conv2d %x, %w, %b, %zero, %zero {{acc_type = f32,
                pad = array<i64: 1, 1, 1, 0>, stride = array<i64: 1, 2>,
                dilation = array<i64: 1, 1>}}
              : (!x, tensor<4x3x3x3xf32>, !b, tensor<1xf32>, tensor<1xf32>) -> !r
            %r = tosa.clamp %0 {{min_val = 0.0 : f32, max_val = 99.0 : f32}}
              : (!r) -> !r""",
            convolved.clip(0, 99),
            x=IMAGE,
            b=bias,
        ),
        "transposed_convolution": Snippet(
            f"""{ZERO}%r = tosa.transpose_conv2d %x, %w, %b, %zero, %zero {{
                acc_type = f32, out_pad = array<i64: 0, 0, 0, 0>,
                stride = array<i64: 2, 2>}}
              : (!x, !w, !b, tensor<1xf32>, tensor<1xf32>) -> !r""",
            spread + bias,
            x=IMAGE,
            w=weights,
            b=bias,
        ),
        "average_pool": Snippet(
            f"""{ZERO}%r = tosa.avg_pool2d %x, %zero, %zero {{acc_type = f32,
                kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>,
                stride = array<i64: 2, 2>}}
              : (!x, tensor<1xf32>, tensor<1xf32>) -> !r""",
            IMAGE.reshape(1, 3, 2, 4, 2, 3).mean((2, 4)),
            x=IMAGE,
        ),
        "inferred_shapes": Snippet(
            f"""{ZERO}%0 = tosa.matmul %x, %y, %zero, %zero
              : (!x, !y, tensor<1xf32>, tensor<1xf32>) -> tensor<?x?x?xf32>
            %1 = tosa.reduce_max %0 {{axis = 2 : i32}}
              : (tensor<?x?x?xf32>) -> tensor<*xf32>
            %r = tosa.sub %0, %1 : (tensor<?x?x?xf32>, tensor<*xf32>) -> !r""",
            X @ y - (X @ y).max(2, keepdims=True),
            x=X,
            y=y,
        ),
        "argmax": Snippet(
            "%r = tosa.argmax %x {axis = 1 : i32} : (!x) -> !r",
            np.int32(X.argmax(1)),
            x=X,
        ),
    }


def moves():
    at = np.int32([[2, 0], [1, 1]])
    return {
        "moves": Snippet(
            f"""{shape("start", 0, 1, 1)}{shape("size", 2, 2, 3)}{shape("flat", 4, 8)}
            %0 = tosa.slice %x, %start, %size
              : (!x, !tosa.shape<3>, !tosa.shape<3>) -> tensor<2x2x3xf32>
            %1 = tosa.reverse %y {{axis = 2 : i32}} : (!y) -> !y
            %2 = tosa.concat %0, %1 {{axis = 2 : i32}}
              : (tensor<2x2x3xf32>, !y) -> tensor<2x2x8xf32>
            %r = tosa.reshape %2, %flat : (tensor<2x2x8xf32>, !tosa.shape<2>) -> !r""",
            np.concatenate([X[:, 1:, 1:4], X[:, :2, ::-1]], 2).reshape(4, 8),
            x=X,
            y=X[:, :2],
        ),
        "gather": Snippet(
            "%r = tosa.gather %x, %at : (!x, !at) -> !r",
            np.take_along_axis(X, at[..., None], 1),
            x=X,
            at=at,
        ),
    }


def rescale():
    """Unsigned bytes times 3/4, rounded, less 100."""
    x = np.arange(0, 256, 15, dtype=np.uint8)
    ops = (
        const("scale", np.int32([3 << 28]))
        + const("shift", np.int8([30]))
        + const("in_zero", np.int8([0]))
        + const("out_zero", np.int8([-100]))
        + """%r = tosa.rescale %x, %scale, %shift, %in_zero, %out_zero {scale32 = true,
            rounding_mode = DOUBLE_ROUND, per_channel = false,
            input_unsigned = true, output_unsigned = false}
          : (!x, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> !r"""
    )
    return Snippet(ops, np.int8((3 * np.int32(x) + 2) // 4 - 100), x=x)


def control():
    at = np.int32([[2, 0], [1, 2]])
    scattered = X.copy()
    np.put_along_axis(scattered, at[..., None], -X[:, :2], 1)
    return {
        "cond_if": Snippet(
            """%r = tosa.cond_if %c : !c -> !r {
              %y = tosa.add %x, %x : (!x, !x) -> !r
              tosa.yield %y : !r
            } else {
              tosa.yield %x : !r
            }""",
            2 * X,
            c=np.array(True),
            x=X,
        ),
        "while_loop": Snippet(
            """%r = tosa.while_loop (%a = %x) : (!x) -> !r {
              %more = tosa.greater %limit, %a : (!x, !x) -> tensor<i1>
              tosa.yield %more : tensor<i1>
            } do {
            ^bb0(%a: !x):
              %y = tosa.add %a, %a : (!x, !x) -> !r
              tosa.yield %y : !r
            }""",
            np.int32(192),
            x=np.array(3, np.int32),
            limit=np.array(100, np.int32),
        ),
        "scatter": Snippet(
            "%r = tosa.scatter %x, %at, %y : (!x, !at, !y) -> !r",
            scattered,
            x=X,
            at=at,
            y=-X[:, :2],
        ),
    }


def dynamic():
    """A ? that is 1 in a call broadcasts."""
    y = integers(2, 1, 5)
    static = Snippet(
        """%0 = tosa.maximum %x, %y : (!x, !y) -> !x
        %1 = tosa.concat %0, %x {axis = 1 : i32} : (!x, !x) -> tensor<2x6x5xf32>
        %r = tosa.transpose %1 {perms = array<i32: 2, 0, 1>}
          : (tensor<2x6x5xf32>) -> !r""",
        np.concatenate([np.maximum(X, y), X], 1).transpose(2, 0, 1),
        x=X,
        y=y,
    )
    return {"dynamic": DynamicSnippet(static)}


@pytest.mark.parametrize("mode", MODES)
def test_values(mode, tmp_path):
    snippets = layers() | moves() | control() | dynamic() | {"rescale": rescale()}
    assert mismatches(snippets, tmp_path, mode) == {}
