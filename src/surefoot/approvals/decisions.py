"""What a decision does to a request. Pure."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from surefoot.approvals.policy import Ruling
from surefoot.approvals.terms import Terms
from surefoot.records.base import call_text, clock_time
from surefoot.records.events import ApprovalDecided, DecisionCounted
from surefoot.records.identity import same
from surefoot.records.requests import Decision, Request


def is_yes_or_no(request: Request) -> bool:
    return request.kind == "question" and request.form == {"type": "boolean"}


def decision_problem(request: Request, decision: Decision) -> str | None:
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
    if decision.approved and not decision.args and has_approved(request, decision.by):
        return f"{decision.by} has already approved, and {request.quorum} people must."
    return None


def apply_decision(
    request: Request, decision: Decision, ruling: Ruling
) -> ApprovalDecided | DecisionCounted:
    """What comes of a decision that fits and that the judge has let through."""
    about: dict[str, Any] = {
        "by": decision.by,
        "decision_id": decision.decision_id,
        "public_key": ruling.public_key,
    }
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


def escalated(request: Request) -> Request:
    approvers = request.approvers
    if approvers is not None:
        approvers = tuple(sorted({*approvers, *request.escalates_to}))
    return request.model_copy(update={"approvers": approvers, "escalated": True})


def too_early(request: Request, decision: Decision, sent_at: datetime) -> str | None:
    """That a call has left no trace proves nothing while it may still take effect."""
    until = request.may_land_until
    if decision.happened is False and until and sent_at < until:
        return (
            f"The call may still take effect until {clock_time(until)}, so it is too early to say "
            "that it did not happen. Look again after that."
        )
    return None


def _with_vote(request: Request, decision: Decision, ruling: Ruling) -> Request:
    if (edited := ruling.edited) and not same(edited.args, request.args):
        changes = edited.model_dump(include={"args", "approvers", "signed"}) | {
            "title": call_text(request.tool or "", edited.args),
            "revision": request.revision + 1,
            "approved_by": (),
            "quorum": 1 if ruling.resets_quorum else request.quorum,
            "provenance": edited.provenance,
            "quotas": edited.quotas,
        }
        request = request.model_copy(update=changes)
    request = _under(ruling.terms, request) if ruling.terms else request
    if has_approved(request, decision.by):
        return request
    return request.model_copy(update={"approved_by": (*request.approved_by, decision.by)})


def _under(terms: Terms, request: Request) -> Request:
    """The request on today's terms, with only those votes that would count today."""
    approvers, quorum = terms.approvers, max(request.quorum, terms.quorum)
    votes = () if terms.signed and not request.signed else request.approved_by
    if approvers is not None:
        # A deploy may have left too few people for the old quorum, but today's always holds.
        quorum = max(min(quorum, len(approvers)), terms.quorum)
    changes = {
        "quorum": quorum,
        "approved_by": tuple(by for by in votes if approvers is None or by in approvers),
    }
    return request.model_copy(update=dict(terms) | changes)


def has_approved(request: Request, by: str) -> bool:
    return by.strip().casefold() in (name.strip().casefold() for name in request.approved_by)
