"""Calls for asyncio, which block no thread of Python's."""

import asyncio
import contextlib
from typing import Any

from tc._exit import hold_exit
from tc._runtime import Session


async def call(
    session: Session, position: int, arguments: tuple[Any, ...], out: Any
) -> Any:
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    release = hold_exit()

    def settle(outcome: Any, has_failed: bool) -> None:
        if not future.cancelled():
            (future.set_exception if has_failed else future.set_result)(outcome)

    def when_done(outcome: Any, has_failed: bool) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(settle, outcome, has_failed)
        release()

    try:
        session.start(position, arguments, out, when_done)
    except BaseException:
        release()
        raise
    return await future
