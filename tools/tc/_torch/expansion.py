"""Rewrites one op as a small graph of those that torch-mlir is given.

The model's own graph keeps its ops, so that PyTorch runs and messages name those, and
its strides stay eager mode's. Equal ops, as in a model's layers, are traced once.
"""

import functools
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tc._torch import arithmetic, layers  # noqa: F401 - they add to the table
from tc._torch.checks import CHECKS
from tc._torch.decompositions import TABLE
from tc._torch.nodes import is_empty, is_item, is_number, tensors_in, value_of
from tc._torch.operators import (
    CONVERT,
    MAX_POOLS,
    aten,
    overloads,
    why_not_native,
    why_not_tensor,
)
from tc._torch.promotion import promote

# Of a single element, these give that element.
_COMBINING = overloads(
    "amax amin any.dim cumprod cumsum mean.dim prod.dim_int sum.dim_IntList"
)


class Refusal(Exception):
    """Says why tc cannot run an op."""


def operands_of(node: Node) -> list[Node]:
    """One for each input of its expansion."""
    operands: list[Node] = []
    torch.fx.map_arg((node.args, node.kwargs), operands.append)
    return operands


def _used_results(node: Node) -> list[int] | None:
    if isinstance(value_of(node), torch.Tensor):
        return None
    return sorted({x.args[1] for x in node.users})


def signature_of(node: Node) -> str:
    """Equal for ops that compile alike."""

    def describe(operand: Node) -> object:
        x = value_of(operand)
        return (x.shape, x.dtype, x.device) if isinstance(x, torch.Tensor) else [x]

    arguments = torch.fx.map_arg((node.args, node.kwargs), describe)
    return repr((node.target, arguments, _used_results(node)))


def _trace(node: Node) -> Graph:
    used = _used_results(node)

    def run(*operands: Any) -> Any:
        each = iter(operands)
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda _: next(each))
        # Called directly, a rule may leave out the last results.
        rule = CHECKS.get(node.target) or TABLE.get(node.target)
        if node.target in MAX_POOLS and used != [0]:
            rule = functools.partial(layers.max_pool_with_indices, node.target)
        if not rule or (results := rule(*args, **kwargs)) is NotImplemented:
            results = node.target(*args, **kwargs)
        return [results] if used is None else [results[i] for i in used]

    examples = [
        x.new_empty(x.shape) if isinstance(x, torch.Tensor) else x
        for x in value_of(operands_of(node))
    ]
    try:
        with torch._dispatch.python.enable_python_dispatcher(), torch.no_grad():
            return make_fx(run, TABLE)(*examples).graph
    except Exception as error:  # PyTorch's rules refuse in any way, and it has the op.
        raise Refusal(f"it cannot be decomposed: {error!s:.200}") from error


def _simplify(graph: Graph) -> None:
    for node in graph.nodes:
        if node.target is aten.clone.default:
            node.replace_all_uses_with(node.args[0])
        elif node.target in _COMBINING and value_of(node.args[0]).ndim == 0:
            node.target, node.kwargs = CONVERT, {}
            node.args = (node.args[0], value_of(node).dtype)
    graph.eliminate_dead_code()


def _is_alike(x: Any, y: Any) -> bool:
    return (
        isinstance(x, torch.Tensor)
        and (x.dtype, x.ndim) == (y.dtype, y.ndim)
        and all(
            statically_known_true(a == b) for a, b in zip(x.shape, y.shape, strict=True)
        )
    )


def _expand(node: Node) -> Graph:
    if (
        not isinstance(node.target, torch._ops.OpOverload)
        or node.target._schema.is_mutable
    ):
        raise Refusal(f"tc has no form of {node.target}")
    value, used = value_of(node), _used_results(node)
    wanted = [value] if used is None else [value[i] for i in used]
    for tensor in tensors_in([wanted, value_of(operands_of(node))]):
        if reason := why_not_tensor(tensor):
            raise Refusal(reason)
    if any(map(is_empty, tensors_in(wanted))):
        raise Refusal("a tensor is empty")
    graph = _trace(node)
    _simplify(graph)
    if graph.find_nodes(op="call_function", target=aten._local_scalar_dense.default):
        raise Refusal("its decomposition reads a tensor's value")
    for each in graph.nodes:
        is_op = each.op == "call_function" and not (is_item(each) or is_number(each))
        if is_op and (reason := why_not_native(each)):
            raise Refusal(reason)
    if not all(map(_is_alike, value_of(graph.output_node().args[0]), wanted)):
        raise Refusal("its decomposition gives other types")
    promote(graph)
    return graph


class Expansions:
    def __init__(self) -> None:
        self._known: dict[str, Graph | Refusal] = {}
        self.graphs: dict[Node, Graph] = {}

    def add(self, node: Node) -> None:
        """Raises Refusal."""
        signature = signature_of(node)
        if signature not in self._known:
            try:
                self._known[signature] = _expand(node)
            except Refusal as refusal:
                self._known[signature] = refusal
        if isinstance(known := self._known[signature], Refusal):
            raise known
        self.graphs[node] = known

    def results(self, node: Node) -> list[tuple[int | None, Node]]:
        """Each result that is used, with its position if the op has several."""
        positions: Any = _used_results(node) or [None]
        return list(
            zip(positions, self.graphs[node].output_node().args[0], strict=True)
        )
