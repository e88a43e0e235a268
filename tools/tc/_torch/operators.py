"""The ops that are given to torch-mlir.

It takes many more, but lowers some wrongly without a word. test/pytorch/sweep.py
compares these with PyTorch.
"""

from typing import Any

import torch
from torch.fx import Node

from tc._torch.nodes import is_empty, tensors_in, value_of

aten = torch.ops.aten
CONVERT = torch.ops.prims.convert_element_type.default


def overloads(names: str) -> frozenset[Any]:
    """Of "abs add.Tensor", aten.abs.default and aten.add.Tensor."""
    parts = (name.partition(".") for name in names.split())
    return frozenset(getattr(getattr(aten, x), y or "default") for x, _, y in parts)


ARITHMETIC = overloads(
    """abs acos acosh add.Tensor asin asinh atan atan2 atanh bitwise_and.Tensor
    bitwise_not bitwise_or.Tensor bitwise_xor.Tensor ceil cos cosh div.Tensor erf exp
    expm1 floor gelu log log10 log1p log2 mul.Tensor neg
    pow.Tensor_Scalar pow.Tensor_Tensor relu remainder.Tensor round rsqrt sigmoid sin
    sinh sqrt sub.Tensor tan tanh div.Tensor_mode"""
)
COMPARISONS = overloads("eq.Tensor ge.Tensor gt.Tensor le.Tensor lt.Tensor ne.Tensor")
# These combine elements of their first operand.
REDUCTIONS = overloads(
    """_softmax amax amin avg_pool2d avg_pool3d cumprod cumsum mean.dim prod.dim_int
    sum.dim_IntList"""
)
SELECTIONS = overloads(
    """argmax argmin max.dim max_pool2d_with_indices max_pool3d_with_indices min.dim
    sort topk"""
)
PRODUCTS = overloads("bmm convolution mm")
_OTHERS = overloads(
    """any.dim arange.start_step cat constant_pad_nd embedding expand flip full gather
    index.Tensor index_put logical_and logical_not logical_or logical_xor permute
    scatter.src scatter_add select.int slice.Tensor slice_scatter squeeze.dim unsqueeze
    view where.self"""
)
NATIVE = ARITHMETIC | COMPARISONS | REDUCTIONS | SELECTIONS | PRODUCTS | _OTHERS
NATIVE |= {CONVERT}

_FLOATS = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
_INTEGERS = {torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
_MOST_DIMENSIONS = 8


def why_not_tensor(tensor: torch.Tensor) -> str | None:
    if tensor.dtype not in {torch.bool, *_FLOATS, *_INTEGERS}:
        return f"a tensor is of {tensor.dtype}"
    if tensor.layout != torch.strided or tensor.is_neg():
        return "a tensor is not dense"
    if tensor.device.type not in ("cpu", "cuda"):
        return f"a tensor is on {tensor.device.type}"
    if tensor.ndim > _MOST_DIMENSIONS:
        return f"a tensor has over {_MOST_DIMENSIONS} dimensions"
    return None


def _has_mask(indices: Any) -> bool:
    return any(x.dtype in (torch.bool, torch.uint8) for x in tensors_in(indices))


def _accumulates(node: Node) -> bool:
    if node.target is aten.index_put.default:
        return any(node.args[3:])
    return node.target is aten.scatter_add.default


def _broadcasts_dynamic_extent(node: Node) -> bool:
    """Such as n - 1, when a guard has found that to be 1."""
    operands = tensors_in(value_of(node.args))
    sizes = (n for x in operands for n in x.shape if isinstance(n, torch.SymInt))
    ones = {n.node.expr for n in sizes if n.node.hint == 1}
    return node.target in _BROADCASTING and not ones <= {
        n.node.expr for n in value_of(node).shape if isinstance(n, torch.SymInt)
    }


_BROADCASTING = ARITHMETIC | COMPARISONS
_BROADCASTING |= overloads(
    "expand index.Tensor index_put logical_and logical_or logical_xor where.self"
)
_INDEXING = overloads("index.Tensor index_put")
_ALONG_A_DIMENSION = (
    REDUCTIONS | SELECTIONS | overloads("gather scatter.src scatter_add")
)
MAX_POOLS = overloads("max_pool2d_with_indices max_pool3d_with_indices")


def why_not_native(node: Node) -> str | None:
    if node.target not in NATIVE:
        return f"tc has no form of {node.target}"
    arguments = value_of(node.args)
    for tensor in tensors_in([arguments, value_of(node)]):
        if (
            reason := "a tensor is empty"
            if is_empty(tensor)
            else why_not_tensor(tensor)
        ):
            return reason
    if node.target in _ALONG_A_DIMENSION and not all(
        x.ndim for x in tensors_in(arguments)
    ):
        return "it takes a tensor of no dimensions"
    if node.target in MAX_POOLS and any(x.args[1] == 1 for x in node.users):
        return "its indices are used"
    if node.target in SELECTIONS | PRODUCTS and arguments[0].dtype in (
        torch.bool,
        torch.uint8,
    ):
        return f"it takes {arguments[0].dtype}"
    if _accumulates(node) and arguments[0].dtype == torch.bool:
        return "it adds booleans"
    if _broadcasts_dynamic_extent(node):
        return "it broadcasts a dynamic extent"
    if node.target in _INDEXING and _has_mask(arguments[1]):
        return "it takes a mask"
    return None
