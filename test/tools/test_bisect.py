"""tc-bisect names a planted kernel, and is quiet about right ones."""

import os
import re

import numpy as np
import pytest

from generator.generate import generate
from tctest.builder import module_text
from tctest.kinds import KINDS
from tctest.tools import call, input_flag

RANDOM = np.random.default_rng(0)
# Three layers, of which the first two are one kernel.
MODEL = """
!x = tensor<?x32xf32>
!w = tensor<32x32xf32>
func.func @main(%x: !x, %v: tensor<32x5xf32>, %c: tensor<?x5xf32>) -> tensor<?x5xf32> {
  %w = arith.constant dense<WEIGHTS> : !w
  %a = linalg.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %b = math.tanh %a : !x
  %d = linalg.matmul ins(%b, %w : !x, !w) outs(%b : !x) -> !x
  %e = math.tanh %d : !x
  %f = linalg.matmul ins(%e, %v : !x, tensor<32x5xf32>)
      outs(%c : tensor<?x5xf32>) -> tensor<?x5xf32>
  %y = math.exp %f : tensor<?x5xf32>
  return %y : tensor<?x5xf32>
}
""".replace("WEIGHTS", str(RANDOM.uniform(-0.3, 0.3, (32, 32)).round(4).tolist()))
INPUTS = ["--input=7x32xf32=random", "--input=random", "--input=7x5xf32=random"]
LAST_LAYER = """
#include <stdint.h>
void last(const float* e, const float* v, const float* c, int64_t e_rows,
          int64_t c_rows, int64_t rows, float* f, int64_t task) {
  for (int64_t i = 0; i < rows; i++)
    for (int j = 0; j < 5; j++) {
      float sum = 0;
      for (int k = 31; k >= 0; k--) sum += e[i * 32 + k] * v[k * 5 + j];
      f[i * 5 + j] = sum + c[i * 5 + j];
    }
  FAULT;
}
"""
SPEC = """
transform.named_sequence @__transform_main(%program: !transform.any_op) {
  %ops = transform.structured.match ops{["linalg.matmul"]}
      filter_result_type = tensor<?x5xf32> in %program
      : (!transform.any_op) -> !transform.any_op
  transform.tc.use_kernel "last" from ["last.o"] for %ops
  transform.yield
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(MODEL)
    return tmp_path


def bisect(*words):
    done = call("tc-bisect", *words, check=False)
    return done.returncode, done.stdout + done.stderr


def with_own_kernel(folder, fault, *flags):
    (folder / "last.c").write_text(LAST_LAYER.replace("FAULT", fault))
    (folder / "spec.mlir").write_text(SPEC)
    call("cc", "-O1", "-fPIC", "-c", "last.c")
    return bisect("model.mlir", "--transform-spec=spec.mlir", *INPUTS, *flags)


def assert_quiet(outcome):
    code, text = outcome
    assert code == 0 and re.fullmatch(r"no kernel differs: (\d+) of \1 .*\n", text), (
        text
    )


def reproduces(folder="tc-reproducer"):
    done = call("sh", f"{folder}/run.sh", check=False)
    assert done.returncode == 0 or "elements differ" in done.stderr, done.stderr
    return done.returncode == 1


def test_a_users_kernel_is_held_to_the_op_that_it_replaces(folder):
    assert_quiet(with_own_kernel(folder, ""))
    assert not (folder / "tc-reproducer").exists()

    code, text = with_own_kernel(folder, "f[17] += 1e-3f", "-o", "it's here")
    assert code == 1
    assert re.match(r"wrong kernel: launch \d+: user_last", text), text
    assert "1 of 35 elements differ" in text and "the worst is at [3, 2]" in text
    saved = folder / "it's here"
    e, v, c = (np.load(saved / f"input-{i}.npy") for i in range(3))
    np.testing.assert_allclose(np.load(saved / "expected-0.npy"), e @ v + c, atol=1e-5)
    assert reproduces(saved)
    assert_quiet(with_own_kernel(folder, "f[17] += 1e-3f", "--atol=2e-3"))


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [("f[0] = 0.f / 0.f", "got nan"), ("__builtin_trap()", "it crashed")],
)
def test_nan_and_crashes(fault, symptom, folder):
    code, text = with_own_kernel(folder, fault)
    assert code == 1 and "user_last" in text.splitlines()[0]
    assert symptom in text.replace("-nan", "nan")


def edited(folder, target, stage, edit):
    dump = call("tc-compile", "model.mlir", f"--target={target}", f"--emit={stage}")
    text = edit(dump.stdout)
    assert text != dump.stdout
    (folder / "edited.mlir").write_text(text)
    return ["edited.mlir", *INPUTS]


def test_the_second_of_two_equal_kernels(folder):
    words = edited(
        folder, "cpu", "kernels", lambda x: "math.sin".join(x.rsplit("math.tanh", 1))
    )
    code, text = bisect(*words, "--reference=model.mlir", "--verbose")
    assert code == 1
    assert len(re.findall(r"\d: matmul_Dx32x32\S* .*: agrees", text)) == 1
    assert re.search(r"\(prepare\): pack.*: agrees", text)
    assert re.search(r"wrong kernel: launch \d+: matmul_Dx32x32", text)
    assert reproduces()


def test_a_fault_in_emitted_gpu_code(folder):
    words = edited(
        folder, "sim:gfx942", "gpu", lambda x: x.replace("math.exp ", "math.expm1 ")
    )
    code, text = bisect(*words)
    assert code == 1 and "--reference" in text
    code, text = bisect(*words, "--reference=model.mlir")
    assert code == 1 and text.startswith("wrong kernel: launch 2: matmul_Dx5x32"), text
    assert reproduces()
    kernel = folder / "tc-reproducer/kernel.mlir"
    kernel.write_text(kernel.read_text().replace("math.expm1 ", "math.exp "))
    assert not reproduces()


def test_integers_are_exact(folder):
    program = """func.func @main(%x: tensor<2xi64>) -> tensor<2xi64> {
      %y = arith.ori %x, %x : tensor<2xi64>
      %one = arith.constant dense<1> : tensor<2xi64>
      %z = arith.OP %y, %one : tensor<2xi64>
      return %z : tensor<2xi64>
    }"""
    (folder / "a.mlir").write_text(program.replace("OP", "addi"))
    (folder / "b.mlir").write_text(program.replace("OP", "ori"))
    values = f"--input=2xi64=0,{2**60 + 1}"
    code, text = bisect("a.mlir", "--reference=b.mlir", values, "--rtol=1")
    assert code == 1 and f"at [1]: expected {2**60 + 1}, got {2**60 + 2}" in text


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["missing.mlir"], 1, "cannot read missing.mlir"),
        (["model.mlir", "--target=cpu,sim:sm_80"], 2, "give one target"),
        (["model.mlir", "--target=tpu"], 2, "tpu"),
        (["model.mlir", "--input=1xf32=0"], 1, "expected 3 --input flags"),
    ],
)
def test_bad_calls(words, code, message):
    outcome = bisect(*words)
    assert outcome[0] == code and message in outcome[1]


def bisect_case(folder, text, name, inputs, target):
    (folder / "case.mlir").write_text(text)
    flags = [input_flag(x, folder / f"in{i}") for i, x in enumerate(inputs)]
    return bisect("case.mlir", f"--target={target}", f"--function={name}", *flags)


# TC_BISECT_COUNT=N adds all other kinds, and N generated programs.
COUNT = int(os.environ.get("TC_BISECT_COUNT", "0"))
SOME_KINDS = ["softmax", "layer_norm", "scan", "sgd", "conv_3x3_nchw"]


@pytest.mark.parametrize("kind", KINDS if COUNT else SOME_KINDS)
def test_right_kernels_are_quiet(kind, folder):
    case = KINDS[kind].case()
    assert_quiet(
        bisect_case(folder, module_text([case]), case.name, case.inputs, "cpu")
    )


@pytest.mark.parametrize("seed", range(COUNT or 2))
def test_generated_programs_raise_no_alarm(seed, folder):
    sample, _ = generate(seed)
    target = ["cpu", "sim:sm_80", "cpu", "sim:gfx942"][seed % 4]
    code, text = bisect_case(folder, sample.text, sample.name, sample.inputs, target)
    assert code == 0, text


WINOGRAD = """
util.global private @w = #stream.parameter.named<"m"::"w"> : tensor<3x3x32x64xf32>
func.func @main(%x: tensor<1x26x26x32xf32>, %y: tensor<1x24x24x64xf32>)
    -> tensor<1x24x24x64xf32> {
  %w = util.global.load @w : tensor<3x3x32x64xf32>
  %c = linalg.conv_2d_nhwc_hwcf
      ins(%x, %w : tensor<1x26x26x32xf32>, tensor<3x3x32x64xf32>)
      outs(%y : tensor<1x24x24x64xf32>) -> tensor<1x24x24x64xf32>
  return %c : tensor<1x24x24x64xf32>
}
"""


def test_winograd_is_checked_with_its_filter_transform(folder):
    (folder / "model.mlir").write_text(WINOGRAD)
    # Windows of zeros beside large pixels are where it is least exact.
    image = np.zeros((1, 26, 26, 32), np.float32)
    image[:, ::5, ::5] = RANDOM.uniform(-100, 100, (6, 6, 32))
    flags = [
        input_flag(image, folder / "x"),
        "--input=1x24x24x64xf32",
        "--params=random",
    ]
    assert_quiet(bisect("model.mlir", *flags))
    swap = "batch_dims = array<i32: 0, 1>", "batch_dims = array<i32: 1, 0>"
    edited(folder, "cpu", "kernels", lambda x: x.replace(*swap, 1))
    code, text = bisect("edited.mlir", *flags)
    assert code == 1 and text.startswith("wrong kernel: launch 1: conv_3x3"), text
    assert "may also be in launch 0 (prepare): winograd_pack" in text


def test_a_reduction_in_parts_is_checked_by_its_total(folder):
    program = """func.func @main(%x: tensor<?x3xf32>, %c: tensor<3xf32>)
        -> tensor<3xf32> {
      %n = arith.negf %x : tensor<?x3xf32>
      %y = linalg.reduce {arith.addf} ins(%n : tensor<?x3xf32>)
          outs(%c : tensor<3xf32>) dimensions = [0]
      return %y : tensor<3xf32>
    }"""
    (folder / "model.mlir").write_text(program)
    flags = ["--input=1000x3xf32=random", "--input=random"]
    assert_quiet(bisect("model.mlir", *flags))
    edited(folder, "cpu", "kernels", lambda x: x.replace("arith.negf", "math.absf"))
    code, text = bisect("edited.mlir", "--reference=model.mlir", *flags)
    assert code == 1 and text.startswith("wrong kernel: launch 0: reduce_parts"), text
    assert reproduces()
    kernel = folder / "tc-reproducer/kernel.mlir"
    kernel.write_text(kernel.read_text().replace("math.absf", "arith.negf"))
    assert not reproduces()


def test_a_kernel_that_the_simulator_stops(folder):
    words = edited(
        folder, "sim:gfx942", "vector", lambda x: re.sub(r"gpu\.barrier.*", "", x)
    )
    code, text = bisect(*words, "--reference=model.mlir")
    assert code == 1 and text.startswith("wrong kernel: launch 0: matmul"), text
    assert re.search(r"it failed: .*shared", text), text
    assert "shared" in call("sh", "tc-reproducer/run.sh", check=False).stderr
