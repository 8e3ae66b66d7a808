"""What a decision does to a request. Pure."""

from __future__ import annotations

from typing import Any

from surefoot.activities.policy import Ruling
from surefoot.records.base import call_text
from surefoot.records.events import ApprovalDecided, DecisionCounted
from surefoot.records.requests import Decision, Request


def is_yes_or_no(request: Request) -> bool:
    return request.kind == "question" and request.form == {"type": "boolean"}


def misfit(request: Request, decision: Decision) -> str | None:
    """Why the decision is not one that this request can take, whoever sent it."""
    given = {
        "approved": decision.approved is not None,
        "happened": decision.happened is not None,
        "answer": decision.has_answer
        and (decision.answer is not None or request.kind == "question"),
    }
    verdicts = [name for name, present in given.items() if present]
    wanted = {"approval": "approved", "in_doubt": "happened", "question": "answer"}[request.kind]
    declines = request.kind == "question" and (decision.approved is False or is_yes_or_no(request))
    if verdicts != [wanted] and not (verdicts == ["approved"] and declines):
        command = {"approval": "approve or reject", "in_doubt": "resolve", "question": "answer"}
        return (
            f"Request {request.id} takes `{wanted}` and nothing else: use {command[request.kind]}."
        )
    if decision.args and not (request.kind == "approval" and decision.approved):
        return "Only an approval can edit a call's arguments."
    if decision.revision not in (None, request.revision):
        return "The arguments were edited after the sender saw them. Look again, and decide anew."
    if decision.approved and not decision.args and _has_approved(request, decision.by):
        return f"{decision.by} has already approved, and {request.quorum} people must."
    return None


def ruled(
    request: Request, decision: Decision, ruling: Ruling
) -> ApprovalDecided | DecisionCounted:
    """What comes of a decision that fits and that the judge has let through."""
    about: dict[str, Any] = {"by": decision.by, "decision_id": decision.decision_id}
    outcome: Any = "rejected"
    value = ruling.value
    if request.kind == "in_doubt":
        outcome = "happened" if decision.happened else "not_happened"
    elif request.kind == "question":
        if decision.approved is None:
            outcome = "answered"
        elif is_yes_or_no(request):
            outcome, value = "answered", decision.approved
    elif decision.approved:
        request, outcome = _with_vote(request, decision, ruling), "approved"
        if len(request.approved_by) < request.quorum:
            return DecisionCounted(path=request.path, request=request, **about)
    return ApprovalDecided(
        request=request, outcome=outcome, reason=decision.reason, value=value, **about
    )


def _with_vote(request: Request, decision: Decision, ruling: Ruling) -> Request:
    if (edited := ruling.edited) and edited.args != request.args:
        changes = edited.model_dump(include={"args", "approvers", "signed"}) | {
            "title": call_text(request.tool or "", edited.args),
            "revision": request.revision + 1,
            "approved_by": (),
        }
        request = request.model_copy(update=changes)
    if _has_approved(request, decision.by):
        return request
    return request.model_copy(update={"approved_by": (*request.approved_by, decision.by)})


def _has_approved(request: Request, by: str) -> bool:
    return by.strip().casefold() in (name.strip().casefold() for name in request.approved_by)
