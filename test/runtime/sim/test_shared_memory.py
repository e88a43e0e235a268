"""Barriers and asynchronous copies: right results, and a report when one is missing."""

import numpy as np
import pytest

from tctest.simulator import (
    AMD,
    BARRIER,
    NVIDIA,
    DriverError,
    Image,
    kernel,
    load,
    store,
)

TILE = "@tile = addrspace(3) global [256 x i32] undef, align 16"
GENERIC_TILE = "%tile = addrspacecast ptr addrspace(3) @tile to ptr"


def with_tile(body, arch=NVIDIA):
    return Image(TILE + kernel(arch, f"{GENERIC_TILE}\n{body}"), arch)


def double_buffered(arch, missing=None):
    """Sums n rows of 128, each thread the column opposite to the one it stages."""
    barrier = {x: "" if x == missing else BARRIER[arch] for x in ("first", "loop")}
    body = f"""
        {load("%head", "i32")}
        {store("%head", "i32", "%tile")}
        {barrier["first"]}
        %opposite = sub i32 127, %tid
        %rows = trunc i64 %n to i32
        br label %loop
      loop:
        %row = phi i32 [1, %entry], [%next_row, %loop]
        %sum = phi i32 [0, %entry], [%next_sum, %loop]
        %start = mul i32 %row, 128
        %global = add i32 %start, %tid
        %filling = and i32 %global, 255
        {load("%ahead", "i32", index="%global")}
        {store("%ahead", "i32", "%tile", "%filling")}
        %behind = add i32 %start, %opposite
        %wrapped = and i32 %behind, 255
        %draining = xor i32 %wrapped, 128
        {load("%x", "i32", "%tile", "%draining")}
        %next_sum = add i32 %sum, %x
        {barrier["loop"]}
        %next_row = add i32 %row, 1
        %more = icmp ule i32 %next_row, %rows
        br i1 %more, label %loop, label %done
      done:
        {store("%next_sum", "i32")}"""
    rows = np.arange(6 * 128, dtype=np.int32).reshape(6, 128)
    sums = with_tile(body, arch).run(rows, (128, np.int32), n=5, block=(128, 1, 1))
    np.testing.assert_array_equal(sums, rows[:5].sum(0)[::-1])


@pytest.mark.parametrize("arch", [NVIDIA, AMD])
def test_double_buffering_needs_each_barrier(arch):
    double_buffered(arch)
    for missing in ("first", "loop"):
        with pytest.raises(DriverError, match=r"race|unwritten shared memory"):
            double_buffered(arch, missing)


ACCESS = {
    "read": load("%byte", "i8", "%tile", "1"),
    "write": "store i32 %tid, ptr addrspace(3) @tile",
}


@pytest.mark.parametrize(
    ("first", "second"), [("write", "write"), ("write", "read"), ("read", "write")]
)
def test_race_across_a_shuffle(first, second):
    def by(thread, access):
        return f"""
            %is{thread} = icmp eq i32 %tid, {thread}
            br i1 %is{thread}, label %do{thread}, label %after{thread}
          do{thread}:
            {ACCESS[access]}
            br label %after{thread}
          after{thread}:"""

    body = f"""
        {store("%tid", "i32", "%tile")}
        {BARRIER[NVIDIA]}
        {by(9, first)}
        call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 0, i32 1, i32 31)
        {by(2, second)}"""
    report = (
        rf"^shared-memory race in kernel k, block \(0, 0, 0\), thread \(2, 0, 0\): "
        rf"{second} .* 'tile' .* follows a {first} by thread \(9, 0, 0\)"
    )
    with pytest.raises(DriverError, match=report):
        with_tile(body).run()


def test_the_last_reader_may_not_overwrite_what_others_read():
    body = f"""
        {store("%tid", "i32", "%tile")}
        {BARRIER[NVIDIA]}
        {ACCESS["read"]}
        %last = icmp eq i32 %tid, 1
        br i1 %last, label %overwrite, label %done
      overwrite:
        {ACCESS["write"]}
        br label %done
      done:"""
    with pytest.raises(DriverError, match="follows a read by another thread"):
        with_tile(body).run(block=(2, 1, 1))


def test_ldmatrix_does_not_order_memory():
    body = f"""
        %row = getelementptr <4 x i32>, ptr addrspace(3) @tile, i32 %tid
        store <4 x i32> zeroinitializer, ptr addrspace(3) %row
        {BARRIER[NVIDIA]}
        call i32 @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x1.b16.p3(ptr addrspace(3) %row)
        store <4 x i32> zeroinitializer, ptr addrspace(3) %row"""
    with pytest.raises(DriverError, match=r"race.*write of 16 bytes.*follows a read"):
        with_tile(body).run()


