"""Telling runs that what they wait for may have changed."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from temporalio.client import Client
from temporalio.service import RPCError

from surefoot.records.wire import WAKE_SIGNAL

_SIGNALS_AT_ONCE = 16
_SECONDS_FOR_EACH = 5


async def wake(client: Client, run_ids: Iterable[str]) -> None:
    """A run that this misses finds out later, since it also looks by itself."""
    left = iter(run_ids)

    async def send() -> None:
        for id in left:
            with suppress(RPCError, TimeoutError):
                async with asyncio.timeout(_SECONDS_FOR_EACH):
                    await client.get_workflow_handle(id).signal(WAKE_SIGNAL)

    await asyncio.gather(*(send() for _ in range(_SIGNALS_AT_ONCE)))
