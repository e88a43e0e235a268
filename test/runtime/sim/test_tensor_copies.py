"""TMA and plain bulk copies, against NumPy's slices."""

import numpy as np
import pytest

from tctest.hopper_ir import (
    FLOAT32,
    MAP,
    PROXY_FENCE,
    SHARED,
    SYNC,
    SYNC_CLUSTER,
    TFLOAT32,
    arrive,
    barrier,
    copy_bytes,
    expect,
    init,
    nvvm,
    swizzled,
    tensor_load,
    tensor_map,
    tensor_store,
    tile,
    wait,
)
from tctest.simulator import HOPPER, DriverError, Image, create, driver, kernel, when

COMMIT = nvvm("cp.async.bulk.commit.group()")
ONE_THREAD = {"block": (1, 1, 1)}


def drain(groups=0):
    return nvvm(f"cp.async.bulk.wait.group.read(i32 {groups})")


def image_of(body, attributes=""):
    return Image(SHARED + kernel(HOPPER, body, attributes=attributes, more=MAP), HOPPER)


def map_of(address, tensor, box, **options):
    return tensor_map(
        address, tensor.shape[::-1], tensor.strides[-2::-1], box, **options
    )


def load_box(tensor, origin, box, shape, **options):
    size = int(np.prod(shape)) * tensor.itemsize
    body = init(1) + expect(size) + tensor_load(origin) + wait()
    return image_of(body + copy_bytes("ptr %out", tile(), size)).run(
        tensor,
        (shape, tensor.dtype.type),
        more=lambda source, _: map_of(source, tensor, box, **options),
        **ONE_THREAD,
    )


def numbered(shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.uint16).reshape(shape)


