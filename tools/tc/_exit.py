"""Makes the interpreter's exit wait for work that native threads are doing.

It would otherwise free memory, and run LLVM's destructors, under them.
"""

import atexit
import os
import threading
from collections.abc import Callable

_holds: set[threading.Event] = set()
_exiting_thread: int | None = None
os.register_at_fork(after_in_child=_holds.clear)


def hold_exit() -> Callable[[], None]:
    """Returns the function that ends the hold."""
    hold = threading.Event()

    def release() -> None:
        _holds.discard(hold)
        hold.set()

    _holds.add(hold)
    if _exiting_thread not in (None, threading.get_ident()):
        release()
        raise SystemExit  # which ends a daemon thread quietly
    return release


@atexit.register
def _wait() -> None:
    global _exiting_thread
    _exiting_thread = threading.get_ident()
    for hold in _holds.copy():
        hold.wait()
