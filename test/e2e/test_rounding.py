"""A fused value may stay wider than its type, except at an explicit cast."""

import numpy as np
import pytest

from tctest.tensors import DTYPES
from tctest.tools import compile_program, device_of

PROGRAM = """
func.func @main(%x: tensor<3x{source}>, %y: tensor<3x{half}>) -> tensor<3x{half}> {{
  %rounded = arith.{cast} %x : tensor<3x{source}> to tensor<3x{half}>
  %difference = arith.subf %rounded, %y : tensor<3x{half}>
  return %difference : tensor<3x{half}>
}}
"""


@pytest.mark.parametrize("target", ["cpu", "cpu -O0", "sim:sm_80", "sim:gfx942"])
@pytest.mark.parametrize(("half", "first_gap"), [("f16", 2048), ("bf16", 256)])
@pytest.mark.parametrize(("cast", "source"), [("sitofp", "i32"), ("truncf", "f32")])
def test_cast_rounds(cast, source, half, first_gap, target, tmp_path):
    name, *flags = target.split()
    program = PROGRAM.format(cast=cast, source=source, half=half)
    module = compile_program(program, tmp_path, name, flags)
    x = (first_gap + np.array([1, 2, 3])).astype(DTYPES[source])
    y = np.full(3, first_gap, DTYPES[half])
    (got,) = module.run(x, y, device=device_of(name))
    assert got.tolist() == [0, 2, 4]
