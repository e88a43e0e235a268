"""Triton's kernels are right on real GPUs, so they must be right in the simulator."""

import os
import re

import pytest

from gpu_peers.calibration import TRIALS
from gpu_peers.simulate import simulate
from gpu_peers.triton_build import build
from tctest import paths
from tctest.tools import call

QUICK = [
    "sm_80-matmul-f16-nn-64x64x32",
    "sm_90a-matmul-bf16-tn-128x128x128",
    "sm_90a-specialized-bf16-nt-swizzle128-multicast",
    "gfx942-matmul-f16-nt-64x64x64-16",
]


@pytest.fixture(scope="module", autouse=True)
def triton():
    call("bash", "-c", 'source "$0" && install_triton', paths.ROOT / "tools/setup.sh")


@pytest.mark.parametrize("name", TRIALS if os.environ.get("TC_ALL_MODES") else QUICK)
def test_triton_kernel(name):
    trial = TRIALS[name]
    built, inputs = build(trial.launch), trial.inputs()
    assert [x for x in trial.uses if not re.search(x, built.llvm_ir)] == []
    got = simulate(trial.launch, built, inputs, trial.result)
    assert trial.reference(inputs).mismatch(got) == ""
