"""Dynamic shapes. A size is known by its formula, and not by the node that gave it, so
no tensor has to leave tc only to be measured."""

from collections.abc import Callable, Iterable
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from tc._torch.nodes import SYMBOLIC, add_call, is_number, tensors_in, value_of


def _symbols(numbers: Iterable[Any]) -> set[Any]:
    formulas = (x.node.expr for x in numbers if isinstance(x, SYMBOLIC))
    return {symbol for x in formulas for symbol in x.free_symbols}


def symbols_of(node: Node) -> set[Any]:
    """Those in a number, or in the shapes and strides of tensors."""
    value = value_of(node)
    dense = (x for x in tensors_in(value) if x.layout == torch.strided)
    return _symbols([value, *(n for x in dense for n in (*x.shape, *x.stride()))])


class _Formula:
    """Is evaluated as Dynamo evaluates its guards."""

    def __init__(self, number: Any, symbols: list[Any]) -> None:
        self._type = number.node.pytype
        self._function = sympy.lambdify(
            symbols, number.node.expr, [SYMPY_INTERP], PythonPrinter()
        )

    def evaluate(self, *values: Any) -> Any:
        return self._type(self._function(*values))


class Sizes:
    """Knows the node that first gives each symbol, and adds those that are missing."""

    def __init__(self, graph: Graph) -> None:
        self._sources: dict[Any, Node] = {}
        for node in graph.find_nodes(op="placeholder"):
            if self._is_new(value_of(node)):
                self._sources[value_of(node).node.expr] = node
        for node in list(graph.nodes):
            value = value_of(node)
            if self._is_new(value):
                self._sources[value.node.expr] = node
            for i, size in enumerate(getattr(value, "shape", ())):
                if self._is_new(size):
                    with graph.inserting_after(node):
                        source = add_call(graph, torch.ops.aten.sym_size.int, node, i)
                    self._sources[size.node.expr] = source

    def _is_new(self, value: Any) -> bool:
        if not isinstance(value, SYMBOLIC):
            return False
        return value.node.expr.is_Symbol and value.node.expr not in self._sources

    def are_known(self, node: Node) -> bool:
        return symbols_of(node) <= self._sources.keys()

    def is_derived(self, node: Node) -> bool:
        """Whether it is a number that follows from others."""
        value = value_of(node)
        return (
            node.op == "call_function"
            and is_number(node)
            and self.are_known(node)
            and not (isinstance(value, SYMBOLIC) and node in self.sources(node))
        )

    def sources(self, node: Node) -> list[Node]:
        return [self._sources[x] for x in symbols_of(node) if x in self._sources]

    def compute(self, number: Any, graph: Graph, copy: Callable[[Node], Any]) -> Any:
        """A constant, or a new node in `graph`, into which `copy` takes a source."""
        if not isinstance(number, SYMBOLIC):
            return number
        symbols = [*_symbols([number])]
        sources = tuple(copy(self._sources[x]) for x in symbols)
        if number.node.expr.is_Symbol:
            return sources[0]
        evaluate = _Formula(number, symbols).evaluate
        return graph.call_function(evaluate, sources) if sources else evaluate()
