"""Any path that Linux allows, and any name that MLIR does, works in every tool."""

import json
import os
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tctest import paths
from tctest.tools import call, device_of

# The last character stands for a byte that is not UTF-8.
ODD = "-a b'c\"d,e=f\\g\n$(h)`i`%s%n*@:;&<größe>函数🙂" + os.fsdecode(b"\xff")
PARAMETER_KEY = ODD[:-1] + "::/x"  # which is in JSON
FUNCTIONS = [f"{ODD}/../x", "функция", "دالة", "-h", "1", "memcpy", "tc_host_prepare"]
FUNCTIONS += ["llvm.trap", "\1a", "long" * 300]
X = np.arange(4, dtype=np.float32)
TARGETS = [
    "cpu",
    "sim:sm_80",
    "sim:gfx942",
    "rocm:gfx942",
    pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas")),
]


def quoted(name):
    return '"' + "".join(f"\\{byte:02X}" for byte in os.fsencode(name)) + '"'


def function(name):
    """Adds 1 from a global, 10 from a parameter and 100 from a resource."""
    return f"""func.func @{quoted(name)}(%x: !t) -> !t {{
  %y = call @{quoted("callee" + ODD)}(%x) : (!t) -> !t
  return %y : !t
}}
"""


PROGRAM = f"""!t = tensor<4xf32>
util.global private mutable @{quoted("state" + ODD)} = dense<1.0> : !t
util.global private @{quoted("weight" + ODD)} =
    #flow.parameter.named<"größe 'x'"::{quoted(PARAMETER_KEY)}> : !t
func.func private @{quoted("callee" + ODD)}(%x: !t) -> !t {{
  %g = util.global.load @{quoted("state" + ODD)} : !t
  %p = util.global.load @{quoted("weight" + ODD)} : !t
  %r = arith.constant dense_resource<{quoted(ODD)}> : !t
  %0 = arith.addf %x, %g : !t
  %1 = arith.addf %0, %p : !t
  %2 = arith.addf %1, %r : !t
  util.global.store %g, @{quoted("state" + ODD)} : !t
  return %2 : !t
}}
{"".join(map(function, FUNCTIONS))}
{{-# dialect_resources: {{ builtin: {{
  {quoted(ODD)}: "0x04000000{np.full(4, 100, np.float32).tobytes().hex()}"
}} }} #-}}
"""
SOURCE, MODULE = f"{ODD}.mlir", f"{ODD}.tcm"
PARAMS = f"--params=größe 'x'={ODD}.safetensors"


@pytest.fixture(autouse=True)
def in_odd_folder(tmp_path, monkeypatch):
    (tmp_path / ODD).mkdir()
    monkeypatch.chdir(tmp_path / ODD)
    for variable in ["TMPDIR", "TC_CACHE_DIR", "TC_CODE_DIR"]:
        os.mkdir(ODD + variable)
        monkeypatch.setenv(variable, ODD + variable)
    Path(SOURCE).write_text(PROGRAM)
    np.save(f"{ODD}.npy", X)
    entry = {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}
    table = json.dumps({PARAMETER_KEY: entry}).encode()
    data = np.full(4, 10, np.float32).tobytes()
    Path(f"{ODD}.safetensors").write_bytes(struct.pack("<Q", len(table)) + table + data)


def check_runs(target, *flags, name=FUNCTIONS[0]):
    if device_of(target) in ["cpu", "sim"]:
        files = [f"--input=@{ODD}.npy", "--output", f"@{ODD}y.npy"]
        call("tc-run", "--function", name, *files, *flags, "--", MODULE)
        np.testing.assert_array_equal(np.load(f"{ODD}y.npy"), X + 111)


@pytest.mark.parametrize("target", TARGETS)
def test_compiling_and_resuming(target):
    flags = [f"--target={target}", "-g", "--remarks", "--dump-dir", ODD]
    call("tc-compile", *flags, "-o", MODULE, "--", SOURCE)
    check_runs(target, PARAMS)
    stages = sorted(Path(ODD).glob("*[1-4]-*.mlir"))
    assert len(stages) == 4
    for stage in stages:
        call("tc-compile", f"--target={target}", PARAMS, "-o", MODULE, "--", stage)
        check_runs(target)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80"])
