"""What a run's calls are saying, as server-sent events."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from surefoot.client.run import Run
from surefoot.errors import SurefootError
from surefoot.records.events import TextDelta, ToolProgress

_KEEP_ALIVE_SECONDS = 15


async def live_text(run: Run[Any], closing: asyncio.Event) -> AsyncIterator[str]:
    """Until the run ends, or the console is `closing`."""
    said: asyncio.Queue[str | None] = asyncio.Queue()

    async def listen() -> None:
        # The page hears of an outage from its other calls, and connects again.
        with suppress(SurefootError):
            async with aclosing(run.events()) as events:
                async for event in events:
                    if isinstance(event, TextDelta | ToolProgress):
                        said.put_nowait(f"data: {event.model_dump_json()}\n\n")

    async def keep_alive() -> None:
        while True:
            said.put_nowait(":\n\n")
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)

    tasks = [asyncio.create_task(each) for each in (listen(), keep_alive(), closing.wait())]
    for task in tasks:
        task.add_done_callback(lambda _: said.put_nowait(None))
    try:
        while text := await said.get():
            yield text
    finally:
        for task in tasks:
            task.cancel()
