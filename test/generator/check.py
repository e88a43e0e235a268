"""Compiles programs, many to a module, and runs them where a crash does no harm."""

import dataclasses
import multiprocessing
import re
import signal
import tempfile
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from generator.program import Sample
from tctest.in_process import CallError, Context, Device
from tctest.module_file import ModuleFile
from tctest.tools import Module, ToolError, call, device_of

_HANG_SECONDS = 120


@dataclasses.dataclass(frozen=True)
class Target:
    """`spelling` may go on with flags, as in "cpu -O0"."""

    spelling: str
    threads: int = 1
    # For tests of the generator: changes the program's text before it is compiled.
    tamper: Callable[[str], str] = str

    @property
    def device(self) -> str:
        return device_of(self.spelling.split()[0])

    @property
    def runs(self) -> bool:
        """Code for a real GPU is only assembled."""
        return self.device in ("cpu", "sim")


@dataclasses.dataclass(frozen=True)
class Fault:
    kind: str  # Shrinking keeps this the same.
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}" if self.detail else self.kind


def _compile(samples: Sequence[Sample], target: Target, module: Path) -> Fault | None:
    source = module.with_suffix(".mlir")
    source.write_text(target.tamper("\n".join(x.text for x in samples)))
    name, *flags = target.spelling.split()
    done = call(
        "tc-compile", source, f"--target={name}", *flags, "-o", module, check=False
    )
    if done.returncode == 0:
        return None
    errors = re.findall(r"error: (.*)", done.stderr)
    kind = "it is refused" if done.returncode == 1 else "the compiler crashes"
    return Fault(kind, errors[0] if errors else done.stderr[:500].strip())


@np.errstate(all="ignore")
def _call(sample: Sample, context: Context) -> Fault | None:
    """Twice, to show a constant that was overwritten, or a read of stale memory."""
    every = range(len(sample.inputs))
    first, second = (
        context.run(sample.name, *sample.inputs, updated=every) for _ in range(2)
    )
    if fault := sample.mismatch(first):
        return Fault("a value is wrong", fault)
    if not sample.has_state and [x.tobytes() for x in first] != [
        x.tobytes() for x in second
    ]:
        return Fault("a second call gives other bits")
    return None


def _run_each(
    samples: Sequence[Sample], target: Target, module: Path, parent: Connection
) -> None:
    context = None
    for sample in samples:
        signal.alarm(_HANG_SECONDS)
        try:
            context = context or Context(
                module, Device(target.device, target.threads), guarded=True
            )
            fault = _call(sample, context)
        except CallError as error:
            fault, context = Fault("the call fails", str(error)), None
        parent.send(fault)


@np.errstate(all="ignore")
def _emulate(sample: Sample, target: Target, module: Module) -> Fault | None:
    """Once, by tc-run, which shows only the arguments that are meant to change."""
    flags = [f"--threads={target.threads}"]
    try:
        got = module.run(*sample.inputs, function=sample.name, flags=flags)
    except ToolError as error:
        return Fault("the call fails", str(error))
    count = len(sample.results)
    positions = ModuleFile(module.path).updated_arguments(sample.name)
    updated = dict(zip(positions, got[count:], strict=True))
    arguments = [updated.get(i, x) for i, x in enumerate(sample.inputs)]
    fault = sample.mismatch([*got[:count], *arguments])
    return Fault("a value is wrong", fault) if fault else None


def _run(samples: Sequence[Sample], target: Target, module: Path) -> list[Fault | None]:
    """In a child process, and in another after each one that dies."""
    if (emulated := Module(module)).aarch64_features is not None:
        return [_emulate(sample, target, emulated) for sample in samples]
    context, faults = multiprocessing.get_context("fork"), list[Fault | None]()
    while left := samples[len(faults) :]:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=_run_each, args=(left, target, module, writer))
        child.start()
        writer.close()
        try:
            for _ in left:
                faults.append(reader.recv())
        except EOFError:
            child.join()
            faults.append(
                Fault("the call crashes or hangs", f"status {child.exitcode}")
            )
        child.join()
    return faults


def check(samples: Sequence[Sample], target: Target) -> list[Fault | None]:
    """What is wrong with each."""
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "programs.tcm")
        fault = _compile(samples, target, module)
        if not fault:
            return (
                _run(samples, target, module) if target.runs else [None] * len(samples)
            )
    if len(samples) == 1:
        return [fault]
    half = len(samples) // 2
    faults = check(samples[:half], target) + check(samples[half:], target)
    together = Fault(
        f"with the {len(samples) - 1} programs after it, {fault.kind}", fault.detail
    )
    return faults if any(faults) else [together, *faults[1:]]
