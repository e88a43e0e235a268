"""Tensor types, and what the extension asks about NumPy's."""

import dataclasses
from typing import Any

import numpy as np
import numpy.typing as npt

from tc._errors import ArgumentError

_NUMPY_NAMES = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
_ML_DTYPES_NAMES = {
    "i2": "int2",
    "ui2": "uint2",
    "i4": "int4",
    "ui4": "uint4",
    "f4E2M1FN": "float4_e2m1fn",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
    "f8E8M0FNU": "float8_e8m0fnu",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
    "bf16": "bfloat16",
}


@dataclasses.dataclass(frozen=True)
class TensorType:
    """An argument's or a result's type. `str` gives it as in "?x6xf16"."""

    shape: tuple[int | None, ...]  # None is an extent that each call chooses
    element: str  # as MLIR spells it

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type for an element, from ml_dtypes where NumPy has none."""
        return dtype_of(self.element)

    def __str__(self) -> str:
        extents = ("?" if x is None else str(x) for x in self.shape)
        return "x".join([*extents, self.element])


def dtype_of(element: str) -> np.dtype[Any]:
    if element in _NUMPY_NAMES:
        return np.dtype(_NUMPY_NAMES[element])
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, _ML_DTYPES_NAMES[element])
    return np.dtype(scalar)


def element_of(dtype: np.dtype[Any]) -> str | None:
    """In either byte order."""
    names = _NUMPY_NAMES | _ML_DTYPES_NAMES
    return next((x for x, name in names.items() if name == dtype.name), None)


def _fits_kind(number: complex, element: str) -> bool:
    if element == "i1":
        return isinstance(number, bool)
    if element.startswith(("i", "ui")):
        return isinstance(number, int)
    return element.startswith("complex") or not isinstance(number, complex)


def _number_as(number: Any, element: str) -> npt.NDArray[Any]:
    """A float is rounded, as a literal is. Nothing else may change the value."""
    if not _fits_kind(number, element):
        raise ArgumentError(f"expected {element}, got a Python {type(number).__name__}")
    is_integer = element.startswith(("i", "ui"))
    try:
        wide = number if is_integer else number + 0.0
        with np.errstate(all="ignore"):
            array = np.array(wide, dtype_of(element))
        if is_integer:
            fits = int(array[()]) == number
        elif element == "f4E2M1FN":  # which saturates
            fits = abs(wide) < 7
        elif np.isfinite(wide):
            fits = bool(np.isfinite(array))
        else:
            fits = np.isnan(array) == np.isnan(wide)
    except (OverflowError, TypeError):
        fits = False
    if not fits:
        raise ArgumentError(f"{number} is outside the range of {element}")
    return array


def as_array(value: object, element: str | None) -> npt.NDArray[Any]:
    """Takes what is neither an array nor a DLPack tensor.

    A Python number has no width, so it takes on `element`.
    """
    if isinstance(value, int | float | complex) and not isinstance(value, np.generic):
        return _number_as(value, element) if element else np.array(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ArgumentError(str(error)) from None
    if array.dtype.kind in "OSU":
        raise ArgumentError(f"expected an array, got {type(value).__name__}")
    return array
