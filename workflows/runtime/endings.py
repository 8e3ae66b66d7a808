"""How an exception that nobody caught ends a run."""

from __future__ import annotations

import traceback

from surefoot.errors import (
    AlreadyDone,
    GaveUp,
    InDoubt,
    ModelError,
    QuotaExceeded,
    Rejected,
    SurefootError,
    ToolError,
)
from surefoot.records.base import valid_text
from surefoot.records.excerpts import excerpt
from surefoot.workflows.runtime.lifecycle import Halt

_LONGEST_CAUSE = 20_000


def halt_for(error: BaseException) -> Halt:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    why = excerpt(valid_text(str(error)), _LONGEST_CAUSE)
    match error:
        case GaveUp(reason=reason):
            return Halt("stopped", reason, why)
        case Rejected():
            return Halt("stopped", "rejected", why, _where(error))
        case InDoubt():
            return Halt("stopped", "in_doubt", why, _where(error))
        case AlreadyDone():
            return Halt("stopped", "already_done", why, _where(error))
        case QuotaExceeded():
            return Halt("stopped", "quota", why, _where(error))
        case ModelError():
            return Halt("failed", "model_error", why, _where(error))
        case ToolError():
            return Halt("failed", "tool_error", why, _where(error))
        case SurefootError():
            return Halt("failed", "error", why, _where(error))
        case NotImplementedError() if not why:
            why = "A flow or hook did I/O of its own. Move that into a tool, and use ctx.call."
            return Halt("failed", "error", why, _where(error))
        case _:
            return Halt("failed", "error", f"{type(error).__name__}: {why}", _where(error))


def _where(error: BaseException) -> tuple[str, ...]:
    """The innermost places in the user's own code."""
    ours = ("surefoot.", "temporalio.", "asyncio.", "contextlib")
    places = [
        f"{frame.f_code.co_filename}:{line}, in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(ours)
    ]
    return tuple(map(valid_text, places[-3:]))
