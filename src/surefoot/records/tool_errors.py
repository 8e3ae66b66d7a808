"""The kinds of `ToolError`, as a step stores them, so that a fork or a replay raises the same."""

from __future__ import annotations

from typing import Final

from surefoot.errors import AlreadyDone, QuotaExceeded, ToolError
from surefoot.records.base import Json, to_json

ALREADY_DONE: Final = "already_done"
QUOTA_EXCEEDED: Final = "quota_exceeded"


def stored(error: ToolError) -> tuple[str, Json]:
    """Its `error_kind`, and what the step has as its `result`."""
    if isinstance(error, AlreadyDone):
        first = {"run_id": error.run_id, "args": error.args, "result": error.result}
        return ALREADY_DONE, to_json(first)
    return QUOTA_EXCEEDED if isinstance(error, QuotaExceeded) else "tool_error", None


def restored(message: str, kind: str | None, result: Json) -> ToolError:
    if kind == ALREADY_DONE:
        return AlreadyDone(message, **result)
    return (QuotaExceeded if kind == QUOTA_EXCEEDED else ToolError)(message)
