"""What upstream's canonicalizer would take for granted, or fold wrongly."""

import numpy as np
import pytest

from tctest.in_process import CallError, Context, Device
from tctest.snippets import integers
from tctest.tools import compile_program

PRELUDE = """
!v = tensor<?xf32>
!m = tensor<?x?xf32>
!four = tensor<4xf32>
!pairs = tensor<?x2xf32>
#same = affine_map<(i) -> (i)>
"""
# Each computes %r from %a and %b of dynamic length, %n, which is the length of %b, and
# %zero. They are valid where both have 4 elements, and not where %b has 5.
FOLDED = {
    "identity": """%r = linalg.generic
        {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
        ins(%a : !v) outs(%b : !v) { ^bb0(%x: f32, %y: f32): linalg.yield %x : f32 }
        -> !v""",
    "cast_of_fill": """%f = tensor.splat %zero[%n] : !v
        %s = tensor.cast %f : !v to !four
        %r = tensor.cast %s : !four to !v""",
    "empty_outs": """%s = tensor.cast %a : !v to !four
        %e = tensor.empty(%n) : !v
        %r = linalg.abs ins(%s : !four) outs(%e : !v) -> !v""",
    "regrouped": """%two = arith.constant 2 : index
        %e = tensor.expand_shape %b [[0, 1]] output_shape [%two, 2] : !v into !pairs
        %r = tensor.collapse_shape %e [[0, 1]] : !pairs into !v""",
    "pad": """%p = tensor.pad %b low[1] high[3] {
        ^bb0(%i: index): tensor.yield %zero : f32 } : !v to tensor<8xf32>
        %r = tensor.cast %p : tensor<8xf32> to !v""",
    "concat": """%c = tensor.concat dim(0) %a, %b : (!v, !v) -> tensor<8xf32>
        %r = tensor.cast %c : tensor<8xf32> to !v""",
    "insert_slice": """%e = tensor.splat %zero : tensor<8xf32>
        %i = tensor.insert_slice %a into %e[0][%n][1] : !v into tensor<8xf32>
        %r = tensor.cast %i : tensor<8xf32> to !v""",
    "softmax": "%r = linalg.softmax dimension(0) ins(%a : !v) outs(%b : !v) -> !v",
    "pack": """%two = arith.constant 2 : index
        %e = tensor.empty(%two) : !pairs
        %p = linalg.pack %b padding_value(%zero : f32) inner_dims_pos = [0]
            inner_tiles = [2] into %e : !v -> !pairs
        %r = tensor.collapse_shape %p [[0, 1]] : !pairs into !v""",
    "pack_without_padding": """%two = arith.constant 2 : index
        %rows = arith.ceildivui %n, %two : index
        %e = tensor.empty(%rows) : !pairs
        %p = linalg.pack %b inner_dims_pos = [0] inner_tiles = [2] into %e
            : !v -> !pairs
        %r = tensor.collapse_shape %p [[0, 1]] : !pairs into !v""",
    "unpack": """%two = arith.constant 2 : index
        %e = tensor.expand_shape %a [[0, 1]] output_shape [%two, 2] : !v into !pairs
        %r = linalg.unpack %e inner_dims_pos = [0] inner_tiles = [2] into %b
            : !pairs -> !v""",
}
# The second function shows the canonicalizer lengths of 4 and 5, behind a branch.
FUNCTIONS = """
func.func @NAME(%a: !v, %b: !v) -> !v {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %b, %c0 : !v
  OPS
  return %r : !v
}
func.func @NAME_if(%taken: i1, %four: !four, %five: tensor<5xf32>) -> !v {
  %a = tensor.cast %four : !four to !v
  %b = tensor.cast %five : tensor<5xf32> to !v
  %r = scf.if %taken -> (!v) {
    %made = func.call @NAME(%a, %b) : (!v, !v) -> !v
    scf.yield %made : !v
  } else {
    scf.yield %a : !v
  }
  return %r : !v
}
"""
OTHERS = """
func.func @grow(%row: !four, %n: index) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %none = tensor.empty(%c0) : !v
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%rows = %none) -> (!v) {
    %more = tensor.concat dim(0) %rows, %row : (!v, !four) -> !v
    scf.yield %more : !v
  }
  return %r : !v
}
func.func @grow_beside_memref(%row: !four, %count: memref<index>) -> !v {
  %n = memref.load %count[] : memref<index>
  %r = func.call @grow(%row, %n) : (!four, index) -> !v
  return %r : !v
}
func.func @unit_size(%x: tensor<3x3x3xf32>) -> tensor<3x3x3xf32> {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %s = tensor.extract_slice %x[1, 0, 2][%c1, %c2, 1][1, 1, 1]
      : tensor<3x3x3xf32> to !m
  %r = tensor.insert_slice %s into %x[0, 0, 0][1, %c1, %c2][1, 1, 1]
      : !m into tensor<3x3x3xf32>
  %t = tensor.insert_slice %s into %r[2, 1, 0][%c1, %c2, 1][1, 1, 1]
      : !m into tensor<3x3x3xf32>
  return %t : tensor<3x3x3xf32>
}
func.func @unit_first(%x: tensor<3x3x3xf32>) -> tensor<1x2xf32> {
  %c0 = arith.constant 0 : index
  %r = tensor.extract_slice %x[1, %c0, 2][1, 2, 1][1, 1, 1]
      : tensor<3x3x3xf32> to tensor<1x2xf32>
  return %r : tensor<1x2xf32>
}
func.func @pad_of_fill(%x: !v) -> !v {
  %one = arith.constant 1.0 : f32
  %f = linalg.fill ins(%one : f32) outs(%x : !v) -> !v
  %r = tensor.pad %f low[1] high[2] {
    ^bb0(%i: index): tensor.yield %one : f32 } : !v to !v
  return %r : !v
}
func.func @copy_of_fill(%n: i32, %x: !four) -> !four {
  %f = tensor.empty() : tensor<4xi32>
  %g = linalg.fill ins(%n : i32) outs(%f : tensor<4xi32>) -> tensor<4xi32>
  %r = linalg.copy ins(%g : tensor<4xi32>) outs(%x : !four) -> !four
  return %r : !four
}
func.func @pack_of_splat(%padding: f32) -> tensor<2x2xf32> {
  %ones = arith.constant dense<1.0> : tensor<3xf32>
  %e = tensor.empty() : tensor<2x2xf32>
  %r = linalg.pack %ones padding_value(%padding : f32) inner_dims_pos = [0]
      inner_tiles = [2] into %e : tensor<3xf32> -> tensor<2x2xf32>
  return %r : tensor<2x2xf32>
}
func.func @sparse() -> tensor<2x3xf32> {
  %r = arith.constant sparse<[[1, 2], [0, 1]], [5.0, 6.0]> : tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}
func.func @last_column(%x: !m, %first: !v) -> !v {
  %r = linalg.reduce ins(%x : !m) outs(%first : !v) dimensions = [1]
      (%next: f32, %last: f32) { linalg.yield %next : f32 }
  return %r : !v
}
func.func @last_index(%first: index, %end: index, %step: index) -> index {
  %none = arith.constant -1 : index
  %r = scf.for %i = %first to %end step %step iter_args(%last = %none) -> (index) {
    scf.yield %i : index
  }
  return %r : index
}
"""
FOUR, FIVE = integers(4), integers(5)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folded = (
        FUNCTIONS.replace("NAME", name).replace("OPS", ops)
        for name, ops in FOLDED.items()
    )
    program = PRELUDE + "".join(folded) + OTHERS
    module = compile_program(program, tmp_path_factory.mktemp("simplify"))
    context = Context(module.path, Device("cpu"))
    return lambda name, *inputs: context.run(name, *map(np.asarray, inputs))[0]


