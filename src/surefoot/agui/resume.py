"""The answers to interrupts, as decisions. Sending one again changes nothing."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from ag_ui import core as ag
from pydantic import ConfigDict, Field, StrictBool, ValidationError

from surefoot.agui.errors import Refused
from surefoot.agui.interrupts import interrupt_id, may_decide
from surefoot.agui.threads import Thread
from surefoot.approvals.decisions import has_approved
from surefoot.errors import DecisionError, UsageError
from surefoot.history.projection import Projection
from surefoot.records import events as ev
from surefoot.records.base import Json, JsonObject, Record, canonical, one_line
from surefoot.records.identity import same
from surefoot.records.requests import Request
from surefoot.records.validation_errors import explain

_LONGEST_NAME = 200


class _Verdict(Record):
    # A misspelt `editedArgs` must not turn an edit into an approval of the original.
    model_config = ConfigDict(extra="forbid")

    approved: StrictBool
    edited_args: JsonObject | None = Field(default=None, alias="editedArgs")
    reason: str = ""


@dataclass(frozen=True)
class _Response:
    request: Request
    """As it was shown."""
    accepts: bool
    abandons: bool = False
    answer: Json = None
    edit: JsonObject | None = None
    reason: str = ""


async def resume(entries: Sequence[ag.ResumeEntry], thread: Thread, name: str | None) -> set[str]:
    """Send the decisions that are new, and return the ids of their requests."""
    if len({entry.interrupt_id for entry in entries}) < len(entries):
        raise Refused("invalid_resume", "An interrupt is answered twice. Answer each once.")
    found = [_read(entry, thread) for entry in entries]
    new = [(run, response) for run, response in found if _is_new(response, run, name)]
    await asyncio.gather(*(_send(response, run, thread, name) for run, response in new))
    return {response.request.id for _, response in new}


def _read(entry: ag.ResumeEntry, thread: Thread) -> tuple[Projection, _Response]:
    for run in reversed(thread.runs.values()):
        for event in run.events:
            if (
                isinstance(event, ev.ApprovalRequested | ev.DecisionCounted)
                and event.request.kind != "in_doubt"
                and interrupt_id(event.request) == entry.interrupt_id
            ):
                return run, _response(entry, event.request)
    id = one_line(entry.interrupt_id, 80)
    raise Refused("invalid_resume", f"This thread has no interrupt {id!r}. Load the thread again.")


def _response(entry: ag.ResumeEntry, request: Request) -> _Response:
    if entry.status == "cancelled":
        return _Response(request, accepts=False, abandons=True)
    if request.kind == "question":
        return _Response(request, accepts=True, answer=entry.payload)
    try:
        verdict = _Verdict.model_validate(entry.payload)
    except ValidationError as error:
        raise Refused(
            "invalid_resume", f'The payload is not like {{"approved": true}}: {explain(error)}.'
        ) from None
    args = request.args if verdict.edited_args is None else verdict.edited_args
    if missing := ", ".join(sorted(request.args.keys() - args.keys())):
        raise Refused("invalid_resume", f"editedArgs replaces all arguments. Add {missing}.")
    edit = {k: v for k, v in args.items() if k not in request.args or not same(v, request.args[k])}
    return _Response(request, verdict.approved, edit=edit or None, reason=verdict.reason)


def _is_new(response: _Response, run: Projection, name: str | None) -> bool:
    """False if what it asks for has happened already. Raises if it cannot happen."""
    id = response.request.id
    if request := run.pending.get(id):
        if may_decide(request, name):
            return True
        if name and has_approved(request, name) and _approves(response, request):
            return False
        raise Refused("invalid_resume", "This request is for someone else to decide.")
    decided = next(
        (e for e in run.events if isinstance(e, ev.ApprovalDecided) and e.request.id == id), None
    )
    if response.abandons or (decided and _agrees(response, decided)):
        return False
    raise Refused("invalid_resume", decided.standing if decided else "The run has ended.")


def _agrees(response: _Response, decided: ev.ApprovalDecided) -> bool:
    if decided.outcome == "answered":
        return same(response.answer, decided.value)
    if decided.outcome == "approved":
        return _approves(response, decided.request)
    return not response.accepts


def _approves(response: _Response, request: Request) -> bool:
    return response.accepts and same(response.request.args | (response.edit or {}), request.args)


async def _send(response: _Response, run: Projection, thread: Thread, name: str | None) -> None:
    handle, request = thread.client.get(run.run_id), response.request
    by = name or one_line(canonical(thread.caller), _LONGEST_NAME)
    try:
        if not response.accepts:
            await handle.reject(request.id, by=by, reason=response.reason)
        elif request.kind == "question":
            await handle.answer(request.id, response.answer, by=by)
        else:
            edit, reason, revision = response.edit, response.reason, request.revision
            await handle.approve(request.id, by=by, args=edit, reason=reason, revision=revision)
    except (DecisionError, UsageError) as error:
        # A repeat of this request may have got there first.
        if _is_new(response, await thread.read_again(run), name):
            raise Refused("invalid_resume", str(error)) from None
