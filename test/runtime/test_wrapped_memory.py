"""Kernels keep inside the caller's memory, wherever that lies.

test_kinds.py and the generator run with guard pages too. These are the cases that they
are too small for, and a CPU whose instructions fault on a misaligned vector.
"""

import ctypes

from tctest.builder import module_text
from tctest.guarded_memory import GuardedMemory, Placement
from tctest.in_process import Context, Device
from tctest.kinds import KINDS
from tctest.tools import compile_program


def run_guarded(cases, target, folder):
    module = compile_program(module_text(cases), folder, target)
    context = Context(module.path, Device("cpu", threads=2), guarded=True)
    for case in cases:
        results = context.run(case.name, *case.inputs, updated=case.updated)
        assert case.mismatch(results) == ""


def test_a_stray_write_leaves_a_mark():
    memory = GuardedMemory(bytes(8), 4, Placement.MISALIGNED, read_only=False)
    assert memory.is_intact_around()
    ctypes.memset(memory.address + 8, 0, 1)
    assert not memory.is_intact_around()


def test_results_that_are_stored_past_the_caches(tmp_path):
    shapes = {"add": (3072, 1024), "transpose": (1024, 1024)}
    run_guarded([KINDS[x].case(shape) for x, shape in shapes.items()], "cpu", tmp_path)


def test_whole_vectors_on_sse(tmp_path):
    names = ["add", "row_sum", "column_sum", "softmax", "transpose", "concat", "sgd"]
    cases = [KINDS[name].case((32, 64)) for name in names]
    cases.append(KINDS["dynamic_matmul"].case((32, 64, 16)))
    run_guarded(cases, "cpu:x86-64", tmp_path)
