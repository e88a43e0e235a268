"""Ids, shuffles, math, and the ordinary IR that the rewrite must carry over."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tctest.simulator import AMD, BARRIER, NVIDIA, Image, kernel, load, store


def elementwise(arch, code, type_="i32"):
    """`code` computes %y from %x, this thread's element."""
    body = f"{load('%x', type_)}\n{code}{store('%y', type_)}"
    return Image(kernel(arch, body), arch)


@pytest.mark.parametrize("arch", [NVIDIA, AMD])
def test_ids(arch):
    grid, block = (2, 3, 4), (7, 5, 3)
    if arch == NVIDIA:
        names = ["nvvm.read.ptx.sreg.ctaid", "nvvm.read.ptx.sreg.tid"]
        lane = "%lane = call i32 @llvm.nvvm.read.ptx.sreg.laneid()"
    else:
        names = ["amdgcn.workgroup.id", "amdgcn.workitem.id"]
        lane = """%low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
                  %lane = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)"""
    ids = [f"{name}.{axis}" for name in names for axis in "zyx"]
    body = f"{lane}\n%i0 = add i32 0, 0"
    for i, (name, size) in enumerate(zip(ids, grid[::-1] + block[::-1], strict=True)):
        body += f"""
            %id{i} = call i32 @llvm.{name}()
            %scaled{i} = mul i32 %i{i}, {size}
            %i{i + 1} = add i32 %scaled{i}, %id{i}"""
    image = Image(kernel(arch, body + store("%lane", "i32", index="%i6")), arch)
    lanes = image.run(out=((24, 105), np.int32), grid=grid, block=block)
    assert (lanes == np.arange(105) % image.lanes).all()


def test_sizes():
    names = [f"{x}.{axis}" for x in ("nctaid", "ntid") for axis in "xyz"] + ["warpsize"]
    body = "".join(
        f"\n%v{i} = call i32 @llvm.nvvm.read.ptx.sreg.{name}()"
        + store(f"%v{i}", "i32", index=str(i))
        for i, name in enumerate(names)
    )
    image = Image(kernel(NVIDIA, body))
    sizes = image.run(out=(7, np.int32), grid=(2, 3, 4), block=(5, 6, 7))
    assert sizes.tolist() == [2, 3, 4, 5, 6, 7, 32]


def shfl(mode, distance, clamp):
    return f"nvvm.shfl.sync.{mode}.i32(i32 -1, i32 %x, i32 {distance}, i32 {clamp})"


