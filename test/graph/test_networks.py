"""Chains of convolutions: their layouts, their batch norms, and Winograd's method."""

import dataclasses
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tctest.in_process import Context, Device
from tctest.tensors import TensorType
from tctest.tools import call
from tctest.windows import Sliding

ROUNDOFF = 2.0**-24


def literal(array):
    return f'dense<"0x{np.asarray(array, np.float32).tobytes().hex()}">'


class Network:
    """Builds a function as torch-mlir spells it, and runs it in NumPy.

    A value is its name. Weights are -1, 0 or 1 and scales are powers of two, so all
    results are exact.
    """

    def __init__(self, *shape, dynamic=False):
        self.random = np.random.default_rng(shape)
        self.dynamic = dynamic
        self.values = {"%x": self.random.integers(-2, 3, shape).astype(float)}
        self.types = {}
        self.types["%x"] = self._type(shape)
        self.lines = [
            "%c0 = arith.constant 0 : index",
            "%zero = arith.constant 0.0 : f32",
            f"%n = tensor.dim %x, %c0 : {self.types['%x']}",
        ]

    def _type(self, shape):
        dims = ["?" if self.dynamic else shape[0], *shape[1:]]
        return f"tensor<{'x'.join(map(str, dims))}xf32>"

    def _add(self, text, value, kind=None):
        name = f"%v{len(self.values)}"
        self.values[name] = value
        self.types[name] = kind or self._type(value.shape)
        self.lines.append(f"{name} = {text}".replace("!r", self.types[name]))
        return name

    def _typed(self, *names):
        return f"{', '.join(names)} : {', '.join(self.types[x] for x in names)}"

    def weight(self, *shape, choices=(-1, 0, 1)):
        value = self.random.choice(choices, shape).astype(np.float32)
        text = f"arith.constant {literal(value)} : !r"
        return self._add(text, value, str(TensorType.of(value)))

    def _empty(self, shape):
        text = f"tensor.empty({'%n' * self.dynamic}) : !r"
        return self._add(text, np.zeros(shape))

    def generic(self, body, value, *reads, summed=0):
        """`reads` are names and their indices, which the body has as %a, %b..."""
        loops = ", ".join("nchw"[: value.ndim + summed])
        indices = [*(at for _, at in reads), ", ".join("nchw"[: value.ndim])]
        maps = ", ".join(f"affine_map<({loops}) -> ({at})>" for at in indices)
        kinds = ", ".join(['"parallel"'] * value.ndim + ['"reduction"'] * summed)
        out = self._empty(value.shape)
        text = f"linalg.fill ins(%zero : f32) outs({out} : !r) -> !r"
        out = self._add(text, value)
        elements = "".join(f"%{x}: f32, " for x in "abcde"[: len(reads)])
        return self._add(
            f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
              ins({self._typed(*(x for x, _ in reads))}) outs({out} : !r) {{
            ^bb0({elements}%out: f32):
              {body}
              linalg.yield %t : f32
            }} -> !r""",
            value,
        )

    def pad(self, x, width=1):
        widths = [0, 0, width, width]
        return self._add(
            f"""tensor.pad {x} low{widths} high{widths} {{
            ^bb0(%i: index, %j: index, %k: index, %l: index):
              tensor.yield %zero : f32
            }} : {self.types[x]} to !r""",
            np.pad(self.values[x], [(n, n) for n in widths]),
        )

    def _windows(self, x, size, stride):
        seen = sliding_window_view(self.values[x], (size, size), (-2, -1))
        return seen[..., ::stride, ::stride, :, :]

    def _bias(self, shape):
        bias = self.weight(shape[1])
        return self._add(
            f"linalg.broadcast ins({self._typed(bias)}) "
            f"outs({self._empty(shape)} : !r) dimensions = [0, 2, 3]",
            np.broadcast_to(self.values[bias][:, None, None], shape),
        )

    def _slide(self, op, x, w, start, value, stride=1):
        return self._add(
            f"linalg.{op} {{strides = dense<{stride}> : tensor<2xi64>, "
            "dilations = dense<1> : tensor<2xi64>} "
            f"ins({self._typed(x, w)}) outs({start} : !r) -> !r",
            value,
        )

    def _convolve(self, op, spec, x, w, stride):
        seen = self._windows(x, self.values[w].shape[-1], stride)
        y = np.einsum(spec, seen, self.values[w])
        start = self._bias(y.shape)
        return self._slide(op, x, w, start, y + self.values[start], stride)

    def conv(self, x, filters, size=3, stride=1):
        w = self.weight(filters, self.values[x].shape[1], size, size)
        x = self.pad(x) if size == 3 else x
        return self._convolve("conv_2d_nchw_fchw", "nchwij,fcij->nfhw", x, w, stride)

    def depthwise(self, x, stride=1):
        w = self.weight(self.values[x].shape[1], 3, 3)
        op, spec = "depthwise_conv_2d_nchw_chw", "nchwij,cij->nchw"
        return self._convolve(op, spec, self.pad(x), w, stride)

    def _split(self, x, groups):
        n, _, *plane = self.values[x].shape
        value = self.values[x].reshape(n, groups, -1, *plane)
        dims = ", ".join(map(str, ["%n" if self.dynamic else n, *value.shape[1:]]))
        return self._add(
            f"tensor.expand_shape {x} [[0], [1, 2], [3], [4]] output_shape [{dims}] "
            f": {self.types[x]} into !r",
            value,
        )

    def collapse(self, x, groups):
        old = self.values[x].shape
        shape = [np.prod([old[dim] for dim in group]) for group in groups]
        text = f"tensor.collapse_shape {x} {groups} : {self.types[x]} into !r"
        return self._add(text, self.values[x].reshape(shape))

    def grouped(self, x, groups):
        shape = self.values[x].shape
        w = self.weight(groups, shape[1] // groups, shape[1] // groups, 3, 3)
        x, start = self._split(self.pad(x), groups), self._bias(shape)
        start = self._split(start, groups)
        y = np.einsum("ngchwij,gfcij->ngfhw", self._windows(x, 3, 1), self.values[w])
        y = self._slide("conv_2d_ngchw_gfchw", x, w, start, y + self.values[start])
        return self.collapse(y, [[0], [1, 2], [3], [4]])

    def max_pool(self, x):
        x = self.pad(x)
        y = self._windows(x, 3, 2).max((4, 5))
        start = self._bias(y.shape)
        y = np.maximum(y, self.values[start])
        return self._slide("pooling_nchw_max", x, self.weight(3, 3), start, y, 2)

    def step(self, x, op, axis="c", swapped=False):
        """Applies `op` to x and a weight for each position along the axis."""
        dim = "nchw".index(axis)
        w = self.weight(self.values[x].shape[dim], choices=(-2, 0.5, 1, 2))
        pair = [self.values[x], self.values[w].reshape(-1, *[1] * (3 - dim))]
        ops = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
        y = ops[op](*(pair[::-1] if swapped else pair))
        body = f"%t = arith.{op}f {'%b, %a' if swapped else '%a, %b'} : f32"
        return self.generic(body, y, (x, "n, c, h, w"), (w, axis))

    def batch_norm(self, x):
        for op in ["sub", "div", "mul", "add"]:
            x = self.step(x, op)
        return x

    def add_relu(self, x, y):
        body = "%s = arith.addf %a, %b : f32\n%t = arith.maximumf %s, %zero : f32"
        value = np.maximum(self.values[x] + self.values[y], 0)
        return self.generic(body, value, (x, "n, c, h, w"), (y, "n, c, h, w"))

    def concat(self, *xs):
        types = ", ".join(self.types[x] for x in xs)
        text = f"tensor.concat dim(1) {', '.join(xs)} : ({types}) -> !r"
        return self._add(text, np.concatenate([self.values[x] for x in xs], 1))

    def transpose(self, x, *order):
        value = self.values[x].transpose(order)
        return self._add(
            f"linalg.transpose ins({self._typed(x)}) "
            f"outs({self._empty(value.shape)} : !r) permutation = {list(order)}",
            value,
        )

    def global_sum(self, x):
        body, value = "%t = arith.addf %a, %out : f32", self.values[x].sum((2, 3))
        return self.generic(body, value, (x, "n, c, h, w"), summed=2)

    def returning(self, *results):
        self.results = results
        return self

    def function(self, name):
        types = ", ".join(self.types[x] for x in self.results)
        body = "\n".join([*self.lines, f"return {self._typed(*self.results)}"])
        return (
            f"func.func @{name}(%x: {self.types['%x']}) -> ({types}) {{\n{body}\n}}\n"
        )


def residual(dynamic=False):
    net = Network(2, 3, 9, 11, dynamic=dynamic)
    x = net.max_pool(net.batch_norm(net.conv("%x", 17, stride=2)))
    y = net.add_relu(net.conv(net.conv(x, 9, size=1), 17), x)
    return net.returning(net.global_sum(y))


def mobile():
    net = Network(1, 5, 7, 6)
    x = net.batch_norm(net.depthwise(net.conv("%x", 18, size=1), stride=2))
    return net.returning(net.conv(net.grouped(x, 2), 3, size=1))


def borders():
    """Ops that cannot read another layout, and a concatenation of two layouts."""
    net = Network(2, 4, 5, 6, dynamic=True)
    x = net.conv("%x", 16)
    y = net.conv(net.concat("%x", x), 16, size=1, stride=2)
    tokens = net.transpose(net.collapse(y, [[0], [1], [2, 3]]), 0, 2, 1)
    flat = net.collapse(y, [[0], [1, 2, 3]])
    return net.returning(x, net.pad(x, 2), tokens, flat)


def interleaved_input():
    """The pad reads a transpose, whose source is as large and laid out otherwise."""
    net = Network(1, 6, 7, 3)
    return net.returning(net.conv(net.transpose("%x", 0, 3, 1, 2), 8))


def near_batch_norms():
    net = Network(1, 2, 4, 4)
    x = net.step(net.conv("%x", 4, size=1), "mul")
    negated = net.step(net.step(x, "sub", swapped=True), "add")
    x = net.step(net.step(net.conv("%x", 4, size=1), "mul"), "add", axis="w")
    two_axes = net.step(net.step(x, "mul"), "sub")
    shared = net.step(net.conv("%x", 4, size=1), "sub")
    return net.returning(negated, two_axes, shared, net.batch_norm(shared))


def rounds_by_adding():
    net = Network(1, 2, 4, 4)
    x = net.conv("%x", 4, size=1)
    w = net.weight(4, choices=(0.25, 0.75))
    body = """%big = arith.constant 12582912.0 : f32
      %scaled = arith.mulf %a, %b : f32
      %whole = arith.addf %scaled, %big : f32
      %t = arith.subf %whole, %big : f32"""
    y = np.round(net.values[x] * net.values[w][:, None, None])
    return net.returning(net.generic(body, y, (x, "n, c, h, w"), (w, "c")))


def compile_functions(cases, folder, target="cpu"):
    """For another CPU, its tilings are compiled for this one."""
    source, module = folder / "networks.mlir", folder / "networks.tcm"
    source.write_text("".join(case.function(name) for name, case in cases.items()))
    text = call("tc-compile", source, f"--target={target}", "--emit=vector").stdout
    source.write_text(re.sub(r'tc\.target = "[^"]*"', 'tc.target = "cpu"', text))
    call("tc-compile", source, "-o", module)
    return Context(module, Device("cpu")), text


def test_networks(tmp_path):
    makers = [residual, mobile, borders, interleaved_input, near_batch_norms]
    makers.append(rounds_by_adding)
    cases = {make.__name__: make() for make in makers} | {"dynamic": residual(True)}
    context, _ = compile_functions(cases, tmp_path)
    for name, net in cases.items():
        got = context.run(name, net.values["%x"].astype(np.float32))
        for result, value in zip(net.results, got, strict=True):
            np.testing.assert_array_equal(value, net.values[result], name)


def kernels_of(net, folder, target="cpu:x86-64-v3"):
    """The names of those that a call runs, up to the element type."""
    source = folder / "network.mlir"
    source.write_text(net.function("main"))
    text = call("tc-compile", source, f"--target={target}", "--emit=kernels").stdout
    return re.findall(r'tc\.kernel "(\w+?)_f32(?!.*tc\.prepare)', text)


def test_transposes_are_fused_at_the_borders(tmp_path):
    assert kernels_of(residual(dynamic=True), tmp_path)[:3] == [
        "conv_3x3_Dx5x6x17",
        "max_pool_3x3_Dx3x3x17",
        "conv_Dx3x3x9",
    ]
    assert kernels_of(mobile(), tmp_path) == [
        "conv_1x7x6x18",
        "depthwise_conv_3x3_1x4x3x18",
        "conv_3x3_1x4x3x2x9",
        "conv_1x3x4x3",
    ]


def test_layouts_stay_where_nothing_gains(tmp_path):
    net = Network(1, 3, 9, 11)
    net.returning(net.max_pool(net.conv("%x", 16)))
    assert kernels_of(net, tmp_path) == ["conv_3x3_1x16x9x11", "max_pool_3x3_1x16x5x6"]


def test_a_gpu_has_its_channels_last_too(tmp_path):
    assert kernels_of(residual(), tmp_path, "sim:sm_80")[0] == "conv_3x3_2x5x6x17"


def layer(layouts, shape, filters, **options):
    extents = dict(zip(layouts[:4], shape, strict=True)) | {"f": filters}
    return Sliding(layouts, extents, **options)


NHWC = "nhwc,hwcf->nhwf"
# With the side of the tiles that each takes.
WINOGRAD = {
    "odd": (4, layer(NHWC, (2, 21, 19, 37), 43, padding=(2, 1))),
    "planar": (4, layer("nchw,fchw->nfhw", (1, 32, 30, 32), 33)),
    "small_plane": (2, layer("nhwc,fhwc->nhwf", (1, 8, 8, 160), 168, padding=(0, 0))),
    "dynamic": (4, layer(NHWC, (3, 5, 9, 32), 32, dynamic="nhw")),
}
# What docs/numerics.md gives for each side.
ERROR_GROWTH = {2: 8, 4: 63}


@pytest.mark.parametrize(
    ("target", "names"), [("cpu:x86-64-v3", WINOGRAD), ("cpu:znver4", ["odd"])]
)
def test_winograd(target, names, tmp_path):
    cases = {name: WINOGRAD[name][1] for name in names}
    context, text = compile_functions(cases, tmp_path, target)
    sides = [int(side) for side in re.findall(r"output_tile = (\d)", text)]
    assert sides == [WINOGRAD[name][0] for name in names]
    for side, (name, case) in zip(sides, cases.items(), strict=True):
        (got,) = context.run(name, *case.inputs)
        channels = case.extents["c"]
        terms = 9 * channels * abs(case.image).max() * abs(case.filters).max()
        bound = ERROR_GROWTH[side] * (channels + 24) * ROUNDOFF * terms
        # The results are doubled whole numbers, so rounding must find them too.
        np.testing.assert_allclose(got, case.want, 0, min(2 * bound, 0.5), err_msg=name)


def test_a_nan_stays_within_its_tiles(tmp_path):
    case = layer(NHWC, (1, 32, 32, 32), 32)
    context, _ = compile_functions({"main": case}, tmp_path, "cpu:x86-64-v3")
    image = case.image.copy()
    image[0, 12, 5, 7] = np.nan
    (got,) = context.run("main", image, case.start)
    assert np.isnan(got[0, 11:14, 4:7]).all()
    got[0, 8:16, 4:8] = 0
    assert np.isfinite(got).all()


def test_near_misses_are_direct(tmp_path):
    case = layer(NHWC, (1, 64, 64, 32), 32)
    changes = [
        {"stride": 2},
        {"dilation": 2},
        {"size": (3, 2)},
        {"outside": 1},
        {"constant": False},
        {"element": "f16"},
        {"extents": case.extents | {"c": 31}},
        {"extents": case.extents | {"h": 8}},
        {"layouts": "nhwgc,gfhwc->nhwgf", "extents": case.extents | {"g": 2}},
    ]
    source = tmp_path / "direct.mlir"
    cases = [case, *(dataclasses.replace(case, **change) for change in changes)]
    source.write_text("".join(x.function(f"f{i}") for i, x in enumerate(cases)))
    text = call("tc-compile", source, "--emit=kernels").stdout
    heroes = re.findall(r'"conv_\w+" hero "(\w+)"', text)
    assert heroes == ["winograd", *["conv"] * len(changes)]
