"""What a tool returned, as it is stored."""

from __future__ import annotations

import logging

from pydantic_core import to_json as to_json_bytes

from surefoot.records.base import TOO_DEEP, Json, one_line, to_json, to_text, too_deep, valid_text
from surefoot.records.excerpts import excerpt
from surefoot.records.limits import MAX_RESULT_BYTES
from surefoot.records.parts import has_json_form, with_leaves
from surefoot.records.specs import Effect
from surefoot.records.wire import ToolOutcome

logger = logging.getLogger("surefoot")

_FIX = "Return text, a pydantic model, a dataclass or plain JSON types."


def outcome_of(result: object, *, tool: str, effect: Effect) -> ToolOutcome:
    """A read fails if its result cannot be stored. A write has happened, and keeps what it can."""
    stored, problem = (None, "") if too_deep(result) else _as_json(result)
    if too_deep(result) or too_deep(stored):
        stored = _made(problem := f"The result {TOO_DEEP}.")
    elif (size := len(to_json_bytes(stored))) > MAX_RESULT_BYTES:
        too_large = f"The result has {size:,} bytes, and the limit is {MAX_RESULT_BYTES:,}."
        problem = f"{too_large} Return less, or a link."
        stored = excerpt(to_text(stored), 100_000, hint=too_large)
    if problem:
        logger.warning("The result of tool %s cannot be stored whole. %s", tool, problem)
        if effect == "read":
            return ToolOutcome(status="error", error=problem)
    return ToolOutcome(status="ok", result=stored)


def _as_json(result: object) -> tuple[Json, str]:
    """The result, with a note in place of each part that has no JSON form, and the first fault."""
    problems = []

    def or_note(part: object) -> object:
        if has_json_form(part):
            return part
        name = f"{type(part).__module__}.{type(part).__qualname__}".removeprefix("builtins.")
        problems.append(f"The type `{name}` has no JSON form. {_FIX}")
        return _made(problems[-1])

    try:
        return to_json(result), ""
    except Exception as error:
        problem = f"The result has no JSON form ({one_line(valid_text(str(error)), 200)}). {_FIX}"
    try:
        return to_json(with_leaves(result, or_note)), problems[0]
    except Exception:
        return _made(problem), problem


def _made(problem: str) -> str:
    return f"[The call was made. {problem}]"
