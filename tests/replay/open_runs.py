"""The app of the runs that a release left open, and the script that stores them.

Each archive in `homes/` is a Surefoot home: Temporal's database and the payload store, encrypted,
and each run's trajectory as that release read it. To store another, run
`uv run python -m tests.replay.open_runs NAME`.
"""

import asyncio
import base64
import os
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import asynccontextmanager, closing
from datetime import timedelta
from pathlib import Path

from temporalio.client import Client as TemporalClient

from surefoot import Approval, Context, GaveUp, flow, tool
from surefoot.connection.embedded import DevServer, find_binary
from surefoot.temporal import client_for
from tests.support import Ledger, request

HOMES = Path(__file__).parent / "homes"
KEY = base64.b64encode(b"a key for the stored test runs..").decode()
QUEUE = "stored"

ledger = Ledger()
recording = False
wording = "Ship it?"


@tool(effect="read")
def statement() -> str:
    return "line\n" * 27_000


@tool(effect="irreversible")
def pay(accounts: set[str], memo: str) -> str:
    ledger.add("pay", sorted(accounts), len(memo))
    return "paid"


@tool(effect="irreversible", approval=Approval(when=lambda: False), timeout=timedelta(seconds=2))
def wire(cents: int) -> str:
    ledger.add("wire", cents)
    raise ConnectionError


async def release(seat: int) -> None:
    ledger.add("release", seat)
    if recording:
        await asyncio.Event().wait()


@tool(effect="write", undo=lambda room: ledger.add("cancel", room))
def book(room: int) -> None: ...


@tool(effect="idempotent", undo=release, timeout=timedelta(seconds=10))
def hold(seat: int) -> None: ...


@flow
async def approval(ctx: Context) -> str:
    memo = await ctx.call(statement)
    return await ctx.call(pay, accounts={"al", "bo", "cy", "di", "ed"}, memo=memo)


@flow
async def question(ctx: Context) -> bool:
    return await ctx.request(wording)


@flow
async def doubt(ctx: Context) -> str:
    return await ctx.call(wire, cents=5)


@flow
async def undo(ctx: Context) -> None:
    async with ctx.undoing():
        await ctx.call(book, room=1)
        await ctx.call(hold, seat=2)
        raise GaveUp("Sold out.")


FLOWS = (approval, question, doubt, undo)


@asynccontextmanager
async def opened(home):
    """A client of the runs in this home. The environment must name the home and `KEY`."""
    with DevServer(await find_binary(), database=home / "temporal.db") as server:
        yield client_for(await TemporalClient.connect(server.address, identity="test"), QUEUE)


async def record(home):
    from surefoot.definitions.app import App
    from surefoot.workers.worker import serving

    async with opened(home) as client:
        worker = serving(client.temporal, App(FLOWS), QUEUE, identity="test", build_id="release")
        await worker.__aenter__()  # It is never drained: the undo must stay in flight.
        runs = [await client.start(each, id=each.name) for each in FLOWS]
        await asyncio.gather(*map(request, runs[:3]), ledger.has(("release", 2)))
        for run in runs:
            (home / f"{run.id}.json").write_text((await run.trajectory()).model_dump_json())
    with closing(sqlite3.connect(home / "temporal.db")) as database:
        database.execute("VACUUM")
    HOMES.mkdir(exist_ok=True)
    with tarfile.open(HOMES / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
        for name in ("temporal.db", "payloads", *(f"{run.id}.json" for run in runs)):
            archive.add(home / name, name)
    os._exit(0)


if __name__ == "__main__":
    recording, folder = True, Path(tempfile.mkdtemp())
    os.environ.update(
        SUREFOOT_HOME=str(folder), SUREFOOT_ENCRYPTION_KEY=KEY, LEDGER=str(folder / "ledger")
    )
    asyncio.run(record(folder))
