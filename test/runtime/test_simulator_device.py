"""The simulator as the runtime's third vendor."""

import math

import numpy as np
import pytest

from tctest import paths
from tctest.module_editor import ModuleEditor, Section
from tctest.runtime import ADD_WEIGHT, refusal
from tctest.tools import call, compile_program


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("module")
    return compile_program(ADD_WEIGHT, folder, "sim:gfx942,sim:sm_80,cpu").path


@pytest.mark.parametrize(
    ("flags", "target"),
    [
        ([], "cpu"),
        (["--device=sim"], "sim:gfx942"),
        (["--device=sim:sm_80"], "sim:sm_80"),
    ],
)
def test_choice_of_target(flags, target, module):
    values = ["--input=4xf32=1", "--expect=4xf32=11,21,31,41"]
    assert target in call("tc-run", module, *flags, *values, "--benchmark").stdout


def test_a_target_that_the_module_lacks(module):
    message = refusal("tc-run", module, "--device=sim:sm_90a", "--input=random")
    assert "sim:sm_80 does not run on sm_90a" in message


def test_a_fault_reaches_the_user(module, tmp_path):
    editor = ModuleEditor(module)
    function = editor.records(Section.FUNCTIONS)[0]
    argument = editor.records(Section.TENSORS)[editor.get("I", function + 4)]
    editor.set("q", argument + 8, 3)  # The kernel still reads four elements.
    shrunk = editor.save(tmp_path / "shrunk.tcm")
    message = refusal("tc-run", shrunk, "--device=sim", "--input=random")
    assert "out-of-bounds" in message


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    source = paths.ROOT / "test/runtime/Inputs/tensor_map.mlir"
    return compile_program(source, tmp_path_factory.mktemp("mapped"), "sim:sm_90a")


@pytest.mark.parametrize(
    ("shape", "multiprocessors", "blocks"),
    [((91, 36), 5, 4), ((20, 8), 100, 12), ((1, 5), 1, 2), ((0, 36), 6, 6)],
)
def test_a_persistent_kernel_with_a_tensor_map(
    shape, multiprocessors, blocks, mapped, monkeypatch
):
    monkeypatch.setenv("TC_SIM_MULTIPROCESSORS", str(multiprocessors))
    x = np.arange(1, 1 + math.prod(shape), dtype=np.float32).reshape(shape)
    sums, counts = mapped.run(x, device="sim", flags=["--calls=2"])
    padded = np.pad(x, [(0, 96), (0, 32)])[:96, :32]
    np.testing.assert_array_equal(sums, padded.reshape(12, 8, 32).sum(1))
    assert (counts == blocks).all()
