"""Dynamo reuses a graph when an input that it changes comes to overlap another. With
its mutation taken out, the graph would then read old values through the other input."""

import collections
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import compute_overlapping_tensors

from tc._errors import ArgumentError, CompileWarning

_PROBLEM = "an input that it changes overlaps another, unlike when it was compiled"


def _overlaps(arguments: Sequence[Any], changed: Collection[int]) -> bool:
    by_storage = collections.defaultdict(list)
    for i, x in enumerate(arguments):
        if isinstance(x, torch.Tensor) and x.layout is torch.strided:
            by_storage[torch._C._storage_id(x)].append(i)
    return any(
        compute_overlapping_tensors([arguments[i], arguments[j]], symbolic=False)
        for sharing in by_storage.values()
        if len(sharing) > 1
        for i in sharing
        if i in changed
        for j in sharing
        if j != i
    )


def guard_against_overlap(
    compiled: Callable[..., Any],
    eager: Callable[..., Any],
    changed: Collection[int],
    may_fall_back: bool,
) -> Callable[..., Any]:
    """`changed` has the positions of the inputs that are taken to overlap no other."""

    def call(*arguments: Any) -> Any:
        if not _overlaps(arguments, changed):
            return compiled(*arguments)
        if not may_fall_back:
            raise ArgumentError(f"tc cannot run this call: {_PROBLEM}")
        message = f"tc leaves to PyTorch this call: {_PROBLEM}"
        warnings.warn(message, CompileWarning, stacklevel=1)
        return eager(*arguments)

    return call if changed else compiled
