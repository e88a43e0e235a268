"""AMD's buffer resources and loads into LDS."""

import numpy as np
import pytest

from tctest.simulator import AMD, BARRIER, DriverError, Image, kernel, load, store

WORDS = np.arange(1, 257, dtype=np.int32)
BUFFER = "ptr addrspace(8) %buffer"


def with_buffer(code, base="%in", stride=0, flags=0x27000):
    """%buffer has %n bytes, and %offset is 16 times the lane."""
    body = f"""
        %buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(
            ptr {base}, i16 {stride}, i64 %n, i32 {flags})
        %offset = mul i32 %tid, 16
        {code}"""
    tile = "@tile = addrspace(3) global [256 x i32] undef, align 16"
    return Image(tile + kernel(AMD, body), AMD)


def loader(offset="%offset", scalar=0, **resource):
    code = f"""
        %x = call <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load.v4i32(
            {BUFFER}, i32 {offset}, i32 {scalar}, i32 0)
        {store("%x", "<4 x i32>")}"""
    image = with_buffer(code, **resource)
    return lambda size, data=WORDS: image.run(data, (256, np.int32), n=size)


def test_each_dword_is_checked():
    read = loader()
    for size in (0, 40, 1024):
        np.testing.assert_array_equal(read(size), WORDS * (size >= 4 * WORDS))
    with pytest.raises(DriverError, match="may or may not pass its range check"):
        read(42)
    with pytest.raises(DriverError, match=r"^out-of-bounds.*a global buffer of 16"):
        read(2**31, WORDS[:4])
    with pytest.raises(DriverError, match="its size has 32 bits"):
        read(2**32)
    assert not loader("-2147483648")(2**31 - 1).any()


def test_scalar_offset():
    read = loader("4", 32)
    assert (read(52).reshape(64, 4) == WORDS[9:13]).all()
    with pytest.raises(DriverError, match="scalar offset 32"):
        read(48)


@pytest.mark.parametrize(
    ("resource", "report"),
    [({"stride": 4}, "stride 0x4"), ({"flags": 0}, "no data format")],
)
def test_resource_that_is_not_raw(resource, report):
    with pytest.raises(DriverError, match=report):
        loader(**resource)(16)


def test_store_out_of_range_is_dropped():
    code = f"""
        %x = trunc i32 %tid to i16
        call void @llvm.amdgcn.raw.ptr.buffer.store.i16(
            i16 %x, {BUFFER}, i32 %offset, i32 0, i32 0)"""
    got = with_buffer(code, "%out").run(out=((4, 8), np.int16), n=34)
    assert got[:, 0].tolist() == [0, 1, 2, -1]
    assert (got[:, 1:] == -1).all()


def through_lds(synchronization):
    """Two loads in flight; a lane then reads its neighbour's word of the first."""
    code = f"""
        call void @llvm.amdgcn.raw.ptr.buffer.load.lds({BUFFER}, ptr addrspace(3) @tile,
            i32 4, i32 %offset, i32 0, i32 8, i32 0)
        %global = addrspacecast ptr %in to ptr addrspace(1)
        call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %global,
            ptr addrspace(3) @tile, i32 4, i32 512, i32 0)
        {synchronization}
        %first = addrspacecast ptr addrspace(3)
            getelementptr(i8, ptr addrspace(3) @tile, i32 8) to ptr
        %neighbour = xor i32 %tid, 1
        {load("%x", "i32", "%first", "%neighbour")} {store("%x", "i32")}"""
    return with_buffer(code).run(WORDS, (64, np.int32), n=512)


def test_load_into_lds():
    def vmcnt(loads):
        return f"""call void @llvm.amdgcn.s.waitcnt(i32 {0xF70 + loads})
                   call void @llvm.amdgcn.wave.barrier()"""

    expected = (WORDS * (WORDS <= 128))[2::4][np.arange(64) ^ 1]
    for synchronization in (vmcnt(1), BARRIER[AMD]):
        np.testing.assert_array_equal(through_lds(synchronization), expected)
    with pytest.raises(DriverError, match="has waited for its asynchronous copy"):
        through_lds(vmcnt(2))
