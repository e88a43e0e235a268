"""--dump-dir, -g and --remarks, on a small model."""

import re

import numpy as np
import pytest

from tctest import paths
from tctest.tools import Module, call, device_of

# Weights, attention, a reduction, a dynamic extent and a loop.
MODEL = """
!rows = tensor<?x16xf32>
!scores = tensor<?x?xf32>
func.func @main(%x: !rows) -> !rows {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %w = arith.constant dense<WEIGHTS> : tensor<16x16xf32>
  %n = tensor.dim %x, %c0 : !rows
  %rows = tensor.empty(%n) : !rows
  %square = tensor.empty(%n, %n) : !scores
  %zeros = linalg.fill ins(%zero : f32) outs(%rows : !rows) -> !rows
  %no_scores = linalg.fill ins(%zero : f32) outs(%square : !scores) -> !scores
  %q = linalg.matmul ins(%x, %w : !rows, tensor<16x16xf32>)
      outs(%zeros : !rows) -> !rows
  %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%h = %x) -> !rows {
    %s = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
        affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
        ins(%q, %h : !rows, !rows) outs(%no_scores : !scores) -> !scores
    %p = linalg.softmax dimension(1) ins(%s : !scores)
        outs(%square : !scores) -> !scores
    %o = linalg.matmul ins(%p, %h : !scores, !rows) outs(%zeros : !rows) -> !rows
    scf.yield %o : !rows
  }
  return %y : !rows
}
"""
EXAMPLE = paths.ROOT / "docs/examples/time-embedding.mlir"
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.integers(-2, 3, (16, 16)) / 4
X = RANDOM.standard_normal((7, 16), np.float32)


@pytest.fixture
def model(tmp_path):
    source = tmp_path / "model.mlir"
    source.write_text(MODEL.replace("WEIGHTS", str(WEIGHTS.tolist())))
    return source


def compiled(source, *flags):
    module = Module(source.with_suffix(".tcm"))
    call("tc-compile", source, "-o", module.path, *flags)
    return module


def reference():
    h = X.astype(np.float64)
    for _ in range(2):
        powers = np.exp(X @ WEIGHTS @ h.T)
        h = powers / powers.sum(1, keepdims=True) @ h
    return h


@pytest.mark.parametrize("target", ["cpu", "sim:gfx942"])
def test_each_stage_resumes_to_the_same_bits(target, model, tmp_path):
    flags = [f"--target={target}"]
    straight = compiled(model, *flags, f"--dump-dir={tmp_path}/d")
    (want,) = straight.run(X, device=device_of(target))
    np.testing.assert_allclose(want, reference(), atol=1e-4)
    stages = sorted(tmp_path.glob("d/*[1-4]-[a-z]*.mlir"))
    stages = [x for x in stages if ".kernel." not in x.name]
    assert len(stages) == 4
    for stage in stages:
        (got,) = compiled(stage, *flags).run(X, device=device_of(target))
        assert got.tobytes() == want.tobytes(), stage.name


def test_each_kernel_compiles_alone_to_the_same_code(model, tmp_path):
    module = compiled(model, f"--dump-dir={tmp_path}/d")
    names = re.findall(r"  kernel (\S+)", call("tc-dump", module.path).stdout)
    assert len(names) >= 3
    for name in names:
        (source,) = tmp_path.glob(f"d/*.kernel.{name}.mlir")
        assert str(model) in source.read_text().splitlines()[0]
        assert f"@{name}(" in source.with_suffix(".ll").read_text()
        assembly = call("tc-compile", source, "--emit=asm").stdout
        assert assembly == source.with_suffix(".s").read_text()


@pytest.mark.requires("ptxas", "nvdisasm")
def test_sass_has_source_lines(tmp_path):
    flags = ["--target=cuda:sm_80", "-g", f"--dump-dir={tmp_path}", "--emit=asm"]
    assert ", debug" not in call("tc-compile", EXAMPLE, *flags).stdout
    (sass,) = tmp_path.glob("*f32_add.sass")
    assert 'time-embedding.mlir", line 17' in sass.read_text()
    assert "FFMA" in sass.read_text()


@pytest.mark.requires("ptxas")
def test_line_tables_take_any_file_name(tmp_path):
    source = tmp_path / 'modèle "1" \\"2\\'
    source.write_text("""func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %y = arith.negf %x : tensor<8xf32>
      return %y : tensor<8xf32> }""")
    cubin = tmp_path / "kernels.cubin"
    call(
        "tc-compile", source, "-g", "--target=cuda:sm_80", "--emit=binary", "-o", cubin
    )
    assert b".debug_line" in cubin.read_bytes()


@pytest.mark.parametrize("target", ["cpu", "rocm:gfx942"])
def test_line_tables_name_fused_ops(target, tmp_path):
    binary = tmp_path / "kernels.o"
    flags = [f"--target={target}", "--emit=binary", "-o", binary]
    call("tc-compile", EXAMPLE, "-g", *flags)
    listing = call("llvm-objdump", "--disassemble", "--line-numbers", binary).stdout
    assert {"10", "13", "17"} <= set(re.findall(r"embedding.mlir:(\d+)", listing))


def test_a_dump_can_keep_the_original_lines(model, tmp_path):
    dump = tmp_path / "dump.mlir"
    call("tc-compile", model, "--emit=vector", "--mlir-print-debuginfo", "-o", dump)
    assert f"location: {model}:15:" in call("tc-dump", compiled(dump).path).stdout


def test_remarks_say_what_was_not_fused(model):
    remarks = call("tc-compile", model, "--remarks", "--emit=kernels").stderr
    assert "of line 15, since a loop or a branch lies between them" in remarks
    remarks = call("tc-compile", EXAMPLE, "--remarks", "--emit=kernels").stderr
    assert "from lines 10, 11, 13, 14;" in remarks
    assert "_div of line 10, since each has a reduction;" in remarks


def test_a_scalar_argument_in_a_dump_is_refused(tmp_path):
    dump = tmp_path / "dump.mlir"
    dump.write_text("""module attributes {tc.stage = "kernels", tc.target = "cpu"} {
      func.func @main(%n: index) { return } }""")
    done = call("tc-compile", dump, "--emit=asm", check=False)
    assert (done.returncode, "tensor of rank 0" in done.stderr) == (1, True)
