"""Questions about a graph's nodes. None adds a guard on a symbolic size."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def value_of(argument: Any) -> Any:
    """With each node replaced by the fake tensor or the number that it gives."""
    return torch.fx.map_arg(argument, lambda node: node.meta.get("val"))


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from tensors_in(each)


def is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))


def is_item(node: Node) -> bool:
    """One of the results of an op that has several."""
    return node.target is operator.getitem


def is_view(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def is_empty(tensor: torch.Tensor) -> bool:
    return any(statically_known_true(x == 0) for x in tensor.shape)


def is_static(tensor: torch.Tensor) -> bool:
    return all(isinstance(x, int) for x in tensor.shape)


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The dimensions by falling stride, where that is likely not row-major order."""
    sizes, strides = (
        [x if isinstance(x, int) else x.node.hint for x in numbers]
        for numbers in (tensor.shape, tensor.stride())
    )
    steps = [x for x, size in zip(strides, sizes, strict=True) if size != 1]
    if not all(strides) or steps == sorted(steps, reverse=True):
        return None
    return sorted(range(tensor.ndim), key=lambda i: -strides[i])


def add_call(graph: torch.fx.Graph, op: Any, *arguments: Any, **keywords: Any) -> Node:
    """A new node, with its value."""
    node = graph.call_function(op, arguments, keywords)
    node.meta["val"] = op(*value_of(arguments), **keywords)
    return node
