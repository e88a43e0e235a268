"""Scatters, sorts and running totals."""

import numpy as np

from mps_cases.case import (
    INF,
    NAN,
    SPECIAL,
    UNSIGNED,
    Case,
    array,
    counting,
    element_of,
    keyword,
    whole,
    wide,
)


def scattered(function, data, where, updates):
    data = data.copy()
    if function:
        function.at(data, where, updates)
    else:
        data[where] = updates
    return data


def scatter_cases():
    def mode(name):
        return keyword("mode", name, "scatter_mode")

    data, at = whole(2, 5, 3), array([4, 0, 4, 2], "i32")
    updates = array(2.0 ** whole(2, 4, 3))
    for name in ("add", "subtract", "multiply", "divide", "min", "max", "set"):
        function = getattr(
            np, {"min": "minimum", "max": "maximum"}.get(name, name), None
        )
        want = scattered(function, data, np.s_[:, at], updates)
        yield Case("scatter", [data, updates, at, -2], want, mode(name))
    outside = array([200, 1, 255, 9], "ui8")
    yield Case(
        "scatter",
        [UNSIGNED, outside, outside, 0],
        scattered(np.maximum, UNSIGNED, 1, 1),
        mode("max"),
    )
    points = array([[1, 2], [0, 4], [1, 2]], "i64")
    want = scattered(np.add, data, tuple(points.T), updates[0, :3])
    yield Case(
        "scatter_nd",
        [data, updates[0, :3], points],
        want,
        mode("add"),
        static=[[], [], [1]],
    )
    want = scattered(None, data, (1, 4, 2), 9)
    yield Case("scatter_nd", [data, array(9), [1, 4, 2]], want, mode("set"))
    rows = whole(2, 4, 1, element="i32", low=0, high=5)
    want = scattered(np.add, data, (np.arange(2)[:, None], rows[..., 0]), updates)
    yield Case(
        "scatter_nd",
        [data, updates, rows],
        want,
        f"{mode('add')}, batch_dims = 1 : ui32",
    )
    at = whole(2, 4, 3, element="i32", low=0, high=5)
    i, _, k = np.indices(at.shape)
    want = scattered(np.subtract, data, (i, at, k), updates)
    yield Case("scatter_along_axis", [data, updates, at, 1], want, mode("subtract"))


def ranked(op, x, axis, descending, attributes, k=None):
    """A NaN is the largest, and equal elements keep their order."""
    ranks = np.unique(wide(x), return_inverse=True)[1].reshape(x.shape)
    places = np.argsort(-ranks if descending else ranks, axis, stable=True)
    operands = [x, axis]
    if k is not None:
        places = places.take(range(int(k)), axis)
        operands.append(k)
    wants = [np.take_along_axis(x, places, axis), places]
    return Case(op, operands, wants, attributes, [element_of(x), "i32"])


def sort_cases():
    rows = np.stack([SPECIAL, SPECIAL[::-1]])
    yield ranked("sort", rows, -1, False, "")
    yield ranked("sort", array(rows.T, "f16"), 0, True, "descending")
    yield ranked("sort", UNSIGNED[::-1], 0, False, "descending = false")
    yield ranked("top_k", rows, 1, True, "", 4)
    yield ranked(
        "top_k", whole(6, 3, element="i8"), 0, False, "smallest", array(2, "i32")
    )
    for x in (
        whole(3, 4, 5, low=-1, high=2),
        SPECIAL,
        array([0, 0], "i1"),
        counting(2, 0),
        array(3),
    ):
        yield Case("non_zero", [x], np.argwhere(x), element="i32")


def cumulative_cases():
    for name, function, first in (
        ("sum", np.add, 0),
        ("product", np.multiply, 1),
        ("minimum", np.minimum, INF),
        ("maximum", np.maximum, -INF),
    ):
        op, x = f"cumulative_{name}", whole(3, 5)
        x[1, 2] = NAN
        yield Case(op, [x, -1], function.accumulate(x, 1))
        shifted = np.vstack([x[1:], np.full((1, 5), first)])
        want = function.accumulate(shifted[::-1])[::-1]
        yield Case(op, [x, 0], want, "exclusive, reverse = true")
    want = np.minimum.accumulate(np.append(255, UNSIGNED[:0:-1]))
    yield Case("cumulative_minimum", [UNSIGNED[::-1], 0], want, "exclusive")
    ones = np.ones(2100, np.float16)
    yield Case("cumulative_sum", [ones, 0], array(np.arange(1, 2101), "f16"))
