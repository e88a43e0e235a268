"""The error bounds pass right results, and fail the usual ways of being wrong."""

import numpy as np
import pytest

from tctest import reference
from tctest.reference import Bounded
from tctest.tensors import DTYPES


def factors(element, depth, whole=False):
    generator = np.random.default_rng(0)
    arrays = (generator.uniform(-3, 3, shape) for shape in [(33, depth), (depth, 31)])
    return [(x.round() if whole else x).astype(DTYPES[element]) for x in arrays]


def sum_in_order(a, b, element):
    dtype = DTYPES[element]
    total = np.zeros((len(a), b.shape[1]), dtype)
    for column, row in zip(a.T.astype(dtype), b.astype(dtype), strict=True):
        total += np.outer(column, row)
    return total


def mismatch(a, b, got):
    return reference.matmul(Bounded.of(a), Bounded.of(b)).mismatch(got)


@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(("depth", "whole"), [(1, False), (251, False), (4097, True)])
def test_a_missing_term_shows(element, depth, whole):
    a, b = factors(element, depth, whole)
    assert mismatch(a, b, sum_in_order(a, b, "f32").astype(a.dtype)) == ""
    assert mismatch(a, b, sum_in_order(a[:, 1:], b[1:], "f32").astype(a.dtype))


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_a_narrow_accumulator_shows(element):
    a, b = factors(element, 127)
    assert mismatch(a, b, sum_in_order(a, b, element))


def test_inputs_rounded_to_tf32_show():
    a, b = factors("f32", 127)
    assert mismatch(a, b, sum_in_order(a.astype(np.float16), b, "f32"))


@pytest.mark.parametrize(("at", "value"), [(0, np.nan), (0, 1), (1, np.nan), (2, 1)])
def test_a_wrong_non_finite_value_shows(at, value):
    right = np.array([np.inf, 1, np.nan], np.float32)
    wrong = right.copy()
    wrong[at] = value
    assert Bounded.of(right).mismatch(right) == ""
    assert Bounded.of(right).mismatch(wrong)


def test_integers_are_exact():
    right = np.array([2**31 - 1], np.int32)
    assert Bounded.of(right).mismatch(right - 1)
