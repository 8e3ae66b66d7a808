"""What bears on an open request from outside its run, and so changes while the run does not."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

from surefoot.console.entries import Entry
from surefoot.console.inbox import RequestLine
from surefoot.console.queues import Queues
from surefoot.records.base import Record
from surefoot.records.controls import QuotaNeed

_MOST_TWINS = 20


class QuotaLeft(Record):
    name: str
    key: str | None
    amount: str | None
    """What the call would take. Like the next two, it is a decimal number."""
    limit: str
    left: str
    fits: bool
    per_seconds: float


class Related(Record):
    twins: tuple[RequestLine, ...] = ()
    """The first of the other open requests about the very same call."""
    twin_count: int = 0
    quotas: tuple[QuotaLeft, ...] = ()


async def related(queues: Queues, waiting: Sequence[Entry], run_id: str, id: str) -> Related:
    """Empty for a request that is not in the inbox."""
    requests = [each for entry in waiting for each in entry.requests]
    this = next((r for r in requests if (r.line.run_id, r.line.id) == (run_id, id)), None)
    if not this:
        return Related()
    twins = [r.line for r in requests if this.call and r.call == this.call and r is not this]
    quotas = [await _left(queues, this.line.task_queue, need) for need in this.request.quotas]
    return Related(twins=tuple(twins[:_MOST_TWINS]), twin_count=len(twins), quotas=tuple(quotas))


async def _left(queues: Queues, task_queue: str, need: QuotaNeed) -> QuotaLeft:
    usage = await queues[task_queue].quota(need.name, need.key)
    left = max(need.limit - usage.used, Decimal()) if usage else need.limit
    return QuotaLeft(
        name=need.name,
        key=need.key,
        amount=None if need.amount is None else f"{need.amount:f}",
        limit=f"{need.limit:f}",
        left=f"{left:f}",
        fits=need.amount is not None and need.amount <= left,
        per_seconds=need.per.total_seconds(),
    )
