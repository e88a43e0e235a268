"""Kernels that write over their own operands."""

import numpy as np
import pytest

from tctest.snippets import MODES, integers
from tctest.tensors import TensorType
from tctest.tools import compile_program, device_of

ELEMENTS = ["f32", "i1", "ui8", "i4", "f8E4M3FN", "complex<f32>"]


def append_row(number, element):
    cache, row = f"tensor<2x?x5x{element}>", f"tensor<2x5x{element}>"
    return f"""func.func @append{number}(%cache: {cache}, %row: {row}, %at: index)
        -> ({cache} {{tc.in_place = 0}}) {{
      %next = tensor.insert_slice %row into %cache[0, %at, 0] [2, 1, 5] [1, 1, 1]
          : {row} into {cache}
      return %next : {cache}
    }}\n"""


PROGRAM = """
!t = tensor<37x67xf32>
#same = affine_map<(i, j) -> (i, j)>

func.func @accumulate(%x: tensor<37x600xf32>, %y: tensor<600x67xf32>, %w: !t)
    -> (!t {tc.in_place = 2}) {
  %next = linalg.matmul ins(%x, %y : tensor<37x600xf32>, tensor<600x67xf32>)
      outs(%w : !t) -> !t
  return %next : !t
}

// Each result reads the operand that the other overwrites.
func.func @butterfly(%x: !t, %y: !t) -> (!t {tc.in_place = 0}, !t {tc.in_place = 1}) {
  %sum, %difference = linalg.generic {indexing_maps = [#same, #same],
      iterator_types = ["parallel", "parallel"]} outs(%x, %y : !t, !t) {
  ^bb0(%a: f32, %b: f32):
    %plus = arith.addf %a, %b : f32
    %minus = arith.subf %a, %b : f32
    linalg.yield %plus, %minus : f32, f32
  } -> (!t, !t)
  return %sum, %difference : !t, !t
}

func.func @add_turned(%w: !t, %g: tensor<67x37xf32>) -> (!t {tc.in_place = 0}) {
  %e = tensor.empty() : !t
  %turned = linalg.transpose ins(%g : tensor<67x37xf32>) outs(%e : !t)
      permutation = [1, 0]
  %next = arith.addf %w, %turned : !t
  return %next : !t
}

func.func @shift(%x: tensor<99xf32>) -> (tensor<99xf32> {tc.in_place = 0}) {
  %front = tensor.extract_slice %x[0] [98] [1] : tensor<99xf32> to tensor<98xf32>
  %next = tensor.insert_slice %front into %x[1] [98] [1]
      : tensor<98xf32> into tensor<99xf32>
  return %next : tensor<99xf32>
}
"""


@pytest.fixture(scope="module", params=MODES)
def run(request, tmp_path_factory):
    target, flags = MODES[request.param]
    text = PROGRAM + "".join(map(append_row, range(len(ELEMENTS)), ELEMENTS))
    module = compile_program(text, tmp_path_factory.mktemp("in_place"), target, flags)
    return lambda name, *inputs: module.run(
        *inputs, device=device_of(target), function=name
    )


def test_arithmetic(run):
    x, y, w = integers(37, 600), integers(600, 67), integers(37, 67)
    g = integers(67, 37)
    np.testing.assert_array_equal(run("accumulate", x, y, w), [w + x @ y])
    np.testing.assert_array_equal(run("butterfly", w, g.T), [w + g.T, w - g.T])
    np.testing.assert_array_equal(run("add_turned", w, g), [w + g.T])


def test_an_insertion_of_the_tensor_itself(run):
    x = np.arange(99, dtype=np.float32)
    np.testing.assert_array_equal(run("shift", x), [[0, *x[:-1]]])


@pytest.mark.parametrize("element", ELEMENTS)
def test_a_cache_takes_a_row(element, run):
    dtype = TensorType((), element).dtype
    cache, row = (
        (integers(2, 3, 5) % 7).astype(dtype),
        (integers(2, 5) % 7).astype(dtype),
    )
    for at in (1, 3, -1):
        want = cache.copy()
        if 0 <= at < 3:
            want[:, at] = row
        (got,) = run(f"append{ELEMENTS.index(element)}", cache, row, np.array(at))
        assert got.tolist() == want.tolist()
