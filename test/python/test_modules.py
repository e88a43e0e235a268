"""Compiling, saving, loading and inspecting."""

import copy
import json
import os
import pickle
import struct
import weakref

import numpy as np
import pytest

import tc
from tctest.runtime import ADD_WEIGHT, identity
from tctest.tools import call

X = np.arange(4, dtype=np.float32)
WITH_PARAMETER = """
util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<?xf32>
func.func @main(%i: index) -> f32 {
  %w = util.global.load @w : tensor<?xf32>
  %x = tensor.extract %w[%i] : tensor<?xf32>
  return %x : f32
}""".replace("?", "32768")
WEIGHT = np.arange(32768, dtype=np.float32)


class Printable:
    def __str__(self):
        return ADD_WEIGHT.read_text()


def test_every_form_of_source(tmp_path):
    call("tc-opt", ADD_WEIGHT, "--emit-bytecode", "-o", tmp_path / "bytecode")
    bytecode = (tmp_path / "bytecode").read_bytes()
    text = ADD_WEIGHT.read_text()
    one_line = identity("f", ["4xf32"]).replace("\n", " ")
    for source in ADD_WEIGHT, str(ADD_WEIGHT), text, text.encode(), Printable():
        assert "1.000000e+01" in tc.compile(source, emit="linalg")
    assert tc.compile(bytearray(bytecode))(X).tolist() == [10, 21, 32, 43]
    assert list(tc.compile(one_line)) == ["f"]
    with pytest.raises(FileNotFoundError):
        tc.compile("missing.mlir")
    with pytest.raises(TypeError, match="expected MLIR or a path, got NoneType"):
        tc.compile(None)
    for damaged in bytecode[: len(bytecode) // 2], "no program", "\0":
        with pytest.raises(tc.CompileError):
            tc.compile(damaged)


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"optimize": False, "line_tables": True}, ["-O0", "-g"]),
        ({"target": ["cpu:x86-64", "sim:sm_80"]}, ["--target=cpu:x86-64,sim:sm_80"]),
        ({"emit": "binary"}, ["--emit=binary"]),
    ],
)
def test_the_bytes_are_those_of_tc_compile(options, flags, tmp_path):
    call("tc-compile", ADD_WEIGHT, *flags, "-o", tmp_path / "m")
    assert bytes(tc.compile(ADD_WEIGHT, **options)) == (tmp_path / "m").read_bytes()


def test_options_for_steering_and_debugging(tmp_path, capsys):
    matmul = """!m = tensor<64x64xf32>
    func.func @main(%x: !m) -> !m {
      %y = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
      return %y : !m
    }"""
    options = {"target": "cuda:sm_80", "emit": "gpu"}
    assert "tf32" not in tc.compile(matmul, **options)
    assert "tf32" in tc.compile(matmul, **options, allow_tf32=True)
    tc.compile(ADD_WEIGHT, remarks=True, dump_dir=tmp_path / "a/b")
    assert f"{ADD_WEIGHT}:5:8: remark: " in capsys.readouterr().err
    assert any("linalg.add" in x.read_text() for x in (tmp_path / "a/b").iterdir())
    with pytest.raises(NotADirectoryError):
        tc.compile(ADD_WEIGHT, dump_dir=ADD_WEIGHT / "a")
    with pytest.raises(tc.CompileError, match=r":2:1: error: .*nonsense"):
        tc.compile(ADD_WEIGHT, transform_spec="\nnonsense\n")


def test_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TC_CACHE_DIR", str(tmp_path))
    tc.compile(ADD_WEIGHT, cache=False)
    assert not any(tmp_path.iterdir())
    tc.compile(ADD_WEIGHT)
    assert any(tmp_path.iterdir())
    monkeypatch.setenv("TC_CACHE_MIB", "some")
    with pytest.raises(tc.ArgumentError, match="TC_CACHE_MIB"):
        tc.compile(ADD_WEIGHT)


def test_errors_have_their_place(capfd):
    with pytest.raises(tc.CompileError) as caught:
        tc.compile("func.func @f(%x: f32) {\n  %x = arith.negf %x : f32\n}")
    error = pickle.loads(pickle.dumps(caught.value))
    places = [(x.severity, x.file, x.line, x.column) for x in error.diagnostics]
    assert places == [("error", "<string>", 2, 3)]
    assert str(error).startswith(
        f"{error.diagnostics[0]}\n  %x = arith.negf %x : f32\n"
    )
    for option in {"target": "tpu"}, {"emit": "tpu"}:
        with pytest.raises(tc.ArgumentError, match="tpu"):
            tc.compile(ADD_WEIGHT, **option)
    assert capfd.readouterr() == ("", "")


def test_warnings_point_at_the_caller():
    text = ADD_WEIGHT.read_text()
    elided = text.replace(
        "dense<[10.0, 20.0, 30.0, 40.0]>", "dense_resource<__elided__>"
    )
    with pytest.warns(tc.CompileWarning, match=r"<string>:3:\d+: .*elided") as caught:
        module = tc.compile(elided, params="random")
    assert caught[0].filename == __file__
    assert (module(X) != X).all()


