"""Asking people: before a call, about a call in doubt, or a question."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from temporalio import workflow

from surefoot.activities.dispatch import Activities
from surefoot.approvals import policy
from surefoot.definitions.shapes import shape_of
from surefoot.errors import Rejected, ToolError
from surefoot.records.base import Json, digest, one_line
from surefoot.records.events import ApprovalDecided
from surefoot.records.requests import EXPIRED, Decision, Request, rejection_text
from surefoot.records.wire import Question, Similar
from surefoot.workflows.approvals import repeats
from surefoot.workflows.approvals.inbox import Judge
from surefoot.workflows.replay.rewording import fingerprint
from surefoot.workflows.runtime.tasks import spawn

if TYPE_CHECKING:
    from surefoot.workflows.runtime.scope import Scope
    from surefoot.workflows.tools.call import Call, CallSite

_LONGEST_REASON = 2_000
_ASKED_AGAIN = "This step was approved before, but not as it stands now, so it has not run."


async def obtain(call: Call, *, regardless: bool) -> None:
    """Wait until the call may be made as it stands. Raises `Rejected`, or `ToolError`.

    An approval holds for the arguments that were shown, and beside the calls that were shown. So
    it is asked for anew if an edit, a deploy or another call has changed either meanwhile.
    """
    run = call.run
    while True:
        assert call.checked
        if call.checked.ungrounded:
            raise ToolError(call.checked.ungrounded)
        thorough = run.patches.applies("repeat-checks")
        if call.approved_by and not thorough:
            return
        keys = call.keys if thorough else (call.keys.exact,)
        elsewhere = await repeats.in_other_branches(call) if thorough else []
        # Nothing is awaited from here until the call is in the ledger, or a twin could slip by.
        earlier = [*elsewhere, *repeats.in_ledger(call, keys)]
        if call.approved_by:
            if all((each.run_id, each.step) in call.shown for each in earlier):
                return
        elif not (regardless or earlier or call.checked.needs_approval):
            return
        call.doing = "waiting for approval"
        if thorough:
            await run.pending_calls.all_checked(call.found.spec.name)
            earlier = [
                *elsewhere,
                *repeats.in_ledger(call, keys),
                *run.pending_calls.of(call.step, keys),
            ]
        call.shown, regardless = {(each.run_id, each.step) for each in earlier}, True
        if await _approve(call, earlier) and run.patches.applies("repeat-checks"):
            call.shown = set()
            await call.check()
            await call.controls.claim()


async def _approve(call: Call, earlier: Sequence[Similar]) -> bool:
    """Ask for approval. Returns whether the arguments were edited."""
    assert call.checked
    spec, again = call.found.spec, [_ASKED_AGAIN] * call.was_approved
    call.approved_by = ()
    decided = await about_call(
        call,
        call.checked.timeout,
        kind="approval",
        title=call.text,
        reason=one_line(call.reason, _LONGEST_REASON),
        details="\n".join([*again, *repeats.describe(earlier, call.waiting)]),
        form=spec.parameters,
        **call.checked.model_dump(include={"quorum", "editable", "tiered"}),
        quotas=call.checked.quotas,
        revision=call.revision,
    )
    _raise_if_refused(decided, f"The call of {spec.name} was not made.")
    call.approved_by, call.was_approved = decided.request.approved_by, True
    if decided.request.revision == call.revision:
        return False
    call.edited, call.revision, call.args = True, decided.request.revision, decided.request.args
    call.given = call.args if decided.value is None else decided.value
    return True


async def about_call(call: Call, timeout: timedelta | None, **about: Any) -> ApprovalDecided:
    assert call.checked
    call.requests += 1
    tool, context, namespace = call.found.today, call.tool_context(), workflow.info().namespace
    name, escalate_after = call.found.spec.name, call.checked.escalate_after
    request = _request(
        call.site,
        call.step,
        call.run.stable_id(call.step, call.requests, call.execution, name, call.args),
        timeout,
        tool=name,
        provenance=call.provenance,
        approvers=call.checked.approvers,
        signed=call.checked.signed,
        escalates_at=workflow.now() + escalate_after if escalate_after else None,
        escalates_to=call.checked.escalates_to,
        **{"args": call.args} | about,
    )

    async def judge(
        on: Activities, request: Request, decision: Decision, edited: Json
    ) -> policy.Ruling:
        given = edited or call.given or {}
        ruling = await policy.judge_call(
            on.tools.in_force(tool), context, namespace, request, decision, given
        )
        return await call.run.sources.judge_edit(on, call, request, decision, ruling)

    return await _ask(call.site, request, judge, call.checked.on_request, call.checked.remind)


async def question(
    site: CallSite, step: int, title: str, details: str, output: Any, timeout: timedelta | None
) -> Any:
    shape = shape_of(output)
    run = site.scope.run
    key = run.stable_id(step, title, details)
    request = _request(
        site, step, key, timeout, kind="question", title=title, details=details, form=shape.schema
    )

    async def judge(_: Activities, request: Request, decision: Decision, __: Json) -> policy.Ruling:
        if decision.approved is not None:
            return policy.Ruling()
        return await policy.judge_value(shape, decision.answer, "answer")

    if run.patches.applies("recorded-questions"):
        request = await _as_recorded(site, request)
    decided = run.fork.decision(request) or await _ask(site, request, judge, None)
    _raise_if_refused(decided, "The question was not answered.")
    return shape.restore(decided.value)


async def _as_recorded(site: CallSite, request: Request) -> Request:
    """The question as people were first asked it, so that a deploy may reword it."""
    run, text = site.scope.run, f"{request.title}\n{request.details}"
    now = fingerprint(digest(text), lambda: text, site.scope.wording)

    async def record(_: object) -> Question:
        return Question(request=request, fingerprint=now)

    run.rewording.asked(request.step, now)
    recorded = await run.scheduler.call_local(record, Question, summary="Record a question")
    run.is_reworded(request.step, now, recorded.fingerprint)
    return recorded.request


def _request(
    site: CallSite, step: int, key: str, timeout: timedelta | None, **about: Any
) -> Request:
    run, now = site.scope.run, workflow.now()
    return Request(
        id=f"req-{key[:12]}",
        run_id=run.id,
        caller=run.info.caller,
        requested_at=now,
        expires_at=now + timeout if timeout else None,
        step=step,
        path=site.path,
        **about,
    )


async def _ask(
    site: CallSite,
    request: Request,
    judge: Judge,
    notifier: str | None,
    remind: timedelta | None = None,
) -> ApprovalDecided:
    notifiers = [(site.scope, notifier)] if notifier else []
    scope: Scope | None = site.scope
    while scope:
        if scope.spec.on_request and scope.spec.on_request not in (n for _, n in notifiers):
            notifiers.append((scope, scope.spec.on_request))
        scope = scope.parent

    def notify(request: Request) -> None:
        for scope, name in notifiers:
            spawn(site.notify(scope, name, request))

    return await site.scope.run.inbox.ask(request, judge, notify, remind if notifiers else None)


def _raise_if_refused(decided: ApprovalDecided, consequence: str) -> None:
    if decided.outcome == "expired":
        raise Rejected(f"{EXPIRED} {consequence}", reason="expired")
    if decided.outcome == "rejected":
        said = rejection_text(decided.by, decided.reason)
        raise Rejected(f"{said} {consequence}", by=decided.by, reason=decided.reason)
