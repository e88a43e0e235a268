"""Convolutions and pooling, in each way that their emitters can take."""

import dataclasses
import json
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tctest import snippets
from tctest.in_process import Context, Device
from tctest.snippets import MODES, Snippet, integers
from tctest.tools import call, device_of
from tctest.windows import Sliding

NCHW, NHWC = "nchw,fchw->nfhw", "nhwc,hwcf->nhwf"


def window(layouts, shape, filters=0, **options):
    image = re.match(r"\w+", layouts)[0]
    extents = dict(zip(image, shape, strict=True)) | {"f": filters}
    return Sliding(layouts, extents, **options)


def pool(layout, shape, op, **options):
    return window(f"{layout}->{layout}", shape, pool=op, **options)


# These run on every target.
SMALL = {
    "nchw": window(NCHW, (2, 5, 7, 9), 19, special=True),
    "nhwc": window(NHWC, (2, 9, 7, 5), 19, special=True, constant=False),
    "stem": window(NCHW, (1, 3, 13, 17), 8, size=(7, 7), stride=2, padding=(3, 3)),
    "downsample": window(NHWC, (2, 7, 7, 12), 9, size=(1, 1), stride=2, padding=(0, 0)),
    "grouped": window(
        "nhwgc,gfhwc->nhwgf", (1, 6, 7, 3, 2), 5, dilation=2, padding=(2, 1)
    ),
    "cropped_1d": window("ncw,fcw->nfw", (1, 3, 37), 4, size=(4,), padding=(-2, 2)),
    "bf16_3d": window(
        "ndhwc,dhwcf->ndhwf", (1, 3, 4, 5, 2), 7, size=(2, 3, 3), element="bf16"
    ),
    "i8": window(NCHW, (1, 7, 5, 6), 17, element="i8", outside=-3),
    "dynamic": window(NCHW, (2, 3, 5, 11), 5, dynamic="nhw"),
    "two_filters": window(NCHW, (1, 6, 5, 11), 2, special=True),
    "depthwise": window("nchw,chw->nchw", (2, 3, 11, 15), special=True),
    "depthwise_f16": window("nhwc,hwc->nhwc", (1, 8, 7, 12), element="f16", stride=2),
    "multiplier": window("nhwc,hwcf->nhwcf", (1, 5, 5, 9), 2, element="i8"),
    "max": pool(
        "nchw", (2, 3, 9, 21), "maximumf", stride=2, outside=-np.inf, special=True
    ),
    "min_i8": pool("nhwc", (1, 7, 6, 37), "minsi", element="i8", outside=127),
    "sum_dynamic": pool("nchw", (2, 3, 7, 19), "addf", stride=3, dynamic="nchw"),
}
# These cut the work into several bands, blocks and boxes.
LARGE = {
    "bands": window(NCHW, (2, 37, 23, 29), 35, dynamic="n"),
    "long_rows": window(NHWC, (1, 2, 601, 3), 16, special=True),
    "images_in_a_band": window(NHWC, (5, 7, 7, 70), 150, element="f16"),
    "to_planar": window("nhwc,fhwc->nfhw", (2, 6, 16, 9), 8, stride=2),
    "pointwise": window(NCHW, (2, 70, 7, 7), 20, size=(1, 1), padding=(0, 0)),
    "f64": window(NCHW, (1, 1, 9, 30), 9, size=(5, 5), element="f64"),
    "atrous": window(NCHW, (1, 9, 20, 20), 8, dilation=12, padding=(12, 12)),
    "boxes": window("nchw,chw->nchw", (1, 2, 101, 131), size=(7, 7), padding=(3, 3)),
    "channel_boxes": window("nhwc,hwc->nhwc", (2, 13, 15, 131), dynamic="n"),
    "far_apart": pool("ncw", (1, 2, 9001), "addf", size=(2,), stride=5),
    "no_images": window(NCHW, (0, 3, 5, 5), 8, dynamic="n"),
    "only_padding": pool(
        "nhwc", (1, 0, 3, 9), "addf", padding=(2, 2), outside=3, dynamic="h"
    ),
    "from_planar": window("nchw->nhwc", (1, 3, 9, 9), pool="maxsi", element="i32"),
}


