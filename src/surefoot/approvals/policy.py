"""Users' validators and approval policies.

They run in local activities, whose results a run records, so they may do I/O and may change.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

from surefoot.approvals.keys import business_key, quota_need
from surefoot.approvals.terms import PATIENCE, Panel, Policy, Terms
from surefoot.definitions.shapes import Invalid, Shape
from surefoot.definitions.tool_definition import ToolContext, ToolDefinition
from surefoot.errors import ToolError, UsageError
from surefoot.records.base import (
    TOO_DEEP,
    Json,
    JsonObject,
    Record,
    canonical,
    clock_time,
    one_line,
    too_deep,
    valid_text,
)
from surefoot.records.controls import Key, QuotaNeed
from surefoot.records.identity import same
from surefoot.records.provenance import Provenance
from surefoot.records.requests import Decision, Request
from surefoot.records.sets import with_sets_sorted
from surefoot.records.wire import LedgerEntry

logger = logging.getLogger("surefoot")

MISSING = (
    "This worker has no tool {tool} for {owner}. Deploy a worker that has it; a flow that picks "
    "its tools at run time lists them in @flow(tools=[...])."
)


class Checked(Record):
    problems: tuple[str, ...] = ()
    value: Json = None


class AllChecked(Record):
    each: tuple[Checked, ...] = ()


class CheckedCall(Terms):
    """A call's validated arguments, and the terms on which people decide about it."""

    problem: str | None = None
    args: JsonObject = {}
    needs_approval: bool = False
    timeout: timedelta | None = None
    on_request: str | None = None
    escalate_after: timedelta | None = None
    remind: timedelta | None = None
    business_key: Key | None = None
    quota_keys: dict[str, str | None] = {}
    """By the name of each quota."""
    quotas: tuple[QuotaNeed, ...] = ()
    provenance: Provenance = {}
    grounded: tuple[str, ...] = ()
    """The tool's grounded arguments, if all come from trusted places."""
    ungrounded: str | None = None
    """Otherwise, why the call may not be made."""
    archived: tuple[LedgerEntry, ...] = ()
    """The writes from before a checkpoint that the call may be repeating."""


class Ruling(Record):
    """Whether a decision counts, and what it comes to once validated."""

    problem: str | None = None
    value: Json = None
    edited: CheckedCall | None = None
    terms: Terms | None = None
    """Today's, for the arguments that the decision leaves."""
    resets_quorum: bool = False
    """Whether an edit may lower the quorum. In an older history it could only raise it."""
    public_key: str | None = None


class Reread(Invalid):
    """The arguments are valid, and come out otherwise than people were shown them."""


async def check(shape: Shape, given: Json, *, ignoring: Collection[str] = ()) -> Checked:
    if too_deep(given):
        return Checked(problems=(f"the value {TOO_DEEP}",))
    try:
        shape.parse(given, ignoring=ignoring)
    except Invalid as error:
        return Checked(problems=tuple(map(valid_text, error.problems)))
    return Checked()


def as_shown(
    shape: Shape,
    shown: JsonObject,
    readings: Sequence[JsonObject],
    *,
    compares: Callable[[str], bool] = lambda name: True,
) -> tuple[JsonObject, dict[str, Any]]:
    """The first reading that validates to exactly what people were shown, and its values.

    A validator may change its input each time, and a default may differ each time. So it takes the
    arguments as they came to reproduce the one, and as they were shown to reproduce the other.
    `compares` says, by name, which arguments must be as shown.
    """
    problem = Invalid([])
    for reading in readings:
        try:
            values = shape.parse(reading)
        except Invalid as error:
            problem = error
            continue
        now, then = shape.dump(values), with_sets_sorted(values, shown)
        changed = [
            name
            for name in {**then, **now}
            if compares(name) and not (name in now and name in then and same(now[name], then[name]))
        ]
        if not changed:
            return reading, values
        problem = Reread([_reread(name, now) for name in changed])
    raise problem


def _reread(name: str, now: JsonObject) -> str:
    if name not in now:
        return f"the tool no longer takes {name}"
    return (
        f"the tool would now get {name}={one_line(canonical(now[name]), 200)}, which was not shown"
    )


async def check_call(
    tool: ToolDefinition | None, owner: str, name: str, given: JsonObject, context: ToolContext
) -> CheckedCall:
    if tool is None:
        return CheckedCall(problem=MISSING.format(tool=name, owner=owner))
    try:
        values = tool.signature.arguments.parse(given)
    except Invalid as error:
        return CheckedCall(problem=valid_text(f"Invalid arguments: {error}"))
    try:
        key = await business_key(tool, context, values)
        quotas = tuple([await quota_need(each, context, values) for each in tool.quotas])
    except ToolError as error:
        return CheckedCall(problem=str(error))
    policy = Policy(tool, context)
    approval = policy.approval
    return CheckedCall(
        args=tool.signature.arguments.dump(values),
        needs_approval=await needs_approval(tool, context, values),
        **dict(await policy.to_show(values)),
        timeout=approval.timeout,
        on_request=approval.on_request.name if approval.on_request else None,
        escalate_after=approval.escalate.after if approval.escalate else None,
        remind=approval.remind,
        business_key=key,
        quota_keys={need.name: need.key for need in quotas},
        quotas=quotas,
    )


