"""Threads for sync tools.

The standard pool will not do: a call would queue there while its timeout runs, and a read that
was cancelled would keep the process from ending. A worker waits for its writes by other means.
"""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from surefoot.definitions.throttle import Throttle

T = TypeVar("T")

Guard = Callable[[], Coroutine[Any, Any, None]]
"""Raises if a call must not begin after all."""

_Jobs = SimpleQueue[tuple[Callable[[], Any], Future[Any], AbstractContextManager[None]]]

_idle: list[_Jobs] = []
_throttles: defaultdict[str, Throttle] = defaultdict(Throttle)


class Call(NamedTuple):
    activity_type: str
    run_id: str | None
    begin_by: float
    """The Unix time past which it is not held back."""


current_call: contextvars.ContextVar[Call] = contextvars.ContextVar("current_call")


async def in_thread(call: Callable[[], T], guard: Guard | None = None) -> T:
    loop = asyncio.get_running_loop()

    def guarded() -> T:
        if guard:
            asyncio.run_coroutine_threadsafe(guard(), loop).result()
        return call()

    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_work, args=(jobs,), name="surefoot-tool", daemon=True).start()
    context = contextvars.copy_context()
    done: Future[T] = Future()
    admission: AbstractContextManager[None] = nullcontext()
    if current := current_call.get(None):
        deadline = time.monotonic() + current.begin_by - time.time()
        admission = _throttles[current.activity_type].admitted(deadline, done.cancelled)
    jobs.put((lambda: context.run(guarded), done, admission))
    return await asyncio.wrap_future(done)


async def awaited(function: Callable[..., Any], *args: Any) -> Any:
    """What a user's function returns, whether it is async or may block."""
    is_async = inspect.iscoroutinefunction(function)
    result = function(*args) if is_async else await in_thread(lambda: function(*args))
    return await result if inspect.isawaitable(result) else result


def _work(jobs: _Jobs) -> None:
    while True:
        _do(*jobs.get())
        _idle.append(jobs)


def _do(
    call: Callable[[], Any], done: Future[Any], admission: AbstractContextManager[None]
) -> None:
    with admission:
        if done.set_running_or_notify_cancel():
            _settle(call, done)


def _settle(call: Callable[[], Any], done: Future[Any]) -> None:
    try:
        done.set_result(call())
    except StopIteration as error:
        # An asyncio future cannot hold this one, and its waiter would never wake.
        done.set_exception(RuntimeError(repr(error)))
    except BaseException as error:
        done.set_exception(error)
