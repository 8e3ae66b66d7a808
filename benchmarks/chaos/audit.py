"""The promises, checked for one order against the ledger and Temporal's raw history."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any, NamedTuple

from temporalio.api.enums.v1 import WorkflowTaskFailedCause

from benchmarks.chaos.stage import Stage
from surefoot import Run

# Temporal has a task done again when a signal comes in just as it would close the run.
_REDONE = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND


class Sent(NamedTuple):
    """A decision that Temporal accepted."""

    request_id: str
    decision_id: str
    approved: bool | None


async def audit(
    stage: Stage, run: Run[Any], order: int, sent: list[Sent], counts: Counter[str]
) -> list[str]:
    trajectory = await run.trajectory()
    history = (await stage.client.temporal.get_workflow_handle(run.id).fetch_history()).events
    paid, approved, reserved, released, recorded = (
        stage.ledger.find(what, order)
        for what in ("paid", "approved", "reserved", "released", "recorded")
    )
    first: dict[str, dict[str, Any]] = {}
    for event in history:
        for payload in event.workflow_execution_signaled_event_attributes.input.payloads:
            decision = json.loads(payload.data)
            first.setdefault(decision["id"], decision)
    fates = {each.decision_id for each in trajectory.decisions}
    standing = {d.decision_id for d in trajectory.decisions if d.type == "approval_decided"}
    failures = [
        event.workflow_task_failed_event_attributes.cause
        for event in history
        if event.HasField("workflow_task_failed_event_attributes")
    ]
    states = {write.tool: write.state for write in trajectory.writes}
    broken = {
        "an irreversible effect happened twice": len(paid) > 1,
        "a write or its undo happened twice": len(reserved) > 1 or len(released) > 1,
        "an idempotent call changed its key": len({entry.key for entry in recorded}) > 1,
        "an irreversible effect had no approval": paid
        and not (
            any(entry.at < paid[0].at for entry in approved)
            and any(decision.get("approved") for decision in first.values())
        ),
        "a decision was lost": any(each.decision_id not in fates for each in sent),
        "a later decision beat the first": standing != {d["decision_id"] for d in first.values()},
        "the run is stuck": trajectory.finished_at is None,
        "a workflow task failed": any(cause != _REDONE for cause in failures),
        "the run says it completed, and was not paid": trajectory.state == "completed" and not paid,
        "a payment is not in the run's writes": paid
        and not {states.get("charge"), states.get("wire")} & {"stands", "unknown"},
        "an unpaid order was neither released nor reported": reserved
        and trajectory.state != "completed"
        and not released
        and states.get("reserve") not in ("undo_failed", "unknown"),
    }
    counts[f"runs {trajectory.state} ({trajectory.stop_reason or 'paid'})"] += 1
    counts["irreversible effects"] += len(paid)
    counts["undos"] += len(released)
    counts["undos reported as unsure"] += states.get("reserve") == "undo_failed"
    counts["idempotent calls repeated"] += max(0, len(recorded) - 1)
    counts["decisions sent"] += len(sent)
    counts["... ignored as second or conflicting"] += len(fates - standing)
    if trajectory.finished_at:
        events = [event.type async for event in run.events(live=False)]
        counts["calls in doubt"] += events.count("tool_in_doubt")
    counts["tasks redone for a late signal"] += failures.count(_REDONE)
    return [f"order {order}: {fault}" for fault, found in broken.items() if found]
