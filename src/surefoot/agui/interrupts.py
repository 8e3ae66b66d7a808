"""A run's requests as AG-UI interrupts."""

from __future__ import annotations

from ag_ui import core as ag

from surefoot.approvals.decisions import has_approved, is_yes_or_no
from surefoot.records.base import JsonObject
from surefoot.records.requests import Request

_DETAILS = {"reason", "details", "tool", "args", "quorum", "editable"}


def may_decide(request: Request, name: str | None) -> bool:
    """Whether to ask this person at all. The run judges each decision, whatever this says."""
    if request.kind == "question":
        return True
    return (
        request.kind == "approval"
        and name is not None
        and not request.signed
        and (request.approvers is None or name in request.approvers)
        and not has_approved(request, name)
    )


def interrupt_id(request: Request) -> str:
    """It holds the revision, so that an approval counts only for the arguments that were shown."""
    return f"{request.id}.{request.revision}"


def interrupt(request: Request, tool_call_id: str) -> ag.Interrupt:
    if request.kind == "approval":
        reason, schema, details = "tool_call", _approval_schema(request), _DETAILS
    else:
        reason = "confirmation" if is_yes_or_no(request) else "input_required"
        schema, details = request.form or {}, {"details"}
    return ag.Interrupt(
        id=interrupt_id(request),
        reason=reason,
        message=request.title,
        tool_call_id=tool_call_id if request.kind == "approval" else None,
        response_schema=schema,
        expires_at=request.expires_at.isoformat() if request.expires_at else None,
        metadata={"surefoot": request.model_dump(mode="json", include=details)},
    )


def _approval_schema(request: Request) -> JsonObject:
    properties: JsonObject = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    schema: JsonObject = {"type": "object", "required": ["approved"], "additionalProperties": False}
    if request.editable and request.form:
        properties["editedArgs"] = arguments = dict(request.form)
        # References are resolved from the root.
        if definitions := arguments.pop("$defs", None):
            schema["$defs"] = definitions
    return schema | {"properties": properties}
