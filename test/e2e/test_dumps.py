"""Real dumps, as they were pasted, and the manual's example."""

import numpy as np
import pytest

from tctest import paths, reference
from tctest.module_file import ModuleFile
from tctest.reference import Bounded
from tctest.tools import SIM_TARGETS, call, compile_program, device_of

DENSE_LAYER = paths.SHARED / "inputs/dense-layer-dump.mlir"
I8_MATMUL = paths.SHARED / "inputs/i8-matmul-dump.mlir"
EXAMPLE = paths.ROOT / "docs/examples/time-embedding.mlir"


def random_arrays(*shapes):
    generator = np.random.default_rng(0)
    return [generator.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]


def dense_layer(x, weight, bias):
    return reference.add(reference.matmul(x, Bounded.of(weight.T)), Bounded.of(bias))


def check_dense_layer(module, device):
    x, weight, bias = random_arrays((10, 128), (64, 128), (1, 64))
    (got,) = module.run(x, weight, bias, device=device)
    assert dense_layer(Bounded.of(x), weight, bias).mismatch(got) == ""


@pytest.mark.requires("shared")
@pytest.mark.parametrize(
    "targets",
    [
        "cpu,rocm:gfx942",
        pytest.param(
            "cpu,cuda:sm_90a,rocm:gfx942", marks=pytest.mark.requires("ptxas")
        ),
    ],
)
def test_dense_layer_is_one_kernel_per_target(targets, tmp_path):
    module = compile_program(DENSE_LAYER, tmp_path, targets)
    counts = ModuleFile(module.path).kernel_counts()
    assert {device_of(name): count for name, count in counts.items()} == {
        device_of(name): 1 for name in targets.split(",")
    }
    check_dense_layer(module, "cpu")


@pytest.mark.requires("shared")
@pytest.mark.parametrize("target", SIM_TARGETS)
def test_dense_layer_on_simulator(target, tmp_path):
    check_dense_layer(compile_program(DENSE_LAYER, tmp_path, target), "sim")


@pytest.mark.requires("shared")
@pytest.mark.parametrize("dump", [DENSE_LAYER, I8_MATMUL], ids=lambda path: path.stem)
def test_unfinished_dump_compiles_with_a_warning(dump, tmp_path):
    assert "warning" in call("tc-compile", dump, "-o", tmp_path / "m.tcm").stderr


@pytest.mark.requires("shared")
def test_i8_dump_passes_its_check(tmp_path):
    done = call("tc-run", compile_program(I8_MATMUL, tmp_path).path, "--check")
    assert done.stdout.splitlines()[-1] == "1 passed, 0 failed"


@pytest.mark.requires("shared")
def test_i8_dump_fails_a_changed_check(tmp_path):
    text = I8_MATMUL.read_text().replace("dense<1024>", "dense<1023>")
    done = call("tc-run", compile_program(text, tmp_path).path, "--check", check=False)
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1] == "0 passed, 1 failed"


@pytest.mark.parametrize("target", ["cpu", *SIM_TARGETS])
def test_time_embedding_example(target, tmp_path):
    inputs = random_arrays((2, 320), (1280, 320), (1280,), (1280, 1280), (1280,))
    hidden = dense_layer(Bounded.of(inputs[0]), *inputs[1:3])
    swish = reference.multiply(hidden, reference.sigmoid(hidden))
    module = compile_program(EXAMPLE, tmp_path, target)
    (got,) = module.run(*inputs, device=device_of(target))
    assert dense_layer(swish, *inputs[3:]).mismatch(got) == ""
