"""Each allocation and each driver call fails in turn. See failing/main.c."""

import re

import numpy as np
import pytest

from tctest import parameter_file, paths
from tctest.tools import call, compile_program, device_of

CUDA = pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas"))
DRIVERS = {"cuda:sm_80": "libcuda.so.1", "rocm:gfx942": "libamdhip64.so.7"}


def refuse_each(target, folder, *driver):
    """For each way of failing: the faults that gave a status, and all of them."""
    program = paths.ROOT / "test/runtime/Inputs/tour.mlir"
    module = compile_program(program, folder, target).path
    file = parameter_file.save(folder / "p", {"scale": np.full(4, 2, np.float32)})
    arch = target.partition(":")[2].removeprefix("sm_")
    done = call(
        *("env", f"LD_LIBRARY_PATH={paths.STAND_INS}", f"STAND_IN_ARCH={arch}"),
        # The test finds leaks itself, and hides from LSan which are the loader's.
        "LSAN_OPTIONS=detect_leaks=0",
        *("failing-test", module, file, device_of(target), *driver),
        check=False,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert not re.search(r", (?!0 )\S+ leaks", done.stderr)
    return [
        tuple(map(int, pair)) for pair in re.findall(r"(\d+) of (\d+)", done.stdout)
    ]


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80", CUDA])
def test_each_allocation_failing(target, tmp_path):
    passing, permanent = refuse_each(target, tmp_path)
    assert 100 < passing[0] <= permanent[0]


@pytest.mark.parametrize("target", [CUDA, "rocm:gfx942"])
def test_each_driver_call_failing(target, tmp_path):
    ((reported, _),) = refuse_each(target, tmp_path, DRIVERS[target])
    assert reported > 200
