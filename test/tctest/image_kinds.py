"""The kinds of kernel that work on images, whose shapes are NCHW. See kinds.py."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

from tctest import reference
from tctest.builder import Case
from tctest.exporter import Exporter, Tensor, typed
from tctest.row_kinds import (
    EPSILON,
    UNIT,
    Data,
    exactly,
    normalize,
    normalized,
    scale_and_shift,
    within,
)
from tctest.tensors import Array, Shape

GROUPS = 4
LRN_SIZE, LRN_ALPHA, LRN_BETA = 5, 1e-2, 0.75
TO_NHWC = [0, 2, 3, 1]


@dataclasses.dataclass(frozen=True)
class Window:
    size: int = 3
    padding: int = 1
    stride: int = 1
    dilation: int = 1

    def extents(self, shape: Shape) -> Shape:
        """The height and width of what it makes of an image."""
        reach = self.dilation * (self.size - 1) + 1
        return tuple(
            (n + 2 * self.padding - reach) // self.stride + 1 for n in shape[2:]
        )

    def taps(self, x: Array, outside: float = 0) -> Iterator[Array]:
        """What each position of the window sees, row by row."""
        widths = [(0, 0)] * 2 + [(self.padding, self.padding)] * 2
        padded = np.pad(x, widths, constant_values=outside)
        height, width = self.extents(x.shape)
        starts = range(0, self.size * self.dilation, self.dilation)
        for i, j in itertools.product(starts, starts):
            yield padded[:, :, i :: self.stride, j :: self.stride][..., :height, :width]

    @property
    def attributes(self) -> str:
        return (
            f"{{dilations = dense<{self.dilation}> : vector<2xi64>, "
            f"strides = dense<{self.stride}> : vector<2xi64>}}"
        )


MAX_POOL = Window(stride=2)
AVERAGE_POOL = Window(size=2, padding=0, stride=2)


@dataclasses.dataclass(frozen=True)
class Convolution:
    """It has a bias, and as many filters as channels."""

    window: Window
    groups: int = 1
    depthwise: bool = False

    def group_count(self, channels: int) -> int:
        return channels if self.depthwise else self.groups


_CONVOLUTIONS = {
    "3x3": Convolution(Window()),
    "1x1": Convolution(Window(size=1, padding=0)),
    "strided": Convolution(Window(stride=2)),
    "dilated": Convolution(Window(padding=2, dilation=2)),
    "grouped": Convolution(Window(), groups=GROUPS),
    "depthwise": Convolution(Window(), depthwise=True),
}
# By the kind's name, with whether its images are NHWC.
CONVOLUTIONS = {
    f"conv_{name}_{layout}": (conv, layout == "nhwc")
    for name, conv in _CONVOLUTIONS.items()
    for layout in ("nchw", "nhwc")
}


def _convolved(x: Array, filters: Array, bias: Array, window: Window) -> Array:
    """The filters are F x C/G x H x W."""
    groups = x.shape[1] // filters.shape[1]
    weights = filters.reshape(groups, -1, filters.shape[1], window.size**2)
    multiply = np.multiply if filters.shape[1] == 1 else np.matmul
    total = sum(
        multiply(weights[..., i].copy(), tap.reshape(len(x), *weights.shape[::2], -1))
        for i, tap in enumerate(window.taps(x))
    )
    shape = (len(x), len(bias), *window.extents(x.shape))
    return np.asarray(np.reshape(total, shape) + bias[:, None, None])


def _split_channels(f: Exporter, x: Tensor, axis: int, groups: int) -> Tensor:
    shape = (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
    return f.reshape(x, shape, _pair_at(axis))


def _pair_at(axis: int) -> list[list[int]]:
    return [[i, i + 1] if i == axis else [i + (i > axis)] for i in range(4)]


def convolution(f: Exporter, shape: Shape, conv: Convolution, nhwc: bool) -> Case:
    data, window, channels = Data(), conv.window, shape[1]
    depth = channels // conv.group_count(channels)
    filter_shape = (channels, depth, window.size, window.size)
    x, filters, bias = map(data.whole, [shape, filter_shape, (channels,)])
    exact = _convolved(x, filters, bias, window)
    # Whole numbers do not sum exactly under every method, such as Winograd's.
    size = np.abs(x).max() * np.abs(filters).sum((1, 2, 3)).max()
    error = (filters[0].size + 1) * UNIT * size

    axis, widths = 1, [0, 0, window.padding, window.padding]
    if nhwc:
        x, exact = (np.ascontiguousarray(a.transpose(TO_NHWC)) for a in (x, exact))
        axis, widths = 3, [widths[i] for i in TO_NHWC]
    padded, shift = f.pad(f.argument(x), widths), f.weight(bias)
    out = f.empty(exact.shape)
    dimensions = [i for i in range(4) if i != axis]
    operands = f"ins({typed(shift)}) outs({typed(out)})"
    (out,) = f.like([out], f"linalg.broadcast {operands} {dimensions = }")

    op, order, stored = "conv_2d_nchw_fchw", [0, 1, 2, 3], filters
    if conv.depthwise:
        stored = filters[:, 0]
        op, order = ("depthwise_conv_2d_nchw_chw", [0, 1, 2])
        if nhwc:
            op, order = ("depthwise_conv_2d_nhwc_hwc", [1, 2, 0])
    elif conv.groups > 1:
        stored = filters.reshape(conv.groups, -1, *filter_shape[1:])
        padded, out = (_split_channels(f, a, axis, conv.groups) for a in (padded, out))
        op, order = ("conv_2d_ngchw_gfchw", [0, 1, 2, 3, 4])
        if nhwc:
            op, order = ("conv_2d_nhwgc_gfhwc", [0, 1, 3, 4, 2])
    elif nhwc:
        op, order = ("conv_2d_nhwc_hwcf", [2, 3, 1, 0])
    weights = f.weight(stored.transpose(order))
    f.weights = [filters, bias]
    result = f.named(op, [padded, weights], out, window.attributes)
    if conv.groups > 1:
        result = f.reshape(result, exact.shape, _pair_at(axis))
    return f.finish([result], [within(exact, error)])


def _pool(f: Exporter, op: str, x: Tensor, window: Window, start: float) -> Tensor:
    padded = f.pad(x, [0, 0, window.padding, window.padding], start)
    out = f.fill((*x.shape[:2], *window.extents(x.shape)), start)
    ins = [padded, f.empty((window.size, window.size))]
    return f.named(f"pooling_nchw_{op}", ins, out, window.attributes)


def max_pool(f: Exporter, shape: Shape) -> Case:
    x = Data().reals(shape)
    want = exactly(np.max(list(MAX_POOL.taps(x, -np.inf)), 0))
    return f.finish([_pool(f, "max", f.argument(x), MAX_POOL, -np.inf)], [want])


def average_pool(f: Exporter, shape: Shape) -> Case:
    x = Data().whole(shape)
    sums = _pool(f, "sum", f.argument(x), AVERAGE_POOL, 0)
    want = exactly(np.mean(list(AVERAGE_POOL.taps(x)), 0))
    return f.finish([f.op("arith.divf", sums, AVERAGE_POOL.size**2)], [want])


def global_average_pool(f: Exporter, shape: Shape) -> Case:
    x = Data().whole(shape)
    exact = x.mean((2, 3), np.float64, keepdims=True)
    want = within(exact, 2 * UNIT * np.abs(exact))
    return f.finish([f.mean(f.argument(x), 2, 3)], [want])


def batch_norm(f: Exporter, shape: Shape) -> Case:
    data, channels = Data(), shape[1:2]
    x, scale, bias, mean = map(data.reals, [shape, channels, channels, channels])
    variance = data.reals(channels, 0.5, 2)
    ins = [f.argument(x), *map(f.weight, [scale, bias, mean, variance])]
    body = f"""%t = arith.truncf {f.scalar(EPSILON, "f64")} : f64 to f32;
        %v = arith.addf %e, %t : f32; %q = math.rsqrt %v : f32;
        %s = arith.subf %a, %d : f32; %n = arith.mulf %s, %q : f32;
        %m = arith.mulf %n, %b : f32; %r = arith.addf %m, %c : f32; %r : f32"""
    loops = f.loops(["d0, d1, d2, d3", *["d1"] * 4, "d0, d1, d2, d3"], 4)
    results = f.generic(loops, ins, ins[:1], body)
    factor = scale / np.sqrt(variance.astype(np.float64) + EPSILON)
    factor, bias, mean = (a[:, None, None] for a in (factor, bias, mean))
    size = (np.abs(x) + np.abs(mean)) * np.abs(factor) + np.abs(bias)
    return f.finish(
        results, [within((x * factor - mean * factor) + bias, 8 * UNIT * size)]
    )


def _affine_data(shape: Shape) -> tuple[Array, Array, Array]:
    data, channels = Data(), (shape[1], 1, 1)
    return data.reals(shape, -3, 5), data.reals(channels), data.reals(channels)


def batch_norm_training(f: Exporter, shape: Shape) -> Case:
    x, scale, bias = _affine_data(shape)
    result = scale_and_shift(f, normalize(f, f.argument(x), 0, 2, 3), scale, bias)
    return f.finish([result], [normalized(x, (0, 2, 3), scale, bias)])


def group_norm(f: Exporter, shape: Shape) -> Case:
    """torch-mlir takes a variance in f64, around a mean of its own."""
    x, scale, bias = _affine_data(shape)
    grouped = (shape[0], GROUPS, shape[1] // GROUPS, math.prod(shape[2:]))
    flat = f.reshape(f.argument(x), (*shape[:2], grouped[3]), [[0], [1], [2, 3]])
    groups = f.reshape(flat, grouped, [[0], [1, 2], [3]])
    wide = f.cast("arith.extf", groups, "f64")
    centred = f.op("arith.subf", wide, f.mean(wide, 2, 3))
    variance = f.mean(f.op("arith.mulf", centred, centred), 2, 3)
    variance = f.op("arith.addf", f.cast("arith.truncf", variance, "f32"), EPSILON)
    centred = f.op("arith.subf", groups, f.mean(groups, 2, 3))
    result = f.op("arith.mulf", centred, f.op("math.rsqrt", variance))
    result = f.reshape(result, flat.shape, [[0], [1, 2], [3]])
    result = scale_and_shift(
        f, f.reshape(result, shape, [[0], [1], [2, 3]]), scale, bias
    )
    per_channel = (a.reshape(GROUPS, -1, 1) for a in (scale, bias))
    want = normalized(x.reshape(grouped), (2, 3), *per_channel)
    return f.finish([result], [want.moved(lambda a: a.reshape(shape))])


def local_response_norm(f: Exporter, shape: Shape) -> Case:
    """As PyTorch defines it: an average pool along the channels of the squares."""
    x, reach = Data().reals(shape), LRN_SIZE // 2
    image = f.argument(x)
    flat = (*shape[:2], math.prod(shape[2:]))
    squares = f.reshape(f.op("arith.mulf", image, image), flat, [[0], [1], [2, 3]])
    squares = f.reshape(squares, (flat[0], 1, *flat[1:]), [[0], [1, 2], [3]])
    ins = [f.pad(squares, [0, 0, reach, 0]), f.empty((LRN_SIZE, 1))]
    sums = f.named(
        "pooling_nchw_sum", ins, f.fill(squares.shape, 0), Window().attributes
    )
    means = f.reshape(f.op("arith.divf", sums, LRN_SIZE), flat, [[0], [1, 2], [3]])
    means = f.reshape(means, shape, [[0], [1], [2, 3]])
    base = f.op("arith.addf", f.op("arith.mulf", means, LRN_ALPHA), 1)
    result = f.op("arith.divf", image, f.op("math.powf", base, LRN_BETA))

    padded = np.pad(x.astype(np.float64) ** 2, [(0, 0), (reach, reach), (0, 0), (0, 0)])
    total = sum(padded[:, i : i + shape[1]] for i in range(LRN_SIZE))
    exact = x / (1 + LRN_ALPHA / LRN_SIZE * total) ** LRN_BETA
    roundings = LRN_SIZE + 5 + 2 * reference.documented_ulps()["powf"]
    return f.finish([result], [within(exact, roundings * UNIT * np.abs(exact))])


def _source_position(axis: int) -> str:
    """Leaves %p2 or %p3 with the result's position along the axis, as an f32."""
    return f"""%i{axis} = linalg.index {axis} : index;
        %k{axis} = arith.index_cast %i{axis} : index to i64;
        %p{axis} = arith.sitofp %k{axis} : i64 to f32"""


