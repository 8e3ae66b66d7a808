"""Retrying a run: the one fork that supersedes it."""

from __future__ import annotations

from dataclasses import dataclass

from temporalio.client import Client as TemporalClient

from surefoot.client import memos
from surefoot.client.base import BaseClient
from surefoot.client.fork import fork_of
from surefoot.definitions.target import check_limits
from surefoot.errors import RunConflict, RunNotFound, UsageError
from surefoot.history.forks import check_ended, first_new_step, has_begun, how_to_end, later_forks
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.records.forks import fork_id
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
    await _check_retriable(temporal, run)
    while True:
        others, number = await later_forks(temporal, run)
        for other in others:
            if other.start.fork and other.start.fork.retry_of == id:
                return Retry(other.run_id, is_new=False)
        check_ended(others)
        await _check_not_followed(temporal, run, reader.queue, followers)
        source, at = await _source(temporal, run)
        fork, start = fork_of(run, first_new_step(source, at, retry=True), number, limits=limits)
        fork = fork.model_copy(update={"source": source.run_id, "retry_of": id})
        follows = None if has_begun(source) else source.start.follows
        start = start.model_copy(update={"fork": fork, "follows": follows})
        new_id = fork_id(fork.origin, number)
        try:
            if not dry_run:
                await client.submit(run.name, start, new_id, reader.queue)
        except RunConflict:
            continue  # Another fork took the number first.
        unsettled = (w for w in source.writes if w.state in ("unknown", "undone", "undo_failed"))
        return Retry(new_id, is_new=True, unsettled=tuple(unsettled))


async def _check_retriable(temporal: TemporalClient, run: Projection) -> None:
    id = run.run_id
    if not run.ending:
        raise UsageError(f"Run {id} is still open, so it cannot be retried. {how_to_end(run)}")
    if run.ending.status == "completed":
        raise UsageError(
            f"Run {id} completed, so there is nothing to retry. To take a step anew, fork it."
        )
    if run.start.carry:
        raise UsageError(
            f"Run {id} cannot be retried: Temporal no longer keeps its first steps. "
            "Its report lists its writes, so finish the rest by hand."
        )
    if not has_begun(run):
        description = await temporal.get_workflow_handle(id).describe()
        if not await memos.memo_of(temporal, description):
            raise UsageError(f"Workflow {id} is not a Surefoot run. `surefoot runs` lists those.")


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


async def _source(temporal: TemporalClient, run: Projection) -> tuple[Projection, int | None]:
    """The run whose steps to reuse, and the first step not to."""
    at = None
    while (fork := run.start.fork) and _fell_short(run):
        try:
            earlier = await HistoryReader(temporal, fork.source).read()
        except RunNotFound:
            if has_begun(run):
                break
            raise UsageError(
                f"Run {run.run_id} cannot be retried: it never began, and Temporal no longer keeps "
                f"its source {fork.source}. Check that run's writes, and finish the rest by hand."
            ) from None
        run, at = earlier, fork.at
    return run, at


def _fell_short(fork: Projection) -> bool:
    """Whether it ended before it had caught up with its source, as under a bad deploy."""
    if not has_begun(fork):
        return True
    if any(not (write.reused or _notifies(fork, write)) for write in fork.writes):
        return False
    steps = (fork.models | fork.tools).values()
    reused = {step.reused for step in steps}
    lost = [a for a in fork.answers.values() if a.write and not a.doubt and a.step not in reused]
    took_new_steps = any(not step.reused for step in steps) or any(
        event.type == "approval_decided" and not event.reused for event in fork.events
    )
    return bool(lost) or not took_new_steps


def _notifies(run: Projection, write: Write) -> bool:
    """Whether it is the call of an `on_request` tool, which is no progress."""
    asked = write.args.get("request")
    return isinstance(asked, dict) and any(
        event.type == "approval_requested" and event.request.id == asked.get("id")
        for event in run.events
    )
