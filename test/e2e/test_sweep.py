"""Generated programs against NumPy. docs/testing.md describes the sweep."""

import functools
import os
from pathlib import Path

import pytest

from tctest import sweep
from tctest.cases import make_case
from tctest.tools import SIM_TARGETS

SEED = int(os.environ.get("TC_SWEEP_SEED", "1"))
COUNT = int(os.environ.get("TC_SWEEP_COUNT", "160"))
CASES_PER_MODULE = 20
FIRST_CASES = range(0, COUNT, CASES_PER_MODULE)

# These see every case. The others share most of their code with one of these,
# so they take turns.
MAIN_TARGETS = ["cpu", "cpu -O0", *SIM_TARGETS]
TURNS = 4
OLDER_CPUS = {"cpu:x86-64": {"sse2"}, "cpu:x86-64-v3": {"avx2", "fma", "bmi2", "f16c"}}
COMPILE_ONLY = ["cuda:sm_80", "cuda:sm_90a", "rocm:gfx942", "cpu:znver4"]


@functools.lru_cache(maxsize=1)
def module_cases(first):
    last = min(first + CASES_PER_MODULE, COUNT)
    return [make_case(SEED, index) for index in range(first, last)]


def in_turns(targets):
    return [
        (first, target)
        for place, target in enumerate(targets)
        for first in FIRST_CASES[place % len(FIRST_CASES) :: TURNS]
    ]


def report(faults, target):
    if faults:
        reports = (sweep.keep_failure(case, target, fault) for case, fault in faults)
        head = f"{len(faults)} wrong on {target} with TC_SWEEP_SEED={SEED}"
        pytest.fail("\n".join([head, *reports]), pytrace=False)


@pytest.mark.parametrize("target", MAIN_TARGETS)
@pytest.mark.parametrize("first", FIRST_CASES)
def test_matches_numpy(first, target, tmp_path):
    report(sweep.check_cases(module_cases(first), target, tmp_path), target)


@pytest.mark.parametrize(("first", "target"), in_turns(OLDER_CPUS))
def test_matches_numpy_on_an_older_cpu(first, target, tmp_path):
    if not OLDER_CPUS[target] <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip(f"this machine cannot run {target}")
    report(sweep.check_cases(module_cases(first), target, tmp_path), target)


@pytest.mark.parametrize(
    ("first", "target"),
    [
        pytest.param(
            first,
            target,
            marks=[pytest.mark.requires("ptxas")] if "cuda" in target else [],
        )
        for first, target in in_turns(COMPILE_ONLY)
    ],
)
def test_compiles(first, target, tmp_path):
    _, faults = sweep.compile_cases(module_cases(first), target, tmp_path)
    report(faults, target)


@pytest.mark.parametrize("index", range(COUNT // 9))
def test_large_matmul_on_any_number_of_threads(index, tmp_path):
    case = make_case(SEED, index, large=True)
    compiled, faults = sweep.compile_cases([case], "cpu", tmp_path)
    report(faults, "cpu")
    ((_, module),) = compiled
    for threads in range(1, 6):
        flag = f"--threads={threads}"
        if fault := sweep.run_case(case, module, "cpu", [flag]):
            report([(case, f"{fault} {flag}")], "cpu")

    first, second = (
        module.run(*case.inputs, function=case.name, flags=["--threads=3"])
        for _ in range(2)
    )
    assert [x.tobytes() for x in first] == [x.tobytes() for x in second]