def _to_index(name: str) -> str:
    return f"""{name}_i64 = arith.fptosi {name} : f32 to i64;
        {name}_index = arith.index_cast {name}_i64 : i64 to index"""


def _doubled(f: Exporter, shape: Shape, statements: list[str]) -> Tensor:
    head = "%n = linalg.index 0 : index; %c = linalg.index 1 : index"
    out = f.empty((*shape[:2], 2 * shape[2], 2 * shape[3]))
    return f.map("; ".join([head, *statements, "%r : f32"]), out=out)


def resize_nearest(f: Exporter, shape: Shape) -> Case:
    """To twice the height and width."""
    x = Data().reals(shape)
    image, two = f.argument(x), f.scalar(2)
    statements = [
        f"""{_source_position(i)}; %q{i} = arith.divf %p{i}, {two} : f32;
        %f{i} = math.floor %q{i} : f32; {_to_index(f"%f{i}")}"""
        for i in (2, 3)
    ]
    at = "%n, %c, %f2_index, %f3_index"
    statements.append(f"%r = tensor.extract {image.name}[{at}] : {image.type}")
    want = exactly(x.repeat(2, 2).repeat(2, 3))
    return f.finish([_doubled(f, shape, statements)], [want])


def _interpolated(x: Array, axis: int) -> Array:
    last = x.shape[axis] - 1
    position = np.clip(np.arange(2 * last + 2, dtype=np.float32) / 2 - 0.25, 0, last)
    low = position.astype(int)
    weight = (position % 1).reshape(-1, *[1] * (3 - axis))
    below, above = (x.take(i, axis) for i in (low, np.minimum(low + 1, last)))
    return np.asarray(below + weight * (above - below))