def mismatches(cases, folder, target, *flags, edit=None):
    """With `edit`, compiling goes on from an edited dump of the vector stage."""
    source, module = folder / "windows.mlir", folder / "windows.tcm"
    source.write_text("".join(case.function(name) for name, case in cases.items()))
    flags = [f"--target={target}", *flags]
    if edit:
        text = call("tc-compile", source, *flags, "--emit=vector").stdout
        source.write_text(edit(text))
        flags = []
    call("tc-compile", source, *flags, "-o", module)
    context = Context(module, Device(device_of(target)))
    found = {
        name: case.mismatch(*context.run(name, *case.inputs))
        for name, case in cases.items()
    }
    return {name: fault for name, fault in found.items() if fault}


def share(cases, first, step):
    return dict(list(cases.items())[first::step])


@pytest.mark.parametrize(
    ("target", "first", "step"),
    [
        ("cpu -O0", 0, 1),
        ("sim:sm_80", 0, 1),
        ("sim:gfx942", 1, 2),
        ("cpu:x86-64", 0, 2),
    ],
)
def test_small_windows(target, first, step, tmp_path):
    assert mismatches(share(SMALL, first, step), tmp_path, *target.split()) == {}


def test_windows_on_this_cpu(tmp_path):
    assert mismatches(SMALL | LARGE, tmp_path, "cpu") == {}


def test_avx512_tilings_on_any_machine(tmp_path):
    def for_this_machine(text):
        return re.sub(r'tc\.target = "[^"]*"', 'tc.target = "cpu"', text)

    cases = share(SMALL | LARGE, 1, 3)
    assert mismatches(cases, tmp_path, "cpu:znver4", edit=for_this_machine) == {}


def last_largest():
    """Two results, and a body that depends on the order of the taps."""
    x = integers(3, 29)
    ops = """%size = tensor.empty() : tensor<4xf32>
      %low = arith.constant dense<-99.0> : tensor<3x13xf32>
      %largest, %r = linalg.generic {
          indexing_maps = [affine_map<(c, w, k) -> (c, w * 2 + k)>,
            affine_map<(c, w, k) -> (k)>, affine_map<(c, w, k) -> (c, w)>,
            affine_map<(c, w, k) -> (c, w)>],
          iterator_types = ["parallel", "parallel", "reduction"]}
          ins(%x, %size : !x, tensor<4xf32>) outs(%low, %empty : tensor<3x13xf32>, !r) {
      ^bb0(%a: f32, %unused: f32, %best: f32, %at: i64):
        %k = linalg.index 2 : index
        %tap = arith.index_cast %k : index to i64
        %wins = arith.cmpf oge, %a, %best : f32
        %value = arith.select %wins, %a, %best : f32
        %where = arith.select %wins, %tap, %at : i64
        linalg.yield %value, %where : f32, i64
      } -> (tensor<3x13xf32>, !r)"""
    return Snippet(ops, 3 - sliding_window_view(x, 4, 1)[:, ::2, ::-1].argmax(2), x=x)


def positional_epilogue():
    """It reads a row's number and a column's weight, which no band makes linear."""
    x, w, start = integers(1, 2, 42, 10), integers(5, 2, 3, 3), integers(1, 5, 40, 8)
    scale = integers(8)
    ops = """%y = linalg.conv_2d_nchw_fchw ins(%x, %w : !x, !w) outs(%start : !r) -> !r
      %r = linalg.generic {
          indexing_maps = [affine_map<(n, f, h, w) -> (n, f, h, w)>,
            affine_map<(n, f, h, w) -> (w)>, affine_map<(n, f, h, w) -> (n, f, h, w)>],
          iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
          ins(%y, %scale : !r, !scale) outs(%empty : !r) {
      ^bb0(%a: f32, %s: f32, %unused: f32):
        %h = linalg.index 2 : index
        %i = arith.index_cast %h : index to i32
        %row = arith.sitofp %i : i32 to f32
        %t = math.fma %a, %s, %row : f32
        linalg.yield %t : f32
      } -> !r"""
    y = np.einsum("nchwij,fcij->nfhw", sliding_window_view(x, (3, 3), (2, 3)), w)
    want = (start + y) * scale + np.arange(40, dtype=np.float32)[:, None]
    return Snippet(ops, want, x=x, w=w, start=start, scale=scale)


