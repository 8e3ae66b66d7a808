"""What a fork knows of the child runs that the runs before it have started."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from surefoot.history.forks import STEP_BEGINS, step_of_event
from surefoot.history.projection import Projection
from surefoot.records import events as ev
from surefoot.records.base import call_text
from surefoot.records.children import Caution, ChildStep, EarlierChildren


def earlier_children(
    known: Sequence[EarlierChildren], family: Sequence[Projection], reused_before: int
) -> tuple[EarlierChildren, ...]:
    """`family` begins with the source. Failures of its steps before `reused_before` stand."""
    found = {each.plan.stem: _carrying_on(each) for each in known}
    for run in family:
        for each in _of(run, reused_before if run is family[0] else 0):
            before = found.get(each.plan.stem, each)
            wrote = each.may_have_written or before.may_have_written
            found[each.plan.stem] = each.model_copy(
                update={"at": before.at, "may_have_written": wrote}
            )
    return tuple(found.values())


def _carrying_on(step: EarlierChildren) -> EarlierChildren:
    return step.model_copy(update={"plan": step.plan.model_copy(update={"carries_on": True})})


def _of(run: Projection, reused_before: int) -> Iterator[EarlierChildren]:
    if not run.children:
        return
    began: dict[int, int] = {}
    for event in run.events:
        if isinstance(event, STEP_BEGINS):
            began.setdefault(step_of_event(event), event.seq)
    finished = {e.step: e.seq for e in run.events if isinstance(e, ev.ChildrenFinished)}
    for started in (e for e in run.events if isinstance(e, ev.ChildrenStarted)):
        step, end = run.children[started.step], finished.get(started.step)
        later = {number for number, seq in began.items() if end and seq > end}
        stands = step.number < reused_before and bool(later or run.state == "completed")
        cautions = started.plan.cautions
        if not _completed(step) and (caution := _write_among(run, later)):
            cautions = tuple(dict.fromkeys((*cautions, caution)))
        yield EarlierChildren(
            key=started.key,
            plan=started.plan.model_copy(update={"carries_on": not stands, "cautions": cautions}),
            run_id=run.run_id,
            step=step.number,
            name=step.name,
            at=step.started_at,
            may_have_written=_may_have_written(step),
        )


def _write_among(run: Projection, steps: set[int]) -> Caution | None:
    """What the run did after a child failed may have been its answer, such as another payment."""
    made = {
        write.step: call_text(write.tool, write.args)
        for write in run.writes
        if write.state not in ("undone", "not_happened")
    }
    made |= {n: f"A child run of {s.name}" for n, s in run.children.items() if _may_have_written(s)}
    if (step := min(made.keys() & steps, default=None)) is None:
        return None
    text = (
        f"{made[step]} (step {step} of run {run.run_id}) came after the failure of the child run "
        "that is now tried again, and may have made up for it."
    )
    return Caution(run_id=run.run_id, step=step, text=text)


def _completed(step: ChildStep) -> bool:
    return step.tally.statuses.get("completed") == step.count


def _may_have_written(step: ChildStep) -> bool:
    """One that did not complete may have been retried since."""
    return bool(step.tally.write_states) or not _completed(step)
