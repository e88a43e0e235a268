"""Dumps go back into the compiler, and what comes out is repeatable."""

import numpy as np
import pytest

from tctest import paths, sweep
from tctest.builder import module_text, plain_matmul
from tctest.cases import make_case
from tctest.tools import call, compile_program

EXAMPLE = paths.ROOT / "docs/examples/time-embedding.mlir"


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80", "sim:gfx942"])
@pytest.mark.parametrize("stage", ["linalg", "kernels", "vector", "gpu"])
def test_resuming_from_a_dump(stage, target, tmp_path):
    cases = [make_case(3, index) for index in range(12)]
    assert sweep.check_edited(cases, target, stage, str, tmp_path) == []


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90a", "rocm:gfx942"])
@pytest.mark.parametrize("graph", ["tc-graph", "tc-graph-O0"])
def test_every_pass_leaves_valid_ir(graph, target, tmp_path):
    """tc-opt verifies after each pass, which tc-compile has no time for."""
    source = tmp_path / "cases.mlir"
    source.write_text(module_text([make_case(4, index) for index in range(30)]))
    passes = f"tc-import,tc-set-target{{target={target}}},{graph},tc-emit,tc-map"
    pipeline = f"--pass-pipeline=builtin.module({passes},tc-lower)"
    assert "llvm.func @tc_host_function_29" in call("tc-opt", source, pipeline).stdout


def test_same_input_gives_same_bytes(tmp_path):
    targets = "cpu,rocm:gfx942,sim:sm_80"
    if paths.FEATURES["ptxas"]:
        targets += ",cuda:sm_90a"
    first, second = (
        compile_program(EXAMPLE, tmp_path, targets, flags).path.read_bytes()
        for flags in ([], ["--mlir-disable-threading"])
    )
    assert first == second


@pytest.mark.parametrize("shape", [(200, 300, 1100), (1, 1024, 2048)])
def test_thread_count_changes_no_bit(shape, tmp_path):
    m, n, k = shape
    generator = np.random.default_rng(0)
    a, b = (generator.normal(size=s).astype(np.float32) for s in [(m, k), (k, n)])
    module = compile_program(plain_matmul(shape, "f32", "f32"), tmp_path)
    runs = (module.run(a, b, flags=[f"--threads={count}"]) for count in (1, 2, 7))
    assert len({result.tobytes() for (result,) in runs}) == 1
