"""What a call takes and returns."""

import ctypes
import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tc
from tctest import paths
from tctest.runtime import identity
from tctest.tensors import ALL_DTYPES, to_bytes
from tctest.tools import call

NEGATE = "négatif 负"
X = np.arange(4, dtype=np.float32)
X.flags.writeable = False
MATRIX = np.arange(24, dtype=np.float32).reshape(4, 6)
SCALARS = ["f32", "bf16", "f8E4M3FN", "i8", "ui4", "i64", "i1", "complex<f32>"]


class Foreign:
    """A DLPack tensor that is not an array."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **keywords):
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class Older(Foreign):
    def __dlpack__(self, stream=None):
        return self._array.__dlpack__(stream=stream)


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype)
    moved[:] = array.ravel()
    return moved.reshape(array.shape)


@pytest.fixture(scope="module")
def identities():
    text = "".join(identity(x, [f"?x{x}"]) for x in ALL_DTYPES)
    return tc.compile(text + "".join(identity(f"one {x}", [x]) for x in SCALARS))


def test_how_many_results(cpu):
    total = cpu(X, X)
    assert type(total) is np.ndarray and total.flags.writeable
    assert_array_equal(total, 2 * X, strict=True)
    numbers, x = cpu["swap"](X, np.int32([7, 8]))
    assert (numbers.tolist(), x.tolist()) == ([7, 8], X.tolist())
    assert not np.shares_memory(x, X)
    assert cpu["double"](X.copy()) is None


LAYOUTS = {
    "transposed": MATRIX.T,
    "reversed": MATRIX[::-1, ::2],
    "broadcast": np.broadcast_to(X, (3, 4)),
    "swapped": MATRIX.astype(">f4"),
    "unaligned": unaligned(MATRIX),
    "empty": np.zeros((0, 3), np.float32),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read(module, layout):
    x = LAYOUTS[layout]
    forms = [x]
    if layout != "swapped":
        forms += [Foreign(x), memoryview(x), x.__dlpack__(max_version=(1, 0))]
        forms += [Older(x)] * x.flags.writeable
    for form in forms:
        assert_array_equal(np.asarray(module[NEGATE](form)), -x, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, Older])
def test_nothing_is_copied(cpu, wrap):
    x, y = np.ones((2, 512, 512), np.float32)
    negate = cpu[NEGATE]
    tracemalloc.start()
    result = negate(wrap(x))
    negate(wrap(x), out=wrap(y))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10 and not result.flags.owndata
    assert (y == -1).all()


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, Older])
@pytest.mark.parametrize("place", [np.copy, unaligned])
def test_updates_and_out(module, wrap, place):
    x, y = place(X), place(X)
    module["double"](wrap(x))
    out = wrap(y)
    assert module(x, x, out=out) is out
    assert (x.tolist(), y.tolist()) == ([0, 2, 4, 6], [0, 4, 8, 12])
    numbers, same = module["swap"](X, np.int32([7, 8]), out=(None, y))
    assert same is y and y.tolist() == X.tolist()
    assert np.asarray(numbers).tolist() == [7, 8]


@pytest.mark.parametrize(
    ("tensor", "fault"),
    [
        (X, "is read-only"),
        (Foreign(X), "read-only"),
        (np.zeros(8, np.float32)[::2], "is not C-contiguous"),
        (Foreign(np.zeros(8, np.float32)[::2]), "not contiguous"),
        (np.zeros(4, ">f4"), "is byte-swapped"),
        (np.zeros(4, np.float32).__dlpack__(max_version=(1, 0), copy=True), "a copy"),
        (memoryview(np.zeros(4, np.float32)), "expected an array, got memoryview"),
    ],
)
def test_what_is_written_is_never_a_copy(cpu, tensor, fault):
    with pytest.raises(tc.ArgumentError, match=f"^argument 0: .*{fault}"):
        cpu["double"](tensor)
    with pytest.raises(tc.ArgumentError, match=f"^result 0: .*{fault}"):
        cpu(X.copy(), X.copy(), out=tensor)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (X.astype(np.float64), "expected 4xf32, got 4xf64"),
        (X.view(np.int32), "expected 4xf32, got 4xi32"),
        (Foreign(X.view(np.uint32)), "expected 4xf32, got 4xui32"),
        (X[:3], "expected 4xf32, got 3xf32"),
        (X[None], "expected 4xf32, got 1x4xf32"),
        (X.tolist(), "expected 4xf32, got 4xf64"),
        (1.0, "expected 4xf32, got f32"),
        (X.astype("m8[s]"), r"expected 4xf32, got an array of timedelta64\[s\] with 1"),
        (np.zeros((1,) * 9, np.float32), "expected 4xf32, got .* with 9 dimensions"),
        (None, "expected an array, got NoneType"),
        (Foreign(X.astype(">f4")), "DLPack only supports native byte order"),
    ],
)
def test_a_wrong_tensor_is_named(cpu, tensor, message):
    with pytest.raises(tc.ArgumentError, match=f"^argument 1: {message}"):
        cpu(X, tensor)


def test_a_wrong_call_is_named(cpu):
    x = X.copy()
    with pytest.raises(TypeError, match="expected 2 arguments, got 1"):
        cpu(X)
    with pytest.raises(ValueError, match="out: expected 1 tensor, got 2"):
        cpu(X, X, out=(x, None))
    with pytest.raises(tc.ArgumentError, match="result 0: expected 4xf32, got 4xf64"):
        cpu(X, X, out=np.zeros(4))
    with pytest.raises(tc.ArgumentError, match=r"result 0: .*argument"):
        cpu(x, X, out=x[:])
    with pytest.raises(tc.ArgumentError, match="expected 4x6xf32, got 6x4xf32"):
        cpu[NEGATE](MATRIX, out=np.zeros((6, 4), np.float32))
    with pytest.raises(tc.ArgumentError, match="result 0"):
        cpu[NEGATE](MATRIX, out=np.zeros((1, 6), np.float32))
    with pytest.raises(tc.AssertFailedError, match="it is zero"):
        cpu["nonzero"](0)
    assert cpu["nonzero"](5) == 5


@pytest.mark.parametrize("element", ALL_DTYPES)
def test_each_element_type(identities, element):
    function = identities[element]
    dtype = ALL_DTYPES[element]
    assert function.arguments[0].dtype == dtype
    x = np.array([1, 0, 1, 1, 0] if "i" in element else [1, 4, 0.5, 2, 1], dtype)
    out = np.zeros_like(x)
    (buffer,) = function.call_for_buffers(x)
    for got in function(x), function(x[::-1])[::-1], function(Foreign(buffer), out=out):
        assert got.dtype == dtype and got.tobytes() == x.tobytes()


def test_packed_elements_lie_as_in_c(identities):
    x = np.array([-8, 7, -1, 3, 2], ALL_DTYPES["i4"])
    (buffer,) = identities["i4"].call_for_buffers(x)
    capsule = buffer.__dlpack__()
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, b"dltensor"
    )
    assert ctypes.string_at(ctypes.c_void_p.from_address(tensor), 3) == to_bytes(x)
    assert_array_equal(buffer.numpy(), x)


@pytest.mark.parametrize(
    ("element", "number", "expected"),
    [
        ("f32", 0.1, np.float32(0.1)),
        ("f32", 3, 3),
        ("f32", -np.inf, -np.inf),
        ("f32", np.float32(2), 2),
        ("bf16", 1.5, 1.5),
        ("i8", -128, -128),
        ("ui4", 15, 15),
        ("i64", 2**63 - 1, 2**63 - 1),
        ("i64", np.longlong(3), 3),
        ("i1", True, True),
        ("complex<f32>", 1 + 2j, 1 + 2j),
        ("f32", np.float64(2), "expected f32, got f64"),
        ("f32", 1e39, "outside the range of f32"),
        ("f32", 10**400, "outside the range of f32"),
        ("f32", 1j, "expected f32, got a Python complex"),
        ("f8E4M3FN", np.inf, "outside the range"),
        ("i8", 128, "128 is outside the range of i8"),
        ("ui4", 16, "16 is outside the range of ui4"),
        ("i64", 1.0, "expected i64, got a Python float"),
        ("i1", 1, "expected i1, got a Python int"),
    ],
)
def test_numbers(identities, element, number, expected):
    function = identities[f"one {element}"]
    if isinstance(expected, str):
        with pytest.raises(tc.ArgumentError, match=expected):
            function(number)
    else:
        got = function(number)
        assert (got.shape, got.dtype, got.item()) == ((), ALL_DTYPES[element], expected)


def test_buffers_stay_on_their_device(sim, cpu):
    x = tc.Buffer(X, sim.device)
    y = sim(x, x)
    assert (type(y), y.shape, y.dtype, y.device) == (tc.Buffer, (4,), X.dtype, x.device)
    assert sim["double"](Foreign(y)) is None
    assert sim(Older(y), X, out=x) is x
    assert_array_equal(x.numpy(), 5 * X)
    x.copy_from(X)
    assert_array_equal(np.from_dlpack(x, device="cpu"), X)
    with pytest.raises(tc.ArgumentError, match="expected 4xf32, got 4x6xf32"):
        x.copy_from(MATRIX)
    with pytest.raises(BufferError):
        np.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(x, copy=False)
    for form in x, Foreign(x):
        with pytest.raises(tc.ArgumentError, match=r"^argument 0: .*device"):
            cpu(form, X)


ON_A_GPU = """
import sys, numpy as np, tc

