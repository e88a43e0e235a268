"""Calls tc-run within the time that is left, and counts what passes."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import gzip
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

Record = dict[str, Any]

BUNDLE = Path(__file__).resolve().parent
# A driver may not let go of a killed process at once.
_DYING_SECONDS = 5


class Failure(Exception):
    pass


class Hang(Failure):
    pass


class OutOfTime(Failure):
    pass


def module_path(name: str, target: str) -> str:
    return f"modules/{target.replace(':', '-')}/{name}.tcm.gz"


def is_gpu(target: str) -> bool:
    return target.startswith(("cuda", "rocm"))


def run_program(command: Sequence[str], seconds: float) -> tuple[int | None, str]:
    """The exit status, or None if time ran out, and all that it printed."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            return 127, str(error)
        try:
            status: int | None = child.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_DYING_SECONDS)
        output.seek(0)
        return status, output.read()


@dataclasses.dataclass
class Session:
    scratch: Path
    reference: str  # the CPU target
    call_seconds: float  # after which a call counts as hung
    deadline: float  # of the part of the run that is under way
    jobs: int
    tally: collections.Counter[str] = dataclasses.field(
        default_factory=lambda: collections.Counter(passed=0, failed=0, late=0)
    )
    _lock: Any = dataclasses.field(default_factory=threading.Lock)

    @contextlib.contextmanager
    def check(self, description: str) -> Iterator[None]:
        """Counts what it encloses, and lets no error of that stop the run."""
        outcome, report = "passed", ""
        try:
            yield
        except OutOfTime:
            outcome = "late"
        except Exception as error:
            reason = error if isinstance(error, Failure) else repr(error)
            outcome, report = "failed", f"FAILED {description}\n  {reason}\n"
        with self._lock:
            self.tally[outcome] += 1
            print(report, end="", flush=True)

    def seconds_left(self) -> float:
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            raise OutOfTime("out of time")
        return seconds

    def tc_run(
        self,
        name: str,
        target: str,
        flags: Sequence[str],
        wrapper: Sequence[str] = (),
    ) -> str:
        """The CPU may take as long as it needs, and a wrapper slows a call."""
        packed = BUNDLE / module_path(name, target)
        module = self.scratch / packed.parent.name / packed.stem
        module.parent.mkdir(exist_ok=True)
        module.write_bytes(gzip.decompress(packed.read_bytes()))
        device = f"--device={target.partition(':')[0]}"
        command = [*wrapper, str(BUNDLE / "bin/tc-run"), str(module), device, *flags]
        left, limit = self.seconds_left(), self.call_seconds * (3 if wrapper else 1)
        may_hang = limit < left and not target.startswith("cpu")
        status, output = run_program(command, limit if may_hang else left)
        if status is None and may_hang:
            raise Hang(f"no answer in {limit:.0f} s")
        if status is None:
            raise OutOfTime("out of time")
        if status != 0:
            raise Failure(f"exit status {status}: {output.strip()[:1500]}")
        return output
