import dataclasses

import pytest

from benchmarks.gpu_report import Comparison
from gpu_peers.tc_figures import compile_with_tc
from tctest.gpu_problems import Problem

PROBLEM = Problem("matmul", (128, 128, 1024))


@pytest.mark.parametrize(
    "arch",
    [pytest.param("sm_90a", marks=pytest.mark.requires("ptxas", "nvdisasm")), "gfx942"],
)
def test_each_shortfall_is_reported(arch):
    tc = compile_with_tc(PROBLEM, arch, None, simulate=True)
    assert tc.bank_conflicts is not None
    tc = dataclasses.replace(tc, bank_conflicts=0)
    own = tc.kernels[0]
    assert own.registers > 0 and own.resident_warps >= own.warps

    def shortfalls(peer=own, **changes):
        changed = dataclasses.replace(tc, **changes)
        return " ".join(Comparison(PROBLEM, changed, {"peer": peer}).shortfalls())

    assert shortfalls() == ""
    products = [x for x in own.loop.path if x.matrix_flops]
    twice = dataclasses.replace(own.loop, path=own.loop.path + products)
    assert "2.00 times" in shortfalls(dataclasses.replace(own, loop=twice))
    sliver = own.tiled(Problem("matmul", (16, 128, 1024)), 64, 128)
    assert sliver.padding == 4
    assert "spills 8" in shortfalls(kernels=[dataclasses.replace(own, spill_bytes=8)])
    assert "no loop" in shortfalls(kernels=[dataclasses.replace(own, loop=None)])
    assert "3 bank conflicts" in shortfalls(bank_conflicts=3)
    assert "C7514" in shortfalls(serialized=["C7514"])
