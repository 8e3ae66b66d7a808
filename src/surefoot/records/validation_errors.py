"""Validation errors, in words that a person or a model can act on."""

from __future__ import annotations

from collections.abc import Collection

from pydantic import ValidationError


def explain(error: ValidationError) -> str:
    return "; ".join(problems(error))


def problems(error: ValidationError, *, ignoring: Collection[str] = ()) -> list[str]:
    """One line for each fault, but for those in the values of the fields named in `ignoring`."""
    lines = []
    for fault in error.errors(include_url=False, include_input=False):
        where = fault["loc"]
        if where and where[0] in ignoring and fault["type"] != "extra_forbidden":
            continue
        what = fault["msg"].removeprefix("Value error, ")
        lines.append(f"{'.'.join(map(str, where))}: {what}" if where else what)
    return lines
