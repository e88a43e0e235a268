"""Each planted fault gets its report and CUDA's error number."""

import contextlib

import numpy as np
import pytest

from tctest.simulator import (
    AMD,
    BARRIER,
    NVIDIA,
    DriverError,
    Image,
    compile_image,
    create,
    driver,
    kernel,
    load,
    store,
)
from tctest.tools import ToolError

INVALID_VALUE, OUT_OF_MEMORY, INVALID_IMAGE, NOT_FOUND = 1, 2, 200, 500
ILLEGAL_ADDRESS, TIMEOUT, ILLEGAL_INSTRUCTION = 700, 702, 715
MISALIGNED_ADDRESS, LAUNCH_FAILED = 716, 719


@contextlib.contextmanager
def reports(status, text):
    with pytest.raises(DriverError) as caught:
        yield
    assert text in str(caught.value)
    assert caught.value.status == status


@pytest.fixture(scope="module")
def accesses():
    """Kernels that access byte %n of a 64-byte array."""
    arrays = """
        @before = addrspace(3) global [64 x i8] undef, align 16
        @tile = addrspace(3) global [64 x i8] undef, align 16
        @loose = addrspace(3) global [64 x i8] undef, align 4
        @table = constant [64 x i8] zeroinitializer, align 16"""
    bases = {
        "global": "getelementptr i8, ptr %in, i64 0",
        "shared": "addrspacecast ptr addrspace(3) @tile to ptr",
        "underaligned": "addrspacecast ptr addrspace(3) @loose to ptr",
        "private": "alloca [64 x i8], align 16",
        "constant": "getelementptr i8, ptr @table, i64 0",
    }
    for name, base in bases.items():
        body = f"""
            store i8 0, ptr addrspace(3) @before
            %base = {base}
            %p = getelementptr i8, ptr %base, i64 %n
            store <4 x i32> zeroinitializer, ptr %p, align 8"""
        arrays += kernel(NVIDIA, body, name)
    image = Image(arrays)
    return lambda name, n: image.run(np.zeros(8), name=name, n=n, block=(1, 1, 1))


@pytest.mark.parametrize("space", ["global", "shared", "private"])
def test_bounds_and_alignment(accesses, space):
    accesses(space, 48)
    for offset in (-8, 56, 64, 4096):
        with reports(ILLEGAL_ADDRESS, f"write of 16 bytes at offset {offset} of"):
            accesses(space, offset)
    with reports(ILLEGAL_ADDRESS, "unallocated address"):
        accesses(space, -(2**62))
    with reports(MISALIGNED_ADDRESS, "needs an alignment of 8"):
        accesses(space, 4)


def test_an_array_is_no_better_aligned_than_declared(accesses):
    with reports(MISALIGNED_ADDRESS, "'loose' of 64 bytes aligned to 4"):
        accesses("underaligned", 0)


def test_write_to_a_constant(accesses):
    with reports(ILLEGAL_ADDRESS, "of constant array 'table'"):
        accesses("constant", 0)


def test_report_names_the_first_faulty_block():
    body = "%i = add i32 %tid, %bid" + load("%x", "i32", index="%i")
    report = (
        "out-of-bounds access in kernel k, block (9, 0, 0), thread (31, 0, 0): "
        "read of 4 bytes at offset 160 of a global buffer of 160 bytes"
    )
    with reports(ILLEGAL_ADDRESS, report):
        Image(kernel(NVIDIA, body)).run(np.zeros(40, np.int32), grid=(500, 1, 1))


def branch(arch, low, high):
    """Threads below %n run `low`, the others `high`."""
    body = f"""
        %limit = trunc i64 %n to i32
        %is_low = icmp ult i32 %tid, %limit
        br i1 %is_low, label %low, label %high
      low:
        {low}
        ret void
      high:
        {high}"""
    return Image(kernel(arch, body), arch)


@pytest.mark.parametrize("arch", [NVIDIA, AMD])
def test_divergent_barrier(arch):
    for other, text in [("", "has exited"), (BARRIER[arch], "is at another barrier")]:
        image = branch(arch, BARRIER[arch], other)
        image.run(n=128, block=(128, 1, 1))
        for n in (5, 64):
            with reports(ILLEGAL_INSTRUCTION, f"thread ({n}, 0, 0), which {text}"):
                image.run(n=n, block=(128, 1, 1))