def test_each_function(target):
    for _ in ["into the cache", "out of it"]:
        call("tc-compile", f"--target={target}", "-o", MODULE, "--", SOURCE)
    assert os.listdir(ODD + "TC_CACHE_DIR")
    for name in FUNCTIONS:
        check_runs(target, PARAMS, name=name)


@pytest.mark.parametrize("target", [TARGETS[0], *TARGETS[-2:]])
def test_line_tables_name_the_source(target):
    flags = [f"--target={target}", "-g", "--emit=binary"]
    call("tc-compile", *flags, "-o", ODD, "--", SOURCE)
    # PTX is ASCII, and ptxas keeps the escapes for anything else.
    name = "-a b'c" if device_of(target) == "cuda" else SOURCE
    assert os.fsencode(name) in Path(ODD).read_bytes()


def test_each_check_gets_a_line():
    Path(SOURCE).write_text(f"func.func @{quoted(ODD)}() {{ return }}")
    call("tc-opt", "-o", f"{ODD}.bc", "--emit-bytecode", "--", SOURCE)
    call("tc-compile", "-o", MODULE, "--", f"{ODD}.bc")
    passed, total = call("tc-run", "--check", "--", MODULE).stdout.splitlines()
    assert passed.startswith("PASS -a b") and total == "1 passed, 0 failed"


def strict_output(program, *words):
    """Fails on anything but UTF-8."""
    return subprocess.check_output([paths.find_program(program), *words]).decode()


def test_reports_are_well_formed():
    call("tc-compile", "-o", MODULE, "--", SOURCE)
    name = FUNCTIONS[0].replace(ODD[-1], "\ufffd")
    run = [
        "tc-run",
        f"./{MODULE}",
        PARAMS,
        "--input=random",
        f"--function={FUNCTIONS[0]}",
    ]
    assert json.loads(strict_output(*run, "--benchmark", "--json"))["function"] == name

    call(*run, "--trace", "--profile", "--profile-file", ODD)
    events = json.loads(Path(ODD).read_text())["traceEvents"]
    places = [event["args"]["location"] for event in events if event["ph"] == "X"]
    assert places[-1].startswith(SOURCE.replace(ODD[-1], "\ufffd"))

    drawing = strict_output("tc-dump", "--dot", "--", MODULE)
    assert "函数🙂" in drawing
    assert re.fullmatch(
        r"[\w\s{}\[\]=,;>-]+", re.sub(r'"([^"\\\n]|\\.)*"', "", drawing), re.A
    )

    listing = call("tc-dump", "--", MODULE).stdout.splitlines()
    assert sum(line.startswith("function ") for line in listing) == len(FUNCTIONS)
    assert all(re.match("function |target |weight |  ", line) for line in listing)


def test_bisecting_and_its_reproducer(monkeypatch):
    monkeypatch.delenv("TC_CODE_DIR")  # The script leaves this folder.
    emitted = call("tc-compile", "--emit=vector", "--", SOURCE).stdout
    Path(f"{ODD}wrong").write_text(emitted.replace("arith.addf", "arith.subf"))
    flags = [PARAMS, "--function", FUNCTIONS[0], "--reference", SOURCE, "-o", ODD]
    done = call("tc-bisect", *flags, "--", f"{ODD}wrong", check=False)
    assert "wrong kernel" in done.stdout, done.stderr
    assert "elements differ" in call("sh", "--", f"{ODD}/run.sh", check=False).stderr


def test_tuning():
    matmul = f"""!t = tensor<8x8xf32>
func.func @{quoted(ODD)}(%a: !t) -> !t {{
  %0 = linalg.matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t
  return %0 : !t
}}"""
    Path(SOURCE).write_text(matmul)
    call(
        "tc-tune",
        "--candidates=1",
        "--pin-all",
        "--function",
        ODD,
        "-o",
        ODD,
        "--",
        SOURCE,
    )
    call("tc-compile", "--transform-spec", ODD, "-o", MODULE, "--", SOURCE)
