"""How many calls a second one key of a quota takes: uv run python -m benchmarks.quota"""

from __future__ import annotations

import asyncio
import tempfile
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from temporalio.client import Client

from surefoot.connection.embedded import DevServer, find_binary
from surefoot.controls.quotas import Reservation
from surefoot.controls.registry import Controls

_CALLS = 600
_WORKERS = 2


async def calls_a_second(client: Client, at_once: int) -> float:
    """Each call reserves and settles, as a tool's activity does. Workers share only Temporal."""
    name, ids = f"at-once-{at_once}", iter(range(_CALLS))
    logs = [Controls(client).quota(name, None) for _ in range(_WORKERS)]

    async def calls(number: int) -> None:
        log, day = logs[number % _WORKERS], timedelta(days=1)
        terms = {"name": name, "key": None, "amount": 1, "limit": _CALLS, "per": day}
        for id in map(str, ids):
            assert not await log.reserve(Reservation(id=id, ends=datetime.now(UTC) + day, **terms))
            await log.settle(id, Decimal(1))

    began = time.perf_counter()
    await asyncio.gather(*map(calls, range(at_once)))
    seconds = time.perf_counter() - began
    usage = await logs[0].usage()
    assert usage and usage.used == _CALLS
    return _CALLS / seconds


async def main() -> None:
    binary = await find_binary()
    with (
        tempfile.TemporaryDirectory() as folder,
        DevServer(binary, database=Path(folder) / "temporal.db") as server,
    ):
        client = await Client.connect(server.address)
        for at_once in 1, 10, 50:
            print(f"{await calls_a_second(client, at_once):5.0f} calls a second, {at_once} at once")


if __name__ == "__main__":
    asyncio.run(main())
