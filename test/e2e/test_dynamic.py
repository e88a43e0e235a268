"""One module, called with many shapes: right where they agree, an error where not."""

import re
from pathlib import Path

import numpy as np
import pytest

from tctest.in_process import CallError, Context, Device
from tctest.snippets import integers
from tctest.tools import call, compile_program, device_of

PROGRAM = Path(__file__).parent / "Inputs/dynamic.mlir"
SHAPES = [(0, 0), (0, 5), (5, 0), (1, 1), (3, 8), (7, 9), (33, 17)]
PRODUCTS = [
    *((m, 19, 5) for m in range(8)),
    *((7, n, 9) for n in (0, 1, 16, 33)),
    *((5, 17, k) for k in (0, 1, 4, 32, 33, 65, 1031)),
    (131, 135, 7),
]


@pytest.fixture(scope="module", params=["cpu", "cpu -O0", "sim:sm_80", "sim:gfx942"])
def run(request, tmp_path_factory):
    target, *flags = request.param.split()
    module = compile_program(PROGRAM, tmp_path_factory.mktemp("dynamic"), target, flags)
    context = Context(module.path, Device(device_of(target)))

    def run(function, *inputs):
        results = context.run(function, *map(np.asarray, inputs))
        return results[0] if len(results) == 1 else results

    return run


def same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def test_contractions(run):
    for m, n, k in PRODUCTS:
        a, b, c = integers(m, k), integers(k, n) + 1, integers(m, n)
        same(run("matmul", a, b, c), a @ b + c)
        same(run("matmul_i8", np.int8(a), np.int8(b), np.int32(c)), np.int32(a @ b + c))
        halves = np.float16(a.T), np.float16(b.T)
        same(run("matmul_transposed_f16", *halves, c), a @ b + c)
        x = integers(k)
        same(run("matvec", a, x, integers(m)), a @ x + integers(m))
        same(run("vecmat", x, b, integers(n)), x @ b + integers(n))


def test_tiles_fit_the_call(tmp_path):
    """Large enough for several tasks and blocks of each of the CPU's variants."""
    context = Context(compile_program(PROGRAM, tmp_path).path, Device("cpu", 3))
    w = np.float32((np.arange(515)[:, None] + 2 * np.arange(301)) % 7)
    for m in (1, 3, 4, 5, 48, 49, 201):
        for n, k in ((2100, 67), (130, 2051), (1100, 4)):
            a, b, c = integers(m, k), integers(k, n), integers(m, n)
            same(context.run("matmul", a, b, c)[0], a @ b + c)
        x, c = integers(m, 515), integers(m, 301)
        same(context.run("large_layer", x, c)[0], x @ w + c)


def test_packed_weight(run):
    w = np.float32(3 * np.arange(37)[:, None] - np.arange(21))
    for shape in SHAPES:
        x, c = integers(*shape, 37), integers(*shape, 21)
        same(run("layer", x, c), x @ w + c)


def test_tensor_ops(run):
    for rows, columns in SHAPES:
        x, y = integers(rows, columns), integers(rows, 3)
        same(run("add", x, x * 2), x * 3)
        same(run("scale_by_width", x), x * columns)
        square = integers(rows, rows)
        same(run("diagonal", square, integers(rows)), np.diag(square))
        same(run("concat", x, y), np.hstack([x, y, x, y, x]))
        same(run("pad", x, 3), np.pad(x, ((1, 3), (3, 2)), constant_values=7))
        same(run("first_columns", x, columns // 2), x[:, : columns // 2])
        same(run("insert", x, 2), np.pad(x, ((2, 0), (0, 2))))
        same(run("regroup", x, columns, rows), -x.reshape(columns, rows))
        same(run("reshape", x.ravel(), np.int32(x.shape)), x)
        padded = np.pad(x, ((0, -rows % 4), (0, 0)), constant_values=9)
        packed = padded.reshape(len(padded) // 4, 4, columns).transpose(2, 0, 1)
        got = run("pack", x, 4, packed * 0)
        same(got[0], packed)
        same(got[1], -x)


def test_indices_are_clamped(run):
    x = integers(5, 19)
    for index in (-(2**63), -1, 2, 5, 2**63 - 1):
        nearest = x[min(max(index, 0), 4)]
        same(run("row", x, index), nearest)
        same(run("gather", x, [[index]]), nearest[None])
    assert run("gather", integers(0, 19), [[3]]).shape == (1, 19)


def test_windows_stay_inside(run):
    x, w = integers(20), integers(4)
    same(run("convolve", x, w, np.zeros(17, "f")), np.correlate(x, w))
    same(run("convolve", x[:0], w[:0], x), x)


MISMATCHES = {
    "linalg.matmul, operand 1: expected 3x5xf32, got 4x5xf32": (
        "matmul",
        *(integers(2, 3), integers(4, 5), integers(2, 5)),
    ),
    "expected 4x6xf32, got 4x7xf32": ("add", integers(4, 6), integers(4, 7)),
    "tensor.cast: expected 4x6xf32, got 0x6xf32": ("cast", integers(0, 6)),
    "tensor.concat: expected 4x2xf32, got 3x2xf32": (
        "concat",
        *(integers(4, 6), integers(3, 2)),
    ),
    "indices 0 to 20 leave dimension 0, of extent 20": (
        "convolve",
        *(integers(20), integers(4), integers(18)),
    ),
    "indices 0 to 6 leave dimension 1": ("first_columns", integers(4, 6), 7),
    "expected an extent of 0 or more, got -1": ("first_columns", integers(4, 6), -1),
    "expected 24 elements, got 5x5": ("regroup", integers(4, 6), 5, 5),
    "expected 24 elements, got -4x-6": ("regroup", integers(4, 6), -4, -6),
    "expected 0 elements, got 4294967296x4294967296": (
        "regroup",
        *(integers(0, 6), 2**32, 2**32),
    ),
    "expected 7 elements, got 2x4": ("reshape", integers(7), np.int32([2, 4])),
}


def test_mismatches_are_located_errors(run):
    for message, arguments in MISMATCHES.items():
        with pytest.raises(CallError, match=rf"mlir:\d+:\d+: .*{re.escape(message)}"):
            run(*arguments)
    with pytest.raises(CallError):
        run("pad", integers(4, 6), 2**40)
    same(run("add", integers(2, 2), integers(2, 2)), 2 * integers(2, 2))


@pytest.mark.parametrize("stage", ["linalg", "kernels", "vector", "gpu"])
def test_resuming_from_a_dump(stage, tmp_path):
    source = tmp_path / "matmul.mlir"
    source.write_text(PROGRAM.read_text().partition("func.func @matmul_i8")[0])
    dump = call("tc-compile", source, "--target=sim:sm_80", f"--emit={stage}").stdout
    a, b, c = integers(5, 9), integers(9, 7), integers(5, 7)
    module = compile_program(dump, tmp_path, "sim:sm_80")
    same(module.run(a, b, c, device="sim", function="matmul")[0], a @ b + c)
