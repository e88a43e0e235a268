"""Many rows by a packed weight: uneven strips, blocks of K, and each epilogue."""

import numpy as np
import pytest

from tctest.tools import call, compile_program

# The scalar ops after the sum %s, with its bias %b and a residual %r.
EPILOGUES = {
    "cheap": (
        "%t = arith.addf %s, %b : f32\n%y = arith.addf %t, %r : f32",
        lambda s, b, r: s + b + r,
    ),
    "long": (
        "%t = arith.addf %s, %b : f32\n%u = math.absf %t : f32\n"
        "%y = arith.addf %u, %r : f32",
        lambda s, b, r: np.abs(s + b) + r,
    ),
}


def layer(name, rows, n, k, epilogue):
    x, y = f"tensor<{rows}x{k}xf32>", f"tensor<{rows}x{n}xf32>"
    w, bias = f"tensor<{k}x{n}xf32>", f"tensor<{n}xf32>"
    whole = "affine_map<(i, j) -> (i, j)>"
    return f"""
func.func @{name}(%x: {x}, %bias: {bias}, %residual: {y}) -> {y} {{
  %w = tensor.generate {{
  ^bb0(%i: index, %j: index):
    %c3 = arith.constant 3 : index
    %c11 = arith.constant 11 : index
    %0 = arith.muli %i, %c3 : index
    %1 = arith.addi %0, %j : index
    %2 = arith.remui %1, %c11 : index
    %3 = arith.index_cast %2 : index to i32
    %4 = arith.sitofp %3 : i32 to f32
    tensor.yield %4 : f32
  }} : {w}
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%residual : {y}) -> {y}
  %sums = linalg.matmul ins(%x, %w : {x}, {w}) outs(%zeros : {y}) -> {y}
  %out = linalg.generic {{
      indexing_maps = [{whole}, affine_map<(i, j) -> (j)>, {whole}],
      iterator_types = ["parallel", "parallel"]}}
      ins(%sums, %bias : {y}, {bias}) outs(%residual : {y}) {{
  ^bb0(%s: f32, %b: f32, %r: f32):
    {EPILOGUES[epilogue][0]}
    linalg.yield %y : f32
  }} -> {y}
  return %out : {y}
}}"""


def check(module, name, rows, n, k, epilogue):
    rng = np.random.default_rng(rows)
    x, bias, residual = (
        np.float32(rng.integers(-4, 5, shape)) for shape in [(rows, k), n, (rows, n)]
    )
    w = np.float32((3 * np.arange(k)[:, None] + np.arange(n)) % 11)
    (got,) = module.run(x, bias, residual, function=name, flags=["--threads=3"])
    assert np.array_equal(got, EPILOGUES[epilogue][1](x @ w, bias, residual)), name


def test_static_rows(tmp_path):
    cases = {
        "even_strips": (197, 96, 392, "cheap"),
        "three_vectors": (17, 72, 776, "long"),
        "short_last_tile": (271, 160, 132, "cheap"),
        "blocks": (49, 64, 1048, "cheap"),
        "odd": (51, 119, 1031, "long"),
        "wide_epilogue": (590, 128, 264, "long"),
    }
    text = "".join(layer(name, *case) for name, case in cases.items())
    module = compile_program(text, tmp_path)
    for name, case in cases.items():
        check(module, name, *case)


@pytest.mark.parametrize(
    ("n", "k", "epilogue"), [(96, 392, "cheap"), (160, 1040, "long")]
)
def test_dynamic_rows(n, k, epilogue, tmp_path):
    module = compile_program(layer("main", "?", n, k, epilogue), tmp_path)
    for rows in (0, 1, 5, 7, 13, 19, 49, 54, 128, 197, 521):
        check(module, "main", rows, n, k, epilogue)


def test_avx512_tiles_on_any_machine(tmp_path):
    """LLVM splits their vectors."""
    cases = {"cheap": (55, 128, 392, "cheap"), "long": (55, 192, 776, "long")}
    source = tmp_path / "layers.mlir"
    source.write_text("".join(layer(name, *case) for name, case in cases.items()))
    text = call("tc-compile", source, "--target=cpu:znver4", "--emit=vector").stdout
    module = compile_program(text.replace('"cpu:znver4"', '"cpu"'), tmp_path)
    for name, case in cases.items():
        check(module, name, *case)
