"""The sweep must notice a wrong fragment layout and a missing barrier."""

import re

import numpy as np
import pytest

from tctest import sweep
from tctest.builder import Function
from tctest.cases import make_case

TARGETS = ["sim:sm_80", "sim:gfx942"]
# %r = tc.mma "name" %lhs, %rhs, %acc : lhs type, rhs type, acc type
MMA = re.compile(
    r'(%\w+) = tc\.mma ("[\w.]+") (%\w+), (%\w+), (%\w+) : (\S+), (\S+), (\S+)'
)


@pytest.fixture(scope="module")
def cases():
    """The large one has tiles that leave through shared memory in several parts."""
    function = Function("large")
    a, b = (function.argument(np.ones(s, np.float16)) for s in [(999, 136), (136, 999)])
    large = function.finish([function.mps_matmul(a, b)], "large")
    return [large, *(make_case(1, index) for index in range(24))]


def reversed_lanes(name, vector, vector_type):
    lanes = int(re.match(r"vector<(\d+)", vector_type)[1])
    mask = list(reversed(range(lanes)))
    return (
        f"{name} = vector.shuffle {vector}, {vector} {mask} "
        f": {vector_type}, {vector_type}"
    )


def break_fragment(which):
    def replace(match):
        result, instruction, lhs, rhs, acc, *types = match.groups()
        other = result.replace("%", "%broken")
        signature = ", ".join(types)
        if which == "result":
            mma = f"{other} = tc.mma {instruction} {lhs}, {rhs}, {acc} : {signature}"
            return f"{mma}\n{reversed_lanes(result, other, types[2])}"
        if which == "lhs":
            shuffle, lhs = reversed_lanes(other, lhs, types[0]), other
        else:
            shuffle, rhs = reversed_lanes(other, rhs, types[1]), other
        mma = f"{result} = tc.mma {instruction} {lhs}, {rhs}, {acc} : {signature}"
        return f"{shuffle}\n{mma}"

    return lambda text: MMA.sub(replace, text)


def remove_barrier(place):
    """Of each kernel's four: before the main loop, in it, and two in the epilogue."""

    def edit(text):
        kernels = text.split("func.func")
        for i, kernel in enumerate(kernels):
            pieces = kernel.split("gpu.barrier")
            if len(pieces) == 5:
                pieces[place : place + 2] = ["".join(pieces[place : place + 2])]
                kernels[i] = "gpu.barrier".join(pieces)
        return "func.func".join(kernels)

    return edit


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_planted(cases, target, tmp_path):
    assert sweep.check_edited(cases, target, "vector", str, tmp_path) == []


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("which", ["lhs", "rhs", "result"])
def test_wrong_layout(cases, which, target, tmp_path):
    faults = sweep.check_edited(
        cases, target, "vector", break_fragment(which), tmp_path
    )
    assert any(fault.startswith("result") for _, fault in faults)


@pytest.mark.parametrize(
    ("place", "target"), [(place, TARGETS[place % 2]) for place in range(4)]
)
def test_missing_barrier(cases, place, target, tmp_path):
    faults = sweep.check_edited(
        cases, target, "vector", remove_barrier(place), tmp_path
    )
    assert any(re.search("race|unwritten", fault) for _, fault in faults)
