"""tc-run reads .npy files as NumPy writes them, and names what it cannot take."""

import gzip
import io
import itertools
import os
import pickle
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tctest import paths
from tctest.runtime import identity, refusal, tc_run
from tctest.tensors import to_bytes
from tctest.tools import call, compile_program

pytestmark = pytest.mark.usefixtures("in_own_folder")

DTYPES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "i1": "bool",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
EXTENSION_DTYPES = {
    "bf16": ml_dtypes.bfloat16,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "i4": ml_dtypes.int4,
    "i2": ml_dtypes.int2,
}
SHAPES = [(), (5,), (0, 3), (2, 3, 4), (2, 1, 3, 1, 2, 1, 1, 2)]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 9\n"


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    """Its functions copy: one of each dtype in each shape, and one of each matrix."""
    matrices = [f"?x?x{element}" for element in ["f32", "f16", "ui8", "bf16", "f8E5M2"]]
    matrices += [f"3x5x{element}" for element in EXTENSION_DTYPES]
    functions = [identity(each, [each]) for each in [*matrices, "5xf32"]]
    for element in DTYPES:
        types = ["x".join([*map(str, shape), element]) for shape in SHAPES]
        functions.append(identity(element, types))
    return compile_program("".join(functions), tmp_path_factory.mktemp("module")).path


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asarray(array), version)
    return stream.getvalue()


def with_header(header, data, alignment=16):
    header += " " * (-(len(header) + 11) % alignment) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def any_bits(dtype, shape):
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    bits = np.random.default_rng(size).integers(0, 2 if dtype == "bool" else 256, size)
    return bits.astype(np.uint8).view(dtype).reshape(shape)


@pytest.mark.parametrize("element", DTYPES)
def test_every_form(element, module):
    """Each form is an input once, and once what is expected of another form."""
    arrays = [any_bits(DTYPES[element], shape) for shape in SHAPES]
    forms = list(zip(itertools.product("<>", "CF"), [1, 2, 3, 1], strict=True))
    for n, ((byte_order, order), version) in enumerate(forms):
        for i, array in enumerate(arrays):
            saved = array.astype(array.dtype.newbyteorder(byte_order), order=order)
            Path(f"{n}-{i}.npy").write_bytes(npy_bytes(saved, (version, 0)))
    for n in range(len(forms)):
        flags = ["--atol=0", "--rtol=0"]
        for i in range(len(arrays)):
            flags += [f"--input=@{n}-{i}.npy", f"--output=@y{i}.npy"]
            flags += [f"--expect=@{(n + 1) % len(forms)}-{i}.npy"]
        call(*tc_run(module, element, *flags))
        for i, array in enumerate(arrays):
            got = np.load(f"y{i}.npy")
            assert (got.dtype, got.shape) == (array.dtype, array.shape)
            assert got.tobytes() == array.tobytes()


@pytest.mark.filterwarnings("ignore:Reading `.npy` or `.npz` file required additional")
@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }",
        "{'descr': '>f4', 'fortran_order': True, 'shape': (2L, 3L), }",
        '{"shape":(3,2),"fortran_order":True,"descr":"=f4"}',
    ],
)
def test_headers_of_older_and_other_writers(header, module):
    Path("x.npy").write_bytes(with_header(header, np.arange(6, dtype="f4").tobytes()))
    call(*tc_run(module, "?x?xf32", "--input=@x.npy", "--output=@y.npy"))
    np.testing.assert_array_equal(np.load("y.npy"), np.load("x.npy"))


def test_from_a_pipe(module):
    """It is larger than a pipe holds at once."""
    array = np.arange(300 * 200, dtype=">f4").reshape(300, 200).T
    command = tc_run(module, "?x?xf32", "--input=@-", "--output=@-")
    command[0] = paths.find_program("tc-run")
    written = subprocess.check_output(command, input=npy_bytes(array))
    np.testing.assert_array_equal(np.load(io.BytesIO(written)), array)
    cut = subprocess.run(command, input=npy_bytes(array)[:-1], capture_output=True)
    assert b"expected 240000 bytes of data for 200x300xf32, got 239999" in cut.stderr


@pytest.mark.parametrize("element", EXTENSION_DTYPES)
@pytest.mark.parametrize("order", "CF")
def test_types_of_ml_dtypes(element, order, module):
    values = np.random.default_rng(0).integers(-2, 2, (3, 5))
    array = values.astype(EXTENSION_DTYPES[element], order=order)
    np.save("x.npy", array)
    run = tc_run(module, f"3x5x{element}", "--output=@y.bin")
    spec = "@x.npy"
    if array.dtype.str == "<V1":
        assert "TYPE=@FILE.npy" in refusal(*run, f"--input={spec}")
        spec = f"3x5x{element}={spec}"
    call(*run, f"--input={spec}", f"--expect={spec}")
    assert Path("y.bin").read_bytes() == to_bytes(np.ascontiguousarray(array))


