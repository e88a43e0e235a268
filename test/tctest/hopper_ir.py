"""Hopper's instructions as LLVM IR, for hand-written kernels in the simulator."""

from collections.abc import Sequence

import numpy as np

from tctest.simulator import driver, fresh
from tctest.tensors import Array

SHARED = """
    @tile = addrspace(3) global [40960 x i8] undef, align 1024
    @barriers = addrspace(3) global [8 x i64] undef, align 8"""
MAP = 'ptr byval([128 x i8]) align 64 "nvvm.grid_constant" %map'
UINT16, FLOAT32, TFLOAT32 = 1, 7, 11


def nvvm(call: str, result: str = "void") -> str:
    return f"\ncall {result} @llvm.nvvm.{call}\n"


SYNC = nvvm("barrier.cta.sync.aligned.all(i32 0)")
SYNC_WARP = nvvm("bar.warp.sync(i32 -1)")
SYNC_CLUSTER = nvvm("barrier.cluster.arrive()") + nvvm("barrier.cluster.wait()")
PROXY_FENCE = nvvm("fence.proxy.async.shared_cta()")


def tile(offset: int = 0) -> str:
    return f"ptr addrspace(3) getelementptr(i8, ptr addrspace(3) @tile, i32 {offset})"


def barrier(index: int = 0) -> str:
    first = "ptr addrspace(3) @barriers"
    return f"ptr addrspace(3) getelementptr(i64, {first}, i32 {index})"


def init(count: int, at: str = barrier()) -> str:
    return nvvm(f"mbarrier.init.shared({at}, i32 {count})")


def arrive(at: str = barrier(), count: int = 1) -> str:
    return nvvm(f"mbarrier.arrive.scope.cta.space.cta({at}, i32 {count})", "i64")


def expect(size: int, at: str = barrier()) -> str:
    return nvvm(
        f"mbarrier.arrive.expect.tx.scope.cta.space.cta({at}, i32 {size})", "i64"
    )


def wait(parity: int | str = 0, at: str = barrier()) -> str:
    """The loop that MLIR's nvvm.mbarrier.try_wait.parity prints."""
    text = """{ .reg .pred P1; LAB_WAIT:
        mbarrier.try_wait.parity.shared.b64 P1, [$0], $1, $2;
        @P1 bra.uni DONE; bra.uni LAB_WAIT; DONE: }"""
    return f'\ncall void asm sideeffect "{text}", "r,r,r"({at}, i32 {parity}, i32 9)\n'


def spin(parity: int | str = 0, at: str = barrier()) -> str:
    name = fresh("spin")
    return f"""
        br label %{name}
      {name}:
        %{name}.done = call i1 @llvm.nvvm.mbarrier.try.wait.parity.scope.cta.space.cta(
            {at}, i32 {parity})
        br i1 %{name}.done, label %{name}.end, label %{name}
      {name}.end:
    """


def tensor_load(origin: Sequence[int], to: str = tile(), mask: int = 0) -> str:
    return nvvm(
        f"""cp.async.bulk.tensor.g2s.tile.{len(origin)}d(
        ptr addrspace(7) addrspacecast({to} to ptr addrspace(7)), {barrier()},
        ptr %map, {"".join(f"i32 {x}, " for x in origin)}
        i16 {mask}, i64 0, i1 {int(mask != 0)}, i1 false, i32 0)"""
    )


def tensor_store(origin: Sequence[int]) -> str:
    coordinates = "".join(f"i32 {x}, " for x in origin)
    return nvvm(
        f"cp.async.bulk.tensor.s2g.tile.{len(origin)}d("
        f"{tile()}, ptr %map, {coordinates} i64 0, i1 false)"
    )


def tensor_map(
    address: int,
    extents: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    *,
    steps: Sequence[int] = (1,) * 5,
    type_: int = UINT16,
    swizzle: int = 0,
    fill: int = 0,
    misalignment: int = 0,
) -> Array:
    """Takes cuTensorMapEncodeTiled's numbers."""
    room = np.zeros(256, np.uint8)
    start = -room.ctypes.data % 64 + misalignment
    arrays = [np.array(x, np.uint64) for x in (extents, [*strides, 0])]
    arrays += [np.array(x, np.uint32) for x in (box, steps)]
    driver(
        "TensorMapEncodeTiled",
        *(room.ctypes.data + start, type_, len(extents), address),
        *(x.ctypes.data for x in arrays),
        *(0, swizzle, 0, fill),
    )
    return room[start : start + 128]


def swizzled(data: Array, span: int) -> Array:
    """The manual's picture: line i of 128 bytes has each chunk j at j ^ i."""
    chunks = np.ascontiguousarray(data).reshape(-1).view(np.uint8).reshape(-1, 16)
    number = np.arange(len(chunks))
    moved: Array = chunks[number ^ (number // 8 % max(span // 16, 1))]
    return moved.reshape(-1).view(data.dtype)


def copy_bytes(to: str, source: str, size: int) -> str:
    """Between "ptr %in", "ptr %out" and places in shared memory."""
    spaces = ".".join("p3" if "addrspace" in x else "p0" for x in (to, source))
    return f"\ncall void @llvm.memcpy.{spaces}.i32({to}, {source}, i32 {size}, i1 0)\n"
