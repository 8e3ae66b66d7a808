"""Cancelling, pausing, resuming and retrying runs, and sending them messages."""

from __future__ import annotations

import asyncio
import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from surefoot.client.bulk_retry import DELIBERATE
from surefoot.client.client import Client
from surefoot.client.pauses import intervention
from surefoot.client.retry import retry
from surefoot.console.bodies import PostedOperation
from surefoot.console.entries import Entry
from surefoot.console.queries import Query
from surefoot.console.queues import Located, Queues
from surefoot.errors import SurefootError, UsageError
from surefoot.history import memos
from surefoot.records.base import Record, one_line
from surefoot.records.controls import Action, Operation
from surefoot.records.wire import MEMO_KEY

_AT_ONCE = 25
_MOST_IDS_KEPT = 10


class Preview(Record):
    run_ids: tuple[str, ...]
    """Those that the action would apply to."""
    left_out: dict[str, int]
    """How many others match, by why they are left out."""


class Done(Record):
    run_id: str
    error: str | None = None
    retry: str | None = None


def preview(
    action: Action,
    query: Query,
    matching: Sequence[Entry],
    paused: Collection[str | None],
    retried: Collection[str | None],
) -> Preview:
    def why_not(entry: Entry) -> str | None:
        run = entry.summary
        if action != "retry":
            if run.finished_at:
                return "ended"
            if action == "pause" and run.id in paused:
                return "paused"
            return "not_paused" if action == "resume" and run.id not in paused else None
        if not run.finished_at or run.state == "completed":
            return "completed" if run.finished_at else "open"
        if run.id in retried:
            return "retried"
        # As in `surefoot retry`, these and child runs match only when they are asked for.
        if run.stop_reason in DELIBERATE and run.stop_reason not in (*query.states, *query.words):
            return "deliberate"
        return "child" if run.parent and not (query.name or query.parent) else None

    reasons = {entry.listed.id: why_not(entry) for entry in reversed(matching)}
    return Preview(
        run_ids=tuple(id for id, why in reasons.items() if not why),
        left_out=Counter(filter(None, reasons.values())),
    )


async def operate(queues: Queues, posted: PostedOperation, by: str) -> list[Done]:
    """Nothing is done before it is on record. One run's refusal holds up no other."""
    who, ids = intervention(by, posted.reason), list(dict.fromkeys(posted.run_ids))
    operation = Operation(
        id=secrets.token_hex(8),
        action=posted.action,
        run_ids=(),
        text=one_line(posted.text, 300),
        **dict(who),
    )
    done: dict[str, Done] = {}
    by_queue: dict[Client, list[Located]] = defaultdict(list)

    async def locate(id: str) -> None:
        try:
            found = _checked(await queues.locate(id), posted.action)
            by_queue[found.client].append(found)
        except SurefootError as error:
            done[id] = Done(run_id=id, error=str(error))

    await asyncio.gather(*map(locate, ids))
    for client, runs in by_queue.items():
        try:
            outcomes = await _on_queue(client, runs, operation, posted.text)
        except SurefootError as error:
            outcomes = [Done(run_id=each.run.id, error=str(error)) for each in runs]
        done |= {each.run_id: each for each in outcomes}
    return [done[id] for id in ids]


def _checked(found: Located, action: Action) -> Located:
    if MEMO_KEY not in found.described.raw_info.memo.fields:
        raise UsageError(f"Workflow {found.run.id} is not a Surefoot run.")
    if found.described.close_time and action in ("cancel", "pause", "send"):
        raise UsageError(f"Run {found.run.id} has already ended.")
    return found


async def _on_queue(
    client: Client, runs: Sequence[Located], operation: Operation, text: str
) -> list[Done]:
    record = client.session.controls.operations(client.task_queue)
    slots = asyncio.Semaphore(_AT_ONCE)
    ends = [each.described.close_time for each in runs if each.described.close_time]
    followers = None
    if operation.action == "retry" and ends:
        followers = await memos.followers(client.session.temporal, client.task_queue, min(ends))
    first = tuple(each.run.id for each in runs[:_MOST_IDS_KEPT])
    await record.add(operation.model_copy(update={"run_ids": first, "count": len(runs)}))

    async def one(found: Located) -> Done:
        id = found.run.id
        own = operation.model_copy(update={"run_ids": (id,)})
        async with slots:
            try:
                await record.add_to_run(id, own)
                return Done(run_id=id, retry=await _act(found, own, text, followers))
            except SurefootError as error:
                with suppress(SurefootError):
                    await record.add_to_run(id, own.model_copy(update={"error": str(error)}))
                return Done(run_id=id, error=str(error))

    return await asyncio.gather(*map(one, runs))


async def _act(
    found: Located, operation: Operation, text: str, followers: memos.Followers | None
) -> str | None:
    """Returns the id of the retry, if that is the action."""
    run, who = found.run, {"by": operation.by, "reason": operation.reason}
    match operation.action:
        case "cancel":
            await run.cancel()
        case "pause":
            await run.pause(**who)
        case "resume":
            if not await run.resume(**who):
                raise UsageError(f"Run {run.id} has no pause of its own. A wider one may hold it.")
        case "send":
            await run.send(text)
        case "retry":
            return (await retry(found.client, run.id, followers=followers)).id
    return None
