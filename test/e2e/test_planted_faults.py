"""The sweep must notice a wrong fragment layout and a missing barrier."""

import re

import pytest

from tctest import sweep
from tctest.cases import make_case
from tctest.gpu_tilings import Tiling, configured
from tctest.tools import Module, ToolError, call

TARGETS = ["sim:sm_80", "sim:gfx942"]
# %r = tc.mma "name" %lhs, %rhs, %acc : lhs type, rhs type, acc type
MMA = re.compile(
    r'(%\w+) = tc\.mma ("[\w.]+") (%\w+), (%\w+), (%\w+) : (\S+), (\S+), (\S+)'
)


@pytest.fixture(scope="module")
def cases():
    return [make_case(1, index) for index in range(24)]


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
    ("arch", "config", "barriers"),
    [("sm_80", (64, 128, 32, 2, 2, 2), 5), ("gfx942", (64, 128, 64, 2, 2, 1), 6)],
)
def test_missing_barrier(arch, config, barriers, tmp_path):
    """Before the main loop, in it, after it, and two in the epilogue."""
    tiling = Tiling("f16", "mk,kn", "m64 n128 k192", config)
    dump = call("tc-compile", configured(tiling, arch, tmp_path), "--emit=vector")
    pieces = dump.stdout.split("gpu.barrier")
    assert len(pieces) == barriers + 1
    for place in range(1, barriers + 1):
        halves = pieces[:place], pieces[place:]
        source, binary = tmp_path / "planted.mlir", tmp_path / "planted.tcm"
        source.write_text("".join("gpu.barrier".join(half) for half in halves))
        call("tc-compile", source, "-o", binary)
        with pytest.raises(ToolError, match=r"race|unwritten"):
            Module(binary).run(*tiling.arrays(), device="sim")
