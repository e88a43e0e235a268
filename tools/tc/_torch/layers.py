"""Decompositions of the ops that are whole layers."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from tc._torch.decompositions import TABLE, rewrites, widened
from tc._torch.operators import MAX_POOLS, aten, overloads

# A longer recurrence takes longer to compile than it is worth.
_MOST_STEPS = 64
_LSTM_MODE = 2
_MASK_OF_KEYS = 1


@rewrites("_native_batch_norm_legit_no_training")
def _batch_norm(*arguments: Any) -> Any:
    *tensors, momentum, epsilon = arguments
    rule = decomposition_table[aten._native_batch_norm_legit.default]
    return rule(*tensors, False, momentum, epsilon)


def _rank_of_pool(op: Any) -> int:
    return int(op._schema.arguments[1].N)


def _spelled_out(arguments: Sequence[Any], rank: int) -> list[Any]:
    """One number may stand for all dimensions, but torch-mlir would read past it."""
    return [
        [*x] * rank if isinstance(x, list | tuple) and len(x) == 1 else x
        for x in arguments
    ]


def _is_spelled_out(arguments: Sequence[Any], rank: int) -> bool:
    return all(len(x) == rank for x in arguments if isinstance(x, list | tuple))


@rewrites("convolution")
def _convolution(x: Tensor, *rest: Any) -> Any:
    rank = x.ndim - 2
    if _is_spelled_out(rest, rank):
        return NotImplemented
    return aten.convolution.default(x, *_spelled_out(rest, rank))


def _pool(op: Any, x: Tensor, kernel: Any, stride: Any = (), *rest: Any) -> Any:
    rank = _rank_of_pool(op)
    if not _is_spelled_out([kernel, stride, *rest], rank):
        return op(x, *_spelled_out([kernel, stride or kernel, *rest], rank))
    if x.ndim == rank + 2:
        return NotImplemented
    batch = op(x[None], kernel, stride, *rest)
    return [y[0] for y in batch] if op in MAX_POOLS else batch[0]


for _op in MAX_POOLS | overloads("avg_pool2d avg_pool3d"):
    TABLE[_op] = functools.partial(_pool, _op)


def max_pool_with_indices(
    op: Any,
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """Each index is the least of those in its window that hold the maximum."""
    largest = op(x, kernel, stride, padding, dilation, ceil_mode)[0]
    rank = _rank_of_pool(op)
    count = functools.partial(torch.arange, device=x.device)
    flat: Any = 0
    is_inside: Any = True
    for i in range(rank):
        width, step, margin, gap = (
            each[i % len(each)]
            for each in (kernel, stride or kernel, padding, dilation)
        )
        size, starts = x.shape[i - rank], count(largest.shape[i - rank]) * step - margin
        # The result's dimensions, and then the window's.
        at = starts.view(-1, *[1] * (2 * rank - i - 1))
        at = at + count(width).view(-1, *[1] * (rank - i - 1)) * gap
        flat, is_inside = flat * size + at, (at >= 0) & (at < size) & is_inside
    planes = x.flatten(-rank)
    windows = aten.index(planes, [None] * (x.ndim - rank) + [flat * is_inside])
    is_largest = (windows == largest[..., *[None] * rank]) | windows.isnan()
    found = torch.where(is_inside & is_largest, flat, torch.iinfo(torch.int64).max)
    return largest, found.amin([*range(-rank, 0)])


def _normalized(x: Tensor, last: int, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Over so many of the last dimensions; then the mean, and the factor."""
    dims, wide = [*range(x.ndim - last, x.ndim)], widened(x)
    centered = wide - (mean := wide.mean(dims, keepdim=True))
    factor = ((centered * centered).mean(dims, keepdim=True) + epsilon).rsqrt()
    return centered * factor, mean, factor


def _scaled(x: Tensor, scale: Any, bias: Any) -> Tensor:
    x = x if scale is None else x * scale
    return x if bias is None else x + bias


@rewrites("native_layer_norm")
def _layer_norm(x: Tensor, shape: Any, scale: Any, bias: Any, epsilon: float) -> Any:
    y, mean, factor = _normalized(x, len(shape), epsilon)
    return _scaled(y, scale, bias).to(x.dtype), mean, factor


