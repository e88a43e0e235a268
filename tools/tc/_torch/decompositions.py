"""How ops are written with those of `operators`: PyTorch's ways, and some of our own.

They run inside a segment, where tensors are values and strides mean nothing. One that
returns NotImplemented leaves the op as it is.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tc._torch.nodes import is_empty
from tc._torch.operators import (
    ARITHMETIC,
    COMPARISONS,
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


# Arithmetic


def _as_tensor(number: Any, beside: Tensor) -> Tensor:
    if isinstance(number, Tensor):
        return number
    return beside.new_full([], number, dtype=torch.result_type(beside, number))


def _on_tensors(op: Any, *operands: Any) -> Any:
    beside = next(x for x in operands if isinstance(x, Tensor))
    return op(*(_as_tensor(x, beside) for x in operands))


@rewrites("", prims.where.default)
def _where(condition: Tensor, x: Any, y: Any) -> Any:
    x = x if isinstance(y, Tensor) else _as_tensor(x, condition)
    return _on_tensors(functools.partial(aten.where.self, condition), x, y)


for _op in aten.add, aten.sub, aten.mul, aten.div:
    TABLE[_op.Scalar] = _op.Tensor

# PyTorch's rules often end in primitives, which are ATen's ops by other names.
for _op in ARITHMETIC | COMPARISONS | overloads("maximum minimum"):
    if _primitive := getattr(prims, _name := _op.overloadpacket.__name__, None):
        TABLE[_primitive.default] = functools.partial(
            _on_tensors, getattr(torch, _name)
        )
TABLE |= {
    prims.amax.default: torch.amax,
    prims.amin.default: torch.amin,
    prims.cat.default: torch.cat,
    prims.collapse_view.default: torch.flatten,
    prims.div.default: lambda x, y: torch.div(
        x,
        y,
        rounding_mode=None if torch.result_type(x, y).is_floating_point else "trunc",
    ),
    prims.isfinite.default: lambda x: x.abs() < math.inf,
    prims.reciprocal.default: torch.reciprocal,
    prims.rev.default: torch.flip,
    prims.sign.default: torch.sign,
    prims.split_dim.default: lambda x, dim, outer: x.unflatten(dim, (outer, -1)),
    prims.sum.default: lambda x, dims: x.sum(dims, dtype=x.dtype) if dims else x,
    prims.transpose.default: torch.permute,
}


for _name in "eq ge gt le lt ne remainder bitwise_and bitwise_or bitwise_xor".split():  # noqa: SIM905
    _op = getattr(aten, _name)
    TABLE[_op.Scalar] = functools.partial(_on_tensors, _op.Tensor)

rewrites("pow.Scalar")(lambda number, x: _as_tensor(number, x).pow(x))
rewrites("exp2")(lambda x: 2.0**x)
rewrites("reciprocal")(lambda x: _as_tensor(1.0, x) / x)
rewrites("isnan")(lambda x: x != x)
rewrites("floor_divide")(lambda x, y: torch.div(x, y, rounding_mode="floor"))


@rewrites("pow.Tensor_Scalar")
def _power(x: Tensor, exponent: Any) -> Any:
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        return x.sqrt() if exponent > 0 else x.rsqrt()
    if x.is_floating_point():
        return NotImplemented
    if isinstance(exponent, int) and 0 <= exponent <= 8:
        return math.prod([x] * exponent, start=torch.ones_like(x))
    return x ** _as_tensor(exponent, x)


@rewrites("fmod.Scalar fmod.Tensor")
def _fmod(x: Tensor, y: Any) -> Tensor:
    return torch.where(x < 0, x % -abs(y), x % abs(y))


@rewrites("div.Tensor_mode div.Scalar_mode")
def _divide(x: Any, y: Any, rounding_mode: str | None) -> Any:
    """torch-mlir takes the floor of a rounded quotient, even of integers."""
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        return _on_tensors(
            functools.partial(torch.div, rounding_mode=rounding_mode), x, y
        )
    if rounding_mode != "floor":
        return NotImplemented if rounding_mode else x / y
    dtype = torch.result_type(x, y)
    x, y = (widened(each.to(dtype)) for each in (x, y))
    if dtype.is_floating_point:
        rest = x.fmod(y)
        whole = torch.where(y == 0, x / y, ((x - rest) / y).round())
    else:
        whole = torch.div(x, y, rounding_mode="trunc")
        rest = x - whole * y
    is_too_high = ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))
    return torch.where(is_too_high, whole - 1, whole).to(dtype)


@rewrites("trunc")
def _trunc(x: Tensor) -> Tensor:
    return torch.where(x < 0, x.ceil(), x.floor()) if x.is_floating_point() else x


@rewrites("sign")
def _sign(x: Tensor) -> Tensor:
    return ((x > 0).int() - (x < 0).int()).to(x.dtype)


@rewrites("eq.Tensor")
def _equal(x: Tensor, y: Tensor) -> Any:
    """torch-mlir takes NaN for equal to itself, where it sees one value twice."""
    is_exposed = x.is_floating_point() and isinstance(y, Tensor) and x.ndim == y.ndim
    return (x != y).logical_not() if is_exposed else NotImplemented


# torch-mlir's own lose NaN.
rewrites("maximum")(lambda x, y: torch.where((x > y) | (x != x), x, y))
rewrites("minimum")(lambda x, y: torch.where((x < y) | (x != x), x, y))
rewrites("fmax")(lambda x, y: torch.where((x > y) | (y != y), x, y))
rewrites("fmin")(lambda x, y: torch.where((x < y) | (y != y), x, y))


@rewrites("clamp clamp.Tensor")
def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    for op, bound in (torch.maximum, min), (torch.minimum, max):
        if bound is not None:
            x = op(_as_tensor(bound, x), x)
    return x


@rewrites("addmm")
def _addmm(bias: Tensor, x: Tensor, y: Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    product = x @ y if alpha == 1 else x @ y * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


rewrites("mv")(lambda x, y: (x @ y[:, None])[:, 0])
rewrites("dot")(lambda x, y: (x * y).sum(dtype=x.dtype))


# Reductions


def _all_of(x: Tensor, dims: Any = None) -> list[int]:
    return list(dims or range(x.ndim))


rewrites("sum")(lambda x, dtype=None: x.sum(_all_of(x), dtype=dtype))
rewrites("mean")(lambda x, dtype=None: x.mean(_all_of(x), dtype=dtype))
rewrites("prod")(lambda x, dtype=None: x.flatten().prod(0, dtype=dtype))
rewrites("max")(lambda x: x.amax(_all_of(x)))
rewrites("min")(lambda x: x.amin(_all_of(x)))
rewrites("any")(lambda x: x.flatten().any(0))


@rewrites("var_mean.correction")
def _var_mean(
    x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    dims, wide = _all_of(x, dim), widened(x)
    count = math.prod(x.shape[i] for i in dims)
    centered = wide - (mean := wide.mean(dims, keepdim=True))
    squares = (centered * centered).sum(dims, keepdim=keepdim)
    freedom = torch.sym_max(0, count - (1 if correction is None else correction))
    return (squares / freedom).to(x.dtype), mean.reshape(squares.shape).to(x.dtype)


@rewrites("var.correction", prims.var.default)
def _var(*arguments: Any, **options: Any) -> Tensor:
    return _var_mean(*arguments, **options)[0]


@rewrites("_cdist_forward")
def _distances(x: Tensor, y: Tensor, power: float, _: Any) -> Tensor:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), power, -1)
