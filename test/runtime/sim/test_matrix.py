"""Matrix instructions, against NumPy and the vendors' layouts."""

import csv

import numpy as np
import pytest
from ml_dtypes import (
    bfloat16,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
)

from tctest import paths
from tctest.simulator import AMD, BARRIER, NVIDIA, Image, kernel, load, store


def matrix_kernel(arch, intrinsic, operand_types, result_type, immediates=""):
    """Each lane loads its packed operands, and stores its result."""
    packed = f"<{{{', '.join(operand_types)}}}>"
    body = load("%all", packed)
    for i in range(len(operand_types)):
        body += f"\n%x{i} = extractvalue {packed} %all, {i}"
    operands = ", ".join(f"{t} %x{i}" for i, t in enumerate(operand_types))
    body += f"\n%d = call {result_type} @llvm.{intrinsic}({operands}{immediates})"
    return Image(kernel(arch, body + store("%d", result_type)), arch)


def multiply(image, layouts, a, b, c):
    """Deals the matrices out by [lane][element] -> (row, column), and collects D."""
    places = [tuple(np.moveaxis(np.array(layout), -1, 0)) for layout in layouts]
    fragments = [x[p].copy() for x, p in zip((a, b, c), places, strict=True)]
    data = np.hstack([fragment.view(np.uint8) for fragment in fragments])
    d = np.empty_like(c)
    d[places[2]] = image.run(data, (fragments[2].shape, c.dtype.type))
    return d


def check_product(image, layouts, dtype, b_dtype=None):
    (m, k), (_, n) = (np.max(layout, axis=(0, 1)) + 1 for layout in layouts[:2])
    # Integers with few bits keep every sum exact, whatever its order.
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-128, 128, s) for s in [(m, k), (k, n), (m, n)])
    sums = np.int32 if dtype == np.int8 else np.float32
    a, b = a.astype(dtype), b.astype(b_dtype or dtype)
    d = multiply(image, layouts, a, b, c.astype(sums))
    np.testing.assert_array_equal(d, a.astype(float) @ b.astype(float) + c)


def ptx_layout(count, position):
    """`position` takes the manual's groupID, threadID_in_group and i."""
    return [[position(n >> 2, n % 4, i) for i in range(count)] for n in range(32)]


PTX_C = ptx_layout(4, lambda g, t, i: (g if i < 2 else g + 8, t * 2 + (i & 1)))
PTX_16_BIT = [
    ptx_layout(
        8,
        lambda g, t, i: (
            g if i < 2 or 4 <= i < 6 else g + 8,
            t * 2 + (i & 1) + (0 if i < 4 else 8),
        ),
    ),
    ptx_layout(4, lambda g, t, i: (t * 2 + (i & 1) + (0 if i < 2 else 8), g)),
    PTX_C,
]
PTX_8_BIT = [
    ptx_layout(
        16,
        lambda g, t, i: (
            g if i < 4 or 8 <= i < 12 else g + 8,
            t * 4 + (i & 3) + (0 if i < 8 else 16),
        ),
    ),
    ptx_layout(8, lambda g, t, i: (t * 4 + (i & 3) + (0 if i < 4 else 16), g)),
    PTX_C,
]
PTX_TF32 = [
    ptx_layout(4, lambda g, t, i: (g if i in (0, 2) else g + 8, t if i < 2 else t + 4)),
    ptx_layout(2, lambda g, t, i: (t if i == 0 else t + 4, g)),
    PTX_C,
]


def mma(name, register="i32", sums="float"):
    result = f"{{{', '.join([sums] * 4)}}}"
    return matrix_kernel(
        NVIDIA, f"nvvm.mma.{name}", [register] * 6 + [sums] * 4, result
    )


@pytest.mark.parametrize(
    ("signature", "layouts", "dtype"),
    [
        (["m16n8k16.row.col.f32.f32", "<2 x half>"], PTX_16_BIT, np.float16),
        (["m16n8k16.row.col.bf16"], PTX_16_BIT, bfloat16),
        (["m16n8k8.row.col.tf32"], PTX_TF32, np.float32),
        (["m16n8k32.row.col.s8", "i32", "i32"], PTX_8_BIT, np.int8),
    ],
)
def test_mma(signature, layouts, dtype):
    check_product(mma(*signature), layouts, dtype)


