"""tc-run's inputs, outputs and checks, mostly on functions that copy."""

import json
import os
import subprocess

import ml_dtypes
import numpy as np
import pytest

from tctest import paths
from tctest.module_editor import ModuleEditor, Section
from tctest.module_file import ELEMENT_NAMES
from tctest.runtime import identity, refusal, tc_run
from tctest.tools import call, compile_program

pytestmark = pytest.mark.usefixtures("in_own_folder")

ARRAY_TYPES = ["2x3x4xi8", "f32", "5xf32"]
LITERAL_TYPES = ["2x3xf32", "2xf16", "2xbf16", "2xi8", "2xi64", "2xi1", "i32"]
ODD_NAME = 'größe "x"\\\n'


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    """Has a function named after each type."""
    functions = [identity(each, [each]) for each in ARRAY_TYPES + LITERAL_TYPES]
    functions += [
        identity("pair", ["5xf32", "5xf32"]),
        identity("größe \\22x\\22\\5C\\0A", ["f32"]),
    ]
    return compile_program("".join(functions), tmp_path_factory.mktemp("module")).path


def echo(module, function, spec):
    command = tc_run(module, function, "--input", spec, "--output=-")
    return call(*command).stdout.strip()


def test_raw_bytes(module):
    array = np.array([1.5, -3], ml_dtypes.bfloat16)
    array.tofile("x.bin")
    run = tc_run(module, "2xbf16")
    assert echo(module, "2xbf16", "2xbf16=@x.bin") == "2xbf16=1.5,-3"
    call(*run, "--input=@x.bin", "--output=@y.bin", "--expect=@x.bin")
    assert np.fromfile("y.bin", array.dtype).tolist() == [1.5, -3]
    assert ".npy has no bf16" in refusal(*run, "--input=random", "--output=@y.npy")
    assert "expected 2 bytes" in refusal(*tc_run(module, "2xi8", "--input=@x.bin"))
    np.array([1, 2], np.uint8).tofile("x.bin")
    assert "expected 0 or 1" in refusal(*tc_run(module, "2xi1", "--input=@x.bin"))


@pytest.mark.parametrize(
    ("spec", "want"),
    [
        ("2x3xf32=1,2,3,4,5,6", "2x3xf32=1,2,3,4,5,6"),
        ("2x3xf32=1 2 3\r\n4 5 6", "2x3xf32=1,2,3,4,5,6"),
        ("2x3xf32=[1 2 3][4 5 6]", "2x3xf32=1,2,3,4,5,6"),
        ("2x3xf32=[[1, 2, 3], [4, 5, 6]]", "2x3xf32=1,2,3,4,5,6"),
        ("2x3xf32=-0,inf,-INF,NaN,1e-3,0x1p3", "2x3xf32=-0,inf,-inf,nan,0.001,8"),
        ("2x3xf32=0.5", "2x3xf32=0.5,0.5,0.5,0.5,0.5,0.5"),
        ("2x3xf32", "2x3xf32=0,0,0,0,0,0"),
        ("2xf16=2049,65504", "2xf16=2048,65504"),
        ("2xbf16=259,-0.5", "2xbf16=260,-0.5"),
        ("2xsi8=-128,+127", "2xi8=-128,127"),
        ("2xi8=010,0x10", "2xi8=10,16"),
        (f"2xindex={-(2**63)},{2**63 - 1}", f"2xi64={-(2**63)},{2**63 - 1}"),
        ("2xi1=true,0", "2xi1=1,0"),
        ("2xi1=[ True False]", "2xi1=1,0"),
        ("i32=7", "i32=7"),
        ("-7", "i32=-7"),
    ],
)
def test_literal(spec, want, module):
    assert echo(module, want.partition("=")[0], spec) == want


