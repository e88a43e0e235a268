"""Embedded weights that are large enough to bypass MLIR's parser."""

import mmap

import numpy as np
import pytest

from tctest.in_process import Context, Device
from tctest.runtime import refusal
from tctest.tools import call, compile_program

A, B = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 1027), np.int32)


def program(first=None):
    first = first or A.tobytes().hex().upper()
    return f"""!t = tensor<1027xi32>
func.func @main() -> (!t, !t) {{
  %a = arith.constant dense_resource<a> : !t
  %b = arith.constant dense_resource<"b:1"> : !t
  return %a, %b : !t, !t
}}
{{-#
  dialect_resources: {{ builtin: {{
    a: "0x04000000{first}",
    "b:1" : "0x40000000{B.tobytes().hex()}",
    unused: "0x04000000{"00" * 4000}"
  }} }},
  external_resources: {{ builtin: {{ a: "0x04000000{"11" * 4108}" }} }}
#-}}"""


@pytest.mark.parametrize("form", ["text", "bytecode", "whole pages"])
def test_values(form, tmp_path):
    path, text = tmp_path / "in.mlir", program()
    path.write_text(" " * (-len(text) % mmap.PAGESIZE) * (form != "text") + text)
    if form == "bytecode":
        path = tmp_path / "in.mlirbc"
        call("tc-opt", tmp_path / "in.mlir", "--emit-bytecode", "-o", path)
    np.testing.assert_array_equal(compile_program(path, tmp_path).run(), [A, B])


def test_aligned_bytecode_from_a_pipe(tmp_path):
    path, module = tmp_path / "in.mlir", tmp_path / "out.tcm"
    path.write_text(program().replace("0x40000000", "0x00100000"))
    script = 'tc-opt "$0" --emit-bytecode | tc-compile - -o "$1"'
    call("sh", "-c", script, path, module)
    np.testing.assert_array_equal(Context(module, Device("cpu")).run("main"), [A, B])


@pytest.mark.parametrize("end", ["0g", ":0", "@0", "0`", "0/", "0", "0" * 10])
def test_bad_data_is_refused(end, tmp_path):
    path = tmp_path / "in.mlir"
    path.write_text(program(A.tobytes().hex()[:-2] + end))
    message = refusal("tc-compile", path, "-o", tmp_path / "out.tcm")
    assert ("in.mlir:3:" if len(end) > 2 else "in.mlir:9:") in message
