"""Commands that run tc's tools on other CPUs, under qemu-user."""

import fcntl
import functools
import subprocess
from pathlib import Path

from tctest import paths

AARCH64_BUILD = paths.BUILD / "aarch64"
_AARCH64_LIBRARIES = "/usr/aarch64-linux-gnu"


@functools.cache
def _aarch64_tools() -> Path:
    """Cross-builds them as the guide says, in one process at a time."""
    toolchain = paths.ROOT / "tools/aarch64.cmake"
    configure = ["cmake", f"-S{paths.ROOT}", f"-B{AARCH64_BUILD}"]
    commands: list[list[str | Path]] = [
        [*configure, "--toolchain", toolchain, "-DTC_WARNINGS_AS_ERRORS=ON"],
        ["cmake", "--build", AARCH64_BUILD],
    ]
    with (paths.BUILD / "aarch64.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for command in commands:
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
    return AARCH64_BUILD / "bin"


def aarch64(cpu: str, *flags: str, tool: str = "tc-run") -> list[str | Path]:
    """`cpu` is one of qemu's names, and `flags` are qemu's."""
    qemu = ["qemu-aarch64", "-L", _AARCH64_LIBRARIES, "-cpu", cpu, *flags]
    return [*qemu, _aarch64_tools() / tool]


def least_aarch64(features: set[str]) -> list[str | Path]:
    """The oldest CPU with those features, so that any other instruction traps."""
    return aarch64("cortex-a76" if "dotprod" in features else "cortex-a53")


def x86_64(cpu: str) -> list[str | Path]:
    return ["qemu-x86_64", "-cpu", cpu, paths.BUILD / "bin/tc-run"]
