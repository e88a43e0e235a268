"""Kernels in Gluon, Triton's lower-level language, for what its compiler never picks.

They name a layout and a protocol. Descriptors, addresses and masks are still Triton's.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

STAGES = gl.constexpr(2)


@gluon.jit
def _produce(a, b, ring, slabs, orders: gl.constexpr):
    lhs, rhs, full, empty = ring
    tile_k: gl.constexpr = a.block_shape[0 if orders[0] == "t" else 1]
    shares: gl.constexpr = gl.num_ctas() > 1
    for slab in range(slabs):
        stage, depth = slab % STAGES, slab * tile_k
        mbarrier.wait(empty.index(stage), (slab // STAGES & 1) ^ 1)
        if shares:
            hopper.cluster.barrier()
        landed = full.index(stage)
        mbarrier.expect(landed, a.nbytes_per_cta + b.nbytes_per_cta)
        a_at = [depth, 0] if orders[0] == "t" else [0, depth]
        b_at = [0, depth] if orders[1] == "t" else [depth, 0]
        tma.async_load(a, a_at, landed, lhs.index(stage))
        tma.async_load(b, b_at, landed, rhs.index(stage), multicast=shares)


@gluon.jit
def _consume(
    c, ring, slabs, orders: gl.constexpr, in_registers: gl.constexpr, sums: gl.constexpr
):
    lhs, rhs, full, empty = ring
    total = gl.zeros(c.block_shape, c.dtype, sums)
    for slab in range(slabs):
        stage = slab % STAGES
        mbarrier.wait(full.index(stage), slab // STAGES & 1)
        x, y = lhs.index(stage), rhs.index(stage)
        x = x.permute((1, 0)) if orders[0] == "t" else x
        y = y.permute((1, 0)) if orders[1] == "t" else y
        if in_registers:
            x = x.load(gl.DotOperandLayout(0, sums, 32 // x.dtype.primitive_bitwidth))
        total = hopper.warpgroup_mma(x, y, total)
        mbarrier.arrive(empty.index(stage))
    staged = gl.allocate_shared_memory(c.dtype, c.block_shape, c.layout, total)
    hopper.fence_async_shared()
    tma.async_store(c, [0, 0], staged)
    tma.store_wait(0)


@gluon.jit
def specialized_matmul(
    a, b, c, slabs, orders: gl.constexpr, in_registers: gl.constexpr
):
    """One tile. A producer warp feeds the others, and a cluster's blocks share `b`."""
    lhs = gl.allocate_shared_memory(a.dtype, [STAGES] + a.block_shape, a.layout)
    rhs = gl.allocate_shared_memory(b.dtype, [STAGES] + b.block_shape, b.layout)
    full, empty = mbarrier.allocate_mbarrier(STAGES), mbarrier.allocate_mbarrier(STAGES)
    for stage in gl.static_range(STAGES):
        mbarrier.init(full.index(stage), 1)
        mbarrier.init(empty.index(stage), 1)
    sums: gl.constexpr = gl.NVMMADistributedLayout(
        [3, 0],
        [gl.num_warps(), 1],
        [16, c.block_shape[1], 256 // a.dtype.primitive_bitwidth],
        c.layout.cga_layout,
    )
    ring = (lhs, rhs, full, empty)
    gl.warp_specialize(
        [
            (_consume, (c, ring, slabs, orders, in_registers, sums)),
            (_produce, (a, b, ring, slabs, orders)),
        ],
        worker_num_warps=[1],
        worker_num_regs=[24],
    )