def test_reflection(cpu):
    assert list(cpu)[:3] == ["main", "négatif 负", "swap"]
    assert "swap" in cpu and "other" not in cpu
    assert cpu["négatif 负"].results == (tc.TensorType((None, None), "f32"),)
    assert str(cpu["swap"]) == "swap(4xf32, 2xi32) -> (2xi32, 4xf32)"
    assert repr(cpu["double"]) == "<tc.Function double(updated 4xf32) -> ()>"
    assert cpu.targets == (cpu.target, "sim:sm_80")
    with pytest.raises(KeyError, match=r"^the module has no function 'x'; it has main"):
        cpu["x"]
    with pytest.raises(tc.NotFoundError, match="no function 'main'; it has f, g"):
        tc.compile(identity("f", ["f32"]) + identity("g", ["f32"]))(1.0)


def test_a_module_for_another_machine(tmp_path):
    tc.compile(ADD_WEIGHT, "rocm:gfx942").save(tmp_path / "m.tcm")
    with pytest.raises(tc.UnavailableError, match="rocm:gfx942 is for another"):
        tc.load(tmp_path / "m.tcm", "cpu")
    module = tc.load(tmp_path / "m.tcm", "cpu", prepare=False)
    assert str(module.main) == "main(4xf32) -> (4xf32)"


def test_saving_and_loading(cpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "-", "a 'b' é.tcm", os.fsdecode(b"\xff"):
        cpu.save(name)
        module = tc.load(name)
        module.save(name)  # over the file that it maps
        assert module(X, X)[1] == 2 and (tmp_path / name).read_bytes() == bytes(cpu)
    assert tc.load(memoryview(bytes(cpu)))(X, X)[1] == 2
    with pytest.raises(FileNotFoundError):
        cpu.save("missing/m.tcm")
    with pytest.raises(FileNotFoundError):
        tc.load("missing.tcm")
    for damaged in b"", bytes(cpu)[:-1], ADD_WEIGHT:
        with pytest.raises(tc.BadModuleError):
            tc.load(damaged)


def test_devices(calls_file):
    first, second = (tc.load(calls_file, x, threads=3) for x in (None, "cpu"))
    assert first.device is second.device and first.device.threads == 3
    own = tc.Device("cpu", threads=3)
    assert tc.load(calls_file, own).device is own is not first.device
    assert tc.load(calls_file, "sim:sm_80").device.name == "sim:sm_80"
    for wrong in {"device": "tpu"}, {"threads": 0}, {"device": own, "threads": 1}:
        with pytest.raises(tc.ArgumentError):
            tc.load(calls_file, **wrong)


def test_parameters(tmp_path):
    entry = {"dtype": "F32", "shape": WEIGHT.shape, "data_offsets": [0, WEIGHT.nbytes]}
    table = json.dumps({"w": entry}).encode()
    file = tmp_path / "step=1.safetensors"
    file.write_bytes(struct.pack("<Q", len(table)) + table + WEIGHT.tobytes())
    inside = tc.compile(WITH_PARAMETER, params=file)
    assert inside.parameters == {} and tc.load(bytes(inside))(7) == 7
    outside = tc.compile(WITH_PARAMETER, params=[file, {"w": -WEIGHT}])
    assert outside.parameters == {("model", "w"): tc.TensorType((32768,), "f32")}
    assert outside(7) == -7
    strided = {("model", "w"): WEIGHT.repeat(2)[::2]}
    for params in file, str(file), f"model={file}", [file], strided:
        assert tc.load(bytes(outside), params=params)(7) == 7
    for params, error, message in [
        (None, tc.NotFoundError, "model::w"),
        ({"w": WEIGHT.astype(np.float64)}, tc.ArgumentError, "got 32768xf64"),
        ({"w": None}, tc.ArgumentError, "parameter 'w': expected an array"),
        (tmp_path / "missing", OSError, "missing"),
        (3, tc.ArgumentError, "not int"),
    ]:
        with pytest.raises(error, match=message):
            tc.load(bytes(outside), params=params)


def test_a_module_keeps_its_parameters_and_then_lets_go():
    weight = WEIGHT.copy()
    kept = weakref.ref(weight)
    module = tc.compile(WITH_PARAMETER, params={"w": weight}).fresh()
    del weight
    assert module(9) == 9 and kept() is not None
    del module
    assert kept() is None


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_pickling(duplicate, calls_file, counter):
    for device in "sim", tc.Device("sim"):
        other = duplicate(tc.load(calls_file, device)["négatif 负"])
        assert np.asarray(other(X[None])).tolist() == [[0, -1, -2, -3]]
        assert isinstance(other(X[None]), tc.Buffer)
    for options in {"threads": 3}, {"device": tc.Device("cpu", 3)}:
        assert duplicate(tc.load(calls_file, **options)).device.threads == 3
    with pytest.raises(TypeError, match="would lose its mutable globals"):
        duplicate(counter.fresh())
    assert duplicate(tc.load(bytes(counter), prepare=False))(1) == 11


def test_pickling_parameters():
    both = tc.compile(WITH_PARAMETER, "cpu,sim:sm_80", params={"w": WEIGHT})
    assert copy.deepcopy(both)(9) == copy.deepcopy(both.fresh())(9) == 9
    on_gpu = tc.load(bytes(both), "sim", params={"w": WEIGHT})
    for module in on_gpu, on_gpu.fresh():
        with pytest.raises(TypeError, match="would lose the weights on its GPU"):
            pickle.dumps(module)
    random = tc.load(bytes(both), "sim", params="random")
    assert np.asarray(copy.deepcopy(random)(9)) == np.asarray(random(9))