@pytest.mark.parametrize(
    ("literal", "carrier"),
    [
        ("2xui64=18446744073709551615,0", "2xi64"),
        ("2xcomplex<f32>=(1,-2),(0.5,3)", "2xi64"),
        ("2xf8E4M3FN=448,-0.25", "2xi8"),
        ("1xi4=-8", "1xi8"),
        ("1xi2=-2", "1xi8"),
        ("1xui2=3", "1xi8"),
    ],
)
def test_literal_of_a_rarer_type(literal, carrier, tmp_path):
    """The function is compiled for another type of the same size."""
    element = literal.partition("=")[0].partition("x")[2]
    number = next(key for key, name in ELEMENT_NAMES.items() if name == element)
    editor = ModuleEditor(compile_program(identity("f", [carrier]), tmp_path).path)
    for tensor in editor.records(Section.TENSORS):
        editor.set("I", tensor, number)
    assert echo(editor.save(tmp_path / "m.tcm"), "f", literal) == literal


@pytest.mark.parametrize(
    ("function", "spec", "words"),
    [
        ("2x3xf32", "2x4xf32=1", "expected 2x3xf32, got 2x4xf32"),
        ("2x3xf32", "2x3xf32=1,2", "expected 6 values for 2x3xf32, got 2"),
        ("2x3xf32", "2x3xfloat=1", "'2x3xfloat', which is not a type"),
        ("2x3xf32", "2x3xf32=1.5f", "'1.5f' is not a value that f32 can hold"),
        ("2x3xf32", "x.npy", "expected @FILE"),
        ("2x3xf32", "@missing.npy", "No such file"),
        ("2x3xf32", "@.", "Is a directory"),
        ("2xf16", "2xf16=70000", "'70000' is not a value"),
        ("2xi8", "2xi8=128", "'128' is not a value"),
        ("2xi8", "2xi8=1.5", "'1.5' is not a value"),
        ("2xi64", f"2xi64={2**64}", "is not a value"),
        ("i32", " ", "expected @FILE"),
        ("2xi1", "2xi1=2", "'2' is not a value"),
    ],
)
def test_bad_input(function, spec, words, module):
    assert words in refusal(*tc_run(module, function, f"--input={spec}"))


def test_random_is_seeded(module):
    outputs = ["--output=@a.npy", "--output=@b.npy"]
    first = call(*tc_run(module, "pair", "--input=random", *outputs)).stdout
    again = call(*tc_run(module, "pair", "--input=random", "--input=5xf32=random"))
    assert first == again.stdout
    values = np.concatenate([np.load("a.npy"), np.load("b.npy")])
    assert len(set(values)) == 10
    assert -1 <= values.min() < 0 < values.max() <= 1


def test_long_results_are_cut_short(module):
    shown = call(*tc_run(module, "2x3x4xi8", "--input=2x3x4xi8=3")).stdout
    assert shown == f"result 0: 2x3x4xi8={'3,' * 16}...\n"


@pytest.mark.parametrize(
    ("got", "want", "flags", "words"),
    [
        ("2x3xf32=1", "1.00005", [], None),
        ("2x3xf32=1", "1,1,1,1,1.5,2", [], "at [1, 1]: expected 1.5, got 1 (2 of 6"),
        ("2x3xf32=1", "1.5", ["--atol=0.5"], None),
        ("2x3xf32=1", "2", ["--rtol=0.5", "--atol=0"], None),
        ("2x3xf32=2", "1", ["--rtol=0.5", "--atol=0"], "expected 1, got 2"),
        ("2xf16=nan,inf", "nan,inf", [], None),
        ("2xf16=nan", "1", ["--atol=9"], "expected 1, got nan"),
        ("2xf16=1", "inf", ["--rtol=9"], "expected inf, got 1"),
        (f"2xi64={2**62}", f"{2**62 + 1}", [], f"got {2**62}"),
    ],
)
def test_expect(got, want, flags, words, module):
    name = got.partition("=")[0]
    command = tc_run(module, name, f"--input={got}", f"--expect={name}={want}", *flags)
    if words:
        assert words in refusal(*command)
    else:
        call(*command)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--output=@missing/b.npy"], "output 1 (missing/b.npy): No such file"),
        (["--output=@/dev/full"], "No space left"),
        (["--output=b.npy"], "expected @FILE.npy"),
        ([], "expected 2 --output flags (5xf32, 5xf32), got 1"),
        (["--output=", "--expect=5xf32=9", "--expect=random"], "expected 9"),
        (["--output=", "--input=random", "--input=random"], "2 --input flags"),
    ],
)
def test_a_failure_leaves_files_as_they_were(flags, words, module, tmp_path):
    (tmp_path / "a.npy").write_text("old")
    command = tc_run(module, "pair", "--input=random", "--output=@a.npy", *flags)
    assert words in refusal(*command)
    assert os.listdir() == ["a.npy"]
    assert (tmp_path / "a.npy").read_text() == "old"


