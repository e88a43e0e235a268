"""Control flow, asserts, state and memrefs, against NumPy."""

import functools
from pathlib import Path

import numpy as np
import pytest

from tctest.in_process import CallError, Context, Device
from tctest.snippets import MODES, integers
from tctest.tools import compile_program, device_of

INPUTS = Path(__file__).parent / "Inputs"
f32, i32, i64, u8, bool_ = np.float32, np.int32, np.int64, np.uint8, np.bool_


@pytest.fixture(scope="module", params=MODES)
def load(request, tmp_path_factory):
    """Gives a new context of one of the programs in Inputs."""
    target, flags = MODES[request.param]
    device = Device(device_of(target))

    @functools.cache
    def compiled(name):
        folder = tmp_path_factory.mktemp(name)
        return compile_program(INPUTS / f"{name}.mlir", folder, target, flags)

    return lambda name: Context(compiled(name).path, device)


def expect(context, function, inputs, wanted, updated=()):
    """`wanted` has the results, then the arguments at the positions in `updated`."""
    got = context.run(function, *map(np.asarray, inputs), updated=updated)
    for each, want in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(each, np.asarray(want, each.dtype), strict=True)


def expect_failure(context, function, inputs, message):
    with pytest.raises(CallError, match=message):
        context.run(function, *map(np.asarray, inputs))


X, Y, M = integers(5), integers(1, 5)[0], integers(4, 5)


def test_for(load):
    context = load("control")
    for n, step in [(0, 1), (-3, 1), (1, 5), (7, 2)]:
        want = X
        for i in range(0, n, step):
            want = 2 * want + i
        expect(
            context, "powers", [X, i32(n), i32(step)], [want, sum(range(0, n, step))]
        )
    for step in [0, -1]:
        expect_failure(context, "powers", [X, i32(3), i32(step)], "must be positive")
    expect(context, "narrow_counter", [np.int8(127), np.int8(-1)], [150 + 750])
    a, b = X, Y
    for n in range(4):
        expect(context, "swaps", [X, Y, i64(n)], [a, b])
        a, b = b, a + b


def test_while(load):
    context = load("control")
    for first, n in [(1, 0), (2, 1), (100, 7), (np.nan, 0)]:
        x = f32([first, *X[1:]])
        expect(context, "halves", [x], [x / 2**n, n])


def test_branches(load):
    context = load("control")
    for which, want in [(2, -X), (-7, X * X), (0, X), (2**32 + 2, X)]:
        expect(context, "switch", [X, i64(which)], [want])
    for first in [True, False]:
        expect(context, "select", [X, Y, bool_(first)], [X if first else Y])
    for n, want in [(0, X), (3, 4 * X), (10, -X), (12, -3 * X)]:
        expect(context, "blocks", [X, i32(n)], [want])
    for a, b, want in [(-6, 2, -X), (6, 0, X), (-(2**31), -1, -X)]:
        expect(context, "host_division", [X, i32(a), i32(b)], [want])


def test_parallel_loops(load):
    context = load("control")
    expect(context, "forall", [M], [M, -M])
    expect(context, "parallel", [M], [100 + M[1:, ::2].sum()])


def test_loops_over_elements(load):
    context = load("control")
    expect(context, "running_sum", [X], [X, [*X[:3].cumsum(), *X[3:].cumsum()]])
    expect(context, "stale_read", [X], [np.roll(X, -1)])
    expect(context, "histogram", [i32([2, 0, 2, 3, -1])], [[1, 0, 2]])
    expect(context, "search", [i32([4, 3, 0, 1, 0])], [2])
    expect_failure(context, "search", [i32([4, 3, 2, 1, 5])], "not found")


def test_loops_in_bodies(load):
    context = load("control")
    expect(context, "while_in_body", [i32([1, 6, 0, 27, -4])], [[0, 8, 0, 111, -4]])
    for step in [1, 2]:
        want = [3 * X[:i:step].sum() for i in range(5)]
        expect(context, "for_in_body", [X, f32(3), i64(step)], [want])
    expect_failure(context, "for_in_body", [X, f32(3), i64(0)], "must be positive")


def test_asserts(load):
    context = load("control")
    expect_failure(context, "asserts", [X, bool_(False)], "not {} ok")
    expect(context, "asserts", [X, bool_(True)], [X])
    for row in [4, -2]:
        expect_failure(context, "embedding", [M, i32([0, 1, row])], "no such row")
    expect(context, "embedding", [M, i32([3, -1, 0])], [[M[3], [0] * 5, M[0]]])
    expect_failure(context, "assert_on_position", [M, i64(4)], "too wide")
    expect(context, "assert_on_position", [M, i64(5)], [M])
    ones = np.ones((4, 5), f32)
    expect_failure(context, "assert_on_sum", [ones, f32([0, 0, 96, 0])], "too large")
    expect(context, "assert_on_sum", [ones, f32([0, 0, 95, 1])], [[5, 5, 100, 6]])


