"""Generics that write only a part of their result, or spell a product oddly."""

import numpy as np
import pytest

from tctest.tensors import DTYPES, TensorType
from tctest.tools import call, compile_program, device_of

TARGETS = ["cpu", "cpu -O0", "sim:sm_80", "sim:gfx942"]


def generic(loops, maps, arrays, body):
    """`main` over the arrays, of which the last is the `outs` and %z in the body."""
    types = [TensorType.of(array) for array in arrays]
    names = [*"xy"[: len(arrays) - 1], "z"]
    head = ", ".join(loops)
    affine = ", ".join(f"affine_map<({head}) -> ({each})>" for each in maps)
    kinds = ", ".join('"reduction"' if loop == "k" else '"parallel"' for loop in loops)
    tensors = [f"%{name}s" for name in names]
    arguments = ", ".join(f"{n}: {t}" for n, t in zip(tensors, types, strict=True))
    scalars = ", ".join(f"%{n}: {t.element}" for n, t in zip(names, types, strict=True))
    return f"""func.func @main({arguments}) -> {types[-1]} {{
  %0 = linalg.generic {{indexing_maps = [{affine}], iterator_types = [{kinds}]}}
      ins({", ".join(tensors[:-1])} : {", ".join(map(str, types[:-1]))})
      outs(%zs : {types[-1]}) {{
  ^bb0({scalars}):
    {body}
  }} -> {types[-1]}
  return %0 : {types[-1]}
}}"""


def run(program, arrays, target, folder):
    name, *flags = target.split()
    module = compile_program(program, folder, name, flags)
    return module.run(*arrays, device=device_of(name))[0]


PARTIAL_WRITES = {
    "diagonal": ("i", ["i", "i, i"], [7, 8], [[5, 5], [5, 5]], [[7, 5], [5, 8]]),
    "same maps": ("i", ["i, i"] * 2, [[1, 2], [3, 4]], [[5] * 2] * 2, [[1, 5], [5, 4]]),
    "strided": ("i", ["i", "i * 2 + 1"], [7, 8], [5] * 5, [5, 7, 5, 8, 5]),
    "no steps": ("ik", ["i, k", "i"], [[], []], [5, 6], [5, 6]),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", PARTIAL_WRITES)
def test_unwritten_elements_keep_their_values(name, target, tmp_path):
    loops, maps, *lists, want = PARTIAL_WRITES[name]
    arrays = [np.array(each, np.float32) for each in lists]
    program = generic(loops, maps, arrays, "linalg.yield %x : f32")
    assert run(program, arrays, target, tmp_path).tolist() == want


# The inputs' type, the ops that make %r, and what multiplies x @ y.
PRODUCTS = {
    "fma": ("f32", "%r = math.fma %x, %y, %z : f32", 1),
    "subtracted": (
        "f32",
        "%p = arith.mulf %x, %y : f32\n %r = arith.subf %z, %p : f32",
        -1,
    ),
    "widened": (
        "f16",
        """%p = arith.mulf %x, %y : f16
        %w = arith.extf %p : f16 to f32
        %r = arith.addf %w, %z : f32""",
        1,
    ),
    "scaled": (
        "f32",
        """%half = arith.constant 0.5 : f32
        %p = arith.mulf %x, %y : f32
        %s = arith.mulf %p, %half : f32
        %r = arith.addf %z, %s : f32""",
        0.5,
    ),
}


@pytest.mark.parametrize("target", ["cpu", "sim:gfx942"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_other_spellings_of_a_matmul(name, target, tmp_path):
    element, body, scale = PRODUCTS[name]
    generator = np.random.default_rng(0)
    x, y, z = (generator.integers(-9, 9, s) for s in [(7, 21), (21, 19), (7, 19)])
    arrays = [x.astype(DTYPES[element]), y.astype(DTYPES[element]), np.float32(z)]
    maps = ["m, k", "k, n", "m, n"]
    program = generic("mnk", maps, arrays, f"{body}\n linalg.yield %r : f32")
    assert np.array_equal(run(program, arrays, target, tmp_path), z + scale * (x @ y))
    (module,) = tmp_path.glob("*/program.tcm")
    assert f"matmul_7x19x21_{element}" in call("tc-dump", module).stdout


@pytest.mark.parametrize("target", [*TARGETS, "rocm:gfx942"])
def test_narrow_casts(target, tmp_path):
    arrays = [np.array([0.5, 1.001, 1.5], np.float32), np.zeros(3, np.bool_)]
    body = """%h = arith.truncf %x to_nearest_even : f32 to bf16
    %r = arith.fptoui %h : bf16 to i1
    linalg.yield %r : i1"""
    program = generic("i", ["i", "i"], arrays, body)
    if target.startswith("rocm"):
        assert compile_program(program, tmp_path, target).result_types["main"]
    else:
        assert run(program, arrays, target, tmp_path).tolist() == [False, True, True]
