"""Asking people: before a call, about a call in doubt, or a question."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from temporalio import workflow

from surefoot.activities import policy
from surefoot.definitions.shapes import shape_of
from surefoot.errors import Rejected
from surefoot.records.base import Json, call_text, one_line
from surefoot.records.events import ApprovalDecided
from surefoot.records.requests import Decision, Request
from surefoot.records.results import Write
from surefoot.workflows.inbox import Judge
from surefoot.workflows.scope import Scope
from surefoot.workflows.tasks import spawn

if TYPE_CHECKING:
    from surefoot.workflows.calls import Call, Site

_LONGEST_REASON = 2_000
_FATES = {
    "running": "is still running",
    "stands": "went through",
    "unknown": "has an unknown outcome",
    "not_happened": "was in doubt, and was found not to have happened",
    "undone": "was undone",
    "undo_failed": "went through, and its undo failed",
}


async def obtain(call: Call, *, regardless: bool) -> None:
    """Wait for approval if the call needs it. Raises `Rejected`."""
    assert call.cleared
    spec = call.found.spec
    alike = _worrying(call.run.ledger.alike(spec.name, call.args), spec.effect)
    forked = [write for write in call.may_repeat() if write not in alike]
    earlier = [*forked, *(write for write in alike if not write.reused)]
    if not (regardless or earlier or call.cleared.needs_approval):
        return
    call.doing = "waiting for approval"
    details = [
        ("The same call" if w.args == call.args else call_text(w.tool, w.args))
        + f" (step {w.step} of run {w.run_id}) {_FATES[w.state]}"
        + (f": {w.note}." if w.note else ".")
        for w in earlier[-3:]
    ]
    decided = await about_call(
        call,
        call.cleared.timeout,
        kind="approval",
        title=call.text,
        reason=one_line(call.reason, _LONGEST_REASON),
        details="\n".join(details),
        form=spec.parameters,
        quorum=call.cleared.quorum,
    )
    _raise_if_refused(decided, f"The call of {spec.name} was not made.")
    call.approved_by = decided.request.approved_by
    if decided.request.revision:
        call.edited, call.args = True, decided.request.args
        call.given = call.args if decided.value is None else decided.value


def _worrying(alike: Sequence[Write], effect: str) -> list[Write]:
    """The earlier calls that keep this one from running unasked."""
    if effect == "irreversible":
        return list(alike)
    return [write for write in alike if write.state == "unknown" and effect == "write"]


async def about_call(call: Call, timeout: timedelta | None, **about: Any) -> ApprovalDecided:
    assert call.cleared
    call.requests += 1
    tool, context, namespace = call.found.today, call.tool_context(), workflow.info().namespace
    name = call.found.spec.name
    request = _request(
        call.site,
        call.step,
        call.run.mint(call.step, call.requests, call.execution, name, call.args),
        timeout,
        tool=name,
        args=call.args,
        approvers=call.cleared.approvers,
        signed=call.cleared.signed,
        **about,
    )

    async def judge(request: Request, decision: Decision, edited: Json) -> policy.Ruling:
        given = edited or call.given or {}
        return await policy.judge_call(tool, context, namespace, request, decision, given)

    return await _ask(call.site, request, judge, call.cleared.on_request)


async def question(
    site: Site, step: int, title: str, details: str, output: Any, timeout: timedelta | None
) -> Any:
    shape = shape_of(output)
    key = site.scope.run.mint(step, title, details)
    request = _request(
        site, step, key, timeout, kind="question", title=title, details=details, form=shape.schema
    )

    async def judge(request: Request, decision: Decision, _: Json) -> policy.Ruling:
        if decision.approved is not None:
            return policy.Ruling()
        return await policy.judge_value(shape, decision.answer, "answer")

    decided = site.scope.run.reuse.decision(request) or await _ask(site, request, judge, None)
    _raise_if_refused(decided, "The question was not answered.")
    return shape.restore(decided.value)


def _request(site: Site, step: int, key: str, timeout: timedelta | None, **about: Any) -> Request:
    run, now = site.scope.run, workflow.now()
    return Request(
        id=f"req-{key[:12]}",
        run_id=run.id,
        caller=run.caller,
        requested_at=now,
        expires_at=now + timeout if timeout else None,
        step=step,
        path=site.path,
        **about,
    )


async def _ask(site: Site, request: Request, judge: Judge, notifier: str | None) -> ApprovalDecided:
    notifiers = [(site.scope, notifier)] if notifier else []
    scope: Scope | None = site.scope
    while scope:
        if scope.spec.on_request and scope.spec.on_request not in (n for _, n in notifiers):
            notifiers.append((scope, scope.spec.on_request))
        scope = scope.parent
    for scope, name in notifiers:
        spawn(site.notify(scope, name, request))
    return await site.scope.run.inbox.ask(request, judge)


def _raise_if_refused(decided: ApprovalDecided, consequence: str) -> None:
    if decided.outcome == "expired":
        raise Rejected(f"Nobody decided in time. {consequence}", reason="expired")
    if decided.outcome == "rejected":
        why = f": {decided.reason.rstrip('.')}" if decided.reason else ""
        raise Rejected(
            f"Rejected by {decided.by}{why}. {consequence}", by=decided.by, reason=decided.reason
        )
