"""The promises, checked for one order against the ledger and Temporal's raw history."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from temporalio.api.enums.v1 import WorkflowTaskFailedCause

from benchmarks.chaos.ledger import Entry
from benchmarks.chaos.orders import Order
from benchmarks.chaos.people import PAYMENTS, People
from benchmarks.chaos.stage import Stage

# Temporal has a task done again when a signal comes in just as it would close the run.
_REDONE = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND


async def audit(
    stage: Stage, order: Order, runs: list[str], people: People, counts: Counter[str]
) -> list[str]:
    paid = stage.ledger.find("paid", order.number)
    faults = ["it was paid twice"] * (len(paid) > 1) + ["no run began"] * (not runs)
    for id in runs:
        faults += await _audit_run(stage, order, id, people, counts)
    counts["orders paid"] += bool(paid)
    counts["runs"] += len(runs)
    counts["... that follow or fork another"] += max(0, len(runs) - 1)
    return [f"order {order.number}: {fault}" for fault in faults]


async def _audit_run(
    stage: Stage, order: Order, id: str, people: People, counts: Counter[str]
) -> list[str]:
    def entries(what: str) -> list[Entry]:
        return [entry for entry in stage.ledger.find(what, order.number) if entry.run == id]

    run = stage.client.get(id)
    trajectory = await run.trajectory()
    history = (await stage.client.temporal.get_workflow_handle(id).fetch_history()).events
    paid, reserved, released, recorded = map(entries, ("paid", "reserved", "released", "recorded"))
    failed_tasks = [
        event.workflow_task_failed_event_attributes
        for event in history
        if event.HasField("workflow_task_failed_event_attributes")
    ]
    if order.twist == "sets":
        # A later worker may happen to list the set as the first did, and so take the run up again.
        stalled = id in stage.seen_failing or any(
            "ondeterminism" in failed.failure.message for failed in failed_tasks
        )
        counts["runs over a set that stalled, as they must"] += stalled
        swapped = any(tag != stamped for tag, stamped in (trajectory.output or {}).items())
        asked = [step.args for step in trajectory.tool_calls]
        twice = any(asked.count(args) > 1 for args in asked)
        faults = ["a call got another's result"] * (swapped or twice)
        return faults + ["the run is stuck"] * (not (trajectory.finished_at or stalled))
    ignored = {d.decision_id for d in trajectory.decisions if d.type == "decision_ignored"}
    standing = {d.decision_id for d in trajectory.decisions if d.type == "approval_decided"}
    sent = people.sent[id]
    refused = {each.decision_id for each in sent if each.may_be_refused} & ignored - standing
    first: dict[str, dict[str, Any]] = {}
    for event in history:
        for payload in event.workflow_execution_signaled_event_attributes.input.payloads:
            if (decision := json.loads(payload.data))["decision_id"] not in refused:
                first.setdefault(decision["id"], decision)
    approvals = [e for e in entries("approved") if first.get(e.key, {}).get("approved")]
    last = [(each, [e for e in approvals if e.at < each.at][-1:]) for each in paid]
    failures = [
        failed.failure.message[:200]
        for failed in failed_tasks
        if failed.cause != _REDONE and "payload store" not in failed.failure.message
    ]
    states = {write.tool: write.state for write in trajectory.writes}
    events = [e async for e in run.events(live=False)] if trajectory.finished_at else []
    doubts = [event.reason for event in events if event.type == "tool_in_doubt"]
    requests = [event.request for event in events if event.type == "approval_requested"]
    broken = {
        "a write or its undo happened twice": len(reserved) > 1 or len(released) > 1,
        "an idempotent call changed its key": len({entry.key for entry in recorded}) > 1,
        "a payment had no approval": any(p.details["needs_approval"] and not a for p, a in last),
        "a payment had other arguments than were last approved": any(
            a and p.details["args"] != a[0].details for p, a in last
        ),
        "a call that never began was in doubt": any("payload store" in why for why in doubts),
        "a decision was lost": any(each.decision_id not in ignored | standing for each in sent),
        "a later decision beat the first": standing != {d["decision_id"] for d in first.values()},
        "the run is stuck": trajectory.finished_at is None,
        f"a workflow task failed: {failures[:1]}": failures,
        "the run says it paid, and did not": not paid
        and (trajectory.output or (trajectory.name, trajectory.state) == ("fulfil", "completed")),
        "a payment is not in the run's writes": paid
        and not {states.get(tool) for tool in PAYMENTS} & {"stands", "unknown"},
        "an unpaid order was neither released nor reported": reserved
        and trajectory.state != "completed"
        and not released
        and states.get("reserve") not in ("undo_failed", "unknown"),
    }
    counts[f"runs {trajectory.stop_reason or trajectory.state}"] += 1
    counts["undos"] += len(released)
    counts["undos reported as unsure"] += states.get("reserve") == "undo_failed"
    counts["idempotent calls repeated"] += max(0, len(recorded) - 1)
    counts["calls in doubt"] += len(doubts)
    counts["calls that waited for the store"] += any(
        event.type == "status" and "payload store" in event.text for event in events
    )
    counts["decisions sent"] += len(sent)
    counts["... edits"] += sum("args" in decision for decision in first.values())
    counts["... ignored as second, early or no longer valid"] += len(ignored - standing)
    counts["approvals asked for again"] += sum("approved before" in r.details for r in requests)
    counts["repeats shown to a person"] += sum(" of run " in r.details for r in requests)
    return [f"{fault} ({id})" for fault, found in broken.items() if found]
