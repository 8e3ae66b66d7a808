"""Heartbeats for a worker whose event loop is blocked or far behind.

Temporal's core goes on taking calls while the loop is blocked, and their heartbeat timeouts run.
The SDK has no public way to see those calls. Nor will a heartbeat through the client do: the core
does not see it, and cancels the call by a timer of its own. So this wraps three methods of the
SDK's private bridge to the core. It repeats heartbeats as they were encoded, so that details stay
as they are and no codec runs off the loop.
"""

from __future__ import annotations

import _thread
import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from temporalio.worker import Worker

from surefoot.activities.heartbeat import longest_gap
from surefoot.temporal_private import (
    ActivityHeartbeat,
    ActivityTask,
    ActivityTaskCompletion,
    wrap_bridge,
)
from surefoot.workers.blocking import CHECK_INTERVAL, BlockingDetector

logger = logging.getLogger("surefoot")


def keep_alive(worker: Worker, *, leave: Collection[str | None] = ()) -> None:
    """Call this on the worker's loop before it runs. `leave` has the user's own activity types."""
    if not wrap_bridge(worker, partial(_Keepalive, leave=leave)):
        logger.warning(
            "With this version of temporalio, a worker whose event loop is blocked for ten "
            "seconds counts as dead. Upgrade Surefoot, or install temporalio 1.38."
        )


@dataclass
class _Call:
    run: str
    heartbeat: ActivityHeartbeat
    sent_at: float


class _Keepalive:
    def __init__(
        self,
        poll: Callable[[], Awaitable[ActivityTask]],
        record: Callable[[ActivityHeartbeat], None],
        complete: Callable[[ActivityTaskCompletion], Awaitable[None]],
        leave: Collection[str | None],
    ) -> None:
        self._poll, self._record, self._complete = poll, record, complete
        self._leave = leave
        self._loop = asyncio.get_running_loop()
        self._detector = BlockingDetector()
        self._tasks: asyncio.Queue[ActivityTask | Exception] = asyncio.Queue()
        self._calls: dict[bytes, _Call] = {}
        self._started = self._drained = False
        self._stopped = threading.Event()

    async def poll_activity_task(self) -> ActivityTask:
        if not self._started:
            self._started = True
            threading.Thread(target=self._run_poller, name="surefoot-poll", daemon=True).start()
        # After an error the SDK polls on, to fail what is left.
        task = await (self._poll() if self._drained else self._tasks.get())
        if isinstance(task, Exception):
            self._drained = True
            raise task
        return task

    def record_activity_heartbeat(self, heartbeat: ActivityHeartbeat) -> None:
        if call := self._calls.get(heartbeat.task_token):
            call.heartbeat, call.sent_at = heartbeat, time.monotonic()
        self._record(heartbeat)

    async def complete_activity_task(self, completion: ActivityTaskCompletion) -> None:
        self._calls.pop(completion.task_token, None)
        await self._complete(completion)

    def _run_poller(self) -> None:
        with suppress(asyncio.CancelledError):
            asyncio.run(self._forward_tasks())

    async def _forward_tasks(self) -> None:
        # Not a timer on this loop: where many threads compute, each wait for the GIL is long, and
        # a turn of a loop has several.
        threading.Thread(
            target=self._watch, args=(asyncio.current_task(),), name="surefoot-beat", daemon=True
        ).start()
        try:
            while True:
                task = await self._poll()
                self._track(task)
                self._loop.call_soon_threadsafe(self._tasks.put_nowait, task)
        except Exception as error:
            with suppress(RuntimeError):  # The worker's loop has closed.
                self._loop.call_soon_threadsafe(self._tasks.put_nowait, error)
        finally:
            self._stopped.set()

    def _track(self, task: ActivityTask) -> None:
        token, start = task.task_token, task.start
        if task.HasField("cancel"):
            if task.cancel.details.is_not_found or task.cancel.details.is_timed_out:
                self._calls.pop(token, None)
        elif not start.is_local and start.activity_type not in self._leave:
            # An empty heartbeat would erase what an earlier attempt has left.
            heartbeat = ActivityHeartbeat(task_token=token, details=start.heartbeat_details)
            run = start.workflow_execution.workflow_id
            self._calls[token] = _Call(run, heartbeat, time.monotonic())

    def _watch(self, polling: asyncio.Task[None]) -> None:
        while not self._stopped.wait(CHECK_INTERVAL):
            if self._loop.is_running():
                self._repeat_overdue()
                self._detector.check()
            elif self._loop.is_closed():
                with suppress(RuntimeError):  # Polling has just ended by itself.
                    polling.get_loop().call_soon_threadsafe(polling.cancel)
                return

    def _repeat_overdue(self) -> None:
        calls, now = self._calls.copy().values(), time.monotonic()
        widths = Counter(call.run for call in calls)
        for call in calls:
            if now - call.sent_at > longest_gap(widths[call.run]):
                call.sent_at = now
                # Recording gives up the GIL, as does `Thread.start`. Behind many threads that
                # compute, one thread would wait so long for each call that the last timed out.
                with suppress(RuntimeError):  # No thread is to be had. The next round tries again.
                    _thread.start_new_thread(self._repeat, (call,))

    def _repeat(self, call: _Call) -> None:
        # If the loop sent a newer one meanwhile, that must be the last. With a lock, a starved
        # loop that held it would hold up this thread too.
        sent = None
        while sent is not call.heartbeat and call.heartbeat.task_token in self._calls:
            self._record(sent := call.heartbeat)
