"""Products and convolutions that a GPU does not tile as it does a large matmul."""

import json
import re

import numpy as np
import pytest

from tctest.gpu_problems import Problem
from tctest.gpu_shapes import CONVOLUTIONS, CUT_ALONG_K, MATRIX_VECTOR
from tctest.in_process import Context, Device
from tctest.products import Product
from tctest.snippets import Snippet, integers
from tctest.tools import call, compile_program

WARP_SIZES = {"sim:sm_80": 32, "sim:sm_90a": 32, "sim:gfx942": 64}


def run(cases, target, folder, monkeypatch, attributes=""):
    """Checks the results, and returns the remarks and each case's launches."""
    source, module = folder / "cases.mlir", folder / "cases.tcm"
    text = "".join(case.function(name) for name, case in cases.items())
    source.write_text(f"module attributes {{{attributes}}} {{\n{text}}}")
    flags = [f"--target={target}", "--remarks", "-o", module]
    remarks = call("tc-compile", source, *flags).stderr
    context = Context(module, Device("sim"))
    faults, launches = {}, {}
    for name, case in cases.items():
        counters = folder / f"{name}.jsonl"
        counters.touch()
        monkeypatch.setenv("TC_SIM_COUNTERS", str(counters))
        faults[name] = case.mismatch(*context.run(name, *case.inputs))
        launches[name] = list(map(json.loads, counters.read_text().splitlines()))
    assert {name: fault for name, fault in faults.items() if fault} == {}
    return remarks, launches


def share(cases, target):
    """A third for each target."""
    return dict(list(cases.items())[list(WARP_SIZES).index(target) :: 3])


@pytest.mark.parametrize("target", WARP_SIZES)
def test_matrix_vector_products(target, tmp_path, monkeypatch):
    cases = share(MATRIX_VECTOR, target)
    remarks, _ = run(cases, target, tmp_path, monkeypatch, "tc.k_parts = 1")
    assert remarks.count("instruction=dot") == len(cases)


@pytest.mark.parametrize("target", WARP_SIZES)
def test_cut_along_k(target, tmp_path, monkeypatch):
    cases = share(CUT_ALONG_K, target)
    _, launches = run(cases, target, tmp_path, monkeypatch, "tc.k_parts = 20")
    for each in launches.values():
        *_, parts, total = (launch["kernel"] for launch in each)
        assert re.match("matmul|conv", parts)
        assert re.match("elementwise|reduce", total)


@pytest.mark.parametrize("target", WARP_SIZES)
def test_convolutions(target, tmp_path, monkeypatch):
    cases = share(CONVOLUTIONS, target)
    _, launches = run(cases, target, tmp_path, monkeypatch, "tc.k_parts = 1")
    for each in launches.values():
        *before, last = (launch["kernel"] for launch in each)
        assert last.startswith("conv")
        assert [name for name in before if "cmp" in name] == []  # No pad is stored.


def test_the_host_picks_a_kernel_for_few_rows(tmp_path, monkeypatch):
    cases = {
        f"rows_{m}": Product("mk,nk->mn", {"m": m, "n": 512, "k": 512}, dynamic="m")
        for m in (0, 4, 5)
    }
    _, launches = run(cases, "sim:sm_80", tmp_path, monkeypatch)
    assert launches["rows_0"] == []
    (few,), (more,) = launches["rows_4"], launches["rows_5"]
    assert few["shared_bytes_written"] < 512 * 512 <= more["shared_bytes_written"]


@pytest.mark.parametrize("target", ["sim:sm_90a", "sim:gfx942"])
@pytest.mark.parametrize(
    "problem",
    [
        Problem("softmax", (4, 4096)),
        Problem("layer_norm", (4, 4096)),
        Problem("transpose", (192, 256)),
        Problem("matmul", (1, 256, 1024)),
    ],
    ids=lambda problem: problem.kind,
)
def test_streams_move_each_byte_once(problem, target, tmp_path, monkeypatch):
    *operands, result = (np.ones(x.shape, x.dtype) for x in problem.tensors)
    counters = tmp_path / "counters.jsonl"
    monkeypatch.setenv("TC_SIM_COUNTERS", str(counters))
    module = compile_program(problem.mlir(), tmp_path, target)
    Context(module.path, Device("sim")).run("main", *operands)
    launch = json.loads(counters.read_text())
    largest = max(launch["buffers_read"].values(), key=lambda buffer: buffer["size"])
    assert largest["bytes_read"] == max(x.nbytes for x in operands)
    assert launch["global_bytes_written"] == result.nbytes
    assert launch["uncoalesced_requests"] == 0
    moved = launch["global_bytes_read"] + launch["global_bytes_written"]
    assert moved / launch["global_requests"] > 15 * WARP_SIZES[target]


@pytest.mark.parametrize("target", ["sim:sm_80", "sim:gfx942"])
def test_transposes_in_registers(target, tmp_path):
    """The last tile overhangs both ways, and an operand is added after the turn."""
    cases = {}
    for element in ["i8", "bf16", "f32", "f64"]:
        x, y = (integers(2, *s, element=element) for s in [(144, 112), (112, 144)])
        ops = f"""%t = linalg.transpose ins(%x : !x) outs(%empty : !r)
            permutation = [0, 2, 1]
          %r = arith.{"addi" if element == "i8" else "addf"} %t, %y : !r"""
        cases[f"of_{element}"] = Snippet(ops, x.swapaxes(1, 2) + y, x=x, y=y)
    program = "".join(case.function(name) for name, case in cases.items())
    module = compile_program(program, tmp_path, target)
    sides = re.findall(r"turned_rows=(\d+)", call("tc-dump", module.path).stdout)
    assert sorted(map(int, sides)) == [2, 4, 8, 16]
    context = Context(module.path, Device("sim"))
    for name, case in cases.items():
        assert case.want.mismatch(*context.run(name, *case.arguments.values())) == ""
