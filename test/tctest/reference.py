"""NumPy arithmetic that carries an error bound along with each result.

The bounds are worst cases that follow from the types and the length of each
reduction. They hold for any order of summation, with or without fused
multiply-add, and whether or not an intermediate stays wider than its type.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Callable

import ml_dtypes
import numpy as np

from tctest import compare, paths
from tctest.tensors import DTYPES, Array, TensorType, is_float

# 1 / (1 + exp(-x)): 3 ULP for exp, which is 6 roundings, and one for each other op.
_SIGMOID_ROUNDINGS = 8
_SIGMOID_MAX_SLOPE = 0.25

_quietly = np.errstate(all="ignore")


@functools.cache
def documented_ulps() -> dict[str, float]:
    """The manual's table is what the math ops are held to."""
    text = (paths.ROOT / "docs/numerics.md").read_text()
    rows = re.findall(r"^\| (`.+`) \| ([\d.]+) \|(?: .* \|)?$", text, re.MULTILINE)
    return {op: float(b) for ops, b in rows for op in re.findall(r"`(\w+)`", ops)}


def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64).reshape(x.shape)


def _unit_roundoff(element: str) -> float:
    epsilon = float(ml_dtypes.finfo(DTYPES[element]).eps)
    # In f64 the reference errs as much as what it checks.
    return epsilon if element == "f64" else epsilon / 2


def _magnitude(array: Array) -> Array:
    return np.where(np.isfinite(array), np.abs(array), 0)


@dataclasses.dataclass(frozen=True)
class Bounded:
    """A tensor of `element` that must lie within `error` of `exact`."""

    element: str
    exact: Array  # f64, or i64 for integers
    error: Array

    @staticmethod
    def of(array: Array) -> "Bounded":
        element = TensorType.of(array).element
        exact = array.astype(np.float64 if is_float(element) else np.int64)
        return Bounded(element, exact, np.zeros(array.shape))

    @property
    def type(self) -> TensorType:
        return TensorType(self.exact.shape, self.element)

    def moved(self, move: Callable[[Array], Array]) -> "Bounded":
        """After a transpose, slice or broadcast."""
        return Bounded(self.element, move(self.exact), move(self.error))

    def mismatch(self, got: Array) -> str:
        if TensorType.of(got) != self.type:
            return f"expected {self.type.short}, got {TensorType.of(got).short}"
        return compare.mismatch(got, self.exact, self.error)


@_quietly
def _stored(element: str, exact: Array, error: Array) -> Bounded:
    """After one rounding to `element`, or wrapping if that is an integer."""
    exact = np.asarray(exact)
    nearest = Bounded.of(exact.astype(DTYPES[element]))
    if not is_float(element):
        return nearest
    rounding = _unit_roundoff(element) * (np.abs(exact) + error)
    rounding += float(ml_dtypes.finfo(DTYPES[element]).smallest_subnormal)
    is_exact = (error == 0) & (nearest.exact == exact) & (element != "f64")
    total = np.where(is_exact | ~np.isfinite(exact), 0, error + rounding)
    return Bounded(element, exact, total)


@_quietly
def add(a: Bounded, b: Bounded) -> Bounded:
    return _stored(a.element, a.exact + b.exact, a.error + b.error)


@_quietly
def subtract(a: Bounded, b: Bounded) -> Bounded:
    return _stored(a.element, a.exact - b.exact, a.error + b.error)


@_quietly
def multiply(a: Bounded, b: Bounded) -> Bounded:
    error = (_magnitude(a.exact) + a.error) * b.error + a.error * _magnitude(b.exact)
    return _stored(a.element, a.exact * b.exact, error)


def maximum(a: Bounded, b: Bounded) -> Bounded:
    exact, error = np.maximum(a.exact, b.exact), np.maximum(a.error, b.error)
    return Bounded(a.element, np.asarray(exact), np.asarray(error))


@_quietly
def sigmoid(x: Bounded) -> Bounded:
    exact = np.asarray(1 / (1 + np.exp(-x.exact)))
    error = _SIGMOID_MAX_SLOPE * x.error
    error += _SIGMOID_ROUNDINGS * _unit_roundoff(x.element) * (exact + error)
    # exp overflows where the result would be subnormal.
    error += float(ml_dtypes.finfo(DTYPES[x.element]).smallest_normal)
    return Bounded(x.element, exact, np.asarray(error))


@_quietly
def cast(x: Bounded, element: str, unsigned: bool = False) -> Bounded:
    """An explicit cast must round, so it takes an exact value to an exact one."""
    if unsigned:
        x = Bounded.of(x.exact.astype(DTYPES[f"u{x.element}"]))
    nearest = Bounded.of(x.exact.astype(DTYPES[element]))
    if not is_float(element):
        return nearest
    stored = _stored(element, x.exact.astype(np.float64), x.error)
    exact = np.where(x.error == 0, nearest.exact, stored.exact)
    return Bounded(element, exact, np.where(x.error == 0, 0, stored.error))


def _is_whole(x: Bounded) -> bool:
    return not x.error.any() and not (_magnitude(x.exact) % 1).any()


@_quietly
def contract(
    product: Callable[[Array, Array], Array],
    a: Bounded,
    b: Bounded,
    start: Bounded,
    depth: int,
) -> Bounded:
    """start + product(a, b), where each result is a sum of `depth` products."""
    exact = start.exact + product(a.exact, b.exact)
    if not is_float(start.element):
        return _stored(start.element, exact, np.zeros(exact.shape))

    a_size, b_size = _magnitude(a.exact) + a.error, _magnitude(b.exact) + b.error
    size = _magnitude(start.exact) + start.error + product(a_size, b_size)
    error = start.error + product(a_size, b.error) + product(a.error, b_size)
    unit = _unit_roundoff("f64" if start.element == "f64" else "f32")
    if DTYPES[a.element].itemsize == 2:
        unit *= 2  # Matrix instructions may truncate their sums.
    # Small whole numbers sum exactly, which keeps long reductions a sharp test.
    if not (all(map(_is_whole, (a, b, start))) and np.all(size * unit < 1)):
        roundings = (depth + 1) * unit
        error = error + roundings / (1 - roundings) * size
    return _stored(start.element, exact, error)


def matmul(a: Bounded, b: Bounded, element: str | None = None) -> Bounded:
    zero = Bounded.of(np.zeros((), DTYPES[element or a.element]))
    return contract(np.matmul, a, b, zero, a.exact.shape[-1])
