"""What a run takes over from the run that it follows."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from temporalio.client import Client

from surefoot.errors import RunNotFound, UsageError
from surefoot.history.projection import Projection
from surefoot.history.provenance import passed_on
from surefoot.history.reader import HistoryReader
from surefoot.records.wire import Manifest, RunSetup, Start


async def inherited(client: Client, name: str, start: Start, room: int) -> RunSetup:
    """The caller, transcript, writes and sources. Raises `UsageError` or `RunNotFound`."""
    unopened: list[Projection] = []
    before = await _ended(client, start.follows or "")
    # A run that ended before it had looked up its own past has none to pass on.
    while not (before.run_setup.manifest.targets or before.run_setup.conversation) and (
        earlier := _predecessor(before)
    ):
        if any(run.run_id == before.run_id for run in unopened):
            raise UsageError(f"Run {before.run_id} follows itself. Start a new conversation.")
        unopened.insert(0, before)
        before = await _ended(client, earlier)
    caller = before.start.caller or before.run_setup.caller
    if any(each.caller not in (None, caller) for each in (start, *(r.start for r in unopened))):
        raise UsageError(f"Run {before.run_id} acted for another caller, so it cannot be followed.")
    said = [message for run in unopened if not run.start.fork for message in run.own_messages()]
    return RunSetup(
        manifest=Manifest(),
        caller=caller,
        handoffs=before.handoffs if before.name == name else (),
        transcript=(*before.closed_transcript(), *said),
        earlier_writes=(*before.run_setup.earlier_writes, *before.writes),
        conversation=await conversation_of(client, before),
        sources=await asyncio.to_thread(passed_on, [before, *unopened], room),
    )


async def conversation_of(client: Client, run: Projection) -> str:
    """Runs of 0.1.0 recorded none, so for them it is the first run that Temporal still keeps."""
    seen = set()
    with suppress(RunNotFound):
        while not run.run_setup.conversation and (earlier := _predecessor(run)):
            if earlier in seen:
                break
            seen.add(earlier)
            await (history := HistoryReader(client, earlier)).start()
            run = history.projection
    # An id may start a new run once the old one is gone. That of an execution never does.
    return run.run_setup.conversation or run.first_execution


async def _ended(client: Client, run_id: str) -> Projection:
    run = await HistoryReader(client, run_id).read()
    if not run.ending:
        raise UsageError(f"Run {run_id} is still open. Steer it with send(), or wait for it.")
    return run


def _predecessor(run: Projection) -> str | None:
    return run.start.fork.source if run.start.fork else run.start.follows
