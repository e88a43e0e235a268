"""State, threads, coroutines, fork and the interpreter's exit."""

import asyncio
import concurrent.futures
import sys
import threading

import numpy as np
import pytest

import tc
from tctest import paths
from tctest.tools import call

X = np.arange(4, dtype=np.float32)
PROGRAM = paths.ROOT / "test/python/Inputs/calls.mlir"


def in_threads(work, count=8):
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_state_stays_with_its_module(counter):
    first = counter.fresh()
    assert [first(1), first["add"](2)] == [11, 13]
    second = first.fresh()
    assert [second(5), first(0)] == [15, 13]


def test_threads_share_one_state(counter):
    module = counter.fresh()
    seen = in_threads(lambda _: [int(module(1)) for _ in range(200)])
    assert sorted(np.ravel(seen)) == list(range(11, 1611))


def test_threads_get_their_own_results(calls_file):
    twice = tc.load(calls_file, prepare=False)["twice"]

    def work(number):
        x = np.full(4096, number, np.float32)
        return all((twice(x) == 4 * number).all() for _ in range(200))

    assert all(in_threads(work))


def meanwhile(long_call, act):
    """Whether `act` gets to run, and to end, within a long call of another thread."""
    has_returned = []
    thread = threading.Thread(target=lambda: has_returned.append(long_call()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so that only the call lets go of the GIL
    try:
        thread.start()
        act()
        return not has_returned
    finally:
        thread.join()
        sys.setswitchinterval(interval)


def test_the_gil_is_released(cpu):
    cpu["spin"](1, X)
    # A loaded machine may not run this thread in time, so it gets several tries.
    spin = cpu["spin"]
    assert any(
        meanwhile(lambda n=n: spin(np.int64(4**n), X), lambda: cpu(X, X))
        for n in range(10, 14)
    )
    text = PROGRAM.read_text()
    assert any(meanwhile(lambda: tc.compile(text), lambda: None) for _ in range(9))


def test_awaiting(module, counter):
    state = counter.fresh()

    async def main():
        sums = await asyncio.gather(*(module.call_async(X, i * X) for i in range(20)))
        assert [np.asarray(x)[1] for x in sums] == list(range(1, 21))
        totals = await asyncio.gather(*(state.call_async(1) for _ in range(5)))
        assert totals == [11, 12, 13, 14, 15]
        x, y = X.copy(), X.copy()
        assert await module["double"].call_async(x) is None
        assert await module.call_async(x, x, out=y) is y and y[1] == 4
        with pytest.raises(tc.AssertFailedError, match="it is zero"):
            await module["nonzero"].call_async(0)
        for wrong in X[:2], None:
            with pytest.raises(tc.ArgumentError, match="argument 1: expected"):
                await module.call_async(X, wrong)

    asyncio.run(main())


def test_a_cancelled_call_still_runs(counter):
    state = counter.fresh()

    async def main():
        task = asyncio.create_task(state.call_async(1))
        await asyncio.sleep(0)
        task.cancel()
        return await state.call_async(1)

    assert asyncio.run(main()) == 12


FORK_AND_EXIT = """
import asyncio, os, sys, threading, time
import numpy as np
import tc

module = tc.load(sys.argv[1], threads=2)
x, big = np.ones(4, np.float32), np.ones((512, 512), np.float32)
assert asyncio.run(module.call_async(x, x))[0] == 2

def forever(work):
    def repeat():
        while True:
            work()
    threading.Thread(target=repeat, daemon=True).start()

forever(lambda: module["spin"](np.int64(10**6), x))
time.sleep(0.01)  # to fork amid that call
if os.fork() == 0:
    for each in module, tc.load(sys.argv[1], threads=2):
        assert (each["négatif 负"](big) == -1).all()
        assert asyncio.run(each.call_async(x, x))[0] == 2
    sys.exit()
assert os.wait()[1] == 0

# The interpreter ends amid a call, a compile and an awaited call.
tc.compile(sys.argv[2], emit="linalg")
forever(lambda: tc.compile(sys.argv[2]))
async def abandon():
    asyncio.create_task(module["spin"].call_async(10**6, x))
    await asyncio.sleep(0)
asyncio.run(abandon())
cycle = [module, module(x, x)]
cycle.append(cycle)
"""


def test_fork_and_exit(calls_file):
    path = f"PYTHONPATH={paths.PYTHON_PACKAGES}"
    python = [*paths.PYTHON, "-Wignore::DeprecationWarning"]
    done = call("env", path, *python, "-c", FORK_AND_EXIT, calls_file, PROGRAM)
    assert done.stderr == ""