def test_globals(load):
    x = f32([1, -2, 3])
    for _ in range(2):
        context = load("state")
        for call in range(3):
            expect(context, "accumulate", [x], [call * x * [1, 4, 9], 11 + call])
    for n, want in [(0, 3), (2, 12), (1, 24)]:
        expect(context, "advance", [i64(n)], [want])
    for at, new, old in [(1, 7, 201), (1, 255, 7), (2, 0, 202), (1, 0, 255)]:
        expect(context, "exchange", [i64(at), u8(new)], [old])


def test_shared_storage(load):
    context = load("state")
    x, y = f32([1, -2, 3]), f32([4, 5, 6])
    expect(context, "tied", [y, x], [y, -x, y, -x], [0, 1])
    expect(context, "storage", [x, y], [2 * x, x, 2 * x], [0, 1])
    expect(context, "mutates", [x], [x * x + x, x * x], [0])


A, B, V, W = integers(4, 6), integers(6, 4), integers(6), integers(1, 6)[0]


def test_linalg_on_memrefs(load):
    context = load("memrefs")
    c = integers(4, 4)
    expect(context, "matmul", [A, B, c], [A, B, c + A @ B], [0, 1, 2])
    expect(context, "gathers", [V, i32([5, 0, 9, 2]), c[0]], [V[[5, 0, 5, 2]]], [2])
    expect(context, "all_odd", [i32([1, -3])], [])
    expect_failure(context, "all_odd", [i32([1, 2])], "even")
    expect(context, "mixed", [V, W], [V * W, V + W], [0])


def test_views(load):
    context = load("memrefs")
    for n in [0, 3]:
        expect(context, "rows", [A, i64(n)], [[*(2 * A[:n]), *A[n:]]], [0])
    want = A.copy()
    part = want.reshape(2, 3, 4)[1, ::2, 1::2]
    part[...] = 7
    part[1, 1] = want[1, 1]
    expect(context, "views", [A], [7, want], [0])
    expect(context, "transposed", [A, B], [B + A.T], [1])
    expect(context, "reshaped", [V, W.reshape(2, 3)], [V * W], [0])


def test_memrefs_in_control_flow(load):
    context = load("memrefs")
    y = integers(4)
    expect(context, "loops", [A, V, y], [y + A @ V[::-1]], [2])
    expect(context, "insertion_sort", [V], [np.sort(V)], [0])
    a, b = V.astype(np.int8).view(u8), W.astype(np.int8).view(u8)
    for flag in map(bool_, [True, False]):
        expect(context, "exchange", [a, b, flag], [b, a] if flag else [a, b], [0, 1])
        expect(context, "allocates", [V, flag], [-2 * V if flag else 2 * V, V], [0])
        expect(context, "picks", [V, W, flag, V], [V if flag else W], [3])


def test_dynamic_control(load):
    context = load("dynamic-flow")
    for n in [0, 3]:
        expect(context, "grows", [X, i64(n)], [np.tile(X, n + 1)])
    for first in [True, False]:
        expect(context, "select", [X, V, bool_(first)], [X if first else V])
    for x in [X[:0], X[:4], integers(11)]:
        expect(context, "tiles", [x], [-x])
    expect(context, "embedding", [M, i32([3, 0])], [M[[3, 0]]])
    expect(context, "embedding", [M[:, :0], i32([9])], [M[:1, :0]])
    for table in [M, M[:0]]:
        expect_failure(context, "embedding", [table, i32([0, 4])], "no such row")


def test_dynamic_loops_in_bodies(load):
    context = load("dynamic-flow")
    y, j = integers(6, element="i32"), np.arange(6)
    for rows in [0, 1, 301]:
        x, start = integers(rows, 6, element="i32"), integers(rows, element="i32")
        want = start + x @ (j * y[j // 2])
        expect(context, "loop_in_reduction", [x, start, y], [want])


def test_dynamic_memrefs(load):
    context = load("dynamic-flow")
    y = integers(4)
    expect(context, "row_sums", [A, y], [y + A.sum(1)], [1])
    expect(context, "row_sums", [A[:2], y], [y + A[[0, 1, 1, 1]].sum(1)], [1])
    expect(context, "row_sums", [A[:0], y], [y], [1])
    for function in ["copy", "generic_copy"]:
        expect(context, function, [X, Y], [X], [1])
        expect_failure(context, function, [V, Y], "6.*5|5.*6")
    want = A.copy()
    want.flat[:8] = 1
    expect(context, "fill_start", [A, i64(8)], [want], [0])


def test_dynamic_iree_ops(load):
    context = load("dynamic-flow")
    expect(context, "remember", [X], [[5, *X]])
    expect(context, "remember", [V], [[5, *X, *V]])
    expect(context, "handles", [V.reshape(3, 2)], [-V, -V.reshape(3, 2)], [0])
    expect(context, "flow_ops", [X, i64(3)], [[7, *X[:3], 7], X[2]])
    expect(context, "bytes", [X, i64(20)], [X.view(np.int8)])
    expect_failure(context, "bytes", [X, i64(21)], "20.*21|21.*20")
    expect(context, "hidden_extents", [], [[[2, 4, 6]]])
