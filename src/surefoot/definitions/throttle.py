"""Holds back further calls of a sync tool while those that run keep the GIL busy.

More threads would finish no sooner. They would only take turns from the event loop and from
workflow tasks, which then miss their timeouts. Calls that wait for I/O are not limited.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ALWAYS_ADMITTED = 2
_WINDOW = 0.05
_COMPUTING = 0.001
"""Seconds of CPU in a window, above which a thread does more than wait."""


class Throttle:
    """For the calls of one tool, so that a tool which computes holds back no other."""

    def __init__(self) -> None:
        self._running: set[int] = set()
        self._turnstile = threading.Lock()
        self._vacancy = threading.Event()
        self._passes = 0

    @contextmanager
    def admitted(self, deadline: float, cancelled: Callable[[], bool]) -> Iterator[None]:
        """Blocks the calling thread, until `deadline` on the monotonic clock at the latest."""
        thread = threading.get_ident()
        first = self._turnstile.acquire(timeout=max(0, deadline - time.monotonic()))
        try:
            while first and time.monotonic() < deadline and not cancelled():
                if self._has_room():
                    break
            self._running.add(thread)
        finally:
            if first:
                self._turnstile.release()
        try:
            yield
        finally:
            self._running.remove(thread)
            if len(self._running) < _ALWAYS_ADMITTED:
                self._vacancy.set()

    def _has_room(self) -> bool:
        """Takes up to a window to say no."""
        if len(self._running) < _ALWAYS_ADMITTED:
            self._passes = 0
            return True
        if self._passes:
            self._passes -= 1
            return True
        self._vacancy.clear()
        if not _gil_is_contended() or len(self._running) < _ALWAYS_ADMITTED:
            return True
        before = self._cpu_times()
        if self._vacancy.wait(_WINDOW):
            return True
        used = [now - before.get(thread, now) for thread, now in self._cpu_times().items()]
        if not used or max(used) > _COMPUTING:
            return False
        # Something else has the GIL. Doubling spares most calls a window of their own.
        self._passes = len(used) - 1
        return True

    def _cpu_times(self) -> dict[int, float]:
        if not hasattr(time, "pthread_getcpuclockid"):
            return {}
        # The threads of tools never end, so their ids stay valid.
        return {
            thread: time.clock_gettime(time.pthread_getcpuclockid(thread))
            for thread in self._running.copy()
        }


def _gil_is_contended() -> bool:
    """A thread that computes gives the GIL back only after a whole switch interval."""
    for _ in range(3):
        start = time.monotonic()
        time.sleep(0.001)
        if time.monotonic() - start > sys.getswitchinterval():
            return True
    return False
