"""Where a run can be forked, and which forks it has. The client and the worker both ask."""

from __future__ import annotations

from itertools import count

from temporalio.client import Client

from surefoot.definitions.agent import as_model
from surefoot.errors import RunNotFound, UsageError
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.history.stalls import stall_advice
from surefoot.records import events as ev
from surefoot.records import forks
from surefoot.records.base import call_text, valid_text
from surefoot.records.forks import Fork
from surefoot.records.limits import Limits
from surefoot.records.models import Model
from surefoot.records.wire import Start

STEP_BEGINS = (
    ev.ModelStarted,
    ev.ToolStarted,
    ev.ToolFinished,
    ev.ApprovalRequested,
    ev.WaitStarted,
)


def has_begun(run: Projection) -> bool:
    return run.name in run.run_setup.manifest.targets


def first_new_step(source: Projection, at: int | None, *, retry: bool = False) -> int:
    """Where a fork of this run begins: at `at`, or as late as it can. Raises `UsageError`."""
    run = f"Run {source.run_id}"
    if not source.ending:
        raise UsageError(f"{run} is still open, and a fork would race it. {how_to_end(source)}")
    if source.start.batch:
        raise UsageError(f"{run} is a batch of a map. Retry or fork run {source.start.parent}.")
    if source.start.carry:
        raise UsageError(f"{run} cannot be forked: Temporal no longer keeps its first steps.")
    if not (retry or has_begun(source)):
        raise UsageError(f"{run} never began, so there is nothing to fork. Retry it instead.")
    end = 1 + max(
        (step_of_event(e) for e in source.events if isinstance(e, STEP_BEGINS)), default=0
    )
    if at is not None and (type(at) is not int or not 1 <= at <= end):
        raise UsageError(
            f"{run} has no step {at!r}. Choose from 1 to {end}, which is after its last."
        )
    gone = [w for w in source.writes if w.state in ("undone", "undo_failed")]
    undone = min(gone, key=lambda write: write.step, default=None)
    if at and undone and at > undone.step:
        how = "was undone" if undone.state == "undone" else "may have been undone"
        raise UsageError(
            f"{run} cannot be forked at step {at}: step {undone.step}, "
            f"{call_text(undone.tool, undone.args)}, {how}, and later steps rest on it. "
            f"Fork at step {undone.step} or before."
        )
    if source.ending.stop_reason == "loop":
        # The turn that closed the loop would only close it again.
        end = max(source.models, default=end)
    return at or min(end, undone.step if undone else end)


def fork_of(
    source: Projection,
    at: int,
    number: int,
    model: str | Model | None = None,
    instructions: str | None = None,
    limits: Limits | None = None,
) -> tuple[Fork, Start]:
    before = source.start.fork or Fork(source="", at=0, origin=source.run_id, number=0)
    fork = Fork(
        source=source.run_id,
        at=at,
        origin=before.origin,
        number=number,
        model=as_model(model) or before.model,
        instructions=before.instructions if instructions is None else valid_text(instructions),
    )
    changes = {
        "fork": fork,
        "follows": None,
        "caller": source.start.caller or source.run_setup.caller,
        "limits": source.start.limits | (limits.overrides() if limits else {}),
    }
    return fork, source.start.model_copy(update=changes)


async def later_forks(client: Client, source: Projection) -> tuple[list[Projection], int]:
    """The forks of the same origin that the source does not know of, and the first free number."""
    fork = source.start.fork
    origin, found = fork.origin if fork else source.run_id, []
    for number in count(fork.number + 1 if fork else 1):
        try:
            other = await HistoryReader(client, forks.fork_id(origin, number)).read()
        except RunNotFound:
            break
        if other.start.fork and other.start.fork.origin == origin:
            found.append(other)
    return found, number


def check_ended(others: list[Projection]) -> None:
    for other in others:
        if not other.ending:
            kind = "retry" if other.start.fork and other.start.fork.retry_of else "fork"
            raise UsageError(
                f"The {kind} {other.run_id} is still open, and another could repeat its effects. "
                + how_to_end(other)
            )


def how_to_end(run: Projection) -> str:
    if run.stalled:
        return f"It is stalled, so a cancel would not end it. {stall_advice(run.run_id)}"
    return "Cancel it, or wait."


def step_of_event(
    event: ev.ModelStarted
    | ev.ModelFinished
    | ev.ToolStarted
    | ev.ToolFinished
    | ev.ApprovalRequested
    | ev.ApprovalDecided
    | ev.WaitStarted
    | ev.WaitForFinished,
) -> int:
    if isinstance(event, ev.WaitStarted):
        return event.wait.step
    asks = isinstance(event, ev.ApprovalRequested | ev.ApprovalDecided)
    return event.request.step if asks else event.step  # type: ignore[union-attr]
