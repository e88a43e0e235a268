"""GELU as programs spell it, against the bound in docs/numerics.md."""

import ast
import math

import numpy as np
import pytest

from tctest.reference import erf
from tctest.tools import call, compile_program, device_of

BOUND = 1.5 * 2.0**-23
CONSTANTS = {"root": math.sqrt(2), "inverse": math.sqrt(0.5), "c": (2 / math.pi) ** 0.5}
GELUS = [
    "x * ((erf(x / root) + 1) * 0.5)",
    "0.5 * x * (1 + erf(inverse * x))",
    "x * (0.5 + erf(x * inverse) / 2)",
    "x * 0.5 * (tanh((x + x**3 * 0.044715) * c) + 1)",
    "0.5 * x * (1 + tanh(x * 0.7978845608 * (1 + 0.044715 * x * x)))",
    "x / 2 + x / 2 * tanh(c * (0.044715 * (x * x * x) + x))",
]
NEAR_MISSES = [
    "0.5 * x * (1 + erf(x * 0.7071))",
    "0.5 * x * (1 + erf(x / -root))",
    "0.5 * x * (1.001 + erf(x / root))",
    "0.5 * (1 + erf(x / root))",
    "0.5 * x * (1 + tanh(c * (x + 0.0447 * x**3)))",
    "0.5 * x * (1 + tanh(c * (x + 0.044715 * x**2)))",
    "0.5 * x * (1 + tanh(x / root))",
]
OPS = {
    ast.Add: "arith.addf",
    ast.Mult: "arith.mulf",
    ast.Div: "arith.divf",
    ast.Pow: "math.powf",
}
TYPE = "tensor<?xf32>"


def evaluate(formula, **names):
    return eval(formula, {"erf": erf, "tanh": np.tanh, **CONSTANTS, **names})


def function(name, formula):
    lines = []

    def emit(node):
        if isinstance(node, ast.Name) and node.id == "x":
            return "%x"
        if isinstance(node, ast.BinOp):
            op = f"{OPS[type(node.op)]} {emit(node.left)}, {emit(node.right)}"
        elif isinstance(node, ast.Call):
            op = f"math.{node.func.id} {emit(node.args[0])}"
        elif isinstance(node, ast.Name):  # rounded by an op, as torch-mlir has it
            wide = f"%v{len(lines)}"
            lines.append(f"{wide} = arith.constant {CONSTANTS[node.id]:.17e} : f64")
            lines.append(f"%v{len(lines)} = arith.truncf {wide} : f64 to f32")
            return f"%v{len(lines) - 1}"
        else:
            op = f"arith.constant {evaluate(ast.unparse(node)):.17e}"
        lines.append(f"%v{len(lines)} = {op} : f32")
        return f"%v{len(lines) - 1}"

    y = emit(ast.parse(formula, mode="eval").body)
    body = "\n".join(lines)
    return f"""
func.func @{name}(%in: {TYPE}) -> {TYPE} {{
  %out = linalg.map ins(%in : {TYPE}) outs(%in : {TYPE}) (%x: f32, %unused: f32) {{
    {body}
    linalg.yield {y} : f32
  }}
  return %out : {TYPE}
}}"""


def program(formulas):
    return "".join(function(f"f{i}", formula) for i, formula in enumerate(formulas))


def test_only_gelus_are_replaced(tmp_path):
    """erf and tanh each end by copying a sign."""
    source = tmp_path / "program.mlir"
    source.write_text(program(GELUS))
    assert "copysign" not in call("tc-compile", source, "--emit=llvm").stdout

    module = compile_program(program(NEAR_MISSES), tmp_path)
    x = np.linspace(-3, 3, 601, dtype=np.float32)
    for i, formula in enumerate(NEAR_MISSES):
        (got,) = module.run(x, function=f"f{i}")
        assert np.abs(got - evaluate(formula, x=x.astype(float))).max() < 1e-6, formula


@pytest.mark.parametrize(
    ("target", "count"), [("cpu", 50000), ("sim:sm_80", 500), ("sim:gfx942", 500)]
)
def test_within_bound(target, count, tmp_path):
    formulas = GELUS if target == "cpu" else GELUS[::3]
    module = compile_program(program(formulas), tmp_path, target)
    rng = np.random.default_rng(0)
    edges = np.array([0, 1e-30, 6, 7, 1e10, 3e38, np.inf, np.nan])
    sizes = 2 ** rng.uniform(-30, 30, count)
    x = np.float32(np.hstack([edges, -edges, sizes, -sizes, rng.uniform(-7, 7, count)]))
    finite = np.isfinite(x)
    for i, formula in enumerate(formulas):
        (got,) = module.run(x, device=device_of(target), function=f"f{i}")
        with np.errstate(invalid="ignore"):
            want = evaluate(formula, x=x.astype(float))
        assert (np.abs(got[finite] - want[finite]) <= BOUND * np.abs(x[finite])).all()
        assert np.array_equal(got[~finite], want[~finite], equal_nan=True)
        assert np.array_equal(np.signbit(got[finite]), np.signbit(x[finite]))
        assert not got[x < -6].any(where=np.isfinite(x[x < -6]))
