"""A run's audit trail: a row for each of its writes and requests."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError
from temporalio import activity
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

from surefoot.errors import UsageError
from surefoot.history.decoder import decode
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.records import events as ev
from surefoot.records.audit import AuditDecision, AuditRow
from surefoot.records.base import Json, too_deep
from surefoot.records.payloads import unpack_json
from surefoot.records.requests import Decision, Request, sender_of, unwrapped
from surefoot.records.results import Write
from surefoot.records.wire import DECIDE_SIGNAL

_Fate = ev.ApprovalDecided | ev.DecisionCounted | ev.DecisionIgnored
_Signal = tuple[datetime, Json]
_FORGOTTEN = "Temporal no longer keeps this step, so its times and its decisions are not known."


async def audit_rows(run_id: str) -> list[AuditRow]:
    """The audit trail of a run, for a tool such as `on_finish`. Elsewhere, use `Run.audit`."""
    if not activity.in_activity():
        raise UsageError("audit_rows works only inside a tool. Use `await client.get(id).audit()`.")
    return await read_audit(activity.client(), run_id)


async def read_audit(client: Client, run_id: str) -> list[AuditRow]:
    reader = AuditReader(client, run_id)
    await reader.read()
    return reader.rows()


class AuditReader(HistoryReader):
    """Reads the `decide` signals too. Only they hold the decisions as they were sent."""

    def __init__(self, client: Client, run_id: str) -> None:
        super().__init__(client, run_id)
        self._signals: list[_Signal] = []

    async def take(self, entry: HistoryEvent) -> list[ev.Event]:
        if not self.projection.events:
            self._signals.clear()  # The run was reset, and is read again from its start.
        signal = entry.workflow_execution_signaled_event_attributes
        if signal.signal_name == DECIDE_SIGNAL:
            for raw in await decode(self._client, signal.input.payloads[:1], self._context):
                sent = unwrapped(unpack_json(raw))
                self._signals.append((entry.event_time.ToDatetime(UTC), sent))
        return await super().take(entry)

    def rows(self) -> list[AuditRow]:
        """Those of what has been read."""
        return _Trail(self.projection, self._client.namespace, self._signals).rows()


@dataclass
class _Asked:
    """A request, as far as its run's events have been followed."""

    request: Request
    updated_at: datetime
    decided: ev.ApprovalDecided | None = None
    decisions: list[AuditDecision] = field(default_factory=list)


