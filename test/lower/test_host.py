"""Scalars, shapes, state and failures in the host program."""

import numpy as np
import pytest

from tctest.in_process import CallError, Context, Device
from tctest.runtime import refusal
from tctest.tensors import DTYPES
from tctest.tools import call, compile_program

SCALARS = ["i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"]


def repeat_if_positive(element):
    """The host reads an element, tests it, and hands it to a kernel."""
    test, zero = ("cmpf ogt", "0.0") if "f" in element else ("cmpi ne", "0")
    return f"""func.func @repeat_{element}(%x: tensor<?x3x{element}>, %row: index)
        -> tensor<?x{element}> {{
      %c2 = arith.constant 2 : index
      %zero = arith.constant {zero} : {element}
      %value = tensor.extract %x[%row, %c2] : tensor<?x3x{element}>
      %positive = arith.{test}, %value, %zero : {element}
      cf.assert %positive, "not {{}} positive: 100%s"
      %y = tensor.splat %value[%row] : tensor<?x{element}>
      return %y : tensor<?x{element}>
    }}\n"""


PROGRAM = """
!v = tensor<?xf32>
ml_program.global private mutable @log(dense<[5.0]> : tensor<1xf32>) : !v
ml_program.global private mutable @total(dense<0.0> : tensor<2xf32>) : tensor<2xf32>

func.func @append(%x: !v) -> !v {
  %old = ml_program.global_load @log : !v
  %new = tensor.concat dim(0) %old, %x : (!v, !v) -> !v
  ml_program.global_store @log = %new : !v
  return %old : !v
}

func.func @add_if(%x: tensor<2xf32>, %allowed: i1) -> tensor<2xf32> {
  %old = ml_program.global_load @total : tensor<2xf32>
  %new = arith.addf %old, %x : tensor<2xf32>
  cf.assert %allowed, "not allowed"
  ml_program.global_store @total = %new : tensor<2xf32>
  %again = ml_program.global_load @total : tensor<2xf32>
  %twice = arith.addf %again, %again : tensor<2xf32>
  return %twice : tensor<2xf32>
}

func.func @ones(%rows: index, %columns: index) -> tensor<?x?xf32> {
  %one = arith.constant 1.0 : f32
  %y = tensor.splat %one[%rows, %columns] : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

func.func @double_until(%x: !v, %least: index) -> !v {
  %c0 = arith.constant 0 : index
  %y = scf.while (%now = %x) : (!v) -> !v {
    %length = tensor.dim %now, %c0 : !v
    %not_empty = arith.cmpi ne, %length, %c0 : index
    cf.assert %not_empty, "this would never end"
    %short = arith.cmpi slt, %length, %least : index
    scf.condition(%short) %now : !v
  } do {
  ^bb0(%now: !v):
    %next = tensor.concat dim(0) %now, %now : (!v, !v) -> !v
    scf.yield %next : !v
  }
  return %y : !v
}

func.func @same(%x: !v, %y: !v) {
  check.expect_eq(%x, %y) : !v
  return
}

func.func @swap(%x: !v, %y: !v) -> (!v, !v {tc.in_place = 0}, !v {tc.in_place = 1}) {
  return %x, %y, %x : !v, !v, !v
}
"""


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    text = PROGRAM + "".join(map(repeat_if_positive, SCALARS))
    return compile_program(text, tmp_path_factory.mktemp("host"), "cpu,sim:sm_80")


@pytest.fixture(params=["cpu", "sim"])
def context(request, module):
    return Context(module.path, Device(request.param))


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("element", SCALARS)
def test_scalars_pass_through_the_host(element, context):
    x = np.zeros((4, 3), DTYPES[element])
    x[3, 2] = 2.5 if "f" in element else -3
    (got,) = context.run(f"repeat_{element}", x, np.array(3))
    assert got.tobytes() == np.full(3, x[3, 2]).tobytes()
    with pytest.raises(CallError, match=r"mlir:\d+:\d+: .*not {} positive: 100%s$"):
        context.run(f"repeat_{element}", x, np.array(2))


def test_a_global_changes_shape(context):
    seen = [context.run("append", floats(*range(n)))[0].tolist() for n in (2, 0, 1, 1)]
    assert seen == [[5], [5, 0, 1], [5, 0, 1], [5, 0, 1, 0]]


def test_a_failed_assert_leaves_later_stores_undone(context):
    context.run("add_if", floats(1, 2), np.array(True))
    with pytest.raises(CallError, match="not allowed"):
        context.run("add_if", floats(10, 20), np.array(False))
    (got,) = context.run("add_if", floats(1, 2), np.array(True))
    assert got.tolist() == [4, 8]


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ((3, -1), "0 or more"),
        ((-2, -2), "0 or more"),
        ((2**40, 2**40), "too large"),
        ((2**28, 2**28), "out of memory"),
    ],
)
def test_impossible_extents(shape, words, context):
    with pytest.raises(CallError, match=words):
        context.run("ones", *map(np.array, shape))
    (got,) = context.run("ones", np.array(2), np.array(1))
    assert got.tolist() == [[1], [1]]


def test_a_loop_changes_shape_and_stops_at_a_failure(context):
    with pytest.raises(CallError, match="never end"):
        context.run("double_until", floats(), np.array(9))
    (got,) = context.run("double_until", floats(1, 2, 3), np.array(20))
    assert got.tolist() == [1, 2, 3] * 8


def test_checks_compare_shapes(context):
    context.run("same", floats(1, 2), floats(1, 2))
    with pytest.raises(CallError, match="check failed: expected 3xf32, got 2xf32"):
        context.run("same", floats(1, 2), floats(1, 2, 3))


def test_updates_cannot_change_shape(context):
    with pytest.raises(CallError, match=r"argument 0 is 1xf32, .* with 2xf32"):
        context.run("swap", floats(1), floats(2, 3))


def swap(module, *flags):
    return ["tc-run", module.path, "--function=swap", *flags]


def test_tc_run_lists_updated_arguments_last(module):
    command = swap(module, "--input=2xf32=1,2", "--input=2xf32=3")
    expects = ["--expect=2xf32=1,2", "--expect=2xf32=3", "--expect=2xf32=1,2"]
    assert call(*command, *expects).stdout.splitlines() == [
        "result 0: 2xf32=1,2",
        "argument 0: 2xf32=3,3",
        "argument 1: 2xf32=1,2",
    ]
    assert "expected 3 --expect flags" in refusal(*command, expects[0])
    message = refusal(*command, *expects[:2], "--expect=3xf32")
    assert message.endswith("argument 1: expected 3xf32, got 2xf32")
    got = module.run(floats(1), floats(2), function="swap")
    assert [each.tolist() for each in got] == [[1], [2], [1]]
    listing = call("tc-dump", module.path).stdout
    assert "swap(?xf32, ?xf32) -> (?xf32), updates argument 0, argument 1" in listing


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("2x2xf32", "expected ?xf32, got 2x2xf32"),
        (f"{2**62}xf32", "too large"),
        ("random", "?xf32 has dynamic extents"),
    ],
)
def test_tc_run_refuses_inputs(spec, words, module):
    assert words in refusal(*swap(module, f"--input={spec}", "--input=1xf32"))
