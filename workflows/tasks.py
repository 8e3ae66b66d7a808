"""Tasks in a workflow, and waits that a cancel does not break."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from temporalio import workflow

T = TypeVar("T")


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    try:
        return asyncio.create_task(work)
    except BaseException:
        work.close()  # A run that is being evicted from the worker's cache can start nothing.
        raise


def cancels() -> int:
    """How often the current task has been told to stop, even if it has put that off."""
    task = asyncio.current_task()
    return task.cancelling() if task else 0


def is_cancelled() -> bool:
    return cancels() > 0


async def idle() -> None:
    """Wait until all the run's other tasks have done what they can do now."""
    await workflow.wait_condition(lambda: True)


async def outlast(future: asyncio.Future[Any], on_cancel: Callable[[], object] = bool) -> None:
    """Wait until the future is done, however often the current task is cancelled meanwhile."""
    while not future.done():
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        future.add_done_callback(lambda _, done=done: done.done() or done.set_result(None))  # type: ignore[misc]
        try:
            await done
        except asyncio.CancelledError:
            on_cancel()
