"""What PyTorch's ops promise and torch-mlir's leave out: bounds checks, negative
indices, and the rank of NaN. These rules wrap the model's own ops, and not those that a
decomposition makes."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from tc._torch.decompositions import Rule
from tc._torch.operators import aten, overloads


def _checked(index: Tensor, size: Any, may_be_negative: bool) -> Tensor:
    index = index.long()
    if may_be_negative:
        index = torch.where(index < 0, index + size, index)
    # An embedding is the one way to have torch-mlir assert.
    is_outside = ((index < 0) | (index >= size)).long()
    return index + aten.embedding(index.new_zeros(1, 1), is_outside)[..., 0]


def _with_indices(op: Any, x: Tensor, indices: Any, *rest: Any) -> Any:
    if any(at is not None and at.dtype in (torch.bool, torch.uint8) for at in indices):
        return NotImplemented
    pairs = zip(indices, x.shape, strict=False)
    return op(
        x, [at if at is None else _checked(at, n, True) for at, n in pairs], *rest
    )


def _along(
    op: Any, x: Tensor, dim: int, index: Tensor, *rest: Any, **named: Any
) -> Any:
    size, is_fill = x.shape[dim] if x.ndim else 1, op.overloadpacket is aten.index_fill
    # A negative dimension crashes torch-mlir's scatter_add.
    return op(x, dim % max(x.ndim, 1), _checked(index, size, is_fill), *rest, **named)


def _nan_as(x: Tensor, number: float) -> Tensor:
    return x.masked_fill(x.isnan(), number) if x.is_floating_point() else x


def _argmax(x: Tensor, *rest: Any) -> Tensor:
    return _nan_as(x, math.inf).argmax(*rest)


def _argmin(x: Tensor, *rest: Any) -> Tensor:
    return _nan_as(x, -math.inf).argmin(*rest)


def _sort(x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> Any:
    """tc's sort is stable, and puts NaN last."""
    if not (descending and x.is_floating_point()):
        return aten.sort.default(x, dim, descending)
    at = aten.sort.default(_nan_as(x, math.inf), dim, True)[1]
    return x.gather(dim, at), at


def _top(x: Tensor, count: Any, dim: int = -1, largest: bool = True, *_: Any) -> Any:
    if not (largest and x.is_floating_point()):
        return x.topk(count, dim, largest)
    at = _nan_as(x, math.inf).topk(count, dim)[1]
    return x.gather(dim, at), at


_ALONG = overloads(
    """index_add index_copy index_fill.int_Scalar index_fill.int_Tensor index_select
    scatter.src scatter.value scatter_add"""
)
CHECKS: dict[Any, Rule] = {
    **{op: functools.partial(_along, op) for op in _ALONG},
    **{
        op: functools.partial(_with_indices, op)
        for op in overloads("index.Tensor index_put")
    },
    aten.argmax.default: _argmax,
    aten.argmin.default: _argmin,
    aten.max.dim: lambda x, *rest: (x.amax(*rest), _argmax(x, *rest)),
    aten.min.dim: lambda x, *rest: (x.amin(*rest), _argmin(x, *rest)),
    aten.sort.default: _sort,
    aten.sort.stable: _sort,
    aten.topk.default: _top,
}
