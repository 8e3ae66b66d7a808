"""Retrying every run that matches a filter. It keeps no state, so it is safe to repeat."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from surefoot.client.client import Client
from surefoot.client.retry import Retry, retry
from surefoot.errors import RunNotFound, UsageError
from surefoot.history import memos
from surefoot.records.limits import Limits
from surefoot.records.results import RunSummary

DELIBERATE = ("cancelled", "terminated", "rejected")
"""The stop reasons that are a person's decision. They match only when they are named."""

_AT_ONCE = 8


async def matching(client: Client, **filters: Any) -> tuple[list[RunSummary], list[RunSummary]]:
    """The runs to retry, oldest first, and those left out since a person ended them.

    Child runs match only by name, because their parent may have made up for their failure.
    """
    found = await client.runs(state=("failed", "stopped", "cancelled"), limit=None, **filters)
    chosen: list[RunSummary] = []
    left_out: list[RunSummary] = []
    for run in reversed(found):
        if run.parent and not filters.get("name"):
            continue
        is_left_out = run.stop_reason in DELIBERATE and not filters.get("reason")
        (left_out if is_left_out else chosen).append(run)
    return chosen, [run for run in left_out if not run.superseded_by]


async def retry_all(
    client: Client,
    runs: Sequence[RunSummary],
    limits: Limits | None,
    done: Callable[[RunSummary, Retry | str], None],
    *,
    dry_run: bool,
) -> None:
    """`done` gets each run with its retry, or with why it was refused."""
    since = min((run.started_at for run in runs if not run.superseded_by), default=None)
    followers = (
        await memos.followers(client.session.temporal, client.task_queue, since) if since else None
    )
    waiting = iter(runs)

    async def one(run: RunSummary) -> Retry | str:
        if run.superseded_by:
            return Retry(run.superseded_by, is_new=False)
        try:
            return await retry(client, run.id, limits, dry_run=dry_run, followers=followers)
        except (UsageError, RunNotFound) as error:
            return str(error)

    async def work() -> None:
        for run in waiting:
            done(run, await one(run))

    tasks = [asyncio.create_task(work()) for _ in range(_AT_ONCE)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
