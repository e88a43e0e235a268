"""Calls that record gradients: tc runs the forward pass, and PyTorch the backward."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch import config, partitioners
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule, Node

from tc._errors import CompileWarning


def _is_attention_without_dropout(node: Node) -> bool:
    if "_scaled_dot_product" not in str(node.target):
        return False
    arguments = node.normalized_arguments(None, normalize_to_only_use_kwargs=True)
    return bool(arguments and not arguments.kwargs.get("dropout_p"))


def _can_repeat(node: Node) -> bool:
    if node.op == "output":
        return not any(isinstance(x, InputMutationAOTOutput) for x in node.meta["desc"])
    if not isinstance(op := node.target, torch._ops.OpOverload):
        return not isinstance(op, torch._ops.HigherOrderOperator)
    if torch.Tag.nondeterministic_seeded in op.tags:
        return _is_attention_without_dropout(node)
    return op.namespace in ("aten", "prims") and not op._schema.is_mutable


def split_off_backward(joint: GraphModule, *arguments: Any, **keywords: Any) -> Any:
    """Keeping activations would cost the forward pass its fusions, and a backward pass
    often never comes. So that computes them again, where it would get the same."""
    if not all(map(_can_repeat, joint.graph.nodes)):
        return partitioners.default_partition(joint, *arguments, **keywords)
    with config.patch(activation_memory_budget=0):
        split = partitioners.min_cut_rematerialization_partition
        return split(joint, *arguments, **keywords)


def leave_to_pytorch(module: GraphModule, _: Sequence[Any]) -> Any:
    @functools.cache
    def warn_once() -> None:
        message = "tc compiles no backward pass, so PyTorch runs it"
        warnings.warn(message, CompileWarning, stacklevel=1)

    def backward(*arguments: Any) -> Any:
        warn_once()
        return module.forward(*arguments)

    return make_boxed_func(backward)
