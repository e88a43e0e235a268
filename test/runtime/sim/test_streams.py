"""What the simulator's driver makes of streams, events and captures."""

import concurrent.futures
import ctypes

import pytest

from tctest.simulator import NVIDIA, DriverError, Image, create, driver, kernel, store

THREAD_LOCAL, UNTIMED = 1, 2
INVALID_VALUE, ILLEGAL_STATE, UNSUPPORTED, INVALIDATED = 1, 401, 900, 901
WRONG_THREAD = 908


@pytest.fixture
def stream():
    handle = create("StreamCreate", 1)
    yield handle
    driver("StreamDestroy", handle)


@pytest.fixture
def word():
    address = create("MemAlloc", 8)
    yield address
    driver("MemFree", address)


def fetch(address):
    value = ctypes.c_int64()
    driver("MemcpyDtoHAsync", ctypes.byref(value), address, 8, 0)
    return value.value


def status_of(name, *arguments):
    with pytest.raises(DriverError) as caught:
        driver(name, *arguments)
    return caught.value.status


def test_a_pinned_copy_arrives_at_the_wait(stream, word):
    pinned, event = create("MemHostAlloc", 8, 0), create("EventCreate", UNTIMED)
    ctypes.c_int64.from_address(pinned).value = 5
    driver("MemcpyHtoDAsync", word, pinned, 8, stream)
    driver("EventRecord", event, stream)
    assert fetch(word) == -1
    assert status_of("MemFree", word) == INVALID_VALUE
    assert status_of("MemFreeHost", pinned) == INVALID_VALUE
    driver("StreamWaitEvent", 0, event, 0)
    assert fetch(word) == 5
    driver("EventDestroy", event)
    driver("MemFreeHost", pinned)


def test_a_graph_keeps_the_values_of_its_capture(stream, word):
    function = Image(kernel(NVIDIA, store("%n", "i64"))).function()
    values = [ctypes.c_int64(x) for x in (word, word, 7)]
    parameters = (ctypes.c_void_p * 3)(*map(ctypes.addressof, values))
    driver("StreamBeginCapture", stream, THREAD_LOCAL)
    driver("LaunchKernel", function, *[1] * 6, 0, stream, parameters, 0)
    graph = ctypes.c_int64()
    driver("StreamEndCapture", stream, ctypes.byref(graph))
    values[2].value = 8
    executable = create("GraphInstantiateWithFlags", graph, 0)
    driver("GraphDestroy", graph)
    assert fetch(word) == -1
    driver("GraphLaunch", executable, stream)
    assert fetch(word) == 7
    driver("GraphExecDestroy", executable)


@pytest.mark.parametrize(
    "name", ["StreamSynchronize", "MemAlloc", "MemFree", "MemcpyDtoHAsync"]
)
def test_what_spoils_a_capture(name, stream, word):
    out = ctypes.byref(ctypes.c_int64())
    arguments = {
        "StreamSynchronize": [stream],
        "MemAlloc": [out, 8],
        "MemFree": [word],
        "MemcpyDtoHAsync": [out, word, 8, stream],
    }
    driver("StreamBeginCapture", stream, THREAD_LOCAL)
    assert status_of(name, *arguments[name]) == UNSUPPORTED
    assert status_of("StreamEndCapture", stream, out) == INVALIDATED
    assert status_of("StreamEndCapture", stream, out) == ILLEGAL_STATE


def test_a_capture_belongs_to_its_thread(stream):
    context, graph = create("DevicePrimaryCtxRetain", 0), ctypes.c_int64()

    def elsewhere():
        driver("CtxSetCurrent", context)
        driver("MemFree", create("MemAlloc", 8))
        return status_of("StreamEndCapture", stream, ctypes.byref(graph))

    driver("StreamBeginCapture", stream, THREAD_LOCAL)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(elsewhere).result() == WRONG_THREAD
    driver("StreamEndCapture", stream, ctypes.byref(graph))
    driver("GraphDestroy", graph)
    driver("DevicePrimaryCtxRelease", 0)
