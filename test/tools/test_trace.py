"""tc-run --trace and --profile."""

import json
import re

import numpy as np
import pytest

from tctest import paths
from tctest.module_editor import ModuleEditor, Section
from tctest.tools import call, compile_program, device_of

# A weight, a dynamic extent, a loop, and equal kernels on lines 10 and 13.
MODEL = """
!rows = tensor<?x4xf32>
func.func @main(%x: !rows) -> !rows {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %w = arith.constant dense<[[2., 0., 0., 0.], [0., 2., 0., 0.], [0., 0., 2., 0.],
                             [0., 0., 0., 2.]]> : tensor<4x4xf32>
  %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%h = %x) -> !rows {
    %p = linalg.matmul ins(%h, %w : !rows, tensor<4x4xf32>) outs(%x : !rows) -> !rows
    scf.yield %p : !rows
  }
  %z = linalg.matmul ins(%y, %w : !rows, tensor<4x4xf32>) outs(%x : !rows) -> !rows
  return %z : !rows
}
"""
# Each round masks with -inf. The square root of the result makes a NaN.
SPECIALS = """
!t = tensor<2x2xf32>
func.func @main(%x: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x) -> !t {
    %masked = math.log %h : !t
    %kept = util.optimization_barrier %masked : !t
    %e = math.exp %kept : !t
    scf.yield %e : !t
  }
  %n = arith.negf %y : !t
  %r = math.sqrt %n : !t
  %kept = util.optimization_barrier %r : !t
  %z = arith.addf %kept, %x : !t
  return %z : !t
}
"""
X = "--input=3x4xf32=1,2,3,4,5,6,7,8,9,10,11,12"


def launches(trace):
    """The text of each launch of a call."""
    blocks = re.split(r"(?m)^(?=launch \d)", trace)
    return [x for x in blocks if re.match(r"launch \d+:", x)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return compile_program(MODEL, tmp_path_factory.mktemp("m"), "cpu,sim:gfx942").path


@pytest.mark.parametrize("target", ["cpu", "sim:gfx942"])
def test_each_launch_shows_its_line_and_operands(target, model):
    flags = [X, f"--device={device_of(target)}", "--calls=3"]
    trace = call("tc-run", model, *flags, "--trace").stdout
    assert trace.endswith(call("tc-run", model, *flags).stdout)
    blocks = launches(trace)
    assert len(blocks) == 9
    for block, line, (before, after) in zip(
        blocks, [10, 10, 13] * 3, [(1, 3), (3, 7), (7, 15)] * 3, strict=True
    ):
        assert re.search(rf": matmul_Dx4x4_f32\S* at \S+program.mlir:{line}:", block)
        assert f"  input 0: 3x4xf32={before},{2 * before}," in block
        assert f"  output 0: 3x4xf32={after},{2 * after}," in block
        assert re.search(r"  input \d: i64=3\n", block)
        assert re.search(r"  time: [\d.]+ ms", block)
    assert "!" not in trace


def test_state_shows_before_and_after(tmp_path):
    program = """
    func.func @main(%x: memref<3xi32>) {
      linalg.add ins(%x, %x : memref<3xi32>, memref<3xi32>) outs(%x : memref<3xi32>)
      return
    }"""
    module = compile_program(program, tmp_path).path
    trace = call("tc-run", module, "--input=3xi32=1,2,3", "--calls=2", "--trace").stdout
    values = re.findall(r"put 0: 3xi32=(\S+)", trace)
    assert values == ["1,2,3", "2,4,6", "2,4,6", "4,8,12"]


def test_specials_are_flagged_where_they_first_appear(tmp_path):
    module = compile_program(SPECIALS, tmp_path).path

    def flags(values):
        trace = call("tc-run", module, f"--input=2x2xf32={values}", "--trace").stdout
        found = [re.findall(r"! (.*)", x) for x in launches(trace)]
        return trace, {i: x for i, x in enumerate(found) if x}

    made = "first appears here: the kernel made it from finite inputs"
    trace, found = flags("0,0,4,0")
    assert found == {0: [f"-inf {made}"], 6: [f"NaN {made}"]}
    assert trace.count("3 -inf, the first at [0, 0]") == 6
    assert "1 NaN, the first at [1, 0]" in launches(trace)[6]
    assert re.search(r"the first NaN is made by launch 6: \S*sqrt.*mlir:14:", trace)

    trace, found = flags("0,nan,0,0")
    assert found == {
        0: ["NaN first appears here: it came with an argument or a weight"]
    }
    assert "the first NaN is in an input of launch 0:" in trace


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_profile(device, model, tmp_path):
    file = tmp_path / "p.json"
    flags = [X, f"--device={device}", "--calls=3", f"--profile-file={file}"]
    table = call("tc-run", model, *flags, "--profile").stdout
    events = [x for x in json.loads(file.read_text())["traceEvents"] if x["ph"] == "X"]
    ends = [x["ts"] + x["dur"] for x in events]
    assert all(x["ts"] >= end for x, end in zip(events[1:], ends, strict=False))
    calls = [x for x in events if x["cat"] == "main"]
    assert [x["args"]["operations"] for x in calls] == [2 * 3 * 4 * 4] * 9
    assert all(x["args"]["bytes"] >= 3 * 48 + 64 for x in calls)

    (total,) = re.findall(r"(\S+) 100.0% +6 +(\S+) +(\S+)  total", table)
    ms = sum(x["dur"] for x in calls[3:]) / 1e3
    amounts = [
        sum(x["args"][key] for x in calls[3:]) for key in ("operations", "bytes")
    ]
    assert float(total[0]) == pytest.approx(ms, abs=1e-4)
    rates = np.array(amounts) / ms / 1e6
    np.testing.assert_allclose(np.array(total[1:], float), rates, rtol=0.05, atol=0.01)


def test_profile_alone_names_its_file(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        call("tc-run", model, "--input=f32=1", "--profile", check=False).returncode == 1
    )
    assert list(tmp_path.iterdir()) == []
    done = call("tc-run", model, X, "--profile", "--trace", "--output=@-")
    assert "GFLOP/s" in done.stderr and "launch" not in done.stdout
    assert json.loads((tmp_path / "tc-profile.json").read_text())["traceEvents"]


@pytest.mark.parametrize(
    "flags",
    [
        ["--benchmark", "--trace"],
        ["--profile-file=x.json"],
        ["--profile", "--profile-file=-"],
    ],
)
def test_wrong_calls(flags, model):
    assert call("tc-run", model, X, *flags, check=False).returncode == 2


def test_an_older_module_shows_what_it_has(tmp_path):
    module = paths.ROOT / "test/link/Inputs/format-1.tcm"
    flags = ["--function=layer", "--input=random", f"--profile-file={tmp_path}/p"]
    text = call("tc-run", module, *flags, "--trace", "--profile").stdout
    assert text.count("does not describe this kernel's operands") == 1
    assert re.search(r"launch \d+: matmul\S+ at \S+\n  time: ", text)
    assert re.search(r" - +-  matmul", text)


@pytest.mark.parametrize(
    ("kind", "word"),
    [(Section.OPERANDS, i) for i in (0, 1, 2, 3, 5)]
    + [(Section.WORK, i) for i in (0, 1, 3)]
    + [(Section.SITES, 0)],
)
def test_a_damaged_description_is_refused(kind, word, model, tmp_path):
    editor = ModuleEditor(model)
    editor.set("I", editor.records(kind)[0] + 4 * word, 0xFFFFFF00)
    done = call("tc-dump", editor.save(tmp_path / "m.tcm"), check=False)
    assert done.returncode == 1 and "out of range" in done.stderr
