"""One AG-UI run: the thread so far, then its open run until that ends or needs this person."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from ag_ui import core as ag

from surefoot.agui.errors import Refused
from surefoot.agui.threads import Thread
from surefoot.agui.turns import Turn, Viewer
from surefoot.client.run import Run
from surefoot.records import events as ev

_KEEP_ALIVE_SECONDS = 15.0
# The requests of parallel calls come one by one, and are best put to a person together.
_GATHER_SECONDS = 0.3


async def stream(
    given: ag.RunAgentInput, thread: Thread, viewer: Viewer, decided: set[str]
) -> AsyncGenerator[ag.BaseEvent | None, None]:
    """`None` marks a long silence. `decided` are the requests whose decisions are on their way."""
    turn = None
    for number, run in thread.runs.items():
        turn = Turn(number, run, viewer, turn.messages if turn else ())
    yield ag.MessagesSnapshotEvent(messages=turn.messages if turn else [])
    if not turn:
        yield _finished(given, ag.RunFinishedSuccessOutcome())
        return
    yield ag.StateSnapshotEvent(snapshot=turn.state)
    if not (turn.ending or turn.interrupts(decided)):
        async with aclosing(_follow(thread, turn, decided)) as events:
            async for event in events:
                yield event
        for event in turn.snapshot():
            yield event
    yield _last_event(given, turn, decided)


async def _follow(
    thread: Thread, turn: Turn, decided: set[str]
) -> AsyncGenerator[ag.BaseEvent | None, None]:
    clock = asyncio.get_running_loop().time
    queue: asyncio.Queue[ev.Event | Exception] = asyncio.Queue()
    # A task of its own can clean up after a disconnect, which cancels each await in this one.
    reading = asyncio.create_task(_read(thread.client.get(turn.run_id), turn.seq, queue))
    interrupt_at = None
    try:
        while not turn.ending:
            try:
                async with asyncio.timeout_at(interrupt_at or clock() + _KEEP_ALIVE_SECONDS):
                    event = await queue.get()
            except TimeoutError:
                yield None
            else:
                if isinstance(event, Exception):
                    raise event
                for each in _take(turn, event, decided):
                    yield each
            if not turn.interrupts(decided):
                interrupt_at = None
            elif not interrupt_at:
                interrupt_at = clock() + _GATHER_SECONDS
            elif clock() >= interrupt_at:
                return
    finally:
        reading.cancel()


async def _read(run: Run[object], after: int, queue: asyncio.Queue[ev.Event | Exception]) -> None:
    try:
        async with aclosing(run.events(after)) as events:
            async for event in events:
                queue.put_nowait(event)
    except Exception as error:
        queue.put_nowait(error)


def _take(turn: Turn, event: ev.Event, decided: set[str]) -> Iterator[ag.BaseEvent]:
    match event:
        case ev.ApprovalDecided(request=request) | ev.DecisionCounted(request=request):
            decided.discard(request.id)
        case ev.DecisionIgnored(request_id=id) if id in decided:
            raise Refused("invalid_resume", event.reason)
    yield from turn.take(event)


def _last_event(given: ag.RunAgentInput, turn: Turn, decided: set[str]) -> ag.BaseEvent:
    match turn.ending:
        case None:
            outcome = ag.RunFinishedInterruptOutcome(interrupts=turn.interrupts(decided))
            return _finished(given, outcome)
        case ev.RunFinished(status="completed", output=output):
            return _finished(given, ag.RunFinishedSuccessOutcome(), output)
        case ev.RunFinished(status="cancelled"):
            return _finished(given, ag.RunFinishedCancelledOutcome())
        case ending:
            # The report is for whoever runs the agent: it may quote errors and hidden calls.
            message = f"The agent could not finish. The run's id is {turn.run_id}."
            return ag.RunErrorEvent(code=ending.stop_reason or ending.status, message=message)


def _finished(
    given: ag.RunAgentInput, outcome: ag.RunFinishedOutcome, result: object = None
) -> ag.RunFinishedEvent:
    return ag.RunFinishedEvent(
        thread_id=given.thread_id, run_id=given.run_id, outcome=outcome, result=result
    )
