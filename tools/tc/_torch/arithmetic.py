"""Decompositions of elementwise ops, products and reductions."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from tc._torch.decompositions import TABLE, prims, rewrites, widened
from tc._torch.operators import (
    ARITHMETIC,
    COMPARISONS,
    aten,
    overloads,
)

# Elementwise ops and products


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
    dtype = torch.result_type(x, y)
    if rounding_mode is None:
        return x / y
    if rounding_mode == "trunc":
        return (x / y).trunc() if dtype.is_floating_point else NotImplemented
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


@rewrites("any.dim")
def _any(x: Tensor, *rest: Any) -> Any:
    return x.bool().any(*rest).byte() if x.dtype == torch.uint8 else NotImplemented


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
