"""Tensor types, as MLIR, NumPy and module files spell them."""

import dataclasses
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Shape = tuple[int, ...]

DTYPES: dict[str, np.dtype[Any]] = {
    "i1": np.dtype(np.bool_),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
_ELEMENTS = {dtype: element for element, dtype in DTYPES.items()}


def is_float(element: str) -> bool:
    return "f" in element


@dataclasses.dataclass(frozen=True)
class TensorType:
    shape: Shape
    element: str

    @staticmethod
    def of(array: Array) -> "TensorType":
        return TensorType(array.shape, _ELEMENTS[array.dtype])

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.element]

    @property
    def fits_npy(self) -> bool:
        return self.element != "bf16"

    @property
    def short(self) -> str:
        """As on tc-run's command line: 2x3xf32."""
        return "x".join([*map(str, self.shape), self.element])

    def __str__(self) -> str:
        return f"tensor<{self.short}>"