class _Trail:
    def __init__(self, run: Projection, namespace: str, signals: Iterable[_Signal]) -> None:
        self._run, self._namespace = run, namespace
        self._ending = run.ending or run.noted_ending
        self._ended_at = run.events[-1].at if run.ending else None
        self._asked: dict[str, _Asked] = {}
        self._by_step: dict[int, list[_Asked]] = defaultdict(list)
        self._undone_at: dict[int, datetime] = {}
        # A run takes its signals in order, so those of one sender pair off with their fates.
        self._unjudged: dict[tuple[str | None, ...], deque[_Signal]] = defaultdict(deque)
        for at, sent in signals:
            self._unjudged[tuple(sender_of(sent).values())].append((at, sent))
        for event in run.events:
            self._follow(event)
        for (request_id, *_), left in self._unjudged.items():
            if asked := self._asked.get(request_id or ""):
                asked.decisions += [self._decision(asked.request, each, None) for each in left]

    def rows(self) -> list[AuditRow]:
        writes = self._ending.writes if self._ending else self._run.writes
        rows = [
            *map(self._request_row, self._asked.values()),
            # What a fork reused is in the trail of the run that made it.
            *(self._write_row(write) for write in writes if not write.reused),
        ]
        return sorted(rows, key=lambda row: row.step)

    def _follow(self, event: ev.Event) -> None:
        match event:
            case ev.ApprovalRequested(request=request):
                self._asked[request.id] = new = _Asked(request, event.at)
                self._by_step[request.step].append(new)
            case ev.ApprovalEscalated() | ev.DecisionCounted() | ev.ApprovalDecided():
                if asked := self._asked.get(event.request.id):
                    if not isinstance(event, ev.ApprovalEscalated):
                        self._pair(asked, event)
                    asked.request, asked.updated_at = event.request, event.at
                    asked.decided = event if isinstance(event, ev.ApprovalDecided) else None
            case ev.DecisionIgnored(request_id=id) if id in self._asked:
                self._pair(self._asked[id], event)
            case ev.ToolUndone(step=step):
                self._undone_at[step] = event.at

    def _pair(self, asked: _Asked, fate: _Fate) -> None:
        if alike := self._unjudged.get((asked.request.id, fate.by, fate.decision_id)):
            asked.decisions.append(self._decision(asked.request, alike.popleft(), fate))

    def _decision(self, request: Request, signal: _Signal, fate: _Fate | None) -> AuditDecision:
        at, sent = signal
        fields: dict[str, Any] = {"by": sender_of(sent)["by"], "outcome": "queued"}
        decision = None
        with suppress(ValidationError):
            decision = None if too_deep(sent) else Decision.model_validate(sent)
        if decision:
            fields |= dict(decision) | {"edit": decision.args}
        if isinstance(fate, ev.DecisionIgnored):
            fields |= {"outcome": "ignored", "ignored_because": fate.reason}
        elif fate:
            fields["outcome"] = fate.outcome if isinstance(fate, ev.ApprovalDecided) else "counted"
            if decision and decision.signature and (fate.public_key or fate.request.signed):
                from surefoot.approvals.signatures import statement

                signed = statement(self._namespace, request, decision).decode()
                fields |= {"statement": signed, "public_key": fate.public_key}
        return AuditDecision(request_id=request.id, at=at, **fields)

    def _request_row(self, asked: _Asked) -> AuditRow:
        request, decided = asked.request, asked.decided
        call = self._run.tools.get(request.step)
        cut_off = None if decided else self._ended_at
        return self._row(
            request.id,
            kind=request.kind,
            started_at=request.requested_at,
            updated_at=cut_off or asked.updated_at,
            question=request.title if request.kind == "question" else None,
            outcome=decided.outcome if decided else "withdrawn" if cut_off else "open",
            result=decided.value if decided and request.kind != "approval" else None,
            note=(call and call.error) or "",
            decisions=asked.decisions,
            **request.model_dump(include={"step", "path", "tool", "args", "approved_by"}),
            **_terms(request),
        )

    def _write_row(self, write: Write) -> AuditRow:
        call, asked = self._run.tools.get(write.step), self._by_step[write.step]
        approvals = [each.request for each in asked if each.request.kind == "approval"]
        started_at = call.started_at if call else self._run.events[0].at
        finished_at = (call.finished_at or self._ended_at) if call else None
        return self._row(
            f"step-{write.step}",
            kind="write",
            started_at=started_at,
            updated_at=self._undone_at.get(write.step) or finished_at or started_at,
            path=call.path if call else (),
            outcome=write.state,
            result=call.result if call else None,
            note=write.note if call else f"{_FORGOTTEN} {write.note}".strip(),
            decisions=[decision for each in asked for decision in each.decisions],
            **write.model_dump(include={"step", "tool", "effect", "args", "approved_by"}),
            **(_terms(approvals[-1]) if approvals else {}),
        )

    def _row(self, id: str, **fields: Any) -> AuditRow:
        run = self._run
        return AuditRow(
            id=f"{run.run_id}/{id}",
            namespace=self._namespace,
            run_id=run.run_id,
            name=run.name,
            parent=run.start.parent,
            run_state=self._ending.status if self._ending else run.state,
            caller=run.start.caller or run.run_setup.caller,
            **fields,
        )


def _terms(request: Request) -> dict[str, Any]:
    return {"request_id": request.id, "quorum": request.quorum, "signed": request.signed}
