"""Warns of a blocked event loop, and names the tool that blocks it."""

from __future__ import annotations

import asyncio
import logging
import sys
import threading
import time
import traceback
from contextlib import suppress
from contextvars import Context
from types import FrameType

from surefoot.definitions.threads import current_call
from surefoot.records.wire import ALIAS_PREFIX

logger = logging.getLogger("surefoot")

CHECK_INTERVAL = 0.5
_WARN_AFTER = 2.0
_FRAMES_SHOWN = 8


class BlockingDetector:
    """Make it on the loop, and call `check` every `CHECK_INTERVAL` from another thread."""

    def __init__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._answered = True
        self._task: asyncio.Task[object] | None = None
        self._since = self._checked = 0.0
        self._warned = False

    def check(self) -> None:
        task, now = asyncio.current_task(self._loop), time.monotonic()
        if now - self._checked > 1.5 * CHECK_INTERVAL:
            # This thread was held up too, so the loop's task may only be waiting for the GIL.
            self._since = now
        self._checked = now
        if self._answered or task is not self._task:
            self._task, self._since, self._warned = task, now, False
        elif task and not self._warned and now - self._since >= _WARN_AFTER:
            self._warned = True
            self._warn(task, now - self._since)
        if self._answered:
            self._answered = False
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._answered = True

    def _warn(self, task: asyncio.Task[object], seconds: float) -> None:
        frame = sys._current_frames().get(self._thread)
        if not frame:
            return
        who = f"Task {task.get_name()}"
        if call := _context_of(task, frame).get(current_call):
            name = call.activity_type.removeprefix(ALIAS_PREFIX)
            kind = "Activity" if name.startswith("surefoot.") else "Tool"
            who = f"{kind} {name} in run {call.run_id}"
        logger.warning(
            "%s has blocked the event loop for %.0f s, and every run on this worker waits for it. "
            "Write blocking code as a sync tool, or pass it to asyncio.to_thread. It is at:\n%s",
            who,
            seconds,
            "".join(traceback.format_stack(frame, _FRAMES_SHOWN)).rstrip(),
        )


def _context_of(task: asyncio.Task[object], frame: FrameType) -> Context:
    if sys.version_info >= (3, 12):
        return task.get_context()
    for each, _ in traceback.walk_stack(frame):
        if each.f_code is asyncio.Handle._run.__code__:
            return getattr(each.f_locals.get("self"), "_context", Context())
    return Context()