async def needs_approval(tool: ToolDefinition, context: ToolContext, values: JsonObject) -> bool:
    when = tool.callbacks.get("when")
    if when is None:
        return tool.approval is not None
    try:
        said = await asyncio.wait_for(when(context, values), PATIENCE)
        return said is None or bool(said)
    except Exception:
        logger.warning(
            "`when` of %s raised, so the call needs approval", tool.spec.name, exc_info=True
        )
        return True


async def judge_call(
    tool: ToolDefinition | None,
    context: ToolContext,
    namespace: str,
    request: Request,
    decision: Decision,
    given: JsonObject,
) -> Ruling:
    """A decision about a call, by today's policy: someone who has since left no longer counts.

    `given` are the request's arguments before they were validated. Once they have been edited, so
    is the ruling's value.
    """
    if tool is None:
        # Nothing can run without the tool, so a decision can only let the run move on.
        allowed = request.approvers is None or decision.by in request.approvers
        return Ruling(problem=None if allowed else f"{decision.by} is not an approver.")
    shape, policy = tool.signature.arguments, Policy(tool, context)
    try:
        readings = [as_shown(shape, request.args, [given, request.args])[1]]
    except Invalid:
        readings = [shape.restore(request.args)]
    edited = None
    if decision.approved and decision.args:
        try:
            _check_editable(request.model_copy(update={"editable": policy.editable}), decision.args)
            given, values = _edit(shape, request.args, given, decision.args)
        except Invalid as error:
            return Ruling(problem=valid_text(f"The edit was refused. {error}"))
        edited = await check_call(tool, "", tool.spec.name, given, context)
        if edited.problem:
            return Ruling(problem=f"The edit was refused. {edited.problem}")
        readings.append(values)
    try:
        for values in readings:
            panel = await policy.panel(values)
            key = _authorize(panel, namespace, request, decision)
        # A no needs no quorum, so it counts even while that cannot be found out.
        terms = (
            await policy.to_approve(values, panel, escalated=request.escalated)
            if decision.approved
            else None
        )
    except UsageError as error:
        return Ruling(problem=valid_text(str(error)))
    if decision.happened and decision.result is not None:
        ruling = await judge_value(tool.signature.returns, decision.result, "result")
        return ruling.model_copy(update={"public_key": key})
    value = given if edited or request.revision else None
    return Ruling(edited=edited, value=value, terms=terms, resets_quorum=True, public_key=key)


def _check_editable(request: Request, edit: JsonObject) -> None:
    if fixed := [name for name in _changes(request.args, edit) if not request.may_edit(name)]:
        names = request.editable
        but = f"Only {', '.join(names)} may" if isinstance(names, tuple) else "No argument may"
        raise Invalid([f"{', '.join(fixed)} may not be edited. {but}."])


def _changes(shown: JsonObject, edit: JsonObject) -> JsonObject:
    return {k: v for k, v in edit.items() if k not in shown or not same(v, shown[k])}


def _edit(
    shape: Shape, shown: JsonObject, given: JsonObject, edit: JsonObject
) -> tuple[JsonObject, dict[str, Any]]:
    """The edited arguments and their values. Those that it leaves alone stay as they were shown."""
    changes = _changes(shown, edit)
    as_they_came = {k: v for k, v in given.items() if k in shown and k not in changes}
    # Without the defaults if it can, so that it is known for a repeat by the call that omits them.
    fewest = [given | changes] if given.keys() <= shown.keys() else []
    readings = [*fewest, shown | edit, shown | edit | as_they_came]
    try:
        return as_shown(shape, shown, readings, compares=lambda name: name not in changes)
    except Reread as error:
        way_on = "Put that into the edit too, or approve with no edit to be asked again"
        raise Invalid([f"As it is deployed now, {error}. {way_on}."]) from None
    except Invalid as error:
        raise Invalid([f"Invalid arguments: {error}"]) from None


async def judge_value(shape: Shape, given: Json, what: str) -> Ruling:
    if problems := (await check(shape, given)).problems:
        return Ruling(problem=f"The {what} does not fit: {'; '.join(problems)}.")
    return Ruling(value=given)


def _authorize(panel: Panel, namespace: str, request: Request, decision: Decision) -> str | None:
    """Raises `UsageError` unless the sender may decide. Returns the key that they signed with."""
    approvers, by = panel.members(escalated=request.escalated), decision.by
    if approvers is not None and by not in approvers:
        at = request.escalates_at if by in panel.later else None
        until = f" until the request escalates at {clock_time(at)}" if at else ""
        ask = f" Ask {', '.join(sorted(approvers))}." if approvers else ""
        raise UsageError(f"{by} is not an approver{until}.{ask}")
    if not isinstance(approvers, Mapping):
        return None
    from surefoot.approvals.signatures import statement, verifies
    from surefoot.definitions.public_keys import key_line, public_key

    if not decision.signature:
        raise UsageError(f"This needs the signature of {by}. Pass --key FILE or key=.")
    key = public_key(approvers[by], by)
    if not verifies(statement(namespace, request, decision), decision.signature, key):
        raise UsageError(f"The signature is not that of {by} on this decision.")
    return key_line(key)
