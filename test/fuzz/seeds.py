"""Writes FOLDER/NAME/, a fuzzer's first inputs, and FOLDER/NAME.dict, its words."""

import io
import json
import re
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import ml_dtypes
import numpy as np

from tctest import paths
from tctest.module_editor import ModuleEditor, Section
from tctest.module_file import ELEMENT_NAMES
from tctest.runtime import ADD_WEIGHT
from tctest.tools import call, compile_program

Seeds = Iterator[bytes]
_ELEMENT_NUMBERS = {name: number for number, name in ELEMENT_NAMES.items()}


def _declaration(element: str, rank: int) -> bytes:
    """As declared_type.h reads it, with dynamic extents."""
    return bytes([_ELEMENT_NUMBERS[element], rank, 0])


def _npy(dtype: str | type, order: str = "C", version: int = 1) -> bytes:
    stream = io.BytesIO()
    array = (np.arange(6).reshape(1, 2, 3) % 2).astype(dtype)
    array = np.asfortranarray(array) if order == "F" else array
    np.lib.format.write_array(stream, array, (version, 0))
    return stream.getvalue()


def npy_seeds() -> Seeds:
    yield _declaration("f32", 3) + _npy("<f4")
    yield _declaration("i1", 3) + _npy("?", "F", 2)
    yield _declaration("complex<f32>", 3) + _npy(">c8", "F", 3)
    yield _declaration("i8", 8) + _npy("i1").replace(
        b"(1, 2, 3), }" + b" " * 8, b"(1,1,1,1,1,1,1,2,3)}"
    )
    yield _declaration("bf16", 3) + _npy(ml_dtypes.bfloat16)
    yield _declaration("i4", 3) + _npy(ml_dtypes.int4, "F")


def input_seeds() -> Seeds:
    for element in _ELEMENT_NUMBERS:
        yield _declaration(element, 2) + f"2x1x{element}=[1 1]".encode()
        yield _declaration(element, 0) + b"random"
    yield _declaration("f32", 1) + b"4xf32=-0,inf,nan,0x1p-3"
    yield _declaration("f16", 1) + b"2xf16=@x.bin\0abcd"
    yield _declaration("i16", 3) + b"@x.npy\0" + _npy("i2")


def safetensors_seeds() -> Seeds:
    table = {
        "__metadata__": {"format": "pt\n"},
        "a.\u00e9\U0001f600": {"dtype": "F16", "shape": [2, 1], "data_offsets": [0, 4]},
        "b": {"dtype": "F4", "shape": [2], "data_offsets": [4, 5]},
        "c": {"dtype": "I64", "shape": [0], "data_offsets": [5, 5]},
    }
    for text, size in [(json.dumps(table), 5), ('{"__metadata__":null}  ', 0)]:
        yield struct.pack("<Q", len(text)) + text.encode() + bytes(size)


def _without_code(module: Path) -> bytes:
    """Nothing reads code, so mutations would be wasted on it. The fuzzer seals it."""
    editor = ModuleEditor(module)
    body = bytearray()
    for entry in editor.entries:
        kind, contents = editor.get("I", entry), editor.data[editor.span(entry)]
        contents = bytearray(8) if kind == Section.CODE else contents
        is_paged = kind == Section.WEIGHT_DATA and contents
        body += bytes(-(editor.entries.stop + len(body)) % (4096 if is_paged else 8))
        editor.set("QQ", entry + 8, editor.entries.stop + len(body), len(contents))
        body += contents
    return bytes(editor.data[: editor.entries.stop] + body)


def module_seeds() -> Seeds:
    yield from map(_without_code, sorted(paths.ROOT.glob("test/link/Inputs/*.tcm")))
    with tempfile.TemporaryDirectory() as folder:
        module = compile_program(ADD_WEIGHT, Path(folder), "cpu,sim:sm_80")
        yield _without_code(module.path)


def repair_seeds() -> Seeds:
    for name in ["read.test", "read-errors.test"]:
        text = (paths.ROOT / "test/import" / name).read_bytes()
        yield from re.split(rb"//--- .*\n", text)[1:]
    # \1 repeats the byte after it.
    yield b'{-# dialect_resources: { builtin: { "a": "0x04000000\x017" } } #-}'
    yield b'"mps.constant"() <{}> #mps.buffer_tensor<"w"> loc("a":1:2)\n' + (
        b'{-# dialect_resources: { mps: { "w": "0x0011" } } #-}'
    )
    yield b"%x#999999 " + b"".join(
        b"!%c=!%c!%c " % (i + 1, i, i) for i in range(97, 117)
    )
    yield b"hal.executable @e { hal.executable.variant @v { builtin.module { } } }"
    yield b"func @f() { %0 = addf %a %1 = linalg.tensor_expand_shape %a [[0]] : x"
    yield b"!t = tensor<2xindex>\nlinalg.batch_matmul ins(%a : !t) outs(%b : 2xf32)"


def bytecode_seeds() -> Seeds:
    program = paths.ROOT / "test/runtime/memory.mlir"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "bytecode"
        for version in (0, 2, 4, 6):
            flags = ["--emit-bytecode", f"--emit-bytecode-version={version}"]
            call("tc-opt", program, *flags, "-o", file)
            yield file.read_bytes()


def _strings_in(*sources: str) -> list[str]:
    """The readers' own short string literals, which are what they look for."""
    text = "".join((paths.ROOT / source).read_text() for source in sources)
    code = re.sub(r"#include.*|// .*|'\\?.'", "", text)
    literals = set(re.findall(r'"((?:[^"\\\n]|\\.)*)"', code))
    is_word = re.compile(r'(?:[^\\%]|\\["\\]|\\x[0-9a-f]{2}){1,40}').fullmatch
    return sorted(filter(is_word, literals))


_NUMBERS = [str(2**bits - less) for bits in (7, 31, 46, 63, 64) for less in (0, 1)]
_NPY = ["tools/run/npy.c", "tools/run/npy_header.c", "tools/run/file_kind.c"]
_SCAN = ["scan", "scan_resources", "spellings"]
_INPUT = ["tools/run/literal.c", "tools/run/tensor_spec.c"]

# Each one's seeds, and the files that its words come from.
FUZZERS: dict[str, tuple[Callable[[], Seeds], list[str]]] = {
    "safetensors": (safetensors_seeds, ["runtime/core/safetensors.c"]),
    "module": (module_seeds, ["runtime/core/module_validate.c"]),
    "npy": (npy_seeds, _NPY),
    "input": (input_seeds, [*_INPUT, "runtime/include/tc/element_type.h"]),
    "repair": (repair_seeds, [f"lib/import/{each}.c" for each in _SCAN]),
    "bytecode": (bytecode_seeds, ["lib/import/bytecode.c"]),
}


def write_seeds(name: str, folder: Path) -> None:
    seeds, sources = FUZZERS[name]
    (folder / name).mkdir(parents=True, exist_ok=True)
    for i, seed in enumerate(seeds()):
        (folder / name / f"seed-{i}").write_bytes(seed)
    words = _strings_in(*sources) + _NUMBERS
    (folder / f"{name}.dict").write_text("".join(f'"{word}"\n' for word in words))


if __name__ == "__main__":
    write_seeds(sys.argv[1], Path(sys.argv[2]))