@pytest.mark.parametrize("name", FOLDED)
def test_mismatch_fails_the_calls_that_reach_it(run, name):
    run(name, FOUR, FOUR)
    with pytest.raises(CallError, match=r"expected .*, got"):
        run(name, FOUR, FIVE)
    np.testing.assert_array_equal(run(f"{name}_if", False, FOUR, FIVE), FOUR)
    with pytest.raises(CallError, match=r"expected .*, got"):
        run(f"{name}_if", True, FOUR, FIVE)


@pytest.mark.parametrize("name", ["grow", "grow_beside_memref"])
def test_loop_outgrows_its_first_shape(run, name):
    for n in (0, 3):
        np.testing.assert_array_equal(run(name, FOUR, n), np.tile(FOUR, n))


def test_slice_drops_the_dimension_that_was_written(run):
    x = integers(3, 3, 3)
    want = x.copy()
    want[0, 0, :2] = want[2, 1:, 0] = x[1, :2, 2]
    np.testing.assert_array_equal(run("unit_size", x), want)
    np.testing.assert_array_equal(run("unit_first", x), x[1:2, :2, 2])


def test_ops_on_fills(run):
    np.testing.assert_array_equal(run("pad_of_fill", FOUR), np.ones(7))
    np.testing.assert_array_equal(run("copy_of_fill", np.int32(3), FOUR), [3] * 4)
    np.testing.assert_array_equal(run("pack_of_splat", np.float32(9)), [[1, 1], [1, 9]])


def test_sparse_constant(run):
    np.testing.assert_array_equal(run("sparse"), [[0, 6, 0], [0, 0, 5]])


def test_unread_outs_survives_no_terms(run):
    x = integers(4, 3)
    np.testing.assert_array_equal(run("last_column", x, FOUR), x[:, -1])
    np.testing.assert_array_equal(run("last_column", x[:, :0], FOUR), FOUR)


def test_counter_does_not_wrap(run):
    most = 2**63 - 1
    for bounds in [(most - 3, most, 2), (-most, most, 2**62 + 1), (5, 0, 2), (0, 9, 3)]:
        assert run("last_index", *bounds) == [-1, *range(*bounds)][-1]