@pytest.mark.parametrize("b", ["e4m3", "e5m2"])
@pytest.mark.parametrize("a", ["e4m3", "e5m2"])
def test_mma_of_8_bit_floats(a, b):
    types = {"e4m3": float8_e4m3fn, "e5m2": float8_e5m2}
    image = mma(f"m16n8k32.row.col.f32.{a}.{b}.f32")
    check_product(image, PTX_8_BIT, types[a], types[b])


@pytest.mark.parametrize(
    ("name", "expected"), [("s8", -(2**31) + 31), ("satfinite.s8", 2**31 - 1)]
)
def test_integer_overflow(name, expected):
    a, b = np.ones((16, 32), np.int8), np.ones((32, 8), np.int8)
    c = np.full((16, 8), 2**31 - 1, np.int32)
    d = multiply(mma(f"m16n8k32.row.col.{name}", "i32", "i32"), PTX_8_BIT, a, b, c)
    assert (d == expected).all()


def test_tf32_ignores_low_bits():
    a = np.full((16, 8), 1 + 2**-10 + 2**-11, np.float32)
    b, c = np.eye(8, dtype=np.float32), np.zeros((16, 8), np.float32)
    assert (
        multiply(mma("m16n8k8.row.col.tf32"), PTX_TF32, a, b, c) == 1 + 2**-10
    ).all()


def test_f16_extremes():
    values = [2**-24, -(2**-15), 2**-14, 65504, np.inf, -np.inf, np.nan, 0.1] * 2
    a = np.diag(np.array(values, np.float16))
    b, c = np.ones((16, 8), np.float16), np.zeros((16, 8), np.float32)
    d = multiply(mma("m16n8k16.row.col.f32.f32", "<2 x half>"), PTX_16_BIT, a, b, c)
    np.testing.assert_array_equal(d[:, 0], a.diagonal().astype(np.float32))


def calculator_layouts(instruction):
    lines = (paths.SHARED / "reference/mfma-gfx942.csv").read_text().splitlines()
    layouts = {operand: [{} for _ in range(64)] for operand in "ABD"}
    for name, operand, *numbers in csv.reader(x for x in lines if x[0] != "#"):
        if name == f"v_mfma_{instruction}":
            lane, element, row, column = map(int, numbers)
            layouts[operand][lane][element] = (row, column)
    return [[[x[i] for i in sorted(x)] for x in lanes] for lanes in layouts.values()]


@pytest.mark.requires("shared")
@pytest.mark.parametrize(
    ("intrinsic", "listed_as", "register", "dtype"),
    [
        ("f32.16x16x4f32", "f32_16x16x4_f32", "float", np.float32),
        ("f32.32x32x2f32", "f32_32x32x2_f32", "float", np.float32),
        ("f32.16x16x16f16", "f32_16x16x16_f16", "<4 x half>", np.float16),
        ("f32.32x32x8f16", "f32_32x32x8_f16", "<4 x half>", np.float16),
        ("f32.16x16x16bf16.1k", "f32_16x16x16_f16", "<4 x i16>", bfloat16),
        ("f32.32x32x8bf16.1k", "f32_32x32x8_f16", "<4 x i16>", bfloat16),
        ("i32.16x16x32.i8", "i32_16x16x32_i8", "i64", np.int8),
        ("i32.32x32x16.i8", "i32_32x32x16_i8", "i64", np.int8),
        ("i32.16x16x16i8", "f32_16x16x16_f16", "i32", np.int8),
        ("i32.32x32x8i8", "f32_32x32x8_f16", "i32", np.int8),
    ],
)
def test_mfma(intrinsic, listed_as, register, dtype):
    check_mfma(intrinsic, calculator_layouts(listed_as), register, dtype)


