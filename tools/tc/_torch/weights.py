"""Keeps packed weights for as long as the tensors that they came from are unchanged.

Dynamo shares a graph among a class's instances, and passes it the weights in each call.
"""

import ctypes
import dataclasses
import operator
import threading
import weakref
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import tc

# A write through `.data` or NumPy counts no version, and nor does batch norm's to its
# statistics. So each call also compares small weights, and samples of the others.
_MOST_BYTES_OF_SMALL = 16 << 10
_MOST_BYTES_OF_LARGER = 256 << 10  # of those that are compared too, in all
_SAMPLES = 32


def _memory(x: Tensor) -> memoryview:
    """From its first element to its last. This does not keep them alive."""
    steps = zip(x.shape, x.stride(), strict=True)
    size = x.element_size() * (1 + sum((n - 1) * stride for n, stride in steps))
    return memoryview((ctypes.c_ubyte * size).from_address(x.data_ptr())).cast("B")


def borrow(x: Tensor) -> Tensor:
    """The same values on the CPU, with no hold on `x`'s storage: a prepared module is
    to die with the model, and is called only with the model's tensors at hand."""
    if not x.is_cpu:
        return x.detach().cpu()
    return torch.frombuffer(_memory(x), dtype=x.dtype).as_strided(x.shape, x.stride())


def is_unwatchable(x: object) -> bool:
    """A buffer, such as a cache, that ordinary ops could change in part and unseen."""
    return (
        isinstance(x, Tensor)
        and not isinstance(x, torch.nn.Parameter)
        and x.is_inference()
        and x.numel() * x.element_size() > _MOST_BYTES_OF_SMALL
    )


class _Snapshot:
    """Of the weights that are on the CPU: the smallest whole, and samples of others."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self._whole: list[memoryview] = []
        self._sampled: list[memoryview] = []
        larger = 0
        for memory in sorted((_memory(x) for x in weights if x.is_cpu), key=len):
            larger += len(memory) if len(memory) > _MOST_BYTES_OF_SMALL else 0
            if larger <= _MOST_BYTES_OF_LARGER:
                self._whole.append(memory)
            else:
                words = memory[: len(memory) // 8 * 8].cast("Q")
                # An odd step meets different columns.
                self._sampled.append(words[:: len(words) // _SAMPLES | 1])
        # A bytearray compares with memcmp, where a memoryview goes by element.
        self._copies = [*map(bytearray, self._whole)]
        self._samples = [*map(memoryview.tobytes, self._sampled)]

    def is_current(self) -> bool:
        samples = [*map(memoryview.tobytes, self._sampled)]
        return samples == self._samples and all(
            map(operator.eq, self._copies, self._whole)
        )


def _version(x: Tensor) -> int:
    if not x.is_inference():
        return int(x._version)
    if not x.is_cpu:
        raise tc.ArgumentError(
            "tc cannot see changes to a GPU's weights that were made in inference_mode;"
            ' make them outside it, or give options={"pack_weights": False}'
        )
    return 0


def _versions(weights: Sequence[Tensor]) -> list[int]:
    try:
        return [x._version for x in weights]
    except RuntimeError:
        return [*map(_version, weights)]


@dataclasses.dataclass(frozen=True)
class _Entry:
    module: tc.Module
    threads: int | None
    versions: list[int]
    snapshot: _Snapshot
    watchers: list[object]  # weak references, which remove the entry

    def is_current(self, weights: Sequence[Tensor], threads: int | None) -> bool:
        return (
            self.threads == threads
            and self.versions == _versions(weights)
            and self.snapshot.is_current()
        )


Prepare = Callable[[Sequence[Tensor], int | None], tc.Module]


class PreparedModules:
    """One for each living set of weights that a segment has been called with."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, ...], _Entry] = {}
        self._preparing = threading.Lock()

    def get(
        self, weights: Sequence[Tensor], threads: int | None, prepare: Prepare
    ) -> tc.Module:
        key = tuple(map(Tensor.data_ptr, weights))
        if module := self._find(key, weights, threads):
            return module
        with self._preparing:
            if module := self._find(key, weights, threads):
                return module
            return self._add(key, weights, threads, prepare)

    def _find(
        self, key: tuple[int, ...], weights: Sequence[Tensor], threads: int | None
    ) -> tc.Module | None:
        entry = self._entries.get(key)
        return entry.module if entry and entry.is_current(weights, threads) else None

    def _add(
        self,
        key: tuple[int, ...],
        weights: Sequence[Tensor],
        threads: int | None,
        prepare: Prepare,
    ) -> tc.Module:
        entries = self._entries
        entries.pop(key, None)  # first, so that two packed copies never coexist

        def forget(_: object) -> None:
            entries.pop(key, None)

        versions = _versions(weights)
        snapshot = _Snapshot(weights)
        watchers: list[object] = [
            weakref.ref(x.untyped_storage(), forget) for x in weights
        ]
        module = prepare(weights, threads)
        entries[key] = _Entry(module, threads, versions, snapshot, watchers)
        return module