@pytest.mark.parametrize(
    ("dtype", "argument", "words"),
    [
        ("f2", "bf16", "expected 3x5xbf16, got 3x5xf16"),
        ("u2", "bf16", "got 3x5xui16"),
        ("i4", "f32", "got 3x5xi32"),
        ("i1", "ui8", "got 3x5xi8"),
        ("?", "ui8", "got 3x5xi1"),
        (ml_dtypes.bfloat16, "f16", "'<V2', which is how bfloat16 is saved"),
        (ml_dtypes.float8_e5m2, "f8E4M3FN", "got 3x5xf8E5M2"),
        (ml_dtypes.float8_e4m3fn, "f8E5M2", "got NumPy's dtype '<V1'"),
        (ml_dtypes.float8_e4m3fn, "ui8", "got NumPy's dtype '<V1'"),
        (ml_dtypes.float8_e4m3fn, "i4", "the byte 56 is no i4"),
        (np.longdouble, "f16", "long doubles"),
        (object, "f32", "'|O', which holds pickled objects"),
        ("U1", "f32", "'<U1', which holds strings"),
        ("S4", "f32", "'|S4', which holds strings"),
        ("M8[ns]", "f32", "'<M8[ns]', which holds dates"),
        ("m8[s]", "f32", "durations"),
        ([("a", "f4")], "f32", "structured, with named fields"),
    ],
)
def test_another_dtype_is_named(dtype, argument, words, module):
    np.save("x.npy", np.ones((3, 5), dtype))
    run = tc_run(
        module, f"{'3x5' if argument in EXTENSION_DTYPES else '?x?'}x{argument}"
    )
    spec = f"3x5x{argument}=@x.npy"
    assert words in refusal(*run, f"--input={spec}")
    assert words in refusal(*run, "--input", f"3x5x{argument}", f"--expect={spec}")


def npz_bytes():
    stream = io.BytesIO()
    np.savez(stream, x=np.zeros(5))
    return stream.getvalue()


FIVE = npy_bytes(np.arange(5, dtype=np.float32))


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (npy_bytes(np.zeros(5)), "expected 5xf32, got 5xf64"),
        (npy_bytes(np.zeros((5, 1), np.float32)), "expected 5xf32, got 5x1xf32"),
        (npy_bytes(np.zeros((1,) * 9, np.float32)), "got 9 dimensions"),
        (FIVE[:-1], "expected 20 bytes of data for 5xf32, got 19"),
        (FIVE + FIVE, "got more than 20"),
        (FIVE[:40], "too short"),
        (FIVE.replace(b"shape", b"shade"), "malformed"),
        (FIVE.replace(b"NUMPY\1", b"NUMPY\4"), "version 1 to 3, got 4"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "longer than 65535 bytes"),
        (npz_bytes(), "zip archive, such as a .npz"),
        (gzip.compress(FIVE), "gzip"),
        (pickle.dumps(np.zeros(5)), "a pickle"),
        (LFS_POINTER, "git lfs pull"),
        (b"1,2,3,4,5\n", "not a .npy file"),
        (b"", "too short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file(contents, words, module):
    Path("x.npy").write_bytes(contents)
    message = refusal(*tc_run(module, "5xf32", "--input=@x.npy"))
    assert "input 0 (x.npy): " in message
    assert words in message


@pytest.mark.parametrize(
    ("contents", "words"),
    [(FIVE, "as @FILE.npy"), (LFS_POINTER, "git lfs pull")],
    ids=["npy", "lfs"],
)
def test_not_raw_bytes(contents, words, module):
    Path("x.bin").write_bytes(contents)
    assert words in refusal(*tc_run(module, "5xf32", "--input=@x.bin"))


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (
            (2**20, 2**20),
            f"expected {2**42} bytes of data for {2**20}x{2**20}xf32, got",
        ),
        ((2**22, 2**22), "a tensor must be under 2^46 bytes"),
        ((2**62, 2**62), "a tensor must be under 2^46 bytes"),
        ((0, 2**64), "malformed"),
    ],
)
def test_huge_claims_in_a_sparse_file(shape, words, module):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"
    Path("x.npy").write_bytes(with_header(header, b""))
    os.truncate("x.npy", 2**38)
    assert words in refusal(*tc_run(module, "?x?xf32", "--input=@x.npy"))
