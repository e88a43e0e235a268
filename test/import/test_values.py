"""What import adds to a program gives the right values, with and without -O0."""

import numpy as np
import pytest

from tctest.tools import compile_program

PROGRAM = """
!ints = tensor<5xi32>
func.func @divide(%x: !ints, %y: !ints) -> (!ints, !ints, !ints, !ints) {
  %0 = arith.divsi %x, %y : !ints
  %1 = arith.remsi %x, %y : !ints
  %2 = arith.floordivsi %x, %y : !ints
  %3 = arith.divui %x, %y : !ints
  return %0, %1, %2, %3 : !ints, !ints, !ints, !ints
}
func.func @look_up(%table: !ints, %at: i64, %scale: i32) -> i32 {
  %0 = arith.index_cast %at : i64 to index
  %1 = tensor.extract %table[%0] : !ints
  %2 = arith.muli %1, %scale : i32
  return %2 : i32
}
func.func @dot(%x: tensor<4096xf16>) -> tensor<*xf16> {
  %0 = "mps.matmul"(%x, %x) : (tensor<4096xf16>, tensor<4096xf16>) -> tensor<*xf16>
  return %0 : tensor<*xf16>
}
func.func @wrap(%x: tensor<2x1xui8>) -> tensor<2x2xui8> {
  %0 = "mps.constant"() {value = dense<[200, 1]> : tensor<2xui8>} : () -> tensor<2xui8>
  %1 = "mps.add"(%x, %0) : (tensor<2x1xui8>, tensor<2xui8>) -> tensor<2x2xui8>
  return %1 : tensor<2x2xui8>
}
"""


@pytest.fixture(scope="module", params=[[], ["-O0"]], ids=["optimized", "O0"])
def module(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("import")
    return compile_program(PROGRAM, folder, flags=request.param)


def test_division_never_traps(module):
    lowest = -(2**31)
    x = np.array([-7, 7, 9, lowest, 5], np.int32)
    y = np.array([2, -2, -1, -1, 0], np.int32)
    # The last quotient may be anything.
    assert [got[:4].tolist() for got in module.run(x, y, function="divide")] == [
        [-3, -3, -9, lowest],
        [-1, 1, 0, 0],
        [-4, -4, -9, lowest],
        [(2**32 - 7) // 2, 0, 0, 0],
    ]


@pytest.mark.parametrize(("at", "want"), [(2, 36), (-1, 30), (2**40, 42)])
def test_scalars_and_clamped_index(module, at, want):
    table = np.arange(10, 15, dtype=np.int32)
    scalars = np.array(at, np.int64), np.array(3, np.int32)
    assert module.run(table, *scalars, function="look_up")[0].tolist() == want


def test_half_sum_goes_past_2048(module):
    assert module.run(np.ones(4096, np.float16), function="dot")[0].tolist() == 4096


def test_unsigned_integers_wrap(module):
    (got,) = module.run(np.array([[100], [254]], np.uint8), function="wrap")
    assert got.dtype == np.uint8
    assert got.tolist() == [[44, 101], [198, 255]]
