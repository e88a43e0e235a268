"""Each kind of kernel in ONNX Runtime. A form takes a graph, then the operands."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from onnx_graph import Graph
from racing import Contender
from tctest import image_kinds as images
from tctest import row_kinds as rows
from tctest.tensors import Array, Shape

Form = Callable[..., str | list[str]]
_TO_NCHW = [0, 3, 1, 2]


def _op(name: str, *constants: object, **fields: object) -> Form:
    return lambda g, *operands: g(name, *operands, *constants, **fields)


def _window(window: images.Window) -> dict[str, list[int]]:
    return {
        "kernel_shape": [window.size] * 2,
        "pads": [window.padding] * 4,
        "strides": [window.stride] * 2,
        "dilations": [window.dilation] * 2,
    }


def _convolution(
    conv: images.Convolution, nhwc: bool, g: Graph, x: str, filters: Array, bias: Array
) -> str:
    """It has no NHWC, but folds transposes into the changes to its own layout."""
    x = g("Transpose", x, perm=_TO_NCHW) if nhwc else x
    groups = conv.group_count(len(bias))
    y = g("Conv", x, filters, bias, group=groups, **_window(conv.window))
    return g("Transpose", y, perm=images.TO_NHWC) if nhwc else y


def _group_norm(shape: Shape, g: Graph, x: str, scale: Array, bias: Array) -> str:
    ones = np.ones(images.GROUPS, np.float32)
    groups = g("Reshape", x, [shape[0], images.GROUPS, -1])
    y = g("InstanceNormalization", groups, ones, 0 * ones, epsilon=rows.EPSILON)
    return g("Add", g("Mul", g("Reshape", y, shape), scale), bias)


def _batch_norm_training(g: Graph, x: str, scale: Array, bias: Array) -> str:
    ones = np.ones(len(scale), np.float32)
    operands = [x, scale.ravel(), bias.ravel(), 0 * ones, ones]
    return g.multi(3, "BatchNormalization", *operands, training_mode=1)[0]


def _roll(shape: Shape, g: Graph, x: str) -> str:
    head, tail = g.multi(2, "Split", x, [shape[1] - rows.ROLL, rows.ROLL], axis=1)
    return g("Concat", tail, head, axis=1)


def _forms(shape: Shape) -> dict[str, Form]:
    pads = ([0] * (len(shape) - 2) + [rows.PAD] * 2) * 2
    doubled = np.array([1, 1, 2, 2], np.float32)
    return {
        **{op: _op(op.title()) for op in ("add", "exp", "log", "tanh", "erf")},
        **{op: _op(op.title()) for op in ("sin", "cos", "pow", "gelu", "softmax")},
        "chain": lambda g, x, y, scale, bias: g(
            "Add", g("Relu", g("Add", g("Mul", x, scale), bias)), y
        ),
        "row_sum": _op("ReduceSum", [1]),
        "row_max": _op("ReduceMax", [1], keepdims=0),
        "column_sum": _op("ReduceSum", [0]),
        "argmax": _op("ArgMax", axis=1, keepdims=0),
        "softmax_op": _op("Softmax"),
        "layer_norm": _op("LayerNormalization"),
        "transpose": _op("Transpose"),
        "roll": partial(_roll, shape),
        **dict.fromkeys(["concat", "concat_channels"], _op("Concat", axis=1)),
        **dict.fromkeys(["pad", "pad_image"], _op("Pad", pads)),
        "sgd": lambda g, w, slope: g("Sub", w, g("Mul", slope, rows.LEARNING_RATE)),
        "embedding": _op("Gather"),
        "gather": _op("GatherElements", axis=1),
        "scatter_set": _op("ScatterND"),
        "scatter_add": _op("ScatterND", reduction="add"),
        "scan": _op("CumSum", 1),
        "sort": lambda g, x: g.multi(2, "TopK", x, shape[1:], largest=0),
        **dict.fromkeys(
            ["top_k", "top_k_by_sort"], lambda g, x: g.multi(2, "TopK", x, [rows.TOP_K])
        ),
        "batch_norm": _op("BatchNormalization"),
        "batch_norm_training": _batch_norm_training,
        "group_norm": partial(_group_norm, shape),
        "global_average_pool": _op("GlobalAveragePool"),
        "to_nhwc": _op("Transpose", perm=images.TO_NHWC),
        "max_pool": _op("MaxPool", **_window(images.MAX_POOL)),
        "average_pool": _op("AveragePool", **_window(images.AVERAGE_POOL)),
        "resize_nearest": _op(
            "Resize",
            "",
            doubled,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        ),
        "resize_bilinear": _op("Resize", "", doubled, mode="linear"),
        "local_response_norm": _op(
            "LRN", size=images.LRN_SIZE, alpha=images.LRN_ALPHA, beta=images.LRN_BETA
        ),
        **{
            name: partial(_convolution, conv, nhwc)
            for name, (conv, nhwc) in images.CONVOLUTIONS.items()
        },
    }


def set_up(
    kind: str, inputs: Sequence[Array], weights: Sequence[Array], threads: int
) -> Contender:
    graph = Graph([x.astype(np.int64) if x.dtype.kind == "i" else x for x in inputs])
    made = _forms(inputs[0].shape)[kind](graph, *graph.inputs, *weights)
    outputs = [made] if isinstance(made, str) else made
    call, read = graph.bind(outputs, threads, in_place=kind == "sgd")
    return Contender([call], lambda _: read())