def resize_bilinear(f: Exporter, shape: Shape) -> Case:
    """To twice the height and width, without align_corners."""
    x = Data().whole(shape)
    image = f.argument(x)
    zero, half, one, two = map(f.scalar, [0, 0.5, 1, 2])
    statements = []
    for i in (2, 3):
        last = f.scalar(shape[i] - 1)
        statements.append(
            f"""{_source_position(i)}; %h{i} = arith.addf %p{i}, {half} : f32;
            %q{i} = arith.divf %h{i}, {two} : f32;
            %s{i} = arith.subf %q{i}, {half} : f32;
            %m{i} = arith.maximumf %s{i}, {zero} : f32;
            %at{i} = arith.minimumf %m{i}, {last} : f32;
            %low{i} = math.floor %at{i} : f32; {_to_index(f"%low{i}")};
            %next{i} = arith.addf %low{i}, {one} : f32;
            %high{i} = arith.minimumf %next{i}, {last} : f32; {_to_index(f"%high{i}")};
            %w_low{i} = arith.subf %next{i}, %at{i} : f32;
            %w_high{i} = arith.subf %at{i}, %low{i} : f32"""
        )
    for row in ("low", "high"):
        statements += [
            f"""%{row}_{column} = tensor.extract
              {image.name}[%n, %c, %{row}2_index, %{column}3_index] : {image.type};
            %t_{row}_{column} = arith.mulf %w_{column}3, %{row}_{column} : f32"""
            for column in ("low", "high")
        ]
        statements.append(
            f"""%{row} = arith.addf %t_{row}_low, %t_{row}_high : f32;
            %t_{row} = arith.mulf %w_{row}2, %{row} : f32"""
        )
    statements.append("%r = arith.addf %t_low, %t_high : f32")
    want = exactly(_interpolated(_interpolated(x, 3), 2))
    return f.finish([_doubled(f, shape, statements)], [want])
