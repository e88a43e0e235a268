"""Makes what a compiled model calls: segments, with PyTorch's ops between."""

import warnings
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

import tc
from tc._torch.nodes import is_item, memory_order, value_of
from tc._torch.operators import aten
from tc._torch.options import Options
from tc._torch.partition import Partition, Stage
from tc._torch.runner import Runner
from tc._torch.segment import FAILURES, Compiled, Segment


def _inline_constants(module: GraphModule) -> set[Node]:
    """Writes those of one element as numbers, and returns the others."""
    graph, others = module.graph, set()
    for node in graph.find_nodes(op="get_attr"):
        constant = torch.fx.graph_module._get_attr(module, node.target)
        if not isinstance(constant, torch.Tensor):
            continue
        fake = node.meta["val"] = torch.empty_strided(
            constant.shape,
            constant.stride(),
            dtype=constant.dtype,
            device=constant.device,
        )
        if constant.numel() != 1:
            others.add(node)
            continue
        with _disable_current_modes():
            node.args = (list(constant.shape), constant.item())
        node.op, node.target = "call_function", aten.full.default
        node.kwargs = {"dtype": fake.dtype, "device": fake.device}
    return others


def _find_culprits(
    partition: Partition, nodes: list[Node], options: Options, failure: Exception
) -> tuple[list[Node], Exception]:
    """Halves `nodes`, which failed so, for as long as a half fails too."""
    middle = len(nodes) // 2
    for half in (nodes[:middle], nodes[middle:]) if middle else ():
        made = [x for op in half for x in [*filter(is_item, op.users)] or [op]]
        inside = set(half)
        results = [x for x in made if not x.users.keys() <= inside]
        try:
            Segment(partition, Stage(True, half, results)).compile((), options)
        except FAILURES as narrower:
            return _find_culprits(partition, half, options, narrower)
    return nodes, failure


def _compile_stages(
    partition: Partition, weights: Collection[Node], options: Options
) -> list[tuple[Stage, Compiled | None]]:
    """Leaves to PyTorch the ops that turn out not to compile."""
    done: dict[object, Compiled] = {}

    def compile_stage(stage: Stage) -> Compiled:
        if (key := (*stage.nodes, None, *stage.results, *stage.updates)) not in done:
            segment = Segment(partition, stage)
            done[key] = segment.compile(weights, options)
        return done[key]

    while True:
        if not options.fallback and partition.fallbacks():
            raise tc.CompileError(f"tc cannot run {_list_fallbacks(partition)}")
        stages = []
        try:
            for stage in partition.stages():
                stages.append(
                    (stage, compile_stage(stage) if stage.is_for_tc else None)
                )
        except FAILURES as failure:
            # If this fails too, no op is at fault, but the target or a missing tool.
            tc.compile(
                "func.func @main() { return }", options.target_for(partition.device)
            )
            nodes, cause = _find_culprits(partition, stage.nodes, options, failure)
            partition.refuse(nodes, str(cause).partition("\n")[0])
        else:
            return stages


def _list_fallbacks(partition: Partition) -> str:
    lines: dict[object, str] = {}
    for node, reason in partition.fallbacks().items():
        frames = (node.stack_trace or "").split('File "')[1:]
        place = (
            ", at " + frames[-1].partition(", in ")[0].replace('"', "")
            if frames
            else ""
        )
        is_obvious = reason.endswith(f" {node.target}")
        line = f"{node.target}{place}{'' if is_obvious else ': ' + reason}"
        lines.setdefault((node.target, reason), line)
    return "these ops:" + "".join(f"\n  {line}" for line in lines.values())


class _Builder:
    def __init__(self, partition: Partition, options: Options) -> None:
        self.graph = Graph()
        self._partition, self._options = partition, options
        self._copies: dict[Node, Any] = {}

    def copy(self, node: Node) -> Any:
        """Also copies the views and sizes that it reads."""
        if node not in self._copies:
            if self._partition.sizes.is_derived(node):
                self._copies[node] = self._number(value_of(node))
            else:
                self._copies[node] = self.graph.node_copy(node, self.copy)
                self._copies[node].meta = {}  # Fake tensors need not outlive this.
        return self._copies[node]

    def _number(self, value: Any) -> Any:
        return self._partition.sizes.compute(value, self.graph, self.copy)

    def _allocate(self, node: Node) -> None:
        x = value_of(node)
        layout = tuple([*map(self._number, each)] for each in (x.shape, x.stride()))
        self._copies[node] = self.graph.call_function(
            torch.empty_strided, layout, {"dtype": x.dtype, "device": x.device}
        )

    def call(self, compiled: Compiled, stage: Stage) -> None:
        def operand(source: Any) -> Any:
            return (
                self.copy(source) if isinstance(source, Node) else self._number(source)
            )

        def order(source: Any) -> list[int] | None:
            return memory_order(value_of(source)) if isinstance(source, Node) else None

        for node in stage.results:
            self._allocate(node)
        for copy in stage.updates:
            self._copies[copy] = self.copy(copy.args[0])
        groups = (compiled.arguments, compiled.weights, stage.results)
        orders = ([*map(order, group)] for group in groups)
        runner = Runner(compiled, self._partition.device, self._options, *orders)
        self.graph.call_function(runner.run, tuple([*map(operand, x)] for x in groups))


def compile_graph(
    module: GraphModule, weights: set[Node], options: Options
) -> Callable[..., Any]:
    """`weights` are the inputs that seldom change. It needs the graph's fake mode."""
    weights = weights | _inline_constants(module)
    module.graph.eliminate_dead_code()
    partition = Partition(module.graph)
    stages = _compile_stages(partition, weights, options)
    if partition.fallbacks():
        message = f"tc leaves to PyTorch {_list_fallbacks(partition)}"
        warnings.warn(message, tc.CompileWarning, stacklevel=1)
    builder = _Builder(partition, options)
    for node in module.graph.find_nodes(op="placeholder"):
        builder.copy(node)
    for stage, compiled in stages:
        if compiled:
            builder.call(compiled, stage)
        else:
            for node in stage.nodes:
                builder.copy(node)
    forward: Callable[..., Any] = GraphModule(module, builder.graph).forward
    return forward