def zero_points():
    x, w = (integers(*shape, element="i8") for shape in [(1, 5, 6, 3), (2, 2, 3, 9)])
    start = integers(1, 4, 5, 9, element="i32")
    ops = """%r = linalg.conv_2d_nhwc_hwcf_q ins(%x, %w, %a, %b : !x, !w, i32, i32)
      outs(%start : !r) -> !r"""
    a, b = np.int32(-120), np.int32(77)
    seen = sliding_window_view(x.astype(np.int32) - a, (2, 2), (1, 2))
    want = start + np.einsum("nhwcij,ijcf->nhwf", seen, w.astype(np.int32) - b)
    return Snippet(ops, want, x=x, w=w, a=a, b=b, start=start)


def any_of_three():
    """Booleans are not staged."""
    x, start = integers(2, 21, 3) > 5, np.zeros((2, 19, 3), bool)
    ops = """%size = tensor.empty() : tensor<3xi1>
      %r = linalg.pooling_nwc_sum ins(%x, %size : !x, tensor<3xi1>)
          outs(%start : !r) -> !r"""
    return Snippet(ops, sliding_window_view(x, 3, 1).any(3), x=x, start=start)


@pytest.mark.parametrize("mode", MODES)
def test_unusual_bodies(mode, tmp_path):
    makers = [last_largest, positional_epilogue, zero_points, any_of_three]
    cases = {make.__name__: make() for make in makers}
    assert snippets.mismatches(cases, tmp_path, mode) == {}


@pytest.mark.parametrize("target", ["sim:sm_80", "sim:gfx942"])
def test_lanewise_windows_are_coalesced(target, tmp_path, monkeypatch):
    cases = {
        "planar": pool("nchw", (1, 2, 8, 64), "maximumf", outside=-np.inf),
        "channels_last": window("nhwc,hwc->nhwc", (1, 4, 4, 256)),
    }
    counters = tmp_path / "counters.jsonl"
    monkeypatch.setenv("TC_SIM_COUNTERS", str(counters))
    assert mismatches(cases, tmp_path, target) == {}
    launches = map(json.loads, counters.read_text().splitlines())
    assert [launch["uncoalesced_requests"] for launch in launches] == [0, 0]


@pytest.mark.parametrize(
    "target",
    [pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas")), "rocm:gfx942"],
)
def test_one_kernel_each_on_gpus(target, tmp_path):
    names = ["nchw", "depthwise_f16", "max"]
    source, module = tmp_path / "windows.mlir", tmp_path / "windows.tcm"
    source.write_text("".join(SMALL[name].function(name) for name in names))
    flags = [f"--target={target}", "--remarks", "-o", module]
    remarks = call("tc-compile", source, *flags).stderr
    kernels = re.findall(r"kernel ([a-z_]+)_3x3_", remarks)
    assert kernels == ["conv", "depthwise_conv", "max_pool"]
    assert remarks.count(": kernel ") == len(names)


@pytest.mark.parametrize(
    ("target", "count"), [("cpu:x86-64-v3", 12), ("cpu:znver4", 24)]
)
def test_inner_loop_stays_in_registers(target, count, tmp_path):
    source = tmp_path / "conv.mlir"
    case = dataclasses.replace(
        window(NCHW, (1, 64, 24, 24), 64), constant=False, stride=2
    )
    source.write_text(case.function("main"))
    assembly = call("tc-compile", source, f"--target={target}", "--emit=asm").stdout
    blocks = re.split(r"^\.LBB\w+:|^\tj\w+\t", assembly, flags=re.MULTILINE)
    (loop,) = (block for block in blocks if block.count("vfmadd") == 9 * count)
    assert not re.search(r"mm\d+.*%rsp|%rsp.*mm\d+", loop)
