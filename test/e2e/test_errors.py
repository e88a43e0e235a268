"""Bad input gets one clear message, a failing exit status and no output file."""

import re

import numpy as np
import pytest

from tctest.builder import plain_matmul
from tctest.tools import call, compile_program, input_flag

MATMUL = plain_matmul((4, 5, 6), "f32", "f32")


def function_with(op):
    return (
        "func.func @main(%a: tensor<4x6xf32>, %b: tensor<7x5xf32>)\n"
        "    -> tensor<4x5xf32> {\n"
        f"  %c = {op}\n"
        "  return %c : tensor<4x5xf32>\n"
        "}\n"
    )


SIGNATURE = "(tensor<4x6xf32>, tensor<7x5xf32>) -> tensor<4x5xf32>"
FLAGS = "<{transpose_lhs = false, transpose_rhs = false}>"
# Each is wrong on line 3, and its message must hold these words.
BAD_PROGRAMS = {
    "syntax": (function_with(f'"mps.add"(%a, , %b) : {SIGNATURE}'), ["expected"]),
    "mps-shapes": (
        function_with(f'"mps.matmul"(%a, %b) {FLAGS} : {SIGNATURE}'),
        ["6", "7"],
    ),
    "broadcast": (function_with(f'"mps.add"(%a, %b) : {SIGNATURE}'), ["mps.add"]),
    "linalg-shapes": (
        function_with(
            "tensor.empty() : tensor<4x5xf32>  %d = linalg.matmul "
            "ins(%a, %b : tensor<4x6xf32>, tensor<7x5xf32>) "
            "outs(%c : tensor<4x5xf32>) -> tensor<4x5xf32>"
        ),
        ["6", "7"],
    ),
    "unknown-op": (
        function_with(f'"mps.frobnicate"(%a, %b) : {SIGNATURE}'),
        ["mps.frobnicate"],
    ),
    "unknown-dialect": (
        function_with(f'"acme.matmul"(%a, %b) : {SIGNATURE}'),
        ["acme"],
    ),
    "cut-mid-op": (function_with('"mps.add"(%a, @').partition(" @\n")[0], []),
}


def only_message(folder, *command, statuses=(1,)):
    """Runs a command that must fail and leave `folder` as it was."""
    before = set(folder.rglob("*"))
    done = call(*command, check=False)
    assert done.returncode in statuses, done.stderr
    assert set(folder.rglob("*")) == before
    messages = [line for line in done.stderr.splitlines() if "error:" in line]
    assert len(messages) == 1, done.stderr
    return messages[0]


@pytest.mark.parametrize("name", BAD_PROGRAMS)
def test_bad_program(name, tmp_path):
    text, words = BAD_PROGRAMS[name]
    source = tmp_path / "bad.mlir"
    source.write_text(text)
    message = only_message(tmp_path, "tc-compile", source, "-o", tmp_path / "m.tcm")
    location, _, reason = message.partition(": error: ")
    assert re.fullmatch(rf"{re.escape(str(source))}:3:\d+", location)
    assert [word for word in words if word not in reason] == []


@pytest.mark.parametrize("target", ["tpu", "cuda:sm_1", "rocm:gfx1", "cpu:z80"])
def test_unknown_target(target, tmp_path):
    source = tmp_path / "matmul.mlir"
    source.write_text(MATMUL)
    command = ["tc-compile", source, f"--target=cpu,{target}", "-o", tmp_path / "m.tcm"]
    message = only_message(tmp_path, *command, statuses=(1, 2))
    assert target.rpartition(":")[2] in message


@pytest.mark.parametrize(
    ("lhs", "described"),
    [
        (np.zeros((4, 7), np.float32), "4x7xf32"),
        (np.zeros(24, np.float32), "24xf32"),
        (np.zeros((4, 6), np.float16), "4x6xf16"),
    ],
)
def test_wrong_input(lhs, described, tmp_path):
    module = compile_program(MATMUL, tmp_path)
    inputs = [input_flag(lhs, tmp_path / "lhs"), "--input=6x5xf32=1"]
    output = f"--output=@{tmp_path / 'out.npy'}"
    message = only_message(tmp_path, "tc-run", module.path, *inputs, output)
    assert f"expected 4x6xf32, got {described}" in message


@pytest.mark.parametrize("length", [20, 100, 1000, -1])
def test_truncated_module(length, tmp_path):
    module = compile_program(MATMUL, tmp_path).path
    module.write_bytes(module.read_bytes()[:length])
    output = f"--output=@{tmp_path / 'out.npy'}"
    message = only_message(tmp_path, "tc-run", module, "--input=random", output)
    assert "truncated" in message.replace(str(module), "")
