"""Calls a compiled segment on PyTorch's tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import tc
from tc._torch.options import Options, device_name
from tc._torch.segment import Compiled
from tc._torch.weights import PreparedModules, borrow

Order = list[int] | None


def _as_tc_reads_it(x: Tensor, order: Order) -> Tensor:
    """A view. torch-mlir's integers have no sign."""
    x = x.detach() if x.requires_grad else x
    x = x.view(torch.int8) if x.dtype is torch.uint8 else x
    return x.permute(order) if order else x


class Runner:
    def __init__(
        self,
        compiled: Compiled,
        device: torch.device,
        options: Options,
        arguments: Sequence[Order],
        weights: Sequence[Order],
        results: Sequence[Order],
    ) -> None:
        self._module, self._updated_count = compiled.module, compiled.updated_count
        self._device, self._threads = device, options.threads
        self._arguments, self._weights, self._results = arguments, weights, results
        self._prepared = PreparedModules()

    def _prepare(self, weights: Sequence[Tensor], threads: int | None) -> tc.Module:
        named = {
            str(i): _as_tc_reads_it(borrow(x), order).contiguous()
            for i, (x, order) in enumerate(zip(weights, self._weights, strict=True))
        }
        device = device_name(self._device)
        return tc.load(self._module, device, params=named, threads=threads)

    def _argument(self, x: Any, order: Order) -> Any:
        if not isinstance(x, Tensor):
            return x
        x = _as_tc_reads_it(x, order).contiguous()
        # An op on a GPU may take a number as a tensor on the CPU.
        return x if x.device == self._device else x.to(self._device)

    def run(
        self, arguments: list[Any], weights: list[Tensor], results: list[Tensor]
    ) -> None:
        threads = None
        if self._device.type == "cpu":
            threads = self._threads or torch.get_num_threads()
        module = self._prepared.get(weights, threads, self._prepare)
        views = [*map(_as_tc_reads_it, results, self._results)]
        dense = tuple(x if x.is_contiguous() else x.new_empty(x.shape) for x in views)
        operands = [*map(self._argument, arguments, self._arguments)]
        module(*operands, out=dense)
        for i in range(self._updated_count):
            view = _as_tc_reads_it(arguments[i], self._arguments[i])
            if not view.is_contiguous():
                view.copy_(operands[i])
        for view, written in zip(views, dense, strict=True):
            if view is not written:
                view.copy_(written)
