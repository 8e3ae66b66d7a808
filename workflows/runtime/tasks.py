"""Tasks in a workflow, and waits that a cancel does not break."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar
from weakref import WeakSet

from temporalio import workflow

T = TypeVar("T")

_spawned: WeakSet[asyncio.Task[Any]] = WeakSet()


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    try:
        task = asyncio.create_task(work)
    except BaseException:
        work.close()  # A run that is being evicted from the worker's cache can start nothing.
        raise
    _spawned.add(task)
    return task


def users_tasks() -> set[asyncio.Task[Any]]:
    """The live tasks that a flow or a strategy began, but for the current one. In no order."""

    def is_temporals(task: asyncio.Task[Any]) -> bool:
        frame = getattr(task.get_coro(), "cr_frame", None)
        return frame is not None and frame.f_globals.get("__name__", "").startswith("temporalio.")

    others = asyncio.all_tasks() - {asyncio.current_task()}
    return {task for task in others if task not in _spawned and not is_temporals(task)}


def cancels() -> int:
    """How often the current task has been told to stop, even if it has put that off."""
    task = asyncio.current_task()
    return task.cancelling() if task else 0


def is_cancelled() -> bool:
    return cancels() > 0


async def idle() -> None:
    """Wait until all the run's other tasks have done what they can do now."""
    await workflow.wait_condition(lambda: True)


async def wait_through_cancels(
    future: asyncio.Future[Any], on_cancel: Callable[[], object] = bool
) -> None:
    """Wait until the future is done, however often the current task is cancelled meanwhile."""
    while not future.done():
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        future.add_done_callback(lambda _, done=done: done.done() or done.set_result(None))  # type: ignore[misc]
        try:
            await done
        except asyncio.CancelledError:
            on_cancel()
