"""Reads what tests need from a .tcm, as tc/module_format.h lays it out."""

import re
import struct
from pathlib import Path

from tctest import paths
from tctest.tensors import TensorType

_STRINGS, _TENSORS, _FUNCTIONS, _TARGETS, _UPDATES = 1, 2, 3, 4, 11
_HEADER_BYTES = _SECTION_BYTES = 32

ELEMENT_NAMES = {
    int(number): name
    for number, name in re.findall(
        r'X\(\w+, (\d+), "(.+)"',
        (paths.ROOT / "runtime/include/tc/element_type.h").read_text(),
    )
}


class ModuleFile:
    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        self._record_offsets = dict.fromkeys([_TENSORS, _FUNCTIONS, _UPDATES], range(0))
        (section_count,) = self._unpack("I", 20)
        for i in range(section_count):
            entry = _HEADER_BYTES + i * _SECTION_BYTES
            kind, record_size, offset, size = self._unpack("IIQQ", entry)
            self._record_offsets[kind] = range(offset, offset + size, record_size)

    def _unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(f"<{layout}", self._data, offset)

    def _records(self, section: int, layout: str) -> list[tuple[int, ...]]:
        return [self._unpack(layout, at) for at in self._record_offsets[section]]

    def _string(self, offset: int) -> str:
        start = self._record_offsets[_STRINGS][offset]
        return self._data[start : self._data.index(0, start)].decode()

    def result_types(self) -> dict[str, list[TensorType]]:
        """Each function's results, then the arguments that it updates in place.

        A dynamic extent is -1.
        """
        tensors = [
            TensorType(tuple(dims[:rank]), ELEMENT_NAMES[element])
            for element, rank, *dims in self._records(_TENSORS, "II8q")
        ]
        updates = self._records(_UPDATES, "II")
        functions = enumerate(self._records(_FUNCTIONS, "4I"))
        return {
            self._string(name): tensors[first + arguments :][:results]
            + [tensors[first + at] for function, at in updates if function == number]
            for number, (name, first, arguments, results) in functions
        }

    def updated_arguments(self, name: str) -> list[int]:
        names = [self._string(at) for at, *_ in self._records(_FUNCTIONS, "4I")]
        updates = self._records(_UPDATES, "II")
        return [at for function, at in updates if names[function] == name]

    def hosts(self) -> list[tuple[str, set[str]]]:
        """The architecture and the CPU features that each target needs."""
        return [
            (self._string(arch), set(self._string(features).split(",")) - {""})
            for *_, arch, features in self._records(_TARGETS, "5I")
        ]

    def kernel_counts(self) -> dict[str, int]:
        """By the name of each target."""
        targets = self._records(_TARGETS, "8I")
        return {self._string(name): count for name, *_, count in targets}