def test_output_keeps_a_link_and_a_mode(module, tmp_path):
    real = tmp_path / "real.npy"
    real.touch(0o640)
    os.symlink(real, "link.npy")
    call(*tc_run(module, "f32", "--input=3", "--output=@link.npy"))
    assert np.load(real) == 3
    assert real.stat().st_mode & 0o777 == 0o640


def test_module_from_a_pipe(module):
    for path in ["-", "/dev/stdin"]:
        command = [paths.find_program("tc-run"), path, "--function=f32", "--input=2"]
        assert b"f32=2" in subprocess.check_output(command, input=module.read_bytes())


def test_choice_of_function(module):
    message = refusal("tc-run", module)
    assert "no function 'main'" in message
    assert "'pair'" in message
    assert "no function without arguments" in refusal("tc-run", module, "--check")


def test_benchmark_as_json(module):
    flags = ["--input=1", "--benchmark", "--json", "--threads", "3"]
    figures = json.loads(call(*tc_run(module, ODD_NAME, *flags)).stdout)
    assert 0 < figures["min_ms"] <= figures["median_ms"] <= figures["max_ms"]
    assert (figures["function"], figures["threads"]) == (ODD_NAME, 3)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--frobnicate=1"], "unknown flag '--frobnicate'"),
        (["--input"], "--input needs a value"),
        (["--check=yes"], "--check takes no value"),
        (["other.tcm"], "expected one MODULE.tcm"),
        (["--threads=0"], "--threads"),
        (["--threads=2x"], "--threads"),
        (["--threads=99999"], "at most 4096 threads"),
        (["--atol=-1"], "--atol"),
        (["--rtol=nan"], "--rtol"),
        (["--json"], "--json needs --benchmark"),
        (["--check", "--input=1"], "--check takes no"),
        (["--output=@a", "--output=@a"], "two results"),
        (["--device=tpu"], "unknown device 'tpu'"),
        (["--device=cuda:x"], "unknown device 'cuda:x'"),
    ],
)
def test_wrong_call(flags, words, module):
    assert words in refusal("tc-run", module, *flags, status=2)


@pytest.mark.parametrize("element", ["i4", "f16", "i64"])
def test_expect_finds_differences_among_equal_runs(element, tmp_path):
    module = compile_program(identity("main", [f"100x{element}"]), tmp_path).path
    wanted = ",".join("2" if i in (32, 63, 99) else "1" for i in range(100))
    flags = [f"--input=100x{element}=1", f"--expect=100x{element}={wanted}"]
    message = refusal("tc-run", module, *flags)
    assert "at [32]: expected 2, got 1 (3 of 100 elements differ)" in message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--calls=0"], "--calls: expected a whole number from 1 up"),
        (["--benchmark", "--device-clock=x"], "expected a whole number from 0 up"),
        (["--device-clock=1"], "--device-clock needs --benchmark"),
        (["--check", "--calls=2"], "--check takes no --calls"),
    ],
)
def test_wrong_counts(flags, words):
    assert words in refusal("tc-run", "m.tcm", *flags, status=2)
