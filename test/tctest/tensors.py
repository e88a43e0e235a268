"""Tensor types, as MLIR, NumPy and module files spell them."""

import dataclasses
import math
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
# Those that buffers hold and kernels do not.
EMULATED_DTYPES: dict[str, np.dtype[Any]] = {
    "i2": np.dtype(ml_dtypes.int2),
    "ui2": np.dtype(ml_dtypes.uint2),
    "i4": np.dtype(ml_dtypes.int4),
    "ui4": np.dtype(ml_dtypes.uint4),
    "f4E2M1FN": np.dtype(ml_dtypes.float4_e2m1fn),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "f8E8M0FNU": np.dtype(ml_dtypes.float8_e8m0fnu),
    "f8E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "f8E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "complex<f32>": np.dtype(np.complex64),
    "complex<f64>": np.dtype(np.complex128),
}
ALL_DTYPES = DTYPES | EMULATED_DTYPES
_ELEMENTS = {dtype: element for element, dtype in ALL_DTYPES.items()}
_PACKED_BITS = {"i2": 2, "ui2": 2, "i4": 4, "ui4": 4, "f4E2M1FN": 4}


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
        return ALL_DTYPES[self.element]

    @property
    def fits_npy(self) -> bool:
        return self.dtype.type.__module__ == "numpy"

    @property
    def short(self) -> str:
        """As on tc-run's command line: 2x3xf32."""
        return "x".join([*map(str, self.shape), self.element])

    def __str__(self) -> str:
        return f"tensor<{self.short}>"


def to_bytes(array: Array) -> bytes:
    """As a buffer holds it: small elements are packed, the first in the low bits."""
    bits = _PACKED_BITS.get(TensorType.of(array).element)
    if not bits:
        return array.tobytes()
    codes = np.frombuffer(array.tobytes(), np.uint8).reshape(-1, 1)
    rows = np.unpackbits(codes, axis=1, count=bits, bitorder="little")
    return np.packbits(rows, bitorder="little").tobytes()


def from_bytes(data: bytes | memoryview, tensor: TensorType) -> Array:
    codes: Array = np.frombuffer(data, np.uint8)
    if bits := _PACKED_BITS.get(tensor.element):
        stream = np.unpackbits(codes, bitorder="little")
        used = math.prod(tensor.shape) * bits
        assert len(data) == (used + 7) // 8, f"{len(data)} bytes for a {tensor}"
        assert not stream[used:].any(), "the spare bits are not zero"
        codes = np.packbits(stream[:used].reshape(-1, bits), axis=1, bitorder="little")
    return codes.ravel().view(tensor.dtype).reshape(tensor.shape).copy()
