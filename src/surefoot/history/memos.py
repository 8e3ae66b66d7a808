"""What runs' memos say of other runs. An ended run cannot be changed, so later ones name it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from temporalio.client import Client, WorkflowExecution
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from surefoot.errors import Unavailable
from surefoot.history.decoder import decode
from surefoot.records.forks import fork_id, next_fork_id
from surefoot.records.payloads import unpack
from surefoot.records.queries import quoted, timestamp
from surefoot.records.wire import MEMO_KEY, Memo

_IDS_PER_QUERY = 100


class Followers(NamedTuple):
    since: datetime
    by_run: dict[str, str]
    """A run that follows it, of those that have started since then."""


async def memo_of(client: Client, execution: WorkflowExecution) -> Memo | None:
    """`None` for a workflow that is not a run."""
    fields = execution.raw_info.memo.fields
    if MEMO_KEY not in fields:
        return None
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=execution.id)
    return unpack(Memo, (await decode(client, [fields[MEMO_KEY]], context))[0])


async def retry_of(client: Client, id: str) -> str | None:
    """The id of the run's retry. Unlike a list of runs, this does not lag."""

    async def describe(ids: list[str]) -> dict[str, Memo | None]:
        memos = {}
        for each in ids:
            try:
                memos[each] = await memo_of(
                    client, await client.get_workflow_handle(each).describe()
                )
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise Unavailable(
                        f"Temporal did not answer about run {id}: {error.message}"
                    ) from None
        return memos

    return (await _retries([id], describe)).get(id)


async def retries_of(client: Client, ids: Collection[str]) -> dict[str, str]:
    """By run: the id of its retry, if it has one."""

    async def query(ids: list[str]) -> dict[str, Memo | None]:
        memos: dict[str, Memo | None] = {}
        for at in range(0, len(ids), _IDS_PER_QUERY):
            names = ", ".join(map(quoted, ids[at : at + _IDS_PER_QUERY]))
            memos |= {id: memo async for id, memo in listed(client, f"WorkflowId IN ({names})")}
        return memos

    return await _retries(ids, query)


async def followers(client: Client, task_queue: str, since: datetime) -> Followers:
    query = f"TaskQueue = {quoted(task_queue)} AND StartTime >= {timestamp(since)}"
    found = {memo.follows: id async for id, memo in listed(client, query) if memo and memo.follows}
    return Followers(since, found)


async def _retries(
    ids: Collection[str], look_up: Callable[[list[str]], Awaitable[dict[str, Memo | None]]]
) -> dict[str, str]:
    """A retry is one of the forks that come after its run, and those are numbered without gaps."""
    wanted, found, seen = set(ids), dict[str, str](), set[str]()
    candidates = {each for id in ids for each in (fork_id(id, 1), next_fork_id(id)) if each}
    while candidates and len(found) < len(wanted):
        seen |= candidates
        memos = await look_up(sorted(candidates))
        for id, memo in memos.items():
            if memo and memo.retry_of and memo.retry_of in wanted:
                found[memo.retry_of] = id
        candidates = {each for id in memos if (each := next_fork_id(id))} - seen
    return found


async def listed(client: Client, query: str) -> AsyncIterator[tuple[str, Memo | None]]:
    try:
        async for execution in client.list_workflows(query):
            memo = None
            # A run that cannot be read, such as one under a lost key, must not hide the others.
            with suppress(Exception):
                memo = await memo_of(client, execution)
            yield execution.id, memo
    except RPCError as error:
        raise Unavailable(f"Temporal did not list the runs: {error.message}") from None