@pytest.mark.requires("shared")
@pytest.mark.parametrize("shape", ["16x16x32", "32x32x16"])
@pytest.mark.parametrize("names", ["fp8.fp8", "fp8.bf8", "bf8.fp8", "bf8.bf8"])
def test_mfma_of_8_bit_floats(shape, names):
    types = {"fp8": float8_e4m3fnuz, "bf8": float8_e5m2fnuz}
    layouts = calculator_layouts(f"i32_{shape}_i8")
    check_mfma(
        f"f32.{shape}.{names}", layouts, "i64", *map(types.get, names.split("."))
    )


@pytest.mark.requires("shared")
@pytest.mark.parametrize(("side", "depth"), [(16, 8), (32, 4)])
def test_mfma_of_tf32(side, depth):
    a = [[(n % side, n // side * 2 + i) for i in range(2)] for n in range(64)]
    b = [[place[::-1] for place in lane] for lane in a]
    d = calculator_layouts(f"f32_{side}x{side}x{2 * depth}_f16")[2]
    check_mfma(f"f32.{side}x{side}x{depth}.xf32", [a, b, d], "<2 x float>", np.float32)


def check_mfma(intrinsic, layouts, register, dtype, b_dtype=None):
    sums = f"<{len(layouts[2][0])} x {'i32' if dtype == np.int8 else 'float'}>"
    image = matrix_kernel(
        AMD, f"amdgcn.mfma.{intrinsic}", [register, register, sums], sums, ", i32 0" * 3
    )
    check_product(image, layouts, dtype, b_dtype)


@pytest.mark.parametrize("transpose", ["", ".trans"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix(count, transpose):
    result = "i32" if count == 1 else f"{{{', '.join(['i32'] * count)}}}"
    intrinsic = f"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x{count}{transpose}.b16.p3"
    body = f"""
        %rows = addrspacecast ptr addrspace(3) @rows to ptr
        {load("%row", "<8 x i16>")}
        {store("%row", "<8 x i16>", "%rows")}
        {BARRIER[NVIDIA]}
        %reversed = sub i32 31, %tid
        %p = getelementptr <8 x i16>, ptr addrspace(3) @rows, i32 %reversed
        %d = call {result} @{intrinsic}(ptr addrspace(3) %p)
        {store("%d", result)}"""
    shared = "@rows = addrspace(3) global [256 x i16] undef, align 16"
    rows = np.arange(256, dtype=np.int16).reshape(32, 8)
    got = Image(shared + kernel(NVIDIA, body)).run(rows, ((32, count, 2), np.int16))
    for i, matrix in enumerate(rows[::-1].reshape(4, 8, 8)[:count]):
        expected = matrix.T if transpose else matrix
        np.testing.assert_array_equal(got[:, i], expected.reshape(32, 2))


@pytest.mark.parametrize(("count", "transpose"), [(1, ""), (2, ".trans"), (4, "")])
def test_stmatrix(count, transpose):
    intrinsic = f"llvm.nvvm.stmatrix.sync.aligned.m8n8.x{count}{transpose}.b16.p3"
    words = "".join(f"%x{i} = extractelement <4 x i32> %x, i32 {i}\n" for i in range(4))
    body = f"""
        {load("%x", "<4 x i32>")}
        {words}
        %p = getelementptr <8 x i16>, ptr addrspace(3) @rows, i32 %tid
        call void @{intrinsic}(ptr addrspace(3) %p
            {"".join(f", i32 %x{i}" for i in range(count))})
        call void @llvm.nvvm.bar.warp.sync(i32 -1)
        %written = urem i32 %tid, {8 * count}
        %rows = addrspacecast ptr addrspace(3) @rows to ptr
        {load("%row", "<8 x i16>", "%rows", "%written")}
        {store("%row", "<8 x i16>")}"""
    shared = "@rows = addrspace(3) global [256 x i16] undef, align 16"
    lanes = np.arange(256, dtype=np.int16).reshape(32, 4, 2)
    got = Image(shared + kernel(NVIDIA, body)).run(lanes, ((4, 8, 8), np.int16))
    for i in range(count):
        matrix = lanes[:, i].reshape(8, 8)
        np.testing.assert_array_equal(got[i], matrix.T if transpose else matrix)
