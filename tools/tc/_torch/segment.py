"""Compiles some of a graph's ops as one tc program."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

import tc
from tc._torch.expansion import operands_of
from tc._torch.nodes import (
    SYMBOLIC,
    add_call,
    is_item,
    is_number,
    is_static,
    memory_order,
    value_of,
)
from tc._torch.operators import aten
from tc._torch.options import Options
from tc._torch.partition import Partition, Stage
from tc_export.entry import Entry
from tc_export.lowering import ExportError, Lowered
from tc_export.weights import Parameter

FAILURES = (ExportError, tc.CompileError)
_dump_numbers = itertools.count()


@dataclasses.dataclass(frozen=True)
class Compiled:
    module: bytes
    arguments: list[Any]  # as in Segment.inputs
    weights: list[Node]  # each is named by its position
    updated_count: int  # of the first arguments


class Segment:
    """Its tensors are row-major once they are permuted by their `memory_order`.

    `inputs` has a node for each tensor, and a symbolic value for each number.
    """

    def __init__(self, partition: Partition, stage: Stage) -> None:
        self.inputs: list[Any] = []
        self._partition = partition
        self._graph = Graph()
        self._copies: dict[object, Any] = {}  # by a node, or by an op and a position
        self._extents: dict[Any, tuple[Node, int]] = {}  # by formula
        self._members = set(stage.nodes)
        self._updated = [copy.args[0] for copy in stage.updates]
        for node in self._updated:
            self._tensor(node)
        for node in stage.nodes:
            self._inline(node)
        pairs = [(x, x) for x in stage.results] + [x.args[:2] for x in stage.updates]
        self._graph.output(tuple(self._result(*pair) for pair in pairs))

    def _placeholder(self, source: Any, value: Any) -> Node:
        first = next((x for x in self._graph.nodes if x.op != "placeholder"), None)
        with self._graph.inserting_before(first or self._graph._root):
            node = self._graph.placeholder(f"input{len(self.inputs)}")
        node.meta["val"] = value
        self.inputs.append(source)
        return node

    def _note_extents(self, node: Node) -> None:
        for i, extent in enumerate(getattr(value_of(node), "shape", ())):
            if isinstance(extent, torch.SymInt):
                self._extents.setdefault(extent.node.expr, (node, i))

    def _tensor(self, node: Node) -> Node:
        if is_item(node) and node.args[0] in self._members:
            return self._copies[node.args]
        if node not in self._copies:
            value = value_of(node)
            order = memory_order(value)
            copy = self._placeholder(node, value.permute(order) if order else value)
            if order:
                inverse = sorted(range(value.ndim), key=order.__getitem__)
                copy = add_call(self._graph, aten.permute.default, copy, inverse)
            self._note_extents(copy)
            self._copies[node] = copy
        return self._copies[node]

    def _result(self, place: Node, node: Node) -> Node:
        copy, order = self._tensor(node), memory_order(value_of(place))
        return (
            add_call(self._graph, aten.permute.default, copy, order) if order else copy
        )

    def _follows_from_extents(self, formula: Any) -> bool:
        if formula.is_Integer or formula in self._extents:
            return True
        is_simple = formula.is_Add or formula.is_Mul
        return is_simple and all(map(self._follows_from_extents, formula.args))

    def _from_extents(self, formula: Any) -> Any:
        if formula.is_Integer:
            return int(formula)
        if formula in self._extents:
            return add_call(self._graph, aten.sym_size.int, *self._extents[formula])
        op = operator.add if formula.is_Add else operator.mul
        combine = functools.partial(add_call, self._graph, op)
        return functools.reduce(combine, map(self._from_extents, formula.args))

    def _number(self, value: Any) -> Any:
        """tc sees which extents agree only if they come from the tensors."""
        if not isinstance(value, SYMBOLIC):
            return value
        formula = value.node.expr
        if not formula.free_symbols:
            return value.node.pytype(formula)
        if isinstance(value, torch.SymInt) and self._follows_from_extents(formula):
            return self._from_extents(formula)
        if (key := (formula, type(value))) not in self._copies:
            self._copies[key] = self._placeholder(value, value)
        return self._copies[key]

    def _inline(self, node: Node) -> None:
        expansion = self._partition.expansions.graphs[node]
        inputs = expansion.find_nodes(op="placeholder")
        copies = {
            inner: self._tensor(outer)
            for inner, outer in zip(inputs, operands_of(node), strict=True)
            if not is_number(outer) and not all(map(is_number, inner.users))
        }

        def copy_of(inner: Node) -> Any:
            return self._number(value_of(inner)) if is_number(inner) else copies[inner]

        for inner in expansion.nodes:
            if inner.op == "call_function" and not is_number(inner):
                copy = copies[inner] = self._graph.node_copy(inner, copy_of)
                copy.meta = {"val": value_of(inner), "stack_trace": node.stack_trace}
                self._note_extents(copy)
        for i, result in self._partition.expansions.results(node):
            self._copies[node if i is None else (node, i)] = copies[result]

    def compile(self, weights: Collection[Node], options: Options) -> Compiled:
        """Raises one of FAILURES."""
        lowered = Lowered(
            GraphModule({}, self._graph), with_locations=True, is_strict=True
        )
        entry, signature = Entry(), lowered.signature
        held: list[Node] = []
        arguments, operands = [], []
        for source, kind in zip(self.inputs, signature.inputs, strict=True):
            value = value_of(source)
            if isinstance(source, Node) and source in weights and is_static(value):
                operands.append(entry.load(Parameter(str(len(held)), kind, value)))
                held.append(source)
            else:
                operands.append(
                    entry.argument(kind, len(operands) < len(self._updated))
                )
                arguments.append(source)
        results = entry.call(operands, str(signature), len(signature.results))
        given = [*zip(results, signature.results, strict=True)]
        first_update = len(given) - len(self._updated)
        for result in given[:first_update]:
            entry.give(*result)
        # What is updated comes first among the inputs.
        for old, result in zip(operands, given[first_update:], strict=False):
            entry.update(old, *result)
        folder = options.dump_dir and Path(options.dump_dir, str(next(_dump_numbers)))
        module = tc.compile(
            lowered.text(entry),
            options.target_for(self._partition.device),
            allow_tf32=options.allow_tf32,
            cache=options.cache,
            dump_dir=folder,
        )
        return Compiled(bytes(module), arguments, held, len(self._updated))
