"""What a value of a program is known to be, and the arithmetic that keeps track.

A float is exact where every allowed way of computing it gives the same number, and
has an error bound elsewhere. An op that would jump inside that bound is rejected.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from generator.choices import require
from tctest import compare
from tctest.tensors import ALL_DTYPES, Array, Shape, TensorType

FLOATS = ("f32", "f16", "bf16", "f64")
SMALL_FLOATS = ("f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ", "f4E2M1FN")
POWERS_OF_TWO = "f8E8M0FNU"
INTEGERS = ("i32", "i8", "i16", "i64", "i1", "i4", "i2")
COMPLEX = {"complex<f32>": "f32", "complex<f64>": "f64"}

# Covers the rounding of the bounds themselves.
_SLACK = 1 + 2**-8


def is_integer(element: str) -> bool:
    return element.startswith(("i", "ui"))


def bits(element: str) -> int:
    if is_integer(element):
        return 64 if element == "index" else int(element.lstrip("ui"))
    return int(limits(element).bits)


@functools.cache
def limits(element: str) -> Any:
    return ml_dtypes.finfo(ALL_DTYPES[element])


@dataclasses.dataclass(frozen=True)
class Known:
    element: str
    exact: Array  # long double; or i64, sign-extended, so that a true i1 is -1
    error: Array
    signed_zeros: bool = True  # Whether the sign of an exact zero is known too.

    @staticmethod
    def exactly(element: str, numbers: Any) -> "Known":
        """Integers wrap around, and floats are rounded to nearest."""
        array = np.asarray(numbers)
        if is_integer(element):
            spare = 64 - bits(element)
            array = np.asarray(array.astype(np.int64) << spare >> spare)
        elif element in COMPLEX:
            array = array.astype(ALL_DTYPES[element]).astype(np.clongdouble)
        else:
            on_the_way = np.float64 if element == "f64" else np.float32
            array = array.astype(on_the_way).astype(ALL_DTYPES[element])
            array = array.astype(np.float64).astype(np.longdouble)
        return Known(element, array, np.zeros(array.shape))

    @property
    def shape(self) -> Shape:
        return self.exact.shape

    @property
    def is_exact(self) -> bool:
        return not self.error.any()

    @property
    def unsigned(self) -> Array:
        mask = np.uint64(2 ** bits(self.element) - 1)
        return np.asarray(self.exact.astype(np.uint64) & mask)

    def moved(self, move: Callable[[Array], Any]) -> "Known":
        return joined(move, self)

    def spread(self, shape: Shape) -> "Known":
        return self.moved(lambda x: np.broadcast_to(x, shape))

    def to_array(self) -> Array:
        is_real = self.exact.dtype.kind == "f"
        numbers = self.exact.astype(np.float64) if is_real else self.exact
        return numbers.astype(ALL_DTYPES[self.element], order="C")

    def mismatch(self, got: Array) -> str:
        if TensorType.of(got) != (want := TensorType(self.shape, self.element)):
            return f"expected {want.short}, got {TensorType.of(got).short}"
        numbers = Known.exactly(self.element, got).exact
        if self.element in COMPLEX:
            real = compare.mismatch(numbers.real, self.exact.real, self.error)
            return real or compare.mismatch(numbers.imag, self.exact.imag, self.error)
        if fault := compare.mismatch(numbers, self.exact, self.error):
            return fault
        flipped = np.signbit(numbers) != np.signbit(self.exact)
        flipped &= (self.exact == 0) & (self.error == 0) & self.signed_zeros
        places = np.argwhere(flipped).tolist()
        return f"the zero at {places[0]} has the wrong sign" if places else ""


def part(x: Known, where: Any) -> Known:
    return x.moved(lambda array: array[where])


def joined(move: Callable[..., Any], *parts: Known) -> Known:
    """After an op that only moves elements, such as a concatenation."""
    exact = np.asarray(move(*(x.exact for x in parts)))
    error = np.asarray(move(*(x.error for x in parts)))
    return Known(parts[0].element, exact, error, all(x.signed_zeros for x in parts))


def magnitude(x: Array) -> Array:
    return np.where(np.isfinite(x), np.abs(x), 0)


def bounded(element: str, exact: Array, error: Array, signed_zeros: bool) -> Known:
    """Rejects overflow, which an intermediate that stays wider would not suffer."""
    error = np.where(np.isfinite(exact), error * _SLACK, 0)
    require(np.all(magnitude(exact) + error <= float(limits(element).max)))
    return Known(element, np.asarray(exact), error.astype(np.float64), signed_zeros)


def computed(
    element: str, function: Callable[..., Any], *operands: Known, ulps: float = 0.5
) -> Known:
    """`function` must be furthest from its value at a corner of the operands' bounds.

    With half an ULP or less it is correctly rounded, so what the type holds is exact.
    """
    exact = np.asarray(function(*(x.exact for x in operands)))
    error = np.zeros(exact.shape, np.longdouble)
    if not all(x.is_exact for x in operands):
        for corner in itertools.product(*map(_ends, operands)):
            moved = function(*corner)
            same = (moved == exact) | (np.isnan(moved) & np.isnan(exact))
            require(np.all(same | (np.isfinite(moved) & np.isfinite(exact))))
            error = np.maximum(error, magnitude(moved - exact))
    info = limits(element)
    ulp = float(info.eps) * (magnitude(exact) + error) + float(info.smallest_subnormal)
    rounds = (
        (error != 0) | (Known.exactly(element, exact).exact != exact) | (ulps > 0.5)
    )
    error = error + np.where(rounds, ulps * ulp, 0)
    return bounded(element, exact, error, all(x.signed_zeros for x in operands))


def _ends(x: Known) -> list[Array]:
    return [x.exact] if x.is_exact else [x.exact - x.error, x.exact + x.error]


def summed(terms: Known, add: Callable[[Array], Array], count: int) -> Known:
    """`add` sums up to `count` of the terms for each result, in any order."""
    exact = np.asarray(add(terms.exact))
    if is_integer(terms.element):
        return Known.exactly(terms.element, exact)
    # Twice the unit roundoff, since matrix instructions may truncate their sums.
    epsilon = float(limits(terms.element).eps)
    sizes = magnitude(terms.exact)
    size = add(sizes + terms.error)
    require(np.all(size * 2 <= float(limits(terms.element).max)))
    # Multiples of one step sum exactly while the sums have few enough digits.
    step = 2.0 ** np.ceil(np.log2(max(float(np.max(size, initial=0)), 1) * epsilon))
    if terms.is_exact and not (sizes.astype(np.float64) / step % 1).any():
        return bounded(terms.element, exact, np.zeros(exact.shape), False)
    require(count * epsilon < 0.5)
    error = add(terms.error) + size * count * epsilon / (1 - count * epsilon)
    return bounded(terms.element, exact, error, False)
