"""How ops are written with those of `operators`: PyTorch's ways, and some of our own.

`arithmetic` and `layers` add more. They run inside a segment, where tensors are values
and strides mean nothing. One that returns NotImplemented leaves the op as it is.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tc._torch.nodes import is_empty, is_static
from tc._torch.operators import (
    CONVERT,
    NATIVE,
    aten,
    overloads,
)

prims = torch.ops.prims
Rule = Callable[..., Any]

TABLE: dict[Any, Rule] = {
    op: rule
    for op, rule in decomposition_table.items()
    if isinstance(op, torch._ops.OpOverload)
    and op not in NATIVE | {aten.clone.default}
    and not op._schema.is_mutable
}


def rewrites(names: str, *others: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        TABLE.update(dict.fromkeys([*overloads(names), *others], rule))
        return rule

    return register


def widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


# Copies and new tensors


@rewrites("alias detach lift_fresh_copy", prims.view_of.default, prims.clone.default)
def _same(x: Tensor, **options: Any) -> Tensor:
    """Clones stay while tracing, for the views that need their strides."""
    return x.clone(**options)


@rewrites("_to_copy")
def _to_copy(x: Tensor, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    if device not in (None, x.device):
        return NotImplemented
    return x.clone() if dtype in (None, x.dtype) else CONVERT(x, dtype)


@rewrites("copy")
def _copy(old: Tensor, new: Tensor, non_blocking: bool = False) -> Tensor:
    return new.to(old.dtype).expand(old.shape).contiguous()


@rewrites("empty.memory_format empty_permuted empty_strided")
def _empty(
    shape: Any, *_: Any, dtype: Any = None, device: Any = None, **__: Any
) -> Any:
    return torch.full(shape, 0, dtype=dtype or torch.get_default_dtype(), device=device)


@rewrites("scalar_tensor")
def _scalar(value: Any, dtype: Any = None, device: Any = None, **_: Any) -> Tensor:
    return torch.full(
        [], value, dtype=dtype or torch.get_default_dtype(), device=device
    )


@rewrites("full_like fill.Scalar")
def _full_like(x: Tensor, value: Any, dtype: Any = None, **options: Any) -> Tensor:
    device = options.get("device") or x.device
    return torch.full(x.shape, value, dtype=dtype or x.dtype, device=device)


@rewrites("full")
def _full(
    shape: Any, value: Any, dtype: Any = None, device: Any = None, **_: Any
) -> Any:
    if dtype == torch.bool and not isinstance(value, bool):
        return torch.full(shape, value, dtype=torch.float64, device=device).bool()
    if dtype not in (torch.int8, torch.uint8):
        return NotImplemented
    return torch.full(shape, value, dtype=torch.int64, device=device).to(dtype)


@rewrites("arange.start_step")
def _arange(start: Any, end: Any, step: Any = 1, **options: Any) -> Any:
    """Counts in 64 bits, as PyTorch does."""
    is_whole = all(isinstance(x, int | torch.SymInt) for x in (start, end, step))
    dtype = options.get("dtype") or (
        torch.int64 if is_whole else torch.get_default_dtype()
    )
    options["dtype"] = torch.int64
    if is_whole and dtype == torch.int64:
        return NotImplemented
    if is_whole:
        return torch.arange(start, end, step, **options).to(dtype)
    if not dtype.is_floating_point:
        raise NotImplementedError("its bounds are not whole")
    counts = torch.arange(math.ceil((end - start) / step), **options)
    return (counts.double() * step + start).to(dtype)


@rewrites("", prims.iota.default)
def _iota(length: Any, *, start: Any, step: Any, **options: Any) -> Tensor:
    return torch.arange(start, start + length * step, step, **options)


rewrites("fill.Tensor")(_copy)
rewrites("zeros_like empty_like")(lambda x, **options: _full_like(x, 0, **options))
rewrites("ones_like")(lambda x, **options: _full_like(x, 1, **options))


# Movement


@rewrites("_unsafe_view _reshape_alias", prims.reshape.default)
def _view(x: Tensor, shape: Any, *_: Any) -> Tensor:
    return x.contiguous().view(shape)


@rewrites("", prims.broadcast_in_dim.default)
def _broadcast_in_dim(x: Tensor, shape: Any, kept: Sequence[int]) -> Tensor:
    for i in range(len(shape)):
        x = x if i in kept else x.unsqueeze(i)
    return x.expand(shape)


@rewrites("squeeze squeeze.dims", prims.squeeze.default)
def _squeeze(x: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    chosen = range(x.ndim) if dims is None else [i % x.ndim for i in dims if x.ndim]
    for i in sorted(chosen, reverse=True):
        x = x.squeeze(i) if statically_known_true(x.shape[i] == 1) else x
    return x


@rewrites("split_with_sizes unsafe_split_with_sizes")
def _split(x: Tensor, sizes: Sequence[Any], dim: int = 0) -> list[Tensor]:
    return [x.narrow(dim, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


@rewrites("unbind.int")
def _unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, i) for i in range(x.shape[dim])]


@rewrites("cat")
def _cat(parts: Sequence[Tensor], dim: int = 0) -> Any:
    filled = [x for x in parts if not is_empty(x)]
    if not filled or len(filled) == len(parts) > 1:
        return NotImplemented
    dtype = functools.reduce(torch.promote_types, (x.dtype for x in parts))
    return (torch.cat(filled, dim) if filled[1:] else filled[0]).to(dtype)


@rewrites("select_scatter")
def _select_scatter(x: Tensor, part: Tensor, dim: int, index: Any) -> Tensor:
    start = index + x.shape[dim] if index < 0 else index
    return x.slice_scatter(part.to(x.dtype).unsqueeze(dim), dim, start, start + 1)


@rewrites("repeat")
def _repeat(x: Tensor, counts: Sequence[Any]) -> Tensor:
    sizes = [1] * (len(counts) - x.ndim) + list(x.shape)
    pairs = list(zip(counts, sizes, strict=True))
    x = x.reshape([n for size in sizes for n in (1, size)])
    return x.expand([n for pair in pairs for n in pair]).reshape(
        [*map(math.prod, pairs)]
    )


@rewrites("unfold")
def _unfold(x: Tensor, dim: int, size: int, step: int) -> Any:
    if x.ndim == 0:
        return NotImplemented
    dim %= x.ndim
    starts = torch.arange(0, x.shape[dim] - size + 1, step, device=x.device)
    at = starts[:, None] + torch.arange(size, device=x.device)
    return aten.index(x, [None] * dim + [at]).movedim(dim + 1, -1)


@rewrites("diagonal")
def _diagonal(x: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    x = x.movedim((first, second), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    at = torch.arange(torch.sym_min(*x.shape[-2:]), device=x.device)
    return x[..., at, at]


@rewrites("roll")
def _roll(x: Tensor, shifts: Sequence[Any], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return x.flatten().roll(shifts, 0).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.shape[dim]
        x = x.index_select(dim, (torch.arange(size, device=x.device) - shift) % size)
    return x


@rewrites("index.Tensor")
def _index(x: Tensor, indices: Any) -> Any:
    """torch-mlir cannot pair the dynamic extents of indices, so they become one."""
    dims = [i for i, at in enumerate(indices) if at is not None]
    if sum(not is_static(indices[i]) for i in dims) < 2:
        return NotImplemented
    flat: Any = 0
    for i in dims:
        at, size = indices[i].long(), x.shape[i]
        flat = flat * size + torch.where(at < 0, at + size, at)
    # Where the indexed dimensions lie apart, the result has theirs first.
    first = dims[0] if dims[-1] - dims[0] < len(dims) else 0
    places = range(first, first + len(dims))
    merged = x.movedim(dims, [*places]).flatten(first, places[-1])
    return aten.index(merged, [None] * first + [flat])


rewrites("_unsafe_index.Tensor")(aten.index.Tensor)
rewrites("_unsafe_index_put")(aten.index_put.default)


@rewrites("index_put")
def _index_put(x: Tensor, indices: Any, new: Tensor, accumulate: bool = False) -> Any:
    mask = indices[0]
    if indices[1:] or mask is None or mask.dtype != torch.bool or new.ndim:
        return NotImplemented
    mask = mask.reshape([*mask.shape] + [1] * (x.ndim - mask.ndim))
    return torch.where(mask, x + new if accumulate else new, x)


@rewrites("masked_fill.Scalar")
def _masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return torch.where(mask, x.new_full([], value), x)


@rewrites("scatter.value")
def _scatter_value(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    return x.scatter(dim, index, x.new_full(index.shape, value))
