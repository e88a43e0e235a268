"""Changes fields of a .tcm and seals it again, to make what tc-compile cannot."""

import enum
import struct
from pathlib import Path

_HEADER_BYTES = _SECTION_BYTES = 32
_WORD_MASK = 2**64 - 1


class Section(enum.IntEnum):
    STRINGS = 1
    TENSORS = 2
    FUNCTIONS = 3
    TARGETS = 4
    KERNELS = 5
    WEIGHTS = 6
    LAUNCHES = 7
    EDGES = 8
    CODE = 9
    WEIGHT_DATA = 10
    UPDATES = 11
    TENSOR_MAPS = 13
    OPERANDS = 14
    WORK = 15
    SITES = 16


def _checksum(data: bytes | bytearray) -> int:
    state = len(data) + 1
    for (word,) in struct.iter_unpack("<Q", data + bytes(-len(data) % 8)):
        state = (state ^ word) * 0x9E3779B97F4A7C15 & _WORD_MASK
        state ^= state >> 32
    return state


class ModuleEditor:
    def __init__(self, path: Path) -> None:
        self.data = bytearray(path.read_bytes())
        self._table_end = _HEADER_BYTES + self.get("I", 20) * _SECTION_BYTES
        self.entries = range(_HEADER_BYTES, self._table_end, _SECTION_BYTES)

    def get(self, layout: str, at: int) -> int:
        return int(struct.unpack_from(f"<{layout}", self.data, at)[0])

    def set(self, layout: str, at: int, *values: int) -> None:
        struct.pack_into(f"<{layout}", self.data, at, *values)

    def entry(self, kind: Section) -> int:
        """Where the section table describes the first section of this kind."""
        return next(at for at in self.entries if self.get("I", at) == kind)

    def span(self, entry: int) -> slice:
        offset = self.get("Q", entry + 8)
        return slice(offset, offset + self.get("Q", entry + 16))

    def records(self, kind: Section) -> range:
        span = self.span(self.entry(kind))
        return range(span.start, span.stop, self.get("I", self.entry(kind) + 4))

    def replace(self, kind: Section, contents: bytes) -> None:
        self.data += bytes(-len(self.data) % 8)
        self.set("QQ", self.entry(kind) + 8, len(self.data), len(contents))
        self.data += contents

    def set_string(self, at: int, text: str) -> None:
        strings = bytes(self.data[self.span(self.entry(Section.STRINGS))])
        self.replace(Section.STRINGS, strings + text.encode() + b"\0")
        self.set("I", at, len(strings))

    def save(self, path: Path) -> Path:
        for entry in self.entries:
            self.set("Q", entry + 24, _checksum(self.data[self.span(entry)]))
        self.set("Q", 24, len(self.data))
        self.set("Q", 8, _checksum(self.data[16 : self._table_end]))
        path.write_bytes(self.data)
        return path
