"""Writes safetensors files."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path

from tctest.tensors import Array

_DTYPE_NAMES = {
    "uint8": "U8",
    "float16": "F16",
    "float32": "F32",
    "float8_e4m3fn": "F8_E4M3",
}


def framed(table: str, data: bytes = b"") -> bytes:
    text = table.encode() + b" " * (-len(table.encode()) % 8)
    return struct.pack("<Q", len(text)) + text + data


def save(path: Path, tensors: Mapping[str, Array]) -> Path:
    table: dict[str, object] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, x in tensors.items():
        offsets = [len(data), len(data) + x.nbytes]
        dtype = _DTYPE_NAMES[x.dtype.name]
        table[name] = {"dtype": dtype, "shape": x.shape, "data_offsets": offsets}
        data += x.tobytes()
    path.write_bytes(framed(json.dumps(table), data))
    return path