def test_neighbouring_bytes_do_not_race():
    body = f"""
        %byte = trunc i32 %tid to i8
        {store("%byte", "i8", "%tile")}
        {load("%own", "i8", "%tile")}
        {BARRIER[NVIDIA]}
        {load("%all", "<32 x i8>", "%tile", "0")}, align 16
        {store("%all", "<32 x i8>", index="0")}"""
    assert with_tile(body).run(out=(32, np.int8)).tolist() == list(range(32))


def test_a_block_does_not_inherit_shared_memory():
    body = f"""
        %writes = icmp ult i32 %bid, 20
        br i1 %writes, label %write, label %read
      write:
        store i16 1, ptr addrspace(3) getelementptr(i8, ptr addrspace(3) @tile, i32 2)
        br label %read
      read:
        store i16 1, ptr addrspace(3) @tile
        {load("%x", "i32", "%tile")}"""
    report = r"^read of unwritten shared memory in kernel k, block \(20, 0, 0\)"
    with pytest.raises(DriverError, match=report):
        with_tile(body).run(grid=(99, 1, 1), block=(1, 1, 1))


COMMIT = "call void @llvm.nvvm.cp.async.commit.group()"
WAIT_ALL = "call void @llvm.nvvm.cp.async.wait.all()"


def wait(groups):
    return f"call void @llvm.nvvm.cp.async.wait.group(i32 {groups})"


def copy_two_groups(synchronization, read_index):
    """Thread i copies 16 bytes to row i; then 4 * i of 16, or none, to row 32 + i."""
    body = f"""
        %source = addrspacecast ptr %in to ptr addrspace(1)
        %from = getelementptr <4 x i32>, ptr addrspace(1) %source, i32 %tid
        %to = getelementptr <4 x i32>, ptr addrspace(3) @tile, i32 %tid
        call void @llvm.nvvm.cp.async.cg.shared.global.16(
            ptr addrspace(3) %to, ptr addrspace(1) %from)
        {COMMIT}
        %some = icmp ule i32 %tid, 4
        %bytes = mul i32 %tid, 4
        %size = select i1 %some, i32 %bytes, i32 0
        %from2 = select i1 %some, ptr addrspace(1) %from, ptr addrspace(1) null
        %to2 = getelementptr <4 x i32>, ptr addrspace(3) %to, i32 32
        call void @llvm.nvvm.cp.async.ca.shared.global.16.s(
            ptr addrspace(3) %to2, ptr addrspace(1) %from2, i32 %size)
        {synchronization}
        %i = xor i32 %tid, {read_index}
        {load("%row", "<4 x i32>", "%tile", "%i")}
        {store("%row", "<4 x i32>")}"""
    return with_tile(body).run(ROWS, (ROWS.shape, np.int32))


ROWS = np.arange(1, 129, dtype=np.int32).reshape(32, 4)
OWN_FIRST, NEIGHBOURS_FIRST, OWN_SECOND = 0, 1, 32


def test_copies_arrive_at_their_wait():
    rows = copy_two_groups(f"{COMMIT}\n{wait(1)}\n{BARRIER[NVIDIA]}", NEIGHBOURS_FIRST)
    np.testing.assert_array_equal(rows, ROWS[np.arange(32) ^ 1])
    expected = np.tril(ROWS, -1) * (np.arange(32) <= 4)[:, None]
    np.testing.assert_array_equal(copy_two_groups(WAIT_ALL, OWN_SECOND), expected)


@pytest.mark.parametrize(
    ("synchronization", "read_index", "report"),
    [
        (BARRIER[NVIDIA], OWN_FIRST, "has waited for its asynchronous copy"),
        (f"{COMMIT}\n{wait(1)}", OWN_SECOND, "has waited for its asynchronous copy"),
        (wait(0), OWN_SECOND, "has waited for its asynchronous copy"),
        (f"{BARRIER[NVIDIA]}\n{WAIT_ALL}", NEIGHBOURS_FIRST, "shared-memory race"),
    ],
    ids=["no wait", "too weak a wait", "no commit", "barrier before wait"],
)
def test_copy_read_too_early(synchronization, read_index, report):
    with pytest.raises(DriverError, match=report):
        copy_two_groups(synchronization, read_index)
