"""Votes, DPP moves, byte permutations and conversions, against the manuals' examples
and ml_dtypes."""

import functools

import numpy as np
import pytest
from ml_dtypes import (
    bfloat16,
    finfo,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
)

from tctest.simulator import AMD, NVIDIA, Image, kernel, load, store

OLD = 99


def dpp(control, rows=15, banks=15, zero=0):
    operands = f"i32 {control}, i32 {rows}, i32 {banks}, i1 {zero}"
    return f"i32 @llvm.amdgcn.update.dpp.i32(i32 {OLD}, i32 %tid, {operands})"


def swizzle(pattern):
    return f"i32 @llvm.amdgcn.ds.swizzle(i32 %tid, i32 {pattern})"


def perm(selectors):
    return f"i32 @llvm.amdgcn.perm(i32 u0xF7665544, i32 u0x33229100, i32 u{selectors})"


def vote(mode, condition, type_="i1"):
    return f"{type_} @llvm.nvvm.vote.{mode}.sync(i32 -1, i1 {condition})"


# What lane i gets. %odd holds in odd lanes.
CALLS = {
    AMD: [
        (dpp(0b00_01_10_11), lambda i: i ^ 3),
        (dpp(0x103), lambda i: i + 3 if i % 16 < 13 else OLD),
        (dpp(0x113, zero=1), lambda i: i - 3 if i % 16 >= 3 else 0),
        (dpp(0x123), lambda i: i - 3 if i % 16 >= 3 else i + 13),
        (dpp(0x130), lambda i: i + 1 if i < 63 else OLD),
        (dpp(0x134), lambda i: (i + 1) % 64),
        (dpp(0x138), lambda i: i - 1 if i else OLD),
        (dpp(0x13C), lambda i: (i - 1) % 64),
        (dpp(0x140), lambda i: i // 16 * 16 + 15 - i % 16),
        (
            dpp(0x141, banks=2),
            lambda i: i // 8 * 8 + 7 - i % 8 if i % 16 // 4 == 1 else OLD,
        ),
        (dpp(0x142, rows=10), lambda i: [OLD, 15, OLD, 47][i // 16]),
        (dpp(0x143, rows=12), lambda i: 31 if i >= 32 else OLD),
        (dpp(0x155), lambda i: i // 16 * 16 + 5),
        (swizzle(0x8000 + 0b10_11_00_01), lambda i: i ^ 1),
        (swizzle(0xC020), lambda i: i // 32 * 32 + (i + 1) % 32),
        (swizzle(0xC420), lambda i: i // 32 * 32 + (i - 1) % 32),
        (swizzle(0xE000), lambda i: i // 32 * 32 + int(f"{i % 32:05b}"[::-1], 2)),
        (perm("0x07040301"), lambda i: 0xF7443391),
        (perm("0x0D0C0908"), lambda i: 0xFF0000FF),
        ("i64 @llvm.amdgcn.ballot.i64(i1 %odd)", lambda i: 0xAAAAAAAAAAAAAAAA),
    ],
    NVIDIA: [
        (vote("ballot", "%odd", "i32"), lambda i: 0xAAAAAAAA),
        (vote("any", "%odd"), lambda i: 1),
        (vote("any", "false"), lambda i: 0),
        (vote("all", "%odd"), lambda i: 0),
        (vote("all", "true"), lambda i: 1),
        (vote("uni", "%odd"), lambda i: 0),
        (vote("uni", "false"), lambda i: 1),
        (
            "i32 @llvm.nvvm.prmt(i32 u0x33229100, i32 u0xF7665544, i32 u0x7941)",
            lambda i: 0xF7FF4491,
        ),
    ],
}


@pytest.mark.parametrize("arch", CALLS)
def test_calls(arch):
    body = "%odd = trunc i32 %tid to i1"
    for n, (call, _) in enumerate(CALLS[arch]):
        type_ = call.split()[0]
        body += f"""
            %x{n} = call {call}
            %y{n} = {"bitcast" if type_ == "i64" else "zext"} {type_} %x{n} to i64
            %row{n} = getelementptr [64 x i64], ptr %out, i32 {n}
            {store(f"%y{n}", "i64", f"%row{n}")}"""
    image = Image(kernel(arch, body), arch)
    rows = image.run(out=((len(CALLS[arch]), 64), np.uint64))[:, : image.lanes]
    for row, (call, result) in zip(rows, CALLS[arch], strict=True):
        assert row.tolist() == [result(i) for i in range(image.lanes)], call


def test_one_lane_is_elected():
    body = f"""
        %election = call {{i32, i1}} @llvm.nvvm.elect.sync(i32 -1)
        {store("%election", "{i32, i1}")}"""
    got = Image(kernel(NVIDIA, body)).run(out=((64, 8), np.uint8), block=(64, 1, 1))
    assert np.flatnonzero(got[:, 4] & 1).tolist() == [got[0, 0], 32 + got[32, 0]]


def apply(arch, code, types, data, result):
    """`code` makes %y from %x, in a block for each row of `data`."""
    body = load("%x", types[0], index="%bid") + f"\n{code}"
    image = Image(kernel(arch, body + store("%y", types[1], index="%bid")), arch)
    out = ((len(data), result[0]), result[1])
    return image.run(data, out, grid=(len(data), 1, 1), block=(1, 1, 1))


def all_bytes(dtype):
    return np.arange(256, dtype=np.uint8).view(dtype)


def hard_pairs(dtype):
    """Each value of an 8-bit type, the ties between them, and what is too large."""
    values = np.sort(all_bytes(dtype).astype(np.float32))
    finite = values[np.isfinite(values)]
    ties = (finite[1:] + finite[:-1]) / 2
    extremes = [np.inf, -np.inf, np.nan, 1e9, -1e-9, -0.0, 1.03 * finite[-1]]
    all_ = np.concatenate([finite, ties, 1.001 * ties, extremes], dtype=np.float32)
    return np.stack([all_, all_[::-1]], 1)


def assert_same(got, expected):
    got, expected = (x.astype(np.float32) for x in (got, expected))
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(got)].all()


SPLIT = """%low = extractelement <2 x float> %x, i32 0
           %high = extractelement <2 x float> %x, i32 1
           """


@pytest.mark.parametrize(
    ("name", "dtype"), [("e4m3", float8_e4m3fn), ("e5m2", float8_e5m2)]
)
def test_nvidia_8_bit_floats(name, dtype):
    run = functools.partial(apply, NVIDIA)
    pairs, largest = hard_pairs(dtype), float(finfo(dtype).max)
    code = f"%y = call i16 @llvm.nvvm.ff.to.{name}x2.rn(float %high, float %low)"
    got = run(SPLIT + code, ["<2 x float>", "i16"], pairs, (2, dtype))
    assert_same(got, pairs.clip(-largest, largest).astype(dtype))

    halves = pairs.clip(-65504, 65504).astype(np.float16)
    code = f"%y = call i16 @llvm.nvvm.f16x2.to.{name}x2.rn(<2 x half> %x)"
    got = run(code, ["<2 x half>", "i16"], halves, (2, dtype))
    assert_same(got, halves.clip(-largest, largest).astype(dtype))

    narrow = all_bytes(dtype).reshape(-1, 2)
    code = f"%y = call <2 x half> @llvm.nvvm.{name}x2.to.f16x2.rn(i16 %x)"
    assert_same(run(code, ["i16", "<2 x half>"], narrow, (2, np.float16)), narrow)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("name", "type_", "dtype"),
    [("f16", "half", np.float16), ("bf16", "bfloat", bfloat16)],
)
def test_packed_halves(name, type_, dtype):
    pairs = hard_pairs(float8_e5m2)
    code = f"%y = call <2 x {type_}> @llvm.nvvm.ff2{name}x2.rn(float %high, float %low)"
    got = apply(
        NVIDIA, SPLIT + code, ["<2 x float>", f"<2 x {type_}>"], pairs, (2, dtype)
    )
    assert_same(got, pairs.astype(dtype))


@pytest.mark.parametrize(
    ("name", "dtype"), [("fp8", float8_e4m3fnuz), ("bf8", float8_e5m2fnuz)]
)
def test_amd_8_bit_floats(name, dtype):
    pairs = hard_pairs(dtype)
    pack = f"call i32 @llvm.amdgcn.cvt.pk.{name}.f32"
    code = f"""%half = {pack}(float %low, float %high, i32 -1, i1 false)
               %y = {pack}(float %high, float %low, i32 %half, i1 true)"""
    got = apply(AMD, SPLIT + code, ["<2 x float>", "i32"], pairs, (4, dtype))
    assert_same(got, pairs[:, [0, 1, 1, 0]].astype(dtype))

    narrow = all_bytes(dtype).reshape(-1, 4)
    code = f"""
        %pair = call <2 x float> @llvm.amdgcn.cvt.pk.f32.{name}(i32 %x, i1 true)
        %first = call float @llvm.amdgcn.cvt.f32.{name}(i32 %x, i32 0)
        %second = call float @llvm.amdgcn.cvt.f32.{name}(i32 %x, i32 1)
        %two = shufflevector <2 x float> %pair, <2 x float> poison,
            <4 x i32> <i32 0, i32 0, i32 0, i32 1>
        %three = insertelement <4 x float> %two, float %first, i32 0
        %y = insertelement <4 x float> %three, float %second, i32 1"""
    assert_same(
        apply(AMD, code, ["i32", "<4 x float>"], narrow, (4, np.float32)), narrow
    )


def test_median():
    code = "%y = call float @llvm.amdgcn.fmed3.f32(float %x, float 2.0, float -1.0)"
    x = np.array([-3, 1, 3, np.nan], np.float32)
    assert apply(AMD, code, ["float"] * 2, x, (1, np.float32))[:, 0].tolist() == [
        -1,
        1,
        2,
        -1,
    ]
