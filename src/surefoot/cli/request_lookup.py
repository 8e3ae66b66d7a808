"""Finding a request: the one that a typed id means, or the one that an approval led to."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import Any

from surefoot.cli.render.terminal import brief
from surefoot.client.client import Client
from surefoot.client.run import Run
from surefoot.errors import DecisionError, RunNotFound, Unavailable, UsageError
from surefoot.records.events import ApprovalDecided, ApprovalRequested, ToolFinished, ToolInDoubt
from surefoot.records.requests import Request
from surefoot.records.trajectory import Trajectory

_PREFIX = "req-"
_RECENT_RUNS = 50
# The list of runs lags behind the runs themselves.
_PAUSES = (0, 0.3, 1.2)
_NEW_REQUEST_SECONDS = 1


async def find_request(client: Client, id: str) -> Request:
    """The request as it is now. `id` is its own, or that of a run with no other."""
    id = id.strip()
    try:
        return _only_request(await client.get(id).trajectory())
    except RunNotFound:
        if not id.startswith(_PREFIX):
            raise RunNotFound(
                f"There is no request or run {id!r}. `surefoot inbox` lists the open requests."
            ) from None
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        listed = [request.run_id for request in await client.pending() if request.id == id]
        recent = listed or [run.id for run in await client.runs(limit=_RECENT_RUNS)]
        if request := await _search_runs(client, recent, id):
            return request
    raise UsageError(
        f"There is no open request {id} on the task queue {client.task_queue!r}. "
        "`surefoot inbox` lists them. A run on another queue is found by the run's id."
    )


async def find_new_request(run: Run[Any], decided: ApprovalDecided) -> Request | None:
    """The request that asks again about an approved call, as after a deploy changed its arguments.

    The history does not tell a slow call from one that is about to be turned back, so the wait
    is short.
    """
    if decided.outcome != "approved":
        return None
    step, events = decided.request.step, run.events(after=decided.seq, live=False)
    with suppress(TimeoutError, Unavailable):
        async with asyncio.timeout(_NEW_REQUEST_SECONDS), aclosing(events):
            async for event in events:
                if isinstance(event, ApprovalRequested) and event.request.step == step:
                    return event.request if event.request.kind == "approval" else None
                if isinstance(event, ToolFinished | ToolInDoubt) and event.step == step:
                    break
    return None


def _only_request(run: Trajectory) -> Request:
    if len(run.pending) == 1:
        return run.pending[0]
    if run.pending:
        listed = "".join(f"\n  {each.id}  {brief(each.title)}" for each in run.pending)
        raise UsageError(f"Run {run.run_id} has several open requests. Name one:{listed}")
    settled = [each.standing for each in run.decisions if isinstance(each, ApprovalDecided)]
    state = f"Run {run.run_id} has no open request (its state is {run.state})."
    raise DecisionError(" ".join([state, *settled[-1:]]))


async def _search_runs(client: Client, run_ids: Sequence[str], id: str) -> Request | None:
    for run_id in run_ids:
        run = await client.get(run_id).trajectory()
        for request in run.pending:
            if request.id == id:
                return request
        for decision in run.decisions:
            if isinstance(decision, ApprovalDecided) and decision.request.id == id:
                raise DecisionError(decision.standing)
    return None