@rewrites("native_group_norm")
def _group_norm(x: Tensor, scale: Any, bias: Any, *sizes_and_epsilon: Any) -> Any:
    batch, channels, pixels, groups, epsilon = sizes_and_epsilon
    grouped = x.reshape(batch, groups, channels // groups, pixels)
    y, mean, factor = _normalized(grouped, 2, epsilon)
    shape = [channels] + [1] * (x.ndim - 2)
    affine = (each if each is None else each.view(shape) for each in (scale, bias))
    return (
        _scaled(y.view(x.shape), *affine).to(x.dtype),
        mean.flatten(1),
        factor.flatten(1),
    )


def _attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Any, is_causal: bool, scale: Any
) -> tuple[Tensor, Tensor]:
    """The result, and the log of each row's total."""
    q, k, v = map(widened, (query, key, value))
    if not statically_known_true(q.shape[-3] == k.shape[-3]):
        k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        rows, columns = (torch.arange(n, device=q.device) for n in scores.shape[-2:])
        scores = scores.masked_fill(rows[:, None] < columns, -math.inf)
    if mask is not None:
        scores = scores + mask
    softmax = torch.softmax if mask is None else aten._safe_softmax
    totals = scores.logsumexp(-1)
    totals = totals.masked_fill(totals == -math.inf, 0)
    return (softmax(scores, -1) @ v).to(query.dtype), totals


@rewrites("_scaled_dot_product_flash_attention_for_cpu")
def _cpu_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float = 0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    return (
        NotImplemented if dropout else _attention(q, k, v, attn_mask, is_causal, scale)
    )


@rewrites("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def _gpu_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, _: bool, *rest: Any, scale: Any = None
) -> Any:
    """Only the first result. The others are for the backward pass."""
    result = _cpu_attention(q, k, v, *rest[:2], attn_mask=mask, scale=scale)
    return result if result is NotImplemented else result[:1]


@rewrites("_scaled_dot_product_flash_attention")
def _flash_attention(
    q: Tensor, k: Tensor, v: Tensor, *rest: Any, scale: Any = None
) -> Any:
    return _gpu_attention(q, k, v, None, False, *rest, scale=scale)


@rewrites("_native_multi_head_attention")
def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Any = None,
    gives_weights: bool = True,
    averages_weights: bool = True,
    mask_kind: int | None = None,
) -> tuple[Tensor, Tensor]:
    parts = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = (
        widened(functional.linear(*x)).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x in parts
    )
    scores = q @ k.mT * (width // heads) ** -0.5
    if mask is not None:
        is_of_keys = mask.ndim == 2 and mask_kind == _MASK_OF_KEYS
        mask = mask[:, None, None] if is_of_keys else mask
        scores = scores.masked_fill(mask.bool(), -math.inf)
    weights = scores.softmax(-1)
    mixed = (weights @ v).to(query.dtype).transpose(1, 2).flatten(2)
    weights = weights.mean(1) if averages_weights else weights
    return functional.linear(mixed, out_weight, out_bias), weights.to(query.dtype)


@rewrites("_transformer_encoder_layer_fwd")
def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    attention, (uses_gelu, norms_first, epsilon) = rest[:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_kind = (*rest[15:], None, None)[:2]

    def attend(y: Tensor) -> Tensor:
        options = (*attention, mask, False, False, mask_kind)
        return _multi_head_attention(y, y, y, width, heads, *options)[0]

    def feed_forward(y: Tensor) -> Tensor:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(y, *up)), *down)

    for block, (scale, bias) in zip((attend, feed_forward), norms, strict=True):
        if norms_first:
            x = x + block(functional.layer_norm(x, [width], scale, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], scale, bias, epsilon)
    return x


@rewrites("mkldnn_rnn_layer")
def _lstm_layer(x: Tensor, in_weight: Tensor, state_weight: Tensor, *rest: Any) -> Any:
    in_bias, state_bias, hidden, cell, is_reversed, lengths, mode = rest[:7]
    steps, has_biases = x.shape[0], rest[9]
    if (
        mode != _LSTM_MODE
        or lengths
        or not isinstance(steps, int)
        or steps > _MOST_STEPS
    ):
        raise NotImplementedError(f"it is not an LSTM of up to {_MOST_STEPS} steps")
    inputs = functional.linear(
        x, in_weight, in_bias + state_bias if has_biases else None
    )
    shape, outputs = hidden.shape, {}
    for step in range(steps)[:: -1 if is_reversed else 1]:
        enter, keep, new, show = (inputs[step] + hidden @ state_weight.T).chunk(4, -1)
        cell = keep.sigmoid() * cell + enter.sigmoid() * new.tanh()
        hidden = show.sigmoid() * cell.tanh()
        outputs[step] = hidden.view(shape[-2:])
    return torch.stack([outputs[i] for i in range(steps)]), hidden, cell
