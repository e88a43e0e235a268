"""tc-tune. Nothing here depends on which config is faster."""

import re

import pytest

from tctest.tools import call

PRODUCT = """
func.func @main(%a: tensor<?x32xf16>, %b: tensor<32x64xf16>) -> tensor<?x64xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x32xf16>
  %z = tensor.splat %zero[%m] : tensor<?x64xf32>
  %c = linalg.matmul ins(%a, %b : tensor<?x32xf16>, tensor<32x64xf16>)
      outs(%z : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %c : tensor<?x64xf32>
}
"""
INPUTS = ["--input=40x32xf16=random", "--input=random"]
SUMS = """
func.func @main(%x: tensor<64x1000xf32>, %t: tensor<8xf32>)
    -> (tensor<64xf32>, tensor<8xf32>) {
  %z = arith.constant dense<0.0> : tensor<64xf32>
  %s = linalg.reduce {arith.addf} ins(%x : tensor<64x1000xf32>)
      outs(%z : tensor<64xf32>) dimensions = [1]
  %n = arith.negf %t : tensor<8xf32>
  return %s, %n : tensor<64xf32>, tensor<8xf32>
}
"""


def tune(folder, program, *flags, check=True):
    (folder / "program.mlir").write_text(program)
    output = ["-o", folder / "spec.mlir"]
    return call("tc-tune", folder / "program.mlir", *output, *flags, check=check)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80"])
def test_writes_a_spec_that_compiles(tmp_path, target):
    flags = [f"--target={target}", "--candidates=2", "--pin-all", "--threads=1"]
    report = tune(tmp_path, PRODUCT, *INPUTS, *flags).stderr
    assert re.search(r"matmul_Dx64x32_f16: .*\(2 run, of which 0 wrong", report)
    assert ("no meaningful time" in report) == target.startswith("sim")
    spec = (tmp_path / "spec.mlir").read_text()
    assert "tc.spec_version = 1" in spec
    tile = re.search(r'pin_kernel "matmul_Dx64x32_f16" for .*(tile_k = \d+)', spec)[1]
    done = call(
        "tc-compile",
        tmp_path / "program.mlir",
        f"--target={target}",
        f"--transform-spec={tmp_path / 'spec.mlir'}",
        "--emit=kernels",
    )
    assert tile in done.stdout and done.stderr == ""


def test_drops_a_candidate_whose_result_differs(tmp_path):
    """Another order of summing rounds differently, which here is not allowed."""
    flags = ["--target=sim:sm_80", "--candidates=3", "--atol=0", "--rtol=0"]
    report = tune(tmp_path, SUMS, *flags).stderr
    assert re.search(r"reduce_64x1000_f32_add with .*: output 0 differs", report)
    assert report.index("reduce_64x1000") < report.index("elementwise_8")
    assert "pin_kernel" not in (tmp_path / "spec.mlir").read_text()


def test_keeps_to_its_time(tmp_path):
    assert "no time was left for 2 of 2" in tune(tmp_path, SUMS, "--seconds=0").stderr


@pytest.mark.parametrize(
    ("program", "flags", "code", "message"),
    [
        (SUMS, ["--target=cpu,sim:sm_80"], 2, "one target"),
        (SUMS, ["--target=tpu"], 2, "unknown target"),
        (SUMS, ["--seconds=soon"], 2, "expected a number"),
        (SUMS, ["-o", "/no/such/folder/spec.mlir"], 1, "cannot write"),
        (PRODUCT, [], 1, "input 0"),
        ("func.func @main() { nonsense }", [], 1, "program.mlir:1:"),
    ],
    ids=["targets", "target", "seconds", "output", "input", "program"],
)
def test_refusals(tmp_path, program, flags, code, message):
    done = tune(tmp_path, program, *flags, check=False)
    assert done.returncode == code and message in done.stderr, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["program.mlir"]