# Sizes are listed as CUDA does, from the contiguous axis on.
@pytest.mark.parametrize(
    ("extents", "origin", "box", "span"),
    [
        ([21], [8], [24], 0),
        ([40, 9], [-8, -3], [16, 16], 32),
        ([40, 9, 3], [16, 2, 2], [32, 8, 2], 64),
        ([72, 5, 3, 2], [16, -1, 1, 1], [64, 4, 3, 2], 128),
        ([8, 2, 3, 4, 5], [0, 1, -1, 2, 3], [8, 2, 2, 3, 2], 0),
    ],
)
def test_load(extents, origin, box, span):
    tensor = numbered(extents[::-1])
    window = [slice(8 + x, 8 + x + n) for x, n in zip(origin, box, strict=True)]
    expected = np.pad(tensor, 8 if len(box) > 3 else (8, 32))
    expected = expected[tuple(window[::-1])]
    got = load_box(
        tensor, origin, box, expected.size, swizzle=(span // 32).bit_length()
    )
    np.testing.assert_array_equal(got, swizzled(expected, span))


def test_element_strides():
    tensor = numbered((9, 8))
    got = load_box(tensor, [0, 1], [8, 7], (3, 8), steps=[1, 3])
    np.testing.assert_array_equal(got, tensor[1:8:3])


def test_nan_fill_and_rounding_to_tf32():
    tensor = 1 + np.array([[1, 3, 5, 6]], np.float32) * 2**-12
    got = load_box(tensor, [0, 0], [4, 2], (2, 4), type_=TFLOAT32, fill=1)
    np.testing.assert_array_equal(got[0], 1 + np.array([0, 1, 1, 2]) * 2**-10)
    assert np.isnan(got[1]).all()


def test_store_is_clipped():
    box = numbered((8, 64))
    body = copy_bytes(tile(), "ptr %in", box.nbytes) + PROXY_FENCE
    got = image_of(body + tensor_store([16, 3]) + COMMIT + drain()).run(
        swizzled(box, 128),
        ((10, 64), np.uint16),
        more=lambda _, target: tensor_map(target, [59, 9], [128], [64, 8], swizzle=3),
        **ONE_THREAD,
    )
    expected = np.full((10, 64), 0xFFFF, np.uint16)
    expected[3:9, 16:59] = box[:6, :43]
    np.testing.assert_array_equal(got, expected)


def test_plain_copies():
    body = f"""
        %from = addrspacecast ptr %in to ptr addrspace(1)
        %to = addrspacecast ptr %out to ptr addrspace(1)
        {init(1)} {expect(48)}
        call void @llvm.nvvm.cp.async.bulk.global.to.shared.cta({tile(16)}, {barrier()},
            ptr addrspace(1) %from, i32 48, i64 0, i1 false)
        {wait()}
        call void @llvm.nvvm.cp.async.bulk.shared.cta.to.global(ptr addrspace(1) %to,
            {tile(32)}, i32 32, i64 0, i1 false)
        {COMMIT} {drain()}"""
    got = image_of(body).run(numbered(24), (16, np.uint16), **ONE_THREAD)
    np.testing.assert_array_equal(got, numbered(24)[8:])


def test_map_in_global_memory():
    tensor = numbered(8)
    address = create("MemAlloc", tensor.nbytes)
    driver("MemcpyHtoDAsync", address, tensor.ctypes.data, tensor.nbytes, 0)
    body = init(1) + expect(16) + tensor_load([0]).replace("%map", "%in") + wait()
    image = image_of(body + copy_bytes("ptr %out", tile(), 16))
    got = image.run(map_of(address, tensor, [8]), (8, np.uint16), **ONE_THREAD)
    driver("MemFree", address)
    np.testing.assert_array_equal(got, tensor)


def test_multicast():
    """Each block of a cluster loads one row for both."""
    body = init(1) + SYNC_CLUSTER + expect(256)
    for rank in range(2):
        body += when(
            f"eq i32 %bid, {rank}", tensor_load([0, rank], tile(128 * rank), 3)
        )
    body += f"{wait()} %own = getelementptr [256 x i8], ptr %out, i32 %bid"
    image = image_of(
        body + copy_bytes("ptr %own", tile(), 256), '"nvvm.cluster_dim"="2"'
    )
    tensor = numbered((2, 64))
    got = image.run(
        tensor,
        ((2, 2, 64), np.uint16),
        grid=(2, 1, 1),
        more=lambda source, _: map_of(source, tensor, [64, 1]),
        **ONE_THREAD,
    )
    assert (got == tensor).all()


LOAD = tensor_load([0, 0])
STORE = tensor_store([0, 0])
READ = f"\nload i32, {tile()}\n"
FILL = copy_bytes(tile(), "ptr %in", 256)
FAULTS = {
    "no wait": (expect(256) + LOAD + READ, "follows a bulk load on the mbarrier"),
    "load over a load": (expect(512) + LOAD + LOAD, "race.*bulk write"),
    "too few bytes expected": (
        expect(128) + LOAD,
        "expects 128 bytes in phase 0, and is sent 256",
    ),
    "no bytes expected": (arrive() + LOAD + wait() + READ, "race"),
    "exit while loading": (expect(256) + LOAD, "^early exit.*a bulk load"),
    "misaligned": (tensor_load([0, 0], tile(64)), "needs an alignment of 128"),
    "beyond the array": (tensor_load([0, 0], tile(40832)), "^out-of-bounds.*'tile'"),
    "beyond the allocation": (tensor_load([0, 3]), "^out-of-bounds.*global buffer"),
    "start within a chunk": (tensor_load([4, 0]), "starts at element 4"),
    "other rank": (tensor_load([0]), "of rank 1 has a map of rank 2"),
    "no map": (LOAD.replace("%map", "%in"), "is not a tensor map"),
    "map on the stack": (
        "%own = alloca [128 x i8], align 64" + LOAD.replace("%map", "%own"),
        "must be a grid constant or global",
    ),
    "multicast alone": (tensor_load([0, 0], mask=3), "ranks 0x3 in a cluster of 1"),
    "no fence": (FILL + SYNC + STORE, "^missing proxy fence"),
    "fence too early": (PROXY_FENCE + FILL + STORE, "^missing proxy fence"),
    "store at a negative start": (tensor_store([0, -1]), "starts at coordinate -1"),
    "overwritten source": (
        FILL + PROXY_FENCE + STORE + COMMIT + drain(1) + FILL,
        "follows a bulk store",
    ),
    "no commit": (FILL + PROXY_FENCE + STORE + drain(), "^early exit.*a bulk store"),
}


@pytest.fixture(scope="module")
def faults():
    kernels = (
        kernel(HOPPER, init(1) + body, f'"{name}"', more=MAP)
        for name, (body, _) in FAULTS.items()
    )
    return Image(SHARED + "".join(kernels), HOPPER)


@pytest.mark.parametrize("name", FAULTS)
def test_fault(faults, name):
    with pytest.raises(DriverError, match=FAULTS[name][1]):
        faults.run(
            numbered((4, 64)),
            name=name,
            more=lambda source, _: tensor_map(source, [64, 9], [128], [64, 2]),
            **ONE_THREAD,
        )


@pytest.mark.parametrize(
    ("change", "report"),
    [
        ({"misalignment": 32}, "its own address .* multiple of 64"),
        ({"address": 8}, "the global address is 8"),
        ({"type_": 13}, "the data type is 13"),
        ({"extents": [8] * 6}, "the rank is 6"),
        ({"extents": [0, 8]}, "an extent is 0"),
        ({"extents": [8, 2**32 + 1]}, "an extent is 4294967297"),
        ({"strides": [24]}, "a stride is 24"),
        ({"strides": [2**40]}, "a stride is 1099511627776"),
        ({"box": [8, 257]}, "a side of the box is 257"),
        ({"box": [12, 1]}, "row in bytes is 24, expected a multiple of 16"),
        ({"box": [16, 1], "swizzle": 1, "type_": FLOAT32}, "is 64, expected 16 to 32"),
        ({"steps": [1, 9]}, "an element stride is 9"),
        ({"swizzle": 4}, "the swizzle is 4"),
        ({"fill": 1}, "the fill for its type is 1"),
    ],
)
def test_invalid_map(change, report):
    valid = {"address": 16, "extents": [8, 8], "strides": [16], "box": [8, 8]}
    with pytest.raises(DriverError, match=report):
        tensor_map(**valid | change)
