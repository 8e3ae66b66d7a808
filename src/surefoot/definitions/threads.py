"""Threads for sync tools.

The standard pool will not do: a call would queue there while its timeout runs, and a read that
was cancelled would keep the process from ending. A worker waits for its writes by other means.
"""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_Jobs = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

_idle: list[_Jobs] = []


async def in_thread(call: Callable[[], T]) -> T:
    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_work, args=(jobs,), name="surefoot-tool", daemon=True).start()
    context = contextvars.copy_context()
    done: Future[T] = Future()
    jobs.put((lambda: context.run(call), done))
    return await asyncio.wrap_future(done)


def _work(jobs: _Jobs) -> None:
    while True:
        _do(*jobs.get())
        _idle.append(jobs)


def _do(call: Callable[[], Any], done: Future[Any]) -> None:
    if not done.set_running_or_notify_cancel():
        return
    try:
        done.set_result(call())
    except StopIteration as error:
        # An asyncio future cannot hold this one, and its waiter would never wake.
        done.set_exception(RuntimeError(repr(error)))
    except BaseException as error:
        done.set_exception(error)
