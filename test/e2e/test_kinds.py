"""The benchmark's programs at small sizes: their results, and their GPU traffic."""

import collections
import json

import pytest

from tctest.builder import module_text
from tctest.in_process import Context, Device
from tctest.kinds import IMAGES, KINDS, ROWS
from tctest.tools import compile_program, device_of

VENDORS = ["sim:sm_80", "sim:gfx942"]
# Rows are whole sectors, so that any waste comes from how the lanes are laid out.
STREAMED_SHAPES = {id(ROWS): (64, 256), id(IMAGES): (2, 32, 16, 16)}


def compile_cases(cases, target, folder):
    name, *flags = target.split()
    module = compile_program(module_text(cases), folder, name, flags)
    return Context(module.path, Device(device_of(name)), guarded=True)


def mismatch(context, case):
    return case.mismatch(context.run(case.name, *case.inputs, updated=case.updated))


@pytest.mark.parametrize("target", ["cpu", "cpu -O0", *VENDORS])
def test_every_kind_matches_numpy(target, tmp_path):
    cases = [kind.case() for kind in KINDS.values()]
    context = compile_cases(cases, target, tmp_path)
    faults = {case.name: mismatch(context, case) for case in cases}
    assert {name: fault for name, fault in faults.items() if fault} == {}


def waste(case, launches):
    """Buffers smaller than the inputs hold what is broadcast: weights, statistics."""
    sizes = [x.nbytes for x in case.inputs]
    passes = collections.Counter()
    for launch in launches:
        for address, buffer in launch["buffers_read"].items():
            if buffer["size"] >= min(sizes):
                passes[address] += buffer["bytes_read"] / buffer["size"]
    assert len(passes) >= len(sizes)
    faults = [
        f"{x['uncoalesced_requests']} uncoalesced requests in {x['kernel']}"
        for x in launches
        if x["uncoalesced_requests"]
    ]
    faults += [f"a buffer is read {n:.2f} times" for n in passes.values() if n > 2]
    return faults


@pytest.mark.parametrize("target", VENDORS)
def test_bandwidth_bound_kinds_stream(target, tmp_path, monkeypatch):
    cases = [
        kind.case(STREAMED_SHAPES[id(kind.family)])
        for name, kind in KINDS.items()
        if kind.bandwidth_bound
    ]
    context = compile_cases(cases, target, tmp_path)
    faults = {}
    for case in cases:
        counters = tmp_path / f"{case.name}.jsonl"
        monkeypatch.setenv("TC_SIM_COUNTERS", str(counters))
        assert mismatch(context, case) == ""
        launches = list(map(json.loads, counters.read_text().splitlines()))
        faults[case.name] = waste(case, launches)
    assert {name: found for name, found in faults.items() if found} == {}
