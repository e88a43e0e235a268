"""Convolutions, pooling and patches."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mps_cases.case import (
    INF,
    NAN,
    Case,
    array,
    keyword,
    layout_attribute,
    mps_type,
    whole,
    wide,
)


def window_attributes(strides, dilations, padding, style="EXPLICIT"):
    rank = len(strides)
    given = padding if "EXPLICIT" in style else 0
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
    # Padding that depends on an extent needs a static one.
    static = [range(1, x.ndim) if "SAME" in style else [data.index("C")], range(w.ndim)]
    return Case(
        op,
        [x.transpose(order), w],
        y.transpose(order),
        ", ".join(attributes),
        static=static,
        needs_type=style == "EXPLICIT_OFFSET",
    )


def transposed_convolution(x, *arguments):
    """Its matrix is the transpose of the one that `convolution` has."""
    forward = convolution("conv_2d", x, *arguments)
    units = np.eye(x.size, dtype=x.dtype).reshape(-1, *x.shape)
    images = [convolution("conv_2d", unit, *arguments) for unit in units]
    y = whole(*forward.want.shape)
    want = sum(image.inputs[0] * np.vdot(image.want, y) for image in images)
    operands = [y, forward.inputs[1], list(want.shape)]
    return Case(
        "conv_2d_data_gradient",
        operands,
        want,
        forward.attributes,
        static=forward.static,
    )


def weights_gradient(x, w, *arguments):
    """Likewise, for the convolution as a function of its weights."""
    forward = convolution("conv_2d", x, w, *arguments)
    units = np.eye(w.size, dtype=w.dtype).reshape(-1, *w.shape)
    images = [convolution("conv_2d", x, unit, *arguments) for unit in units]
    y = whole(*forward.want.shape)
    want = sum(image.inputs[1] * np.vdot(image.want, y) for image in images)
    operands = [y, forward.inputs[0], list(want.shape)]
    static = [forward.static[0]] * 2
    return Case(
        "conv_2d_weights_gradient", operands, want, forward.attributes, static=static
    )


def depthwise_3d(channel_axis):
    x, w = whole(2, 3, 4, 5, 4), whole(3, 2, 3, 1)
    geometry = [1, 2, 1], [2, 1, 1], [[1, 0], [0, 2], [0, 0]]
    y = convolution("conv_3d", x, w[:, None], "NCDHW OIDHW", *geometry).want
    x, w, y = (np.moveaxis(each, -4, channel_axis) for each in (x, w, y))
    attributes = f"{window_attributes(*geometry)}, channelAxis = {channel_axis} : si32"
    return Case("depthwise_conv_3d", [x, w], y, attributes, static=[[], range(4)])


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
    yield convolution(
        "conv_2d", x, w, "NCHW OIHW", [1, 1], [1, 1], uneven, "EXPLICIT_OFFSET"
    )
    yield weights_gradient(x, w[:2], "NCHW OIHW", [2, 1], [1, 2], uneven)
    yield weights_gradient(x, w[:, :2], "NHWC HWIO", [1, 3], [1, 1], none)
    yield depthwise_3d(-4)
    yield depthwise_3d(-1)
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
        yield Case(
            "pooling_average",
            [x],
            want,
            attributes + flag,
            roundings=1,
            static=[[2, 3] if "ceil" in flag else []],
        )
    norms = pooled(np.linalg.vector_norm, 0)
    yield Case("pooling_l2_norm", [x], norms, attributes, roundings=1)

    flat = np.arange(x.size).reshape(x.shape)
    places = windows(flat, sizes, *steps, padding).reshape(2, 3, 3, 3, -1)
    first = windows(x, sizes, *steps, padding, -INF).reshape(places.shape).argmax(-1)
    chosen = np.take_along_axis(places, first[..., None], -1)[..., 0]
    for mode, want, element in (
        ("Global_Flatten2D", chosen % 42, "i32"),
        ("Global_Flatten4D", chosen, "i64"),
        ("Local_Flatten2D", first, "ui8"),
        ("Local_Flatten1D", first % 2, "i32"),
    ):
        more = [
            keyword("indices_mode", mode, "pooling_indices_mode"),
            f"indices_result_type = {mps_type((), element)[7:-1]}",
        ]
        wants = [pooled(np.max, -INF), want]
        yield Case(
            "pooling_max", [x], wants, ", ".join([attributes, *more]), ["f32", element]
        )


def patch_cases():
    steps, padding = ([2, 1], [1, 2]), [[0, 0], [0, 0], [1, 0], [2, 1]]

    def unfolded(x, value=0):
        view = windows(
            x, [1, 1, 3, 2], *([1, 1, *each] for each in steps), padding, value
        )
        return view.transpose(0, 1, 4, 5, 6, 7, 2, 3).reshape(
            len(x), x.shape[1] * 6, -1
        )

    for layout, channels in (("NCHW", 3), ("NHWC", 1)):
        x = whole(2, channels, 6, 5)
        order = ["NCHW".index(letter) for letter in layout]
        attributes = (
            "kernel_sizes = dense<[3, 2]> : tensor<2xui64>, "
            f"strides = dense<{steps[0]}> : tensor<2xui64>, "
            f"dilation_rates = dense<{steps[1]}> : tensor<2xui64>, "
            f"explicit_padding = dense<{[padding[i] for i in order]}>"
            " : tensor<4x2xui64>, "
        ) + layout_attribute("data", layout)
        yield Case("im_to_col", [x.transpose(order)], unfolded(x), attributes)
        columns = whole(*unfolded(x).shape)
        sums = np.zeros(x.size + 1)
        np.add.at(sums, unfolded(np.arange(x.size).reshape(x.shape), -1), columns)
        want = sums[:-1].reshape(x.shape).transpose(order)
        shape = [6, 5] if layout == "NCHW" else list(want.shape)
        yield Case("col_to_im", [columns, shape], want, attributes)
