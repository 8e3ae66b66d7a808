"""The history of decisions: who decided what and when, what they edited, and what came of it."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from surefoot.console.previews import preview
from surefoot.console.search import searchable
from surefoot.history.projection import Projection
from surefoot.insights.audit_csv import csv_writer
from surefoot.records import events as ev
from surefoot.records.audit import AuditDecision, AuditRow
from surefoot.records.base import Json, Record, one_line, readable_json
from surefoot.records.identity import same
from surefoot.records.requests import Request, RequestKind
from surefoot.records.waits import Wait


class Edit(Record):
    """One argument that a person changed."""

    by: str | None
    at: datetime
    name: str
    old: Json
    new: Json

    def shortened(self) -> Edit:
        return self.model_copy(update={"old": preview(self.old), "new": preview(self.new)})


class CallOutcome(Record):
    """What came of a call that was let through."""

    status: str
    result: Json = None
    error: str | None = None
    wait: Wait | None = None
    """What holds the call, if anything does."""


class DecisionLine(Record):
    """A request that was settled, or that someone has tried to. Its values are previews."""

    run_id: str
    id: str
    task_queue: str
    name: str
    kind: RequestKind
    tool: str | None
    title: str
    preview: Json
    outcome: str
    """How it was settled, or `open`."""
    by: tuple[str, ...]
    at: datetime
    reason: str
    answer: Json
    edits: tuple[Edit, ...]
    call: CallOutcome | None
    queued: int
    ignored: int


@dataclass(frozen=True, slots=True)
class Decided:
    line: DecisionLine
    text: str
    """To search in."""
    packed: bytes
    """The request's rows of the audit trail, compressed."""

    @property
    def rows(self) -> list[AuditRow]:
        lines = zlib.decompress(self.packed).split(b"\n")
        return [AuditRow.model_validate_json(line) for line in lines]


def decided_in(run: Projection, rows: Sequence[AuditRow], task_queue: str) -> Iterator[Decided]:
    edits = edits_in(run)
    writes = {row.step: row for row in rows if row.kind == "write"}
    for row in rows:
        if row.kind == "write" or not row.request_id:
            continue
        if row.outcome == "open" and not row.decisions:
            continue
        own, write = edits.get(row.request_id, []), writes.get(row.step)
        line = _line(row, task_queue, own, outcome_of(run, row, write))
        said = [[d.by, d.reason, d.ignored_because] for d in row.decisions]
        about = [row.id, row.name, row.tool, row.question, row.outcome, row.caller, row.result]
        text = searchable(about, said, row.args, [["edited", edit.old] for edit in own])
        packed = "\n".join(each.model_dump_json() for each in (row, write) if each).encode()
        yield Decided(line, text, zlib.compress(packed, 1))


def edits_in(run: Projection) -> dict[str, list[Edit]]:
    """By the id of the request."""
    shown: dict[str, Request] = {}
    edits: dict[str, list[Edit]] = {}
    for event in run.events:
        if isinstance(event, ev.ApprovalRequested):
            shown[event.request.id] = event.request
        elif isinstance(event, ev.DecisionCounted | ev.ApprovalDecided):
            new = event.request
            old, shown[new.id] = shown.get(new.id, new).args, new
            edits.setdefault(new.id, []).extend(
                Edit(by=event.by, at=event.at, name=name, old=old.get(name), new=value)
                for name, value in new.args.items()
                if not same(old.get(name), value)
            )
    return edits


def outcome_of(run: Projection, request: AuditRow, write: AuditRow | None) -> CallOutcome | None:
    """`None` unless the request is an approval that was given."""
    if request.outcome != "approved" or not (call := run.tools.get(request.step)):
        return None
    status: str = write.outcome if write else call.status
    if status == "waiting":
        is_asked = any(each.step == request.step for each in run.pending.values())
        status = "cancelled" if run.ending else "asked_again" if is_asked else "held"
    error = call.error if status != "stands" else None
    return CallOutcome(
        status=status,
        result=call.result,
        error=(write and write.note) or error,
        wait=run.waits.get(request.step),
    )


def export(found: Iterable[Decided], form: Literal["csv", "jsonl"]) -> str:
    """The rows as `surefoot audit` writes them. A write that had two requests comes once."""
    file = io.StringIO()
    rows = {row.id: row for each in found for row in each.rows}.values()
    if form == "csv":
        write = csv_writer(file)
        for row in rows:
            write(row)
    else:
        file.writelines(f"{readable_json(row, indent=None)}\n" for row in rows)
    return file.getvalue()


def _line(
    row: AuditRow, task_queue: str, edits: Sequence[Edit], call: CallOutcome | None
) -> DecisionLine:
    counted = [each for each in row.decisions if each.counts]
    last = next((each for each in counted if each.outcome == row.outcome), None)
    is_open = row.outcome == "open"
    assert row.request_id and row.kind != "write"
    return DecisionLine(
        run_id=row.run_id,
        id=row.request_id,
        task_queue=task_queue,
        name=row.name,
        kind=row.kind,
        tool=row.tool,
        title=one_line(row.question or "", 300),
        preview=preview(row.args),
        outcome=row.outcome,
        by=row.approved_by if is_open or row.outcome == "approved" else _sender(last),
        at=last.at if last else row.decisions[-1].at if is_open else row.updated_at,
        reason=one_line(last.reason, 300) if last else "",
        answer=preview(row.result),
        edits=tuple(edit.shortened() for edit in edits),
        call=call and CallOutcome(status=call.status, error=preview(call.error)),
        queued=sum(each.outcome == "queued" for each in row.decisions) if is_open else 0,
        ignored=sum(each.outcome == "ignored" for each in row.decisions),
    )


def _sender(decision: AuditDecision | None) -> tuple[str, ...]:
    return (decision.by,) if decision and decision.by else ()