@pytest.mark.parametrize(
    ("arch", "call", "source"),
    [
        (NVIDIA, shfl("bfly", 5, 31), lambda i: i ^ 5),
        (NVIDIA, shfl("up", 3, 0), lambda i: i - 3 if i >= 3 else i),
        (NVIDIA, shfl("down", 3, 31), lambda i: i + 3 if i < 29 else i),
        (NVIDIA, shfl("idx", 9, 31), lambda i: 9),
        (NVIDIA, shfl("idx", 2, 0x181F), lambda i: i // 8 * 8 + 2),
        (NVIDIA, shfl("down", 1, 0x181F), lambda i: i if i % 8 == 7 else i + 1),
        (AMD, "amdgcn.ds.swizzle(i32 %x, i32 16415)", lambda i: i ^ 16),
        (AMD, "amdgcn.ds.swizzle(i32 %x, i32 56)", lambda i: i // 8 * 8 + 1),
        (AMD, "amdgcn.ds.bpermute(i32 %x, i32 %x)", lambda i: (i * 7 + 1) % 64),
        (AMD, "amdgcn.readlane.i32(i32 %x, i32 40)", lambda i: 40),
        (AMD, "amdgcn.readfirstlane.i32(i32 %x)", lambda i: 0),
    ],
)
def test_shuffle(arch, call, source):
    image = elementwise(arch, f"%y = call i32 @llvm.{call}")
    x = (4 * (7 * np.arange(2 * image.lanes, dtype=np.int32) + 1)).reshape(2, -1)
    y = image.run(x, (x.shape, np.int32), block=(x.size, 1, 1))
    np.testing.assert_array_equal(y, x[:, [source(i) for i in range(image.lanes)]])


def test_shuffle_of_some_lanes_says_which_were_in_range():
    code = """
        %low = icmp ult i32 %tid, 16
        br i1 %low, label %some, label %all
      some:
        %pair = call {i32, i1} @llvm.nvvm.shfl.sync.down.i32p(
            i32 65535, i32 %x, i32 1, i32 15)
        %value = extractvalue {i32, i1} %pair, 0
        %valid = extractvalue {i32, i1} %pair, 1
        %next = select i1 %valid, i32 %value, i32 -5
        br label %all
      all:
        %z = phi i32 [%next, %some], [%x, %entry]
        %y = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %z, i32 16, i32 31)"""
    y = elementwise(NVIDIA, code).run(np.arange(32, dtype=np.int32), (32, np.int32))
    assert y.tolist() == [*range(16, 32), *range(1, 16), -5]


def test_readfirstlane_in_a_branch_takes_the_first_active_lane():
    code = """
        call void @llvm.amdgcn.sched.barrier(i32 0)
        call void @llvm.amdgcn.s.setprio(i16 1)
        %high = icmp uge i32 %tid, 10
        br i1 %high, label %some, label %all
      some:
        %first = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %x)
        br label %all
      all:
        %y = phi i32 [%first, %some], [%x, %entry]"""
    y = elementwise(AMD, code).run(np.arange(64, dtype=np.int32), (64, np.int32))
    np.testing.assert_array_equal(y, np.minimum(np.arange(64), 10))


def flushed(function):
    def flush(x):
        return np.where(np.abs(x) < 2.0**-126, x * 0, x)

    return lambda x: flush(function(flush(x)))


MATH = {
    NVIDIA: {
        "exp2.f32": np.exp2,
        "nvvm.ex2.approx.f32": np.exp2,
        "nvvm.ex2.approx.ftz.f32": flushed(np.exp2),
        "nvvm.lg2.approx.f": np.log2,
        "nvvm.lg2.approx.ftz.f": flushed(np.log2),
        "nvvm.sqrt.rn.f": np.sqrt,
        "nvvm.sqrt.approx.ftz.f": flushed(np.sqrt),
        "nvvm.rsqrt.approx.ftz.f": flushed(lambda x: 1 / np.sqrt(x)),
        "nvvm.rcp.approx.ftz.f": flushed(np.reciprocal),
        "nvvm.div.full, float 3.0": lambda x: x / 3,
        "nvvm.fma.rn.f, float 0.5, float 3.0": lambda x: x / 2 + 3,
    },
    AMD: {
        "log.f32": np.log,
        "amdgcn.exp2.f32": flushed(np.exp2),
        "amdgcn.log.f32": flushed(np.log2),
        "amdgcn.sqrt.f32": flushed(np.sqrt),
        "amdgcn.rsq.f32": flushed(lambda x: 1 / np.sqrt(x)),
        "amdgcn.rcp.f32": flushed(np.reciprocal),
    },
}


@pytest.mark.parametrize("arch", MATH)
def test_math(arch):
    text = ""
    for i, call in enumerate(MATH[arch]):
        name, comma, rest = call.partition(",")
        code = f"\n%y = call float @llvm.{name}(float %x{comma}{rest})"
        text += kernel(arch, load("%x", "float") + code + store("%y", "float"), f"k{i}")
    image = Image(text, arch)
    x = np.float32([0, 0.3, 1, 2.5, 77, -4, -130, 3 * 2.0**-140, 2.0**127, np.inf])
    for i, (call, reference) in enumerate(MATH[arch].items()):
        y = image.run(x, (x.size, np.float32), name=f"k{i}", block=(x.size, 1, 1))
        with np.errstate(all="ignore"):
            expected = reference(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(y, expected, rtol=2**-23, err_msg=call)


def test_rounding_to_tf32_breaks_ties_away_from_zero():
    code = """%bits = call i32 @llvm.nvvm.f2tf32.rna(float %x)
              %y = bitcast i32 %bits to float"""
    x = np.float32([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, np.inf, np.nan])
    y = elementwise(NVIDIA, code, "float").run(x, (5, np.float32), block=(5, 1, 1))
    np.testing.assert_array_equal(y, [1 + 2**-10, -1 - 2**-10, 1, np.inf, np.nan])


@pytest.mark.parametrize(
    ("type_", "dtype"), [("half", np.float16), ("bfloat", bfloat16)]
)
def test_narrow_float_arithmetic(type_, dtype):
    x = np.append(np.linspace(-3, 3, 31), 2.0**-65).astype(dtype)
    y = elementwise(NVIDIA, f"%y = fmul {type_} %x, %x", type_).run(x, (32, dtype))
    np.testing.assert_array_equal(y.view(np.uint16), (x * x).view(np.uint16))


def test_undefined_division_does_not_trap():
    code = """%q = sdiv i32 -2147483648, %x
              %r = urem i32 7, %x
              %y = add i32 %q, %r"""
    x = np.int32([0, -1, 4])
    y = elementwise(NVIDIA, code).run(x, (3, np.int32), block=(3, 1, 1))
    assert y[2] == -(2**29) + 3


def test_private_arrays_constants_and_helpers():
    text = """
        @squares = addrspace(4) constant [4 x i32] [i32 0, i32 1, i32 4, i32 9]
        define i32 @id() noinline {
          %id = call i32 @llvm.amdgcn.workitem.id.x()
          ret i32 %id
        }"""
    body = f"""
        %array = alloca [6 x i32], align 4, addrspace(5)
        call void @llvm.memset.p5.i64(ptr addrspace(5) %array, i8 0, i64 24, i1 false)
        call void @llvm.memcpy.p5.p4.i32(
            ptr addrspace(5) %array, ptr addrspace(4) @squares, i32 16, i1 false)
        %id = call i32 @id()
        store i32 %id, ptr addrspace(5) %array
        {BARRIER[AMD]}
        %i = urem i32 %tid, 6
        %p = getelementptr i32, ptr addrspace(5) %array, i32 %i
        %y = load i32, ptr addrspace(5) %p
        {store("%y", "i32")}"""
    y = Image(text + kernel(AMD, body), AMD).run(out=(64, np.int32))
    assert y.tolist() == [[i, 1, 4, 9, 0, 0][i % 6] for i in range(64)]


def test_masked_lanes_touch_nothing():
    body = """
        %mask = call <4 x i1> @llvm.get.active.lane.mask.v4i1.i64(i64 0, i64 %n)
        %x = call <4 x float> @llvm.masked.load.v4f32.p0(
            ptr align 4 %in, <4 x i1> %mask, <4 x float> zeroinitializer)
        call void @llvm.masked.store.v4f32.p0(
            <4 x float> %x, ptr align 4 %out, <4 x i1> %mask)"""
    y = Image(kernel(NVIDIA, body)).run(np.float32([5, 6, 7]), (4, np.float32), n=3)
    np.testing.assert_array_equal(y, [5, 6, 7, np.nan])


def test_atomics_do_not_race():
    body = f"""
        %first = icmp eq i32 %tid, 0
        br i1 %first, label %clear, label %count
      clear:
        store i32 0, ptr addrspace(3) @count
        br label %count
      count:
        {BARRIER[AMD]}
        atomicrmw add ptr addrspace(3) @count, i32 1 syncscope("workgroup") monotonic
        {BARRIER[AMD]}
        %total = load i32, ptr addrspace(3) @count
        atomicrmw add ptr %out, i32 %total syncscope("agent") monotonic"""
    image = Image("@count = addrspace(3) global i32 undef" + kernel(AMD, body), AMD)
    poison = -1
    assert image.run(grid=(50, 1, 1)) == poison + 50 * 64 * 64
