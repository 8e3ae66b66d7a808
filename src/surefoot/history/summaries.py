"""A run's trajectory, and the ending of one that left none, from its `Projection`."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from surefoot.records import events as ev
from surefoot.records import wire
from surefoot.records.base import FORMAT, call_text
from surefoot.records.children import Tally
from surefoot.records.limits import layered_as_known
from surefoot.records.report import write_report
from surefoot.records.results import Status
from surefoot.records.trajectory import Trajectory

if TYPE_CHECKING:
    from surefoot.history.projection import Projection

_DECISIONS = (ev.ApprovalDecided, ev.DecisionCounted, ev.DecisionIgnored)
_NOTES = (
    ev.PlanMade,
    ev.PlanProgress,
    ev.Note,
    ev.StatusSet,
    ev.MessageReceived,
    ev.HandedOff,
    ev.EventReceived,
    ev.EventIgnored,
    ev.WaitForFinished,
    ev.ChildrenStarted,
    ev.ChildrenEnded,
    ev.ApprovalEscalated,
    ev.OnFinishCalled,
)


def trajectory_of(run: Projection) -> Trajectory:
    ending, root = run.ending, run.run_setup.manifest.targets.get(run.name)
    steps = run.models | run.tools
    return Trajectory(
        run_id=run.run_id,
        name=run.name,
        task=run.start.task,
        images=run.start.images,
        files=run.start.files,
        caller=run.start.caller or run.run_setup.caller,
        follows=run.start.follows,
        forked_from=run.start.fork.source if run.start.fork else None,
        forked_at=run.start.fork.at if run.start.fork else None,
        retry_of=run.start.fork.retry_of if run.start.fork else None,
        parent=run.start.parent,
        trusted_in_task=run.start.trusted,
        history=(*run.run_setup.transcript, *run.start.history),
        limits=layered_as_known(root.strategy_limits, root.limits, run.start.limits)
        if root
        else None,
        targets=tuple(run.run_setup.manifest.targets.values()),
        state=run.state,
        stop_reason=ending.stop_reason if ending else None,
        report=ending.report if ending else "",
        why=ending.why if ending else "",
        stalled=None if ending else run.stalled,
        output=ending.output if ending else None,
        agent=ending.agent if ending else None,
        usage=ending.usage if ending else run.usage,
        started_at=run.events[0].at if run.events else datetime.now(UTC),
        finished_at=run.events[-1].at if ending else None,
        setups=tuple(run.setups),
        steps=tuple(steps[number] for number in sorted(steps)),
        missing_steps=run.start.carry.steps if run.start.carry else 0,
        writes=run.writes,
        children=tuple(run.children.values()),
        pending=tuple(run.pending.values()),
        waits=tuple(run.waits.values()),
        decisions=tuple(event for event in run.events if isinstance(event, _DECISIONS)),
        notes=tuple(event for event in run.events if isinstance(event, _NOTES)),
    )


def abrupt_ending(run: Projection, how: str) -> wire.Ending:
    """The ending of a run that got no chance to write its own."""
    status: Status = "cancelled" if how == "cancelled" else "failed"
    unknown = {"state": "unknown", "note": "the run ended during the call"}
    writes = [w.model_copy(update=unknown) if w.state == "running" else w for w in run.writes]
    unsure = {"state": "undo_failed", "note": "its undo began, and may have taken effect"}
    writes = [
        w.model_copy(update=unsure) if w.state == "stands" and w.step in run.undos_begun else w
        for w in writes
    ]
    done = [step for step in run.tools.values() if step.finished_at]
    why = f"Temporal has it as {how}, and it left no report of its own."
    children = (
        sum((step.tally for step in run.children.values()), Tally()) if run.children else None
    )
    stuck_at = [call_text(s.tool, s.args) for s in run.tools.values() if not s.finished_at]
    stuck_at += [
        f"step {step.number}, whose child runs are not all counted below. Those still open were "
        f"cancelled. `surefoot runs --parent {run.run_id}` lists them."
        for step in run.children.values()
        if not step.finished_at
    ]
    report = write_report(
        run_id=run.run_id,
        name=run.name,
        status=status,
        stop_reason=how,
        why=why,
        usage=run.usage,
        calls_done=len(done),
        latest=[f"{call_text(step.tool, step.args)}: {step.status}" for step in done[-5:]],
        stuck_at=stuck_at,
        writes=writes,
        children=children,
    )
    return wire.Ending(
        surefoot=FORMAT,
        status=status,
        stop_reason=how,
        report=report,
        why=why,
        usage=run.usage,
        writes=tuple(writes),
        agent=run.handoffs[-1] if run.handoffs else None,
        children=children,
    )
