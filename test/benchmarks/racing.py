"""Times contenders in turns, each in a process of its own. See docs/testing.md."""

import contextlib
import dataclasses
import itertools
import multiprocessing
import os
import pickle
import re
import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from tctest.tensors import Array, Shape

WARM_UP_SECONDS = 0.005
TURN_SECONDS = 0.02
MIN_CALLS_PER_TURN = 3
# A call this long warms its own caches, and is timed once in a turn.
LONG_CALL_SECONDS = 0.03
_CACHE_LINE = 64


@dataclasses.dataclass(frozen=True)
class Contender:
    calls: list[Callable[[], Any]]  # alternatives, of which the fastest counts
    read_results: Callable[[Any], Sequence[Array]]  # given what a call returned
    places_threads: bool = False  # itself, as one whose caller only waits must


class Failure(Exception):
    pass


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line."""
    memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _time_calls(function: Callable[[], object], seconds: float, least: int) -> float:
    """The median of at least `least` calls, made for at least `seconds`."""
    stamps = [time.perf_counter()]
    while len(stamps) <= least or stamps[-1] - stamps[0] < seconds:
        function()
        stamps.append(time.perf_counter())
    return float(np.median(np.diff(stamps)))


def _take_turn(function: Callable[[], object]) -> float:
    seconds = _time_calls(function, WARM_UP_SECONDS, 1)
    if seconds > LONG_CALL_SECONDS:
        return seconds
    return _time_calls(function, TURN_SECONDS, MIN_CALLS_PER_TURN)


def _keep_threads_apart(cores: set[int]) -> None:
    """Woken together, threads may share a core, where each spins out its time slice."""
    own = {min(cores)}
    for thread in map(int, os.listdir("/proc/self/task")):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(
                thread, own if thread == os.getpid() else cores - own or own
            )


@dataclasses.dataclass(frozen=True)
class _Channel:
    """Messages pass through a file, since a pipe is slow for large arrays."""

    pipe: Connection
    path: Path

    def send(self, message: object) -> None:
        with open(self.path, "r+b") as file:
            pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)
        self.pipe.send(None)

    def recv(self) -> Any:
        self.pipe.recv()
        with open(self.path, "rb") as file:
            return pickle.load(file)


def _serve(parent: _Channel) -> None:
    """Answers a set-up with each alternative's results, and numbers with times."""
    contender, cores = None, os.sched_getaffinity(0)
    while True:
        request = parent.recv()
        try:
            if callable(request):
                contender = None  # Its threads end before the next one's start.
                os.sched_setaffinity(0, cores)
                contender = request()
                read, calls = contender.read_results, contender.calls
                parent.send([[np.array(x) for x in read(call())] for call in calls])
                del read, calls
                if not contender.places_threads:
                    _keep_threads_apart(cores)
            elif contender:
                parent.send([_take_turn(contender.calls[i]) for i in request])
        except Exception as error:
            parent.send(Failure(traceback.format_exception_only(error)[0].strip()))


class Worker:
    """Between requests its process is stopped, so that its threads cannot spin."""

    def __init__(self, mailbox: Path) -> None:
        mailbox.touch()
        self._mailbox = mailbox
        self.alternatives: list[int] = []
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._child, parent = (_Channel(x, self._mailbox) for x in context.Pipe())
        self._process = context.Process(target=_serve, args=(parent,))
        self._process.start()
        parent.pipe.close()

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _ask(self, request: object) -> Any:
        pid = self._process.pid
        assert pid is not None
        os.kill(pid, signal.SIGCONT)
        try:
            self._child.send(request)
            answer = self._child.recv()
        except (EOFError, OSError):
            self.close()
            self._start()
            raise Failure("its process died") from None
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if isinstance(answer, Failure):
            raise answer
        return answer

    def enter(
        self,
        set_up: Callable[[], Contender],
        mismatch: Callable[[Sequence[Array]], str],
    ) -> None:
        """Replaces its contender, and checks the results of each alternative."""
        results = self._ask(set_up)
        if fault := next(filter(None, map(mismatch, results)), ""):
            raise Failure(f"wrong result: {fault}")
        self.alternatives = list(range(len(results)))

    def take_peak_memory(self) -> int:
        """The most bytes that were resident since this was last called."""
        process = Path(f"/proc/{self._process.pid}")
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())
        (process / "clear_refs").write_text("5")
        return int(kibibytes) * 1024

    def take_turn(self) -> dict[int, float]:
        """Seconds for a call of each alternative."""
        return dict(zip(self.alternatives, self._ask(self.alternatives), strict=True))


@contextlib.contextmanager
def workers(count: int) -> Iterator[list[Worker]]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        started = (Worker(folder / str(i)) for i in range(count))
        yield [stack.enter_context(contextlib.closing(x)) for x in started]


class Race:
    """Rounds in which each worker has one turn, in changing order."""

    def __init__(self, entered: Sequence[Worker]) -> None:
        self._workers = entered
        self._turns: list[list[dict[int, float]]] = [[] for _ in entered]
        self._orders = itertools.cycle(itertools.permutations(range(len(entered))))

    def run_round(self) -> None:
        for i in next(self._orders):
            self._turns[i].append(self._workers[i].take_turn())

    def drop_alternatives(self, slower_by: float) -> None:
        """Those whose best turn so far is that much behind their library's best."""
        for worker, turns in zip(self._workers, self._turns, strict=True):
            best = {i: min(turn[i] for turn in turns) for i in worker.alternatives}
            limit = slower_by * min(best.values())
            worker.alternatives = [i for i in best if best[i] <= limit]

    def seconds(self) -> list[Array]:
        """For a call of each worker's fastest alternative, round by round."""
        return [
            min(
                (np.array([turn[i] for turn in turns]) for i in turns[-1]),
                key=np.median,
            )
            for turns in self._turns
        ]


def speedup(ours: Array, theirs: Array) -> float:
    """Round by round, since a shared machine's speed changes within seconds."""
    return float(np.median(theirs / ours))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def spell(shape: Shape) -> str:
    return "x".join(map(str, shape))


def describe_processor() -> str:
    (model, *_) = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model}, {len(os.sched_getaffinity(0))} cores"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
