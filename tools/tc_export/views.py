"""Spells out which dimensions a dynamic view merges and splits.

torch-mlir sees only `?` and guesses. It takes [?, ?, 384] to [?, 384] to mean
that the second extent is 1, and its IR then fails for any other.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

_ATEN = torch.ops.aten
# torch-mlir would otherwise make views of these again.
KEPT_OPS = ["aten.flatten.using_ints", "aten.unflatten.int"]


def _common_start(old: Sequence[Any], new: Sequence[Any]) -> int:
    """How many extents are equal, short of the last of either."""
    limit = min(len(old), len(new)) - 1
    differing = (i for i in range(limit) if not statically_known_true(old[i] == new[i]))
    return next(differing, limit)


def _respell(view: torch.fx.Node) -> None:
    source, sizes = view.args
    old, new = source.meta["val"].shape, view.meta["val"].shape
    start = _common_start(old, new)
    rest = _common_start(old[start:][::-1], new[start:][::-1])
    steps: list[tuple[Any, ...]] = []
    if (last := len(old) - rest - 1) > start:
        steps.append((_ATEN.flatten.using_ints, start, last))
    if (end := len(new) - rest) > start + 1:
        known = [
            x if isinstance(x, int) else y for x, y in zip(new, sizes, strict=True)
        ]
        steps.append((_ATEN.unflatten.int, start, known[start:end]))
    for op, *arguments in steps:
        with view.graph.inserting_before(view):
            step = view.graph.call_function(op, (source, *arguments))
        values = torch.fx.map_arg(step.args, lambda node: node.meta["val"])
        step.meta["val"], source = op(*values), step
    view.replace_all_uses_with(source)
    view.graph.erase_node(view)


def respell_dynamic_views(graph: torch.fx.Graph) -> bool:
    """Whether there were any."""
    views = [
        view
        for view in graph.find_nodes(op="call_function", target=_ATEN.view.default)
        if not all(isinstance(x, int) for x in view.meta["val"].shape)
        and view.args[0].meta["val"].ndim > 0
    ]
    for view in views:
        _respell(view)
    return bool(views)
