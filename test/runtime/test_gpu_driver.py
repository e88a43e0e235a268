"""The CUDA and HIP paths, against stand_in_driver.c. No kernel runs here."""

import functools
import json
import os
import re

import pytest

from tctest import paths
from tctest.module_editor import ModuleEditor, Section
from tctest.runtime import ADD_WEIGHT, identity, refusal
from tctest.tools import call, compile_program

needs_ptxas = pytest.mark.requires("ptxas")
VENDORS = [
    pytest.param("cuda:sm_80", "80", marks=needs_ptxas),
    ("rocm:gfx942", "gfx942:sramecc+:xnack-"),
]
# Offsets in tc_file_kernel.
ARGUMENT_COUNT, BLOCK_SIZE, FLAGS = 20, 24, 52


@pytest.fixture(scope="module")
def module_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    text = ADD_WEIGHT.read_text() + identity("copy", ["3xi32", "0xf32"])
    return functools.cache(lambda targets: compile_program(text, folder, targets).path)


def tc_run(module, *flags, **settings):
    """A command that runs the module on the stand-ins."""
    return [
        "env",
        f"LD_LIBRARY_PATH={paths.BUILD / 'test/runtime/stand-ins'}",
        *(f"STAND_IN_{name.upper()}={value}" for name, value in settings.items()),
        *("tc-run", module, *(flags or ["--input=random"])),
    ]


@pytest.mark.parametrize(("target", "arch"), VENDORS)
def test_data_goes_there_and_back(target, arch, module_for):
    flags = ["--function=copy", "--input=3xi32=7,8,9", "--input=0xf32"]
    done = call(*tc_run(module_for(target), *flags, arch=arch))
    assert done.stdout == "result 0: 3xi32=7,8,9\nresult 1: 0xf32=\n"
    assert ", 0 leaks" in done.stderr


@pytest.mark.parametrize(("target", "arch"), VENDORS)
def test_launch_and_error_word(target, arch, module_for, tmp_path):
    editor = ModuleEditor(module_for(target))
    kernel = editor.records(Section.KERNELS)[0]
    editor.set("II", kernel + BLOCK_SIZE, 192, 50000)
    editor.set("H", kernel + FLAGS, 0)
    last = editor.get("I", kernel + ARGUMENT_COUNT)
    command = tc_run(editor.save(tmp_path / "m.tcm"), arch=arch, **{"assert": last})
    log = call(*command, check=False).stderr
    assert "grid 1,1,1 block 192,1,1 shared 50000" in log
    assert bool(re.search(r"attribute 8 of \w+ is 50000", log)) == ("cuda" in target)
    assert "error: a kernel failed assert number 7" in log


@pytest.mark.parametrize(("target", "arch"), VENDORS)
def test_each_driver_call_failing(target, arch, module_for):
    module = module_for(target)
    log = call(*tc_run(module, arch=arch)).stderr
    calls = int(re.search(r"(\d+) calls", log)[1])
    survived = 0
    for failing in range(1, calls + 1):
        done = call(*tc_run(module, arch=arch, fail=f"{failing}:999"), check=False)
        assert ", 0 leaks" in done.stderr
        survived += done.returncode == 0
        if done.returncode != 0:
            assert done.returncode == 1
            assert "error 999: made to fail" in done.stderr
    # Nothing reports the waits before freeing two queues, three tensors and the
    # device. A cubin has its PTX.
    assert survived == 6 + ("cuda" in target)


@needs_ptxas
@pytest.mark.parametrize(
    ("arch", "target"),
    [("75", "cpu"), ("86", "cuda:sm_80"), ("90", "cuda:sm_90a"), ("120", "cuda:sm_80")],
)
def test_the_target_that_fits(arch, target, module_for):
    module = module_for("cpu,cuda:sm_80,cuda:sm_90a")
    command = tc_run(
        module, "--function=copy", "--input=random", "--benchmark", "--json", arch=arch
    )
    assert json.loads(call(*command).stdout)["target"].startswith(target)


@needs_ptxas
def test_ptx_when_the_cubin_is_refused(module_for):
    done = call(*tc_run(module_for("cuda:sm_80"), arch="90", no_elf=1))
    assert "load PTX" in done.stderr


@pytest.mark.parametrize(
    ("device", "settings", "words"),
    [
        ("rocm", {"arch": "gfx90a:xnack-"}, "rocm:gfx942 does not run on gfx90a"),
        ("rocm", {"arch": "gfx942", "no_elf": 1}, "ROCm error 209: no binary"),
        ("rocm:2", {}, "no ROCm device 2: the driver finds 2"),
        ("rocm", {"fail": "1:100"}, "the ROCm driver finds no device"),
        ("cuda", {"fail": "1:34"}, "no CUDA driver (libcuda.so.1 is the toolkit's"),
        ("cuda:1", {"arch": "90"}, "no target for device 'Stand-in 1'"),
    ],
)
def test_refusals(device, settings, words, module_for):
    flags = [f"--device={device}", "--input=random"]
    assert words in refusal(*tc_run(module_for("rocm:gfx942"), *flags, **settings))


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="has a CUDA driver")
def test_no_cuda_driver(module_for):
    message = refusal("tc-run", module_for("cpu"), "--device=cuda", "--input=random")
    assert "no CUDA driver" in message
