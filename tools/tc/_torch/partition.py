"""Decides who runs each op, and in which order.

tc runs the ops that have an expansion, and PyTorch the others. Views and sizes cost
nothing, so whoever needs one makes it. Only the tensors under views are handed over,
which also keeps the aliasing of eager mode.
"""

import collections
import dataclasses

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tc._torch.expansion import Expansions, Refusal, signature_of
from tc._torch.nodes import (
    is_empty,
    is_item,
    is_number,
    is_static,
    is_view,
    tensors_in,
    value_of,
)
from tc._torch.operators import aten, overloads
from tc._torch.sizes import Sizes

# These compute nothing, so that PyTorch runs them is no news.
_BOOKKEEPING = overloads(
    """_assert_async _assert_async.msg _assert_scalar _assert_tensor_metadata copy_
    sym_constrain_range_for_size"""
)


@dataclasses.dataclass
class Stage:
    is_for_tc: bool
    nodes: list[Node]  # in order; for tc, with the views that they read
    results: list[Node] = dataclasses.field(default_factory=list)  # for tc
    # The copies into inputs that tc makes needless, by writing there itself.
    updates: list[Node] = dataclasses.field(default_factory=list)


def _maker(node: Node) -> Node:
    return node.args[0] if is_item(node) else node


def _is_worth_a_warning(node: Node) -> bool:
    results = list(tensors_in(value_of(node)))
    if is_view(node) or is_number(node) or node.target in _BOOKKEEPING:
        return False
    return not results or not all(map(is_empty, results))


def device_of(node: Node) -> torch.device:
    return next(tensors_in(value_of(node))).device


class Partition:
    def __init__(self, graph: Graph) -> None:
        self.sizes = Sizes(graph)
        self.expansions = Expansions()
        self._graph = graph
        self._refused: dict[Node, str] = {}
        self._ops = [
            x
            for x in graph.nodes
            if x.op == "call_function" and not (is_item(x) or self.sizes.is_derived(x))
        ]
        devices = (x.device for op in self._ops for x in tensors_in(value_of(op)))
        self.device = next(
            (x for x in devices if x.type == "cuda"), torch.device("cpu")
        )
        self._reads_storage = bool(
            graph.find_nodes(op="call_function", target=aten.as_strided.default)
        )
        for node in self._ops:
            try:
                self._admit(node)
            except Refusal as refusal:
                self._refused[node] = str(refusal)

    def _admit(self, node: Node) -> None:
        results = list(tensors_in(value_of(node)))
        if not results or not node.users:
            raise Refusal("it gives no tensor that is used")
        if not self.sizes.are_known(node) or any(
            x > node for x in self.sizes.sources(node)
        ):
            raise Refusal("its shape depends on a tensor's values")
        self.expansions.add(node)
        if device_of(node) != self.device:
            raise Refusal(f"it is not on {self.device}")
        if self._reads_storage and not is_view(node):
            offsets = (x.storage_offset() for x in results)
            if not all(statically_known_true(x == 0) for x in offsets):
                raise Refusal("as_strided may read around its result")

    def refuse(self, nodes: list[Node], reason: str) -> None:
        """With all ops that are like them."""
        signatures = set(map(signature_of, nodes))
        for node in self.expansions.graphs:
            if signature_of(node) in signatures:
                self._refused.setdefault(node, reason)

    def fallbacks(self) -> dict[Node, str]:
        """The ops that PyTorch computes, and why."""
        return {x: why for x, why in self._refused.items() if _is_worth_a_warning(x)}

    def is_free(self, node: Node) -> bool:
        """A view or a size, which belongs to no stage."""
        if is_item(node):
            return self.is_free(_maker(node))
        return self.sizes.is_derived(node) or (is_view(node) and self._is_for_tc(node))

    def _is_for_tc(self, node: Node) -> bool:
        return node in self.expansions.graphs and node not in self._refused

    def _needs(self, node: Node) -> list[Node]:
        sources = [x for x in self.sizes.sources(node) if x < node]
        return (
            sources if self.sizes.is_derived(node) else node.all_input_nodes + sources
        )

    def _depths(self) -> dict[Node, int]:
        """Stages before the last: PyTorch's are even. Each op runs as late as it can,
        so what depends only on weights stays with its user, which can fold it."""
        depths: dict[Node, int] = collections.defaultdict(int)
        ordered = 0  # the depth of the next op with an effect, such as a random one
        for node in reversed(self._graph.nodes):
            if node in self._refused:
                depths[node] += depths[node] % 2
                if node.is_impure():
                    ordered = depths[node] = max(depths[node], ordered)
            elif self._is_for_tc(node) and not is_view(node):
                depths[node] += 1 - depths[node] % 2
            for need in self._needs(node):
                depths[need] = max(depths[need], depths[node])
        return depths

    def _under_views(self, node: Node) -> list[Node]:
        """The node, then what it views, down to a tensor that a stage makes."""
        if not self.is_free(node) or is_number(node):
            return [node]
        return [node, *self._under_views(node.args[0])]

    def stages(self) -> list[Stage]:
        depths = self._depths()
        groups: dict[int, set[Node]] = collections.defaultdict(set)
        handed_over = set()
        for node in [*self._ops, self._graph.output_node()]:
            if self.is_free(node):
                continue
            depth = depths[node]
            groups[depth].add(node)
            for operand in node.all_input_nodes:
                *views, base = self._under_views(operand)
                if depth % 2:
                    groups[depth].update(map(_maker, views))
                if depths[_maker(base)] != depth:
                    handed_over.add(base)
        stages = []
        for depth, group in sorted(groups.items(), reverse=True):
            stages.append(stage := Stage(depth % 2 == 1, sorted(group)))
            if stage.is_for_tc:
                stage.results = sorted(x for x in handed_over if _maker(x) in group)
        stages = [x for x in stages if x.results or not x.is_for_tc]
        if len(stages) > 1 and stages[-2].is_for_tc:
            self._update_in_place(*stages[-2:])
        return stages

    def _update_in_place(self, stage: Stage, last: Stage) -> None:
        """So that a step of a KV cache costs its new rows, and not two whole copies."""
        on_host = [*self._refused, self._graph.output_node()]
        readers = collections.Counter(
            self._under_views(x)[-1] for node in on_host for x in node.all_input_nodes
        )
        for copy in [x for x in last.nodes if x.target is aten.copy_.default]:
            old, new = copy.args[:2]
            if old.op != "placeholder" or new not in stage.results:
                continue
            x, y = value_of([old, new])
            is_alike = is_static(x) and is_static(y) and x.shape == y.shape
            is_alike = is_alike and (x.dtype, x.device) == (y.dtype, y.device)
            if is_alike and readers[old] == readers[new] == 1:
                last.nodes.remove(copy)
                stage.results.remove(new)
                stage.updates.append(copy)
