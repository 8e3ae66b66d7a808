"""Whether a run can be retried, and with what input. A client and a parent run both ask."""

from __future__ import annotations

from temporalio.client import Client as TemporalClient

from surefoot.errors import RunNotFound, UsageError
from surefoot.history import memos
from surefoot.history.forks import first_new_step, fork_of, has_begun, how_to_end
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.records.forks import fork_id
from surefoot.records.limits import Limits
from surefoot.records.results import Write
from surefoot.records.wire import Start


def retry_among(forks: list[Projection], id: str) -> Projection | None:
    return next((f for f in forks if f.start.fork and f.start.fork.retry_of == id), None)


async def plan_retry(
    temporal: TemporalClient, run: Projection, number: int, limits: Limits | None
) -> tuple[str, Start, Projection]:
    """The id and the input of the retry, as the fork of this number, and the run that it reuses."""
    source, at = await _source(temporal, run)
    fork, start = fork_of(run, first_new_step(source, at, retry=True), number, limits=limits)
    fork = fork.model_copy(update={"source": source.run_id, "retry_of": run.run_id})
    follows = None if has_begun(source) else source.start.follows
    start = start.model_copy(update={"fork": fork, "follows": follows})
    return fork_id(fork.origin, number), start, source


async def check_retriable(temporal: TemporalClient, run: Projection) -> None:
    id = run.run_id
    if not run.ending:
        raise UsageError(f"Run {id} is still open, so it cannot be retried. {how_to_end(run)}")
    if run.ending.status == "completed":
        its_children = f" To find child runs to retry, use `surefoot runs --parent {id}`."
        raise UsageError(
            f"Run {id} completed, so there is nothing to retry. To take a step anew, fork it."
            + (its_children if run.children else "")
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