SHUFFLE = "call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 {}, i32 0, i32 1, i32 31)"
MFMA = """call <4 x float> @llvm.amdgcn.mfma.f32.16x16x4f32(
    float 1.0, float 1.0, <4 x float> zeroinitializer, i32 0, i32 0, i32 {})"""
WAIT = "wgmma.wait_group.sync.aligned 0;"
SWIZZLE = "call i32 @llvm.amdgcn.ds.swizzle(i32 0, i32 {})"


@pytest.mark.parametrize(
    ("arch", "low", "high", "threads", "text"),
    [
        (NVIDIA, SHUFFLE.format(-1), "", 32, "lane 7, which has exited"),
        (NVIDIA, SHUFFLE.format(-1), BARRIER[NVIDIA], 32, "is waiting elsewhere"),
        (NVIDIA, SHUFFLE.format(3), "", 4, "mask 0x00000003 leaves out"),
        (AMD, SWIZZLE.format(1055), "", 64, "lane 7, which has exited"),
        (AMD, MFMA.format(0), MFMA.format(0), 64, "is waiting elsewhere"),
        (AMD, MFMA.format(0), "", 7, "lane 7, which lies beyond the block"),
    ],
    ids=["exited", "barrier", "mask", "swizzle", "two sites", "partial wave"],
)
def test_divergent_collective(arch, low, high, threads, text):
    with reports(ILLEGAL_INSTRUCTION, text):
        branch(arch, low, high).run(n=7, block=(threads, 1, 1))


def test_trap_and_unreachable():
    image = branch(NVIDIA, "call void @llvm.trap()", "unreachable\nnever:")
    for n in (0, 32):
        with reports(LAUNCH_FAILED, "trap in kernel k"):
            image.run(n=n)


def test_endless_loop(monkeypatch):
    image = Image(kernel(NVIDIA, "br label %spin\nspin:\nbr label %spin\nnever:"))
    monkeypatch.setenv("TC_SIM_TIMEOUT", "0.01")
    with reports(TIMEOUT, "still looping after 0.01 s"):
        image.run()
    monkeypatch.setenv("TC_SIM_TIMEOUT", "soon")
    with reports(INVALID_VALUE, "TC_SIM_TIMEOUT: expected a positive number"):
        image.run()


def test_launch_limits():
    nvidia = Image(
        kernel(NVIDIA, "")
        + kernel(NVIDIA, "", "most", '"nvvm.maxntid"="16,4"')
        + kernel(NVIDIA, "", "exact", '"nvvm.reqntid"="64"')
    )
    amd = Image(
        kernel(AMD, "")
        + kernel(AMD, "", "most", '"amdgpu-flat-work-group-size"="1,256"')
        + kernel(AMD, "", "exact", "!reqd_work_group_size !{i32 64, i32 2, i32 1}"),
        AMD,
    )
    nvidia.run(block=(1024, 1, 1))
    nvidia.run(name="most", block=(64, 1, 1))
    amd.run(name="exact", block=(64, 2, 1))
    for image, launch, text in [
        (nvidia, {"grid": (0, 1, 1)}, "grid size x is 0"),
        (nvidia, {"grid": (1, 65536, 1)}, "grid size y is 65536, expected 1 to 65535"),
        (nvidia, {"block": (1, 1, 65)}, "block size z is 65"),
        (nvidia, {"block": (64, 32, 1)}, "is 2048, expected at most 1024"),
        (nvidia, {"name": "most", "block": (65, 1, 1)}, "expected at most 64"),
        (nvidia, {"name": "exact"}, "is 32, expected the declared 64"),
        (amd, {"grid": (2**26, 1, 1)}, "the thread count along x is 4294967296"),
        (amd, {"name": "most", "block": (320, 1, 1)}, "expected at most 256"),
        (amd, {"name": "exact"}, "block size y is 1, expected the declared 2"),
        (amd, {"shared_bytes": 65537}, "expected at most 65536"),
    ]:
        with reports(INVALID_VALUE, text):
            image.run(**launch)


