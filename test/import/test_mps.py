"""Every mps op against NumPy, with static and dynamic shapes."""

import re
import subprocess

import pytest

from mps_cases import CASES
from mps_cases.graphs import GRAPHS
from tctest import paths
from tctest.in_process import Context, Device
from tctest.tools import compile_program, device_of


@pytest.mark.parametrize("way", ["cpu", "cpu dynamic", "cpu -O0", "sim:sm_80"])
@pytest.mark.parametrize("group", CASES)
def test_ops_agree_with_numpy(group, way, tmp_path):
    target, *options = way.split()
    flags, dynamic = [x for x in options if x[0] == "-"], "dynamic" in options
    cases = CASES[group]
    # To save time, one case for each op, unless shapes are the ops' subject.
    if way != "cpu" and not (dynamic and group in ("shape", "slice", "index")):
        cases = list({case.op: case for case in reversed(cases)}.values())
    program = "".join(case.function(i, dynamic) for i, case in enumerate(cases))
    module = compile_program(program, tmp_path, target, flags)
    run = Context(module.path, Device(device_of(target))).run
    problems = [
        f"@f{i}, {case.op}: {problem}"
        for i, case in enumerate(cases)
        if (problem := case.mismatch(run(f"f{i}", *case.inputs)))
    ]
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80"])
@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(name, target, tmp_path):
    graph = GRAPHS[name]
    for file, data in graph.files.items():
        (tmp_path / file).write_bytes(data)
    (tmp_path / "graph.mlir").write_text(graph.text)
    module = compile_program(tmp_path / "graph.mlir", tmp_path, target)
    graph.check(Context(module.path, Device(device_of(target))).run)


def ops_of_the_dialect():
    dialects = paths.ROOT / "dialects"
    includes = [f"-I{dialects}", f"-I{paths.LLVM_BIN.parent / 'include'}"]
    command = [paths.LLVM_BIN / "mlir-tblgen", "-gen-op-doc", *includes]
    manuals = (
        subprocess.check_output([*command, dialects / "mps" / source], text=True)
        for source in ("mps.td", "mpsx.td")
    )
    return set(re.findall(r"^### `([\w.]+)`", "".join(manuals), re.M))


def test_every_op_is_run():
    texts = [case.function(0) for cases in CASES.values() for case in cases]
    texts += [graph.text for graph in GRAPHS.values()]
    assert set(re.findall(r'"(mpsx?\.\w+)"', "".join(texts))) == ops_of_the_dialect()


def test_every_op_is_in_the_manual():
    manual = (paths.ROOT / "docs/mps.md").read_text()
    rows = re.findall(r"^\| (.+?) \|.*\| (?:seen|partly|name|guess) \|$", manual, re.M)
    names = re.findall(r"`([\w.]+)`", "".join(rows))
    assert {x if "." in x else f"mps.{x}" for x in names} == ops_of_the_dialect()
