"""Products of slices, which a GPU fetches straight from the tensor that holds them."""

import re

import numpy as np
import pytest

from tctest.in_process import Context, Device
from tctest.tools import SIM_TARGETS, call, compile_program

# The cache's keys from `first` on, and 24 of the elements of each.
ATTEND = """
func.func @{name}(%q: tensor<2x40x24xf16>, %cache: tensor<2x{extents}xf16>)
    -> tensor<2x40x44xf32> {{
  %keys = tensor.extract_slice %cache[0, {first}, {column}] [2, 44, 24] [1, {step}, 1]
      : tensor<2x{extents}xf16> to tensor<2x44x24xf16>
  %zeros = arith.constant dense<0.0> : tensor<2x40x44xf32>
  %r = linalg.contract indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>,
      affine_map<(b, m, n, k) -> (b, n, k)>, affine_map<(b, m, n, k) -> (b, m, n)>]
      ins(%q, %keys : tensor<2x40x24xf16>, tensor<2x44x24xf16>)
      outs(%zeros : tensor<2x40x44xf32>) -> tensor<2x40x44xf32>
  return %r : tensor<2x40x44xf32>
}}
"""
CASES = {
    "aligned": {"extents": "101x40", "first": 3, "step": 1, "column": 8},
    "strided": {"extents": "?x40", "first": 5, "step": 2, "column": 16},
    "unaligned": {"extents": "101x40", "first": 3, "step": 1, "column": 5},
    "dynamic_rows": {"extents": "?x?", "first": 0, "step": 1, "column": 8},
}
FETCHES = {"sim:sm_80": "async", "sim:sm_90a": "bulk.tensor", "sim:gfx942": "buffer"}


@pytest.mark.parametrize("target", SIM_TARGETS)
def test_nothing_around_a_slice_is_multiplied(target, tmp_path):
    program = "".join(ATTEND.format(name=name, **x) for name, x in CASES.items())
    context = Context(compile_program(program, tmp_path, target).path, Device("sim"))
    random = np.random.default_rng(0)
    q, keys = (random.integers(-4, 5, (2, n, 24)).astype(np.float16) for n in (40, 44))
    for name, width in [*((name, 40) for name in CASES), ("dynamic_rows", 43)]:
        x = CASES[name]
        cache = np.full((2, 101, width), np.nan, np.float16)
        cache[:, x["first"] :: x["step"], x["column"] :][:, :44, :24] = keys
        (got,) = context.run(name, q, cache)
        np.testing.assert_array_equal(got, q @ keys.transpose(0, 2, 1), name)


@pytest.mark.parametrize("target", SIM_TARGETS)
def test_an_aligned_slice_takes_the_quick_route(target, tmp_path):
    source = tmp_path / "slice.mlir"
    source.write_text(ATTEND.format(name="main", **CASES["aligned"]))
    code = call("tc-compile", source, f"--target={target}", "--emit=gpu").stdout
    assert FETCHES[target] in code
    assert not re.search(r"llvm\.load.*ptr<1>", code)


def test_the_filled_part_of_a_cache_goes_to_wgmma(tmp_path):
    program = """
    func.func @main(%p: tensor<40x?xf16>, %cache: tensor<96x48xf16>)
        -> tensor<40x48xf32> {
      %one = arith.constant 1 : index
      %length = tensor.dim %p, %one : tensor<40x?xf16>
      %values = tensor.extract_slice %cache[0, 0] [%length, 48] [1, 1]
          : tensor<96x48xf16> to tensor<?x48xf16>
      %zeros = arith.constant dense<0.0> : tensor<40x48xf32>
      %r = linalg.matmul ins(%p, %values : tensor<40x?xf16>, tensor<?x48xf16>)
          outs(%zeros : tensor<40x48xf32>) -> tensor<40x48xf32>
      return %r : tensor<40x48xf32>
    }"""
    module = compile_program(program, tmp_path, "sim:sm_90a").path
    assert "instruction=wgmma" in call("tc-dump", module).stdout
    context = Context(module, Device("sim"))
    random = np.random.default_rng(0)
    for length in (0, 1, 37, 72):
        p = random.integers(-4, 5, (40, length)).astype(np.float16)
        cache = np.full((96, 48), np.nan, np.float16)
        cache[:length] = random.integers(-4, 5, (length, 48))
        np.testing.assert_array_equal(
            *context.run("main", p, cache), p @ cache[:length]
        )
