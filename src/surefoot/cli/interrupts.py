"""Ctrl-C and SIGTERM as things to wait for, so that a worker can finish its writes first."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

from surefoot.cli import INTERRUPTED

T = TypeVar("T")

_SHOW_CURSOR = b"\x1b[?25h"


@contextmanager
def interrupts() -> Iterator[asyncio.Event]:
    """An event that either signal sets. Ctrl-C while it is set ends the process at once."""
    asked, loop = asyncio.Event(), asyncio.get_running_loop()
    latest = 0.0

    def on_signal(number: int, _: FrameType | None) -> None:
        nonlocal latest
        # A launcher such as `uv run` may pass on a signal that the terminal has sent us too.
        if number == signal.SIGINT and asked.is_set() and loop.time() - latest > 0.2:
            os.write(2, _SHOW_CURSOR * os.isatty(2) + b"\nLeft at once.\n")
            os._exit(INTERRUPTED)
        latest = loop.time()
        loop.call_soon_threadsafe(asked.set)

    before = {
        number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def first_of(work: Awaitable[T], rival: Awaitable[object]) -> T | None:
    """The result of `work`, or `None` if `rival` ends first. The loser is cancelled."""
    working, racing = asyncio.ensure_future(work), asyncio.ensure_future(rival)
    try:
        done, _ = await asyncio.wait([working, racing], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        racing.cancel()
        await asyncio.gather(working, racing, return_exceptions=True)
    if working in done:
        return working.result()
    racing.result()
    return None
