"""Errors in files with older spellings, or from other front ends, show the way out."""

import pytest

from tctest.tools import call

HEADING = "!t = tensor<2x2xf32>\nfunc @f(%t: !t, %s: f32, %h: f16, %v: tensor<4xf32>) {"
MATMUL = "linalg.matmul_transpose_b ins(%t, %t : !t, !t) outs(%t : !t) -> !t"
EXPAND = "tensor.expand_shape %v [[0, 1]] : tensor<4xf32> into"


def batch(inputs, output):
    given = f"tensor<2x2x2x{inputs}>"
    return f"ins(%t, %t : {given}, {given}) outs(%t : tensor<^^2x2x2x{output}>)"


# The ops, in which ^^ marks where the error is, and a part of its message.
CASES = [
    ("%0 = arith.maxf %s, ^^%u : f32", "undeclared SSA value"),
    (f"%0 = {MATMUL} %1 = {MATMUL} %2 = addf %s^^ %s : f32", "expected ','"),
    (f"%0 = {MATMUL}\n%1 = math.abs %s : f32 %2 = ^^a.b %v", "unknown op"),
    (f"%0 = {MATMUL} %1 = ^^arith.bitcast %s : f32 to i8", "incompatible"),
    (f"%0 = {EXPAND} !t %1 = ^^{EXPAND} tensor<2x3xf32>", "static value of 6"),
    (f"%0 = ^^{EXPAND} tensor<?x?xf32>", "now needs output_shape"),
    ("%0 = ^^linalg.init_tensor [2, 2] : !t", "tensor.empty"),
    ("%0 = ^^linalg.matmul_unsigned ins(%t, %t : !t, !t)", "cast_unsigned"),
    ("%0 = ^^linalg.elemwise_unary ins(%t : !t)", "linalg.elementwise"),
    ('%0 = ^^"linalg.matmul_transpose_a"(%t) : (!t) -> !t', "indexing_maps"),
    ("%0 = bufferization.to_memref %t : ^^memref<2x2xf32>", "%t : T to M"),
    ("%0 = bufferization.to_tensor %t : memref<2x2xf32> ^^return", "%m : M to T"),
    ('%0 = arith.constant ^^dense<"0x010001"> : tensor<3xi1>', "8 elements to a byte"),
    ("%0 = ^^linalg.fill(%s, %t) : f32, !t -> !t", "linalg.fill ins("),
    ("%0 = ^^linalg.fill ins(%h : f16) outs(%t : !t) -> !t", "convert the scalar"),
    (
        "%0 = ^^linalg.map ins(%t : !t) outs(%t : !t) (%x: f32){linalg.yield %x : f32}",
        "one more argument",
    ),
    ("%0 = tensor.from_elements %s : ^^f32", "the type is now the result's"),
    ('%0 = arith.constant ^^opaque<"_", "0xDEADBEEF"> : !t', "__elided__"),
    (
        '"a.b"() {^^operand_segment_sizes = dense<1> : vector<2xi32>} : () -> ()',
        "operandSegmentSizes",
    ),
    ("%0 = ^^torch.aten.relu %t : !torch.vtensor<[2],f32>", "torch-mlir-opt"),
    ("%0 = ^^stablehlo.add %t, %t : !t", "--stablehlo-legalize-to-linalg"),
    ('%0 = ^^"stablehlo.abs"(%t) : (!t) -> !t', "iree-compile --compile-to=input"),
    ("%0 = ^^flow.tensor.load %t : !t", "incorrect number of indices"),
    (f"%0 = linalg.batch_matmul {batch('index', 'index')}", "cast it to i64"),
    (f"%0 = linalg.batch_matmul {batch('i32', 'index')}", "cast it to i64"),
    (f"%0 = linalg.batch_reduce_matmul {batch('index', 'f32')}", "cast it to i64"),
    ("%0 = linalg.batch_matmul ins(%t, %t : !i, !i) outs(%t : ^^!i)", "cast it to i64"),
    ("%0 = linalg.batch_matmul ins(%t : !t) outs(%t : tensor<?x^^!e>)", "cast it to"),
    ("%0 = ^^iree_linalg_ext.custom_op dimension(0)", "tc does not support the op"),
]


@pytest.mark.parametrize(("ops", "message"), CASES)
def test_error(ops, message, tmp_path):
    text = f"!e = index\n!i = tensor<2x2x2x!e>\n{HEADING} {ops}\nreturn\n}}\n"
    lines = text[: text.index("^^")].split("\n")
    path = tmp_path / "old.mlir"
    path.write_text(text.replace("^^", ""))
    done = call("tc-compile", path, "--emit=linalg", check=False)
    error = done.stderr.splitlines()[0]
    assert done.returncode == 1
    assert error.startswith(f"{path}:{len(lines)}:{len(lines[-1]) + 1}: error: ")
    assert message in error