class Producer:
    def __init__(self, tensor):
        self.tensor, self.__dlpack_device__ = tensor, tensor.__dlpack_device__
    def __dlpack__(self, stream=None):
        print(self.__dlpack_device__(), "a stream" if stream else stream)
        return self.tensor.__dlpack__(stream=stream)

module = tc.load(sys.argv[1])
x = np.int32([7, 8])
y = module(Producer(module(Producer(x))))
print(y, y.numpy())
"""


@pytest.mark.parametrize(
    ("target", "arch", "dlpack_type"),
    [
        pytest.param("cuda:sm_80", "80", 2, marks=pytest.mark.requires("ptxas")),
        ("rocm:gfx942", "gfx942", 10),
    ],
)
def test_a_gpu_tensor_is_given_the_stream(target, arch, dlpack_type, tmp_path):
    tc.compile(identity("main", ["2xi32"]), target).save(tmp_path / "m.tcm")
    settings = [f"LD_LIBRARY_PATH={paths.STAND_INS}"]
    settings += [f"STAND_IN_ARCH={arch}", f"PYTHONPATH={paths.PYTHON_PACKAGES}"]
    done = call("env", *settings, *paths.PYTHON, "-c", ON_A_GPU, tmp_path / "m.tcm")
    assert done.stdout.splitlines() == [
        "(1, 0) None",
        f"({dlpack_type}, 0) a stream",
        f"<tc.Buffer 2xi32 on {target[:4]}:0> [7 8]",
    ]
    assert ", 0 leaks" in done.stderr


def test_a_host_buffer_is_viewed(cpu):
    (buffer,) = cpu[NEGATE].call_for_buffers(MATRIX)
    views = [buffer.numpy(), np.asarray(buffer), np.from_dlpack(buffer)]
    views.append(np.from_dlpack(Older(buffer)))
    copies = [np.array(buffer), np.from_dlpack(buffer, copy=True)]
    with pytest.raises(tc.ArgumentError):
        cpu[NEGATE](np.ones((99, 99), np.float32), out=buffer)
    buffer.copy_from(MATRIX)
    assert all((x == MATRIX).all() for x in views)
    assert all((x == -MATRIX).all() for x in copies)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_results_outlast_everything(calls_file, device):
    module = tc.load(calls_file, tc.Device(device))
    gone = weakref.ref(module.device)
    results = [module(X, i * X) for i in range(3)]
    capsule = module.main.call_for_buffers(X, X)[0].__dlpack__(dl_device=(1, 0))
    del module
    assert [np.asarray(x)[1] for x in results] == [1, 2, 3]
    del results
    assert gone() is None
    assert tc.load(calls_file)(capsule, X)[1] == 3


def test_nothing_leaks(module):
    x, y, matrix = X.copy(), X.copy(), MATRIX.copy()

    def call_in_every_way():
        module(x, Foreign(x), out=y)
        module[NEGATE](Older(matrix.T))
        module["swap"].call_for_buffers(x, np.int32([1, 2]))[0].__dlpack__()
        module["nonzero"](1)
        for wrong in matrix, Foreign(matrix.T), "x":
            with pytest.raises(tc.ArgumentError):
                module(Foreign(x), wrong, out=y)

    def counts():
        for _ in range(200):
            call_in_every_way()
        gc.collect()
        watched = [x, y, matrix, x.dtype, module.device, module._session]
        return [*map(sys.getrefcount, watched)], sys.getallocatedblocks()

    (references, blocks), (later_references, later_blocks) = counts(), counts()
    assert later_references == references
    assert later_blocks - blocks < 100