@pytest.mark.parametrize(
    ("arch", "limit"), [(NVIDIA, 163 << 10), ("sm_86", 99 << 10), ("sm_90a", 227 << 10)]
)
def test_dynamic_shared_memory(arch, limit):
    body = f"""
        %p = getelementptr i8, ptr addrspace(3) @dynamic, i64 %n
        store i32 7, ptr addrspace(3) %p
        %q = getelementptr i8, ptr addrspace(3) @alias, i64 %n
        %y = load i32, ptr addrspace(3) %q
        {store("%y", "i32")}"""
    arrays = """@dynamic = external addrspace(3) global [0 x i8], align 16
                @alias = external addrspace(3) global [0 x i32], align 16"""
    image = Image(arrays + kernel(arch, body), arch)
    launch = {"block": (1, 1, 1), "shared_bytes": limit}
    with reports(INVALID_VALUE, "expected at most 49152"):
        image.run(**launch)
    with reports(INVALID_VALUE, f"leaves it {limit}"):
        driver("FuncSetAttribute", image.function(), 8, limit + 1)
    driver("FuncSetAttribute", image.function(), 8, limit)
    assert image.run(n=limit - 4, **launch) == 7
    with reports(ILLEGAL_ADDRESS, f"offset {limit} of shared array 'dynamic'"):
        image.run(n=limit, **launch)


def test_too_much_static_shared_memory():
    array = "@tile = addrspace(3) global [49153 x i8] undef"
    with reports(INVALID_IMAGE, "49153 bytes of static shared memory; sm_80 allows"):
        Image(array + kernel(NVIDIA, "store i8 0, ptr addrspace(3) @tile"))


@pytest.mark.parametrize(
    ("arch", "body", "name"),
    [
        (NVIDIA, "call i32 @llvm.nvvm.activemask()", "nvvm.activemask"),
        (NVIDIA, 'call void asm sideeffect "exit;", ""()', "assembly 'exit;'"),
        (NVIDIA, f'call void asm "{WAIT} exit;", ""()', "assembly 'wgmma.wait"),
        (NVIDIA, "call void @llvm.amdgcn.s.barrier()", "llvm.amdgcn.s.barrier"),
        (NVIDIA, "call float @__nv_expf(float 1.0)", "__nv_expf"),
        (NVIDIA, "store i32 0, ptr @mutable", "global 'mutable'"),
        (AMD, MFMA.format(1), "llvm.amdgcn.mfma.f32.16x16x4f32"),
    ],
)
def test_what_is_not_modelled_is_named(arch, body, name):
    text = "@mutable = global i32 0\ndeclare float @__nv_expf(float)"
    with pytest.raises(ToolError, match=f"does not model .*{name}.*used in kernel k"):
        compile_image(text + kernel(arch, body), arch)


def test_each_module_runs_its_own_code():
    first, second = (Image(kernel(NVIDIA, f"store i32 {i}, ptr %out")) for i in (1, 2))
    assert (first.run(), second.run()) == (1, 2)
    driver("ModuleUnload", first.module)
    assert Image(kernel(NVIDIA, "store i32 3, ptr %out")).run() == 3
    with reports(NOT_FOUND, "no kernel named other"):
        second.function("other")
    with reports(INVALID_IMAGE, "not an x86-64 shared object"):
        create("ModuleLoadData", b".version 8.0")


def test_memory():
    first, second = create("MemAlloc", 8), create("MemAlloc", 8)
    driver("MemsetD8Async", first, 3, 8, 0)
    driver("MemcpyDtoDAsync", second + 2, first, 4, 0)
    data = np.zeros(8, np.uint8)
    driver("MemcpyDtoHAsync", data.ctypes.data, second, 8, 0)
    assert data.tolist() == [255, 255, 3, 3, 3, 3, 255, 255]
    with reports(INVALID_VALUE, "do not lie within an allocation"):
        driver("MemcpyHtoDAsync", first + 1, data.ctypes.data, 8, 0)
    driver("MemFree", first)
    with reports(INVALID_VALUE, "is not the start of an allocation"):
        driver("MemFree", first)
    with reports(OUT_OF_MEMORY, "out of memory"):
        create("MemAlloc", 2**60)
