"""Scan, sort, top-k and scatter against NumPy, bit for bit."""

import functools
import json

import numpy as np
import pytest

from tctest import order_cases
from tctest.in_process import CallError, Context, Device
from tctest.order_cases import awkward, whole
from tctest.tools import compile_program, device_of

MODES = ["cpu", "cpu -O0", "sim:sm_80", "sim:gfx942"]
all_programs = functools.cache(order_cases.all_programs)


def module_text(programs):
    return "".join(each.function(name) for name, each in programs.items())


def load(programs, mode, folder):
    target, *flags = mode.split()
    module = compile_program(module_text(programs), folder, target, flags)
    return Context(module.path, Device(device_of(target)))


def same_bits(got, want):
    return got.shape == want.shape and got.tobytes() == want.tobytes()


def wrong_calls(programs, mode, folder):
    context = load(programs, mode, folder)
    return [
        f"{name}, call {i}"
        for name, program in programs.items()
        for i, (inputs, wants) in enumerate(program.calls)
        if not all(map(same_bits, context.run(name, *inputs.values()), wants))
    ]


@pytest.mark.parametrize("mode", MODES)
def test_values(mode, tmp_path):
    assert wrong_calls(all_programs(), mode, tmp_path) == []


def test_long_rows_in_parts(tmp_path):
    assert wrong_calls(order_cases.long_rows(), "sim:sm_80", tmp_path) == []


def test_large_target_is_copied_by_several_threads(tmp_path):
    shape, rows = (70001, 3), np.array([[70000], [35000]], np.int32)
    program = order_cases.scatter("add", "f32", [0], 1, (shape, (2, 3), rows))
    given, (want,) = program.calls[0]
    module = compile_program(program.function("main"), tmp_path)
    (got,) = module.run(*given.values(), flags=["--threads=3"])
    assert same_bits(got, want)


@pytest.mark.parametrize(
    "target",
    [pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas")), "rocm:gfx942"],
)
def test_assembles(target, tmp_path):
    some = dict(list(all_programs().items())[1::4])
    assert compile_program(module_text(some), tmp_path, target).path.exists()


@pytest.mark.parametrize("mode", MODES[:3])
def test_inconsistent_comparator_permutes(mode, tmp_path):
    body = """%d = arith.muli %a, %a : i32; %e = arith.addi %d, %b : i32;
    %f = arith.shrui %e, %b : i32; %c = arith.trunci %f : i32 to i1; %c : i1"""
    x = whole((2, 333), "i32", 8) + 8
    program = order_cases.sort("slt", 1, x, body=body)
    y = np.indices(x.shape, np.int16)[1]
    order, got = load({"main": program}, mode, tmp_path).run("main", x, y)
    assert (np.sort(order) == y).all()
    assert (got == np.take_along_axis(x, order, 1)).all()


def test_extents_that_differ_fail_the_call(tmp_path):
    shapes = [((9, 4), (5, 4)), ((8, 3), (2, 2))]
    calls = [(t, u, np.zeros((u[0], 1), np.int32)) for t, u in shapes]
    programs = {
        "sort": order_cases.sort("olt", 0, whole((3,)), whole((4,))),
        "scatter": order_cases.scatter("set", "f32", [0], 1, *calls),
    }
    context = load(programs, "cpu", tmp_path)
    with pytest.raises(CallError, match=r"sort: expected 3 in dimension 0 .* got 4"):
        context.run("sort", whole((3,)), awkward((4,), "i16"))
    t, u, i, m = programs["scatter"].calls[0][0].values()
    with pytest.raises(CallError, match=r"expected 5 in dimension 0 .* got 2"):
        context.run("scatter", t, u, i[:2], m)
    with pytest.raises(CallError, match=r"expected at most 3 in dimension 1 .* got 4"):
        context.run("scatter", t[:, :3].copy(), u, i, m)


CACHE = """
ml_program.global private mutable @cache : tensor<512x64xf32>
func.func @main(%row: tensor<1x64xf32>, %at: tensor<1xi32>) -> tensor<64xf32> {
  %old = ml_program.global_load @cache : tensor<512x64xf32>
  %new = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
      ins(%row, %at : tensor<1x64xf32>, tensor<1xi32>)
      outs(%old : tensor<512x64xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    iree_linalg_ext.yield %c : f32
  } -> tensor<512x64xf32>
  ml_program.global_store @cache = %new : tensor<512x64xf32>
  %r = tensor.extract_slice %new[7, 0] [1, 64] [1, 1]
      : tensor<512x64xf32> to tensor<64xf32>
  return %r : tensor<64xf32>
}
"""


def launches_in(counters):
    return list(map(json.loads, counters.read_text().splitlines()))


def test_cache_update_writes_only_its_row(tmp_path, monkeypatch):
    context = Context(compile_program(CACHE, tmp_path, "sim:sm_80").path, Device("sim"))
    monkeypatch.setenv("TC_SIM_COUNTERS", str(tmp_path / "counters"))
    row = whole((1, 64))
    for at in (7, 8, 7):
        (got,) = context.run("main", row, np.array([at], np.int32))
    assert (got == 2 * row[0]).all()
    written = {x["global_bytes_written"] for x in launches_in(tmp_path / "counters")}
    assert written == {row.nbytes}


def test_scans_are_coalesced_and_read_once(tmp_path, monkeypatch):
    x = whole((40, 1280))
    programs = {
        f"along_{axis}": order_cases.scan("addf", np.add, axis, True, x)
        for axis in (0, 1)
    }
    monkeypatch.setenv("TC_SIM_COUNTERS", str(tmp_path / "counters"))
    assert wrong_calls(programs, "sim:sm_80", tmp_path) == []
    scans = [x for x in launches_in(tmp_path / "counters") if "scan" in x["kernel"]]
    assert [each["uncoalesced_requests"] for each in scans] == [0, 0]
    assert all(each["global_bytes_read"] < 2 * x.nbytes for each in scans)
