"""Matrix instructions, against NumPy and the vendors' layouts."""

import csv

import numpy as np
import pytest
from ml_dtypes import bfloat16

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


def check_product(image, layouts, dtype):
    (m, k), (_, n) = (np.max(layout, axis=(0, 1)) + 1 for layout in layouts[:2])
    # Integers with few bits keep every sum exact, whatever its order.
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-128, 128, s) for s in [(m, k), (k, n), (m, n)])
    sums = np.int32 if dtype == np.int8 else np.float32
    d = multiply(image, layouts, a.astype(dtype), b.astype(dtype), c.astype(sums))
    np.testing.assert_array_equal(d, a @ b + c)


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
    ],
)
def test_mfma(intrinsic, listed_as, register, dtype):
    layouts = calculator_layouts(listed_as)
    sums = f"<{len(layouts[2][0])} x {'i32' if dtype == np.int8 else 'float'}>"
    image = matrix_kernel(
        AMD, f"amdgcn.mfma.{intrinsic}", [register, register, sums], sums, ", i32 0" * 3
    )
    check_product(image, layouts, dtype)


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
