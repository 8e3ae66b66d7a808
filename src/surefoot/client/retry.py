"""Retrying a run: the one fork that supersedes it."""

from __future__ import annotations

from dataclasses import dataclass

from temporalio.client import Client as TemporalClient

from surefoot.client.base import BaseClient
from surefoot.definitions.target import check_limits
from surefoot.errors import RunConflict, UsageError
from surefoot.history import memos
from surefoot.history.forks import check_ended, later_forks
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.history.retries import check_retriable, plan_retry, retry_among
from surefoot.records.limits import Limits
from surefoot.records.results import Write


@dataclass(frozen=True)
class Retry:
    id: str
    is_new: bool
    unsettled: tuple[Write, ...] = ()
    """The writes that were undone or are in doubt, about which a person may be asked."""


async def retry(
    client: BaseClient,
    id: str,
    limits: Limits | None = None,
    *,
    dry_run: bool = False,
    followers: memos.Followers | None = None,
) -> Retry:
    """Start the run's retry, unless it has one. Retries can share one look-up of `followers`."""
    check_limits(limits, "a retry")
    temporal = client.session.temporal
    reader = HistoryReader(temporal, id)
    run = await reader.read()
    await check_retriable(temporal, run)
    while True:
        others, number = await later_forks(temporal, run)
        if existing := retry_among(others, id):
            return Retry(existing.run_id, is_new=False)
        check_ended(others)
        await _check_not_followed(temporal, run, reader.queue, followers)
        new_id, start, source = await plan_retry(temporal, run, number, limits)
        try:
            if not dry_run:
                await client.submit(run.name, start, new_id, reader.queue)
        except RunConflict:
            continue  # Another fork took the number first.
        unsettled = (w for w in source.writes if w.state in ("unknown", "undone", "undo_failed"))
        return Retry(new_id, is_new=True, unsettled=tuple(unsettled))


async def _check_not_followed(
    temporal: TemporalClient, run: Projection, task_queue: str, known: memos.Followers | None
) -> None:
    ids, since = [run.run_id], run.events[-1].at
    if (fork := run.start.fork) and fork.retry_of:
        # The runs that it supersedes were last checked when it started.
        ids += [fork.retry_of, fork.source, *run.run_setup.recording.family]
        since = run.events[0].at
    if not known or known.since > since:
        known = await memos.followers(temporal, task_queue, since)
    for id in ids:
        if follower := known.by_run.get(id):
            raise UsageError(
                f"Run {follower} follows run {id}, so a retry could repeat its writes. "
                f"Go on from {follower} instead."
            )
