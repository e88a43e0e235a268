"""Kernels in Triton's language, written the way its users write them."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _tile_of(task, m, n, tile_m: tl.constexpr, tile_n: tl.constexpr):
    """Walks down bands of 8 tiles, so that neighbours share operands in L2."""
    per_band = 8 * tl.cdiv(n, tile_n)
    top = task // per_band * 8
    height = min(tl.cdiv(m, tile_m) - top, 8)
    within = task % per_band
    return (top + within % height) * tile_m, within // height * tile_n


@triton.jit
def _zero_sums(element, rows: tl.constexpr, columns: tl.constexpr):
    return tl.zeros((rows, columns), tl.int32 if element.is_int() else tl.float32)


@triton.jit
def _finish(sums, bias, columns, n):
    if bias is not None:
        sums += tl.load(bias + columns, columns < n)[None, :].to(tl.float32)
        sums = 0.5 * sums * (1 + tl.erf(sums * 0.7071067811865476))
    return sums


@triton.jit
def matmul(
    a,
    b,
    c,
    bias,
    m,
    n,
    k,
    a_row,
    a_column,
    b_row,
    b_column,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    whole_slabs: tl.constexpr,
    precision: tl.constexpr,
):
    """c = a @ b, or gelu(a @ b + bias). The four after `k` are strides."""
    tl.assume(a_row > 0)
    tl.assume(a_column > 0)
    tl.assume(b_row > 0)
    tl.assume(b_column > 0)
    top, left = _tile_of(tl.program_id(0), m, n, tile_m, tile_n)
    tl.assume(top >= 0)
    tl.assume(left >= 0)
    rows, columns = top + tl.arange(0, tile_m), left + tl.arange(0, tile_n)
    depths = tl.arange(0, tile_k)
    lhs = a + ((rows % m)[:, None] * a_row + depths[None, :] * a_column)
    rhs = b + (depths[:, None] * b_row + (columns % n)[None, :] * b_column)
    sums = _zero_sums(a.dtype.element_ty, tile_m, tile_n)
    for slab in range(tl.cdiv(k, tile_k)):
        if whole_slabs:
            x, y = tl.load(lhs), tl.load(rhs)
        else:
            inside = depths < k - slab * tile_k
            x = tl.load(lhs, inside[None, :], 0.0)
            y = tl.load(rhs, inside[:, None], 0.0)
        sums = tl.dot(x, y, sums, input_precision=precision, out_dtype=sums.dtype)
        lhs += tile_k * a_column
        rhs += tile_k * b_row
    sums = _finish(sums, bias, columns, n)
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(c + (rows[:, None] * n + columns[None, :]), sums, inside)


@triton.jit
def tma_matmul(
    a,
    b,
    c,
    bias,
    m,
    n,
    k,
    tile_k: tl.constexpr,
    a_transposed: tl.constexpr,
    b_transposed: tl.constexpr,
):
    """The same on tensor descriptors, in a persistent grid."""
    tile_m: tl.constexpr = c.block_shape[0]
    tile_n: tl.constexpr = c.block_shape[1]
    tasks = tl.cdiv(m, tile_m) * tl.cdiv(n, tile_n)
    for task in range(tl.program_id(0), tasks, tl.num_programs(0)):
        top, left = _tile_of(task, m, n, tile_m, tile_n)
        sums = _zero_sums(a.dtype, tile_m, tile_n)
        for slab in range(tl.cdiv(k, tile_k)):
            depth = slab * tile_k
            x = a.load([depth, top]).T if a_transposed else a.load([top, depth])
            y = b.load([left, depth]).T if b_transposed else b.load([depth, left])
            sums = tl.dot(x, y, sums, out_dtype=sums.dtype)
        sums = _finish(sums, bias, left + tl.arange(0, tile_n), n)
        c.store([top, left], sums.to(c.dtype))


@triton.jit
def _load_rows(x, first, count: tl.constexpr, depth: tl.constexpr, tma: tl.constexpr):
    if tma:
        rows = x.load([first, 0])
    else:
        offsets = tl.arange(0, count)[:, None] * depth + tl.arange(0, depth)[None, :]
        rows = tl.load(x + first * depth + offsets)
    return rows


@triton.jit
def _attend(
    state,
    queries,
    k,
    v,
    top,
    start,
    end,
    scale,
    tile_k: tl.constexpr,
    masked: tl.constexpr,
    tma: tl.constexpr,
):
    """Online softmax over the keys from `start` to `end`, counted over all heads."""
    out, peaks, totals = state
    depth: tl.constexpr = queries.shape[1]
    for first in range(start, end, tile_k):
        scores = tl.dot(queries, _load_rows(k, first, tile_k, depth, tma).T)
        if masked:
            rows = top + tl.arange(0, queries.shape[0])
            seen = rows[:, None] >= first + tl.arange(0, tile_k)[None, :]
            scores = tl.where(seen, scores, -float("inf"))
        raised = tl.maximum(peaks, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - raised[:, None])
        decay = tl.exp2(peaks - raised)
        totals = totals * decay + tl.sum(weights, 1)
        values = _load_rows(v, first, tile_k, depth, tma)
        out = tl.dot(weights.to(values.dtype), values, out * decay[:, None])
        peaks = raised
    return out, peaks, totals


@triton.jit
def attention(
    q,
    k,
    v,
    o,
    length,
    scale,
    depth: tl.constexpr,
    tile_m: tl.constexpr,
    tile_k: tl.constexpr,
    causal: tl.constexpr,
    tma: tl.constexpr,
):
    """Flash attention on (heads * length, depth) matrices. Tiles divide `length`."""
    head = tl.program_id(1) * length
    top = head + tl.program_id(0) * tile_m
    tl.assume(head >= 0)
    tl.assume(top >= 0)
    queries = _load_rows(q, top, tile_m, depth, tma)
    scale *= LOG2_E
    state = (
        tl.zeros((tile_m, depth), tl.float32),
        tl.full((tile_m,), -float("inf"), tl.float32),
        tl.zeros((tile_m,), tl.float32),
    )
    end = top if causal else head + length
    state = _attend(state, queries, k, v, top, head, end, scale, tile_k, False, tma)
    if causal:
        end = top + tile_m
        state = _attend(state, queries, k, v, top, top, end, scale, tile_k, True, tma)
    out = (state[0] / state[2][:, None]).to(queries.dtype)
    if tma:
        o.store([top, 0], out)
    else:
        rows = top + tl.arange(0, tile_m)
        tl.store(o + (rows[:, None] * depth + tl.arange(0, depth)[None, :]), out)


@triton.jit
def convolution(
    image,
    filters,
    out,
    pixel_count,
    height: tl.constexpr,
    width: tl.constexpr,
    channels: tl.constexpr,
    filter_count: tl.constexpr,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
):
    """3x3, padded by 1, NHWC and FHWC: an implicit GEMM. `tile_k` divides channels."""
    top, left = _tile_of(tl.program_id(0), pixel_count, filter_count, tile_m, tile_n)
    tl.assume(top >= 0)
    tl.assume(left >= 0)
    pixels, columns = top + tl.arange(0, tile_m), left + tl.arange(0, tile_n)
    y, x = pixels // width % height, pixels % width
    depths = tl.arange(0, tile_k)
    lhs = (pixels % pixel_count)[:, None] * channels + depths[None, :]
    rhs = depths[:, None] + (columns % filter_count)[None, :] * (9 * channels)
    sums = tl.zeros((tile_m, tile_n), tl.float32)
    slabs_per_tap: tl.constexpr = channels // tile_k
    for slab in range(9 * slabs_per_tap):
        tap = slab // slabs_per_tap
        dy, dx = tap // 3 - 1, tap % 3 - 1
        inside = (y + dy >= 0) & (y + dy < height) & (x + dx >= 0) & (x + dx < width)
        shift = (dy * width + dx) * channels + slab % slabs_per_tap * tile_k
        patch = tl.load(image + (lhs + shift), inside[:, None], 0.0)
        sums = tl.dot(patch, tl.load(filters + slab * tile_k + rhs), sums)
    inside = (pixels < pixel_count)[:, None] & (columns < filter_count)[None, :]
    tl.store(out + (pixels[:, None] * filter_count + columns[None, :]), sums, inside)


@triton.jit
def tma_convolution(image, filters, out):
    """A block for each patch of pixels. The padding is what TMA fills in."""
    rows: tl.constexpr = image.block_shape[1]
    columns: tl.constexpr = image.block_shape[2]
    channels: tl.constexpr = image.block_shape[3]
    n, y, x = tl.program_id(0), tl.program_id(1) * rows, tl.program_id(2) * columns
    sums = tl.zeros((rows * columns, channels), tl.float32)
    for tap in range(9):
        patch = image.load([n, y + tap // 3 - 1, x + tap % 3 - 1, 0])
        weights = filters.load([0, tap // 3, tap % 3, 0]).reshape(channels, channels)
        sums = tl.dot(patch.reshape(rows * columns, channels), weights.T, sums)
    out.store([n, y, x, 0], sums.to(out.dtype).reshape(1, rows, columns, channels))


@triton.jit
def softmax(x, y, n, tile: tl.constexpr):
    columns = tl.arange(0, tile)
    places = tl.program_id(0) * n + columns
    row = tl.load(x + places, columns < n, -float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + places, powers / tl.sum(powers), columns < n)


@triton.jit
def layer_norm(x, gain, bias, y, n, tile: tl.constexpr):
    columns = tl.arange(0, tile)
    inside = columns < n
    places = tl.program_id(0) * n + columns
    row = tl.load(x + places, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / n, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    scaled = normal * tl.load(gain + columns, inside) + tl.load(bias + columns, inside)
    tl.store(y + places, scaled, inside)


@triton.jit
def transpose(x, y, m, n, tile: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    inside = (rows < m) & (columns < n)
    tl.store(
        y + (columns * m + rows), tl.load(x + (rows * n + columns), inside), inside
    )
