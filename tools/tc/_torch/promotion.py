"""Spells out the type that PyTorch computes each op in. torch-mlir would round a scalar
to the tensor's type, and forget that bytes are unsigned."""

from typing import Any

import torch
from torch.fx import Graph, Node

from tc._torch.nodes import add_call, is_number, value_of
from tc._torch.operators import (
    ARITHMETIC,
    COMPARISONS,
    CONVERT,
    REDUCTIONS,
    aten,
    overloads,
)

_WIDER_INTEGER = dict.fromkeys([torch.bool, torch.uint8, torch.int8], torch.int32)
_WIDER = _WIDER_INTEGER | {torch.float16: torch.float32, torch.bfloat16: torch.float32}
# torch-mlir has a form of these for a number on the right.
_WITH_NUMBER = overloads(
    "add.Tensor div.Tensor mul.Tensor pow.Tensor_Scalar sub.Tensor"
)
_BITWISE = overloads(
    "bitwise_and.Tensor bitwise_not bitwise_or.Tensor bitwise_xor.Tensor"
)


def _converted(user: Node, operand: Any, dtype: torch.dtype) -> Node:
    if not isinstance(operand, Node) or is_number(operand):
        device = value_of(user).device
        wide = _WIDER_INTEGER.get(dtype, dtype)
        op = aten.full.default
        operand = add_call(user.graph, op, [], operand, dtype=wide, device=device)
    if value_of(operand).dtype == dtype:
        return operand
    return add_call(user.graph, CONVERT, operand, dtype)


def _compute_in(node: Node, positions: range, dtype: torch.dtype) -> None:
    graph, result = node.graph, value_of(node)
    with graph.inserting_before(node):
        for i in positions:
            is_tensor = isinstance(value_of(node.args[i]), torch.Tensor)
            if is_tensor or i == 0 or node.target not in _WITH_NUMBER:
                node.update_arg(i, _converted(node, node.args[i], dtype))
    node.kwargs = {k: x for k, x in node.kwargs.items() if k != "dtype"}
    if node.target in COMPARISONS or dtype == result.dtype:
        return
    node.meta["val"] = result.to(dtype)
    with graph.inserting_after(node):
        narrowed = add_call(graph, CONVERT, node, result.dtype)
    node.replace_all_uses_with(narrowed, lambda user: user is not narrowed)


def promote(graph: Graph) -> None:
    for node in list(graph.nodes):
        operands, result = range(len(node.args)), value_of(node)
        if node.target in COMPARISONS:
            common = torch.result_type(*value_of(node.args))
            with graph.inserting_before(node):
                node.args = tuple(_converted(node, x, common) for x in node.args)
            _compute_in(node, operands, _WIDER_INTEGER.get(common, common))
        elif node.target in _BITWISE:
            _compute_in(node, operands, result.dtype)
        elif node.target in ARITHMETIC:
            _compute_in(node, operands, _WIDER.get(result.dtype, result.dtype))
        elif node.target in REDUCTIONS:
            _compute_in(node, range(1), _WIDER.get(result.dtype, result.dtype))
        elif node.target is aten.where.self:
            _compute_in(node, range(1, 3), result.dtype)
        elif node.target is aten.cat.default:
            with graph.inserting_before(node):
                parts = [_converted(node, x, result.dtype) for x in node.args[0]]
            node.update_arg(0, parts)
