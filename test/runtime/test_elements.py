"""The runtime's float conversions agree with NumPy and ml_dtypes."""

import ctypes

import ml_dtypes
import numpy as np
import pytest

from tctest.module_file import ELEMENT_NAMES
from tctest.runtime import library

NUMBERS = {name: number for number, name in ELEMENT_NAMES.items()}
SMALL_FLOATS = {
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
}
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in cast")


class ShortText(ctypes.Structure):
    _fields_ = [("text", ctypes.c_char * 256)]


def encode(element, value):
    bits = ctypes.c_uint64()
    function = library().tc_float_encode
    function.restype = ctypes.c_bool
    fits = function(NUMBERS[element], ctypes.c_double(value), ctypes.byref(bits))
    return bits.value if fits else None


def text_of(element, bits, index=0):
    function = library().tc_element_text
    function.restype = ShortText
    data = ctypes.byref(ctypes.c_uint64(bits))
    return function(NUMBERS[element], data, ctypes.c_int64(index)).text.decode()


def every_value(element):
    dtype = np.dtype(SMALL_FLOATS[element])
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}")
    return codes, codes.view(dtype).astype(np.float64)


@pytest.mark.parametrize("element", SMALL_FLOATS)
def test_every_bit_pattern(element):
    codes, values = every_value(element)
    printed = np.array([float(text_of(element, int(code))) for code in codes])
    np.testing.assert_allclose(printed, values, rtol=5e-6)  # six digits
    is_number = ~np.isnan(values)
    encoded = [encode(element, value) for value in values[is_number]]
    assert encoded == codes[is_number].tolist()


@pytest.mark.parametrize("element", sorted(SMALL_FLOATS.keys() - {"f8E8M0FNU"}))
def test_rounding_to_nearest_even(element):
    codes, values = every_value(element)
    finite = np.unique(values[np.isfinite(values)])
    ties = ((finite[1:] + finite[:-1]) / 2).astype(np.float32)
    ties = ties[:: 1 if len(ties) < 256 else 37]
    for near in (ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)):
        want = near.astype(SMALL_FLOATS[element]).view(codes.dtype)
        assert [encode(element, float(x)) for x in near] == want.tolist()


def test_f32_is_printed_in_full():
    codes = np.random.default_rng(0).integers(0, 0x7F800000, 2000, np.uint32)
    printed = np.array([float(text_of("f32", int(code))) for code in codes])
    assert printed.astype(np.float32).view(np.uint32).tolist() == codes.tolist()


@pytest.mark.parametrize(
    ("element", "value"),
    [
        ("f16", 65520),
        ("f32", 1e39),
        ("f8E4M3FN", np.inf),
        ("f4E2M1FN", np.nan),
        ("f8E8M0FNU", 0),
        ("f8E8M0FNU", -1),
    ],
)
def test_what_a_type_cannot_hold(element, value):
    assert encode(element, value) is None


def test_four_bit_elements_start_in_the_low_bits():
    data = ctypes.create_string_buffer(b"\xff\x0f", 2)
    for index, value in [(1, -8), (0, 1), (2, 7)]:
        position, bits = ctypes.c_int64(index), ctypes.c_int64(value)
        library().tc_element_store(NUMBERS["i4"], data, position, bits)
    assert data.raw == b"\x81\x07"
    assert text_of("i4", 0x81, index=1) == "-8"
