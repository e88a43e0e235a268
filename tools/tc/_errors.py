"""What tc raises. Each error is also the built-in one that callers would expect."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class Diagnostic:
    """A message of the compiler. `str` gives it as tc-compile prints it."""

    severity: str  # "error", "warning", "remark" or "note"
    message: str
    file: str | None
    line: int | None  # from 1
    column: int | None  # from 1, in bytes

    def __str__(self) -> str:
        place = ":".join(str(x) for x in (self.file, self.line, self.column) if x)
        return f"{place and place + ': '}{self.severity}: {self.message}"


class Error(RuntimeError):
    """The base of all of tc's errors."""


class CompileError(Error):
    """The program does not compile. `diagnostics` has the error, then its notes."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


class CompileWarning(UserWarning):
    """The category of the compiler's warnings."""


class ArgumentError(Error, TypeError, ValueError):
    """A wrong count, type, shape or option."""


class NotFoundError(Error, KeyError):
    """The module has no such function, or nothing supplies one of its parameters."""

    def __str__(self) -> str:
        return BaseException.__str__(self)  # without KeyError's quotes


class OperatingSystemError(Error, OSError):
    """A file cannot be opened, or a thread started."""


class BadModuleError(Error, ValueError):
    """The module is truncated, damaged, or from a newer release."""


class UnavailableError(Error):
    """No driver, no device, no target that the device runs, or no compiler."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has run out of memory."""


class DeviceError(Error):
    """A GPU driver's error, or the simulator's report of a fault."""


class AssertFailedError(Error):
    """An assert of the program failed."""


class CheckFailedError(Error):
    """A `check` op of the program found a difference."""


# By tc_status_code.
BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: NotFoundError,
    3: OperatingSystemError,
    4: BadModuleError,
    5: UnavailableError,
    6: OutOfMemoryError,
    7: DeviceError,
    8: AssertFailedError,
    9: CheckFailedError,
}
