"""Calls that are replayed as graphs, and copies through pinned memory."""

import concurrent.futures
import ctypes

import numpy as np
import pytest

from tctest.in_process import Call, CallError, Context, Device
from tctest.runtime import identity
from tctest.simulator import driver
from tctest.tools import compile_program


def steps(value, count, name, type_="!v"):
    """So many kernels in a row, each of which doubles."""
    lines = []
    for i in range(count):
        made = name if i == count - 1 else f"{name}{i}"
        lines += [
            f"{made}_sum = arith.addf {value}, {value} : {type_}",
            f"{made} = util.optimization_barrier {made}_sum : {type_}",
        ]
        value = made
    return "\n".join(lines)


PROGRAM = f"""
!v = tensor<8xf32>
ml_program.global private mutable @total(dense<0.0> : !v) : !v

func.func @chain(%x: !v) -> !v {{
  {steps("%x", 5, "%a")}
  %y = arith.negf %a : !v
  return %y : !v
}}

func.func @accumulate(%x: !v) -> !v {{
  {steps("%x", 2, "%a")}
  %old = ml_program.global_load @total : !v
  %new = arith.addf %old, %a : !v
  ml_program.global_store @total = %new : !v
  %held = util.optimization_barrier %new : !v
  %y = arith.negf %held : !v
  return %y : !v
}}

func.func @branch(%x: !v) -> !v {{
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  {steps("%x", 3, "%a")}
  %first = tensor.extract %a[%c0] : !v
  %is_number = arith.cmpf ord, %first, %zero : f32
  cf.assert %is_number, "not a number"
  %positive = arith.cmpf ogt, %first, %zero : f32
  %y = scf.if %positive -> !v {{
    {steps("%a", 3, "%b")}
    scf.yield %b : !v
  }} else {{
    scf.yield %x : !v
  }}
  return %y : !v
}}

func.func @sized(%x: !v, %sizer: tensor<?xf32>) -> !v {{
  %c0 = arith.constant 0 : index
  %size = tensor.dim %sizer, %c0 : tensor<?xf32>
  %whole = arith.index_cast %size : index to i32
  %real = arith.sitofp %whole : i32 to f32
  %sizes = tensor.splat %real : !v
  {steps("%x", 3, "%a")}
  %shifted = arith.addf %a, %sizes : !v
  {steps("%shifted", 3, "%b")}
  %y = arith.negf %b : !v
  return %y : !v
}}
""" + identity("copy", ["?xi32"])
X = np.arange(1, 9, dtype=np.float32)


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return compile_program(PROGRAM, tmp_path_factory.mktemp("replay"), "sim:sm_80").path


@pytest.fixture
def context(module):
    return Context(module, Device("sim"))


def graph_counts():
    counts = ctypes.c_uint64(), ctypes.c_uint64()
    driver("GraphCounts", *map(ctypes.byref, counts))
    return np.array([count.value for count in counts])


def checked(call, x, want):
    """Returns how many launches the call has captured, and run from graphs."""
    before = graph_counts()
    call.write(0, x)
    call()
    np.testing.assert_array_equal(call.read()[0], want)
    return (graph_counts() - before).tolist()


def test_captured_once(context):
    call = Call(context, "chain", [X])
    counts = [checked(call, X + i, -32 * (X + i)) for i in range(12)]
    assert counts == [[0, 0], [6, 6]] + [[0, 6]] * 10


def test_kernels_on_changing_buffers_stay_outside(context):
    calls = [Call(context, "chain", [X]) for _ in range(2)]
    counts = [checked(calls[i % 2], X + i, -32 * (X + i)) for i in range(6)]
    assert counts == [[0, 0], [0, 0], [4, 4]] + [[0, 4]] * 3
    settled = [checked(calls[1], X - i, -32 * (X - i)) for i in range(9)]
    assert settled == [[0, 4]] * 7 + [[6, 6], [0, 6]]
    assert checked(calls[0], X, -32 * X) == [0, 0]


def test_a_changed_shape_reaches_its_kernel(context):
    calls = {n: Call(context, "sized", [X, np.zeros(n, np.float32)]) for n in (3, 5)}
    for n in (3, 3, 3, 5, 3, 5):
        counts = checked(calls[n], X, -8 * (8 * X + n))
    assert counts == [0, 4]


def test_state(context):
    call = Call(context, "accumulate", [X])
    counts = [checked(call, X, -4 * (i + 1) * X) for i in range(5)]
    assert counts[-1] == [0, 4]


def test_a_call_that_reads_the_device_is_not_captured(context):
    call = Call(context, "branch", [X])
    for sign in (1, 1, 1, -1, -1, 1):
        assert checked(call, sign * X, 64 * X if sign > 0 else -X) == [0, 0]
    with pytest.raises(CallError, match="not a number"):
        checked(call, X * np.nan, X)
    assert checked(call, X, 64 * X) == [0, 0]


def test_contexts_on_several_threads(module):
    device = Device("sim")

    def run(seed):
        call = Call(Context(module, device), "accumulate", [X])
        for i in range(20):
            call.write(0, seed * X)
            call()
            np.testing.assert_array_equal(call.read()[0], -4 * (i + 1) * seed * X)

    before = graph_counts()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(1, 5)))
    assert (graph_counts() - before).tolist() == [4 * 4, 4 * 19 * 4]


@pytest.mark.parametrize("count", [1, 2**18, 2**18 + 1, 5 * 2**18 + 3])
def test_copies_longer_than_the_pinned_memory(count, context):
    x = np.arange(count, dtype=np.int32)
    np.testing.assert_array_equal(context.run("copy", x)[0], x)
