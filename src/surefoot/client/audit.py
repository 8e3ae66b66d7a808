"""The audit trail of a task queue, read a few runs at a time."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator

from temporalio.client import Client
from temporalio.service import RPCError

from surefoot.client.filters import RunFilter
from surefoot.errors import RunNotFound, Unavailable
from surefoot.history.audit import read_audit
from surefoot.records.audit import AuditRow
from surefoot.records.base import count
from surefoot.records.queries import quoted, timestamp
from surefoot.records.wire import MEMO_KEY

logger = logging.getLogger("surefoot")

_HISTORIES_AT_ONCE = 16


async def trail(
    client: Client, task_queue: str, wanted: RunFilter
) -> AsyncGenerator[AuditRow, None]:
    """A run that cannot be read holds up no other, and makes this raise at the end."""
    unreadable: list[str] = []

    async def read(id: str) -> list[AuditRow]:
        try:
            return await read_audit(client, id)
        except RunNotFound:
            pass  # Its retention ended after it was listed.
        except Exception as error:
            logger.warning("Run %s is left out. %s", id, error)
            unreadable.append(f"{id}: {error}")
        return []

    async for ids in _batches(client, _query(task_queue, wanted)):
        for rows in await asyncio.gather(*map(read, ids)):
            for row in rows:
                if _matches(row, wanted):
                    yield row
    if unreadable:
        raise Unavailable(
            f"The audit trail is incomplete: {count(len(unreadable), 'run')} could not be read. "
            f"The first is {unreadable[0]}"
        )


def _query(task_queue: str, wanted: RunFilter) -> str:
    """For the executions that were open at any time in the period."""
    parts = [f"TaskQueue = {quoted(task_queue)}"]
    if wanted.name:
        parts.append(f"WorkflowType = {quoted(wanted.name)}")
    if wanted.since:
        parts.append(f"(CloseTime >= {timestamp(wanted.since)} OR ExecutionStatus = 'Running')")
    if wanted.until:
        parts.append(f"StartTime < {timestamp(wanted.until)}")
    return " AND ".join(parts)


async def _batches(client: Client, query: str) -> AsyncIterator[list[str]]:
    """Each run's id once, though it has several executions if it was reset or continued as new."""
    seen, batch = set[str](), list[str]()
    try:
        async for execution in client.list_workflows(query):
            if MEMO_KEY in execution.raw_info.memo.fields and execution.id not in seen:
                seen.add(execution.id)
                batch.append(execution.id)
            if len(batch) == _HISTORIES_AT_ONCE:
                yield batch
                batch = []
    except RPCError as error:
        raise Unavailable(f"Temporal did not list the runs: {error.message}") from None
    yield batch


def _matches(row: AuditRow, wanted: RunFilter) -> bool:
    return (
        (not wanted.since or row.updated_at >= wanted.since)
        and (not wanted.until or row.updated_at < wanted.until)
        and wanted.matches_caller(row.caller)
    )
