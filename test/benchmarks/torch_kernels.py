"""Each kind of kernel in PyTorch: the calls that may be its fastest.

A form takes the operands, and writes into preallocated memory where it can.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from racing import Contender
from tctest import image_kinds as images
from tctest import row_kinds as rows
from tctest.tensors import Array

Calls = list[Callable[[], Any]]
Form = Callable[..., Calls]
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def _plain(function: Any, *constants: object, **options: object) -> Form:
    return lambda *operands: [partial(function, *operands, *constants, **options)]


def _into(function: Any, *constants: object, **options: object) -> Form:
    def form(*operands: Any) -> Calls:
        call = partial(function, *operands, *constants, **options)
        out = call()
        return [partial(call, out=tuple(out) if isinstance(out, tuple) else out)]

    return form


def _permuted(permutation: Sequence[int], x: Any) -> Calls:
    view = x.permute(permutation)
    return [partial(torch.empty(view.shape).copy_, view)]


def _chain(x: Any, y: Any, scale: Any, bias: Any) -> Calls:
    out = torch.empty_like(x)
    return [lambda: torch.addcmul(bias, x, scale, out=out).relu_().add_(y)]


def _argmax(x: Any) -> Calls:
    (both,) = _into(torch.max, 1)(x)
    return [*_into(torch.argmax, 1)(x), lambda: both()[1]]


def _scatter(function: Any, table: Any, at: Any, updates: Any) -> Calls:
    return _into(function, 0, at.flatten().long(), updates)(table)


def _batch_norm(
    x: Any, scale: Any, bias: Any, mean: Any = None, variance: Any = None
) -> Calls:
    affine = {"weight": scale.flatten(), "bias": bias.flatten()}
    return [partial(F.batch_norm, x, mean, variance, training=mean is None, **affine)]


def _pool(function: Any, window: images.Window, x: Any) -> Calls:
    pool = partial(function, stride=window.stride, padding=window.padding)
    blocked = [lambda: pool(x.to_mkldnn(), window.size).to_dense()]
    return [partial(pool, x, window.size), *blocked]


def _convolution(
    conv: images.Convolution, nhwc: bool, x: Any, filters: Any, bias: Any
) -> Calls:
    """Eager, and with weights packed beforehand, as its compilers freeze them."""
    window, groups = conv.window, conv.group_count(len(bias))
    padding, stride, dilation = (
        [n] * 2 for n in (window.padding, window.stride, window.dilation)
    )
    if nhwc:
        x = x.permute(0, 3, 1, 2)
        filters = filters.contiguous(memory_format=torch.channels_last)
    eager = partial(F.conv2d, x, filters, bias, stride, padding, dilation, groups)
    geometry = (padding, stride, dilation, groups)
    if nhwc:
        ops = torch.ops.mkldnn
        packed = ops._reorder_convolution_weight(filters, *geometry, x.shape)
        operands: list[object] = [x, packed, bias, *geometry, "none", [], ""]
        calls = [eager, partial(ops._convolution_pointwise, *operands)]
        return [partial(lambda f: f().permute(images.TO_NHWC), call) for call in calls]
    packed = torch._C._nn.mkldnn_reorder_conv2d_weight(filters.to_mkldnn(), *geometry)
    frozen = partial(torch.mkldnn_convolution, weight=packed, bias=bias.to_mkldnn())
    options = dict(
        zip(["padding", "stride", "dilation", "groups"], geometry, strict=True)
    )
    return [eager, lambda: frozen(x.to_mkldnn(), **options).to_dense()]


_FORMS: dict[str, Form] = {
    **{op: _into(getattr(torch, op)) for op in ("add", "exp", "log", "tanh", "erf")},
    **{op: _into(getattr(torch, op)) for op in ("sin", "cos", "pow")},
    "chain": _chain,
    "gelu": _into(F.gelu),
    "row_sum": _into(torch.sum, 1, True),
    "row_max": _into(torch.amax, 1),
    "column_sum": _into(torch.sum, 0, True),
    "argmax": _argmax,
    **dict.fromkeys(["softmax", "softmax_op"], _into(torch.softmax, 1)),
    "layer_norm": lambda x, *affine: [partial(F.layer_norm, x, x.shape[1:], *affine)],
    "transpose": partial(_permuted, [1, 0]),
    "roll": _plain(torch.roll, rows.ROLL, 1),
    **dict.fromkeys(["concat", "concat_channels"], lambda *x: _into(torch.cat, 1)(x)),
    **dict.fromkeys(["pad", "pad_image"], _plain(F.pad, [rows.PAD] * 4)),
    "sgd": _plain(torch.Tensor.add_, alpha=-rows.LEARNING_RATE),
    "embedding": lambda x, at: _into(torch.index_select, 0, at)(x),
    "gather": lambda x, at: _into(torch.gather, 1, at)(x),
    "scatter_set": partial(_scatter, torch.index_copy),
    "scatter_add": partial(_scatter, torch.index_add),
    "scan": _into(torch.cumsum, 1),
    "sort": _into(torch.sort),
    **dict.fromkeys(["top_k", "top_k_by_sort"], _into(torch.topk, rows.TOP_K)),
    "batch_norm": _batch_norm,
    "batch_norm_training": _batch_norm,
    "group_norm": lambda x, *affine: [
        partial(F.group_norm, x, images.GROUPS, *map(torch.flatten, affine))
    ],
    "global_average_pool": _into(torch.mean, (2, 3), True),
    "to_nhwc": partial(_permuted, images.TO_NHWC),
    "max_pool": partial(_pool, F.max_pool2d, images.MAX_POOL),
    "average_pool": partial(_pool, F.avg_pool2d, images.AVERAGE_POOL),
    "resize_nearest": _plain(F.interpolate, scale_factor=2),
    "resize_bilinear": _plain(F.interpolate, scale_factor=2, mode="bilinear"),
    "local_response_norm": _plain(
        F.local_response_norm, images.LRN_SIZE, images.LRN_ALPHA, images.LRN_BETA
    ),
    **{
        name: partial(_convolution, conv, nhwc)
        for name, (conv, nhwc) in images.CONVOLUTIONS.items()
    },
}


def _read(made: Any) -> list[Array]:
    return [np.asarray(x) for x in (made if isinstance(made, tuple) else [made])]


def set_up(
    kind: str, inputs: Sequence[Array], weights: Sequence[Array], threads: int
) -> Contender:
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # NumPy's arrays have huge pages too.
    # Freed results are used again, so that no call pays for fresh pages.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    torch.set_grad_enabled(False)
    torch.set_num_threads(threads)
    return Contender(_FORMS[kind](*map(torch.tensor, [*inputs, *weights])), _read)
