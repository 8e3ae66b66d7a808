"""Values cut down to what a list shows of them."""

from __future__ import annotations

import re
from itertools import islice

from surefoot.records.base import Json, one_line

_MOST_ITEMS = 6
_MOST_CHARACTERS = 160
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")


def preview(value: Json, depth: int = 3) -> Json:
    """The value's beginning, in its own shape. `…` stands where something is left out."""
    match value:
        case str():
            return one_line(value, _MOST_CHARACTERS)
        case dict() | list() if value and not depth:
            return "…"
        case dict():
            first = islice(value.items(), _MOST_ITEMS)
            # An amount is often the last argument, and the one that people look for.
            numbers = (e for e in islice(value.items(), _MOST_ITEMS, None) if _is_number(e[1]))
            kept = [*first, *islice(numbers, _MOST_ITEMS)]
            shown = {preview(key): preview(item, depth - 1) for key, item in kept}
            return shown | {"…": "…"} if len(value) > len(kept) else shown
        case list():
            items = [preview(item, depth - 1) for item in value[:_MOST_ITEMS]]
            return [*items, "…"] if len(value) > _MOST_ITEMS else items
        case _:
            return value


def _is_number(value: Json) -> bool:
    """A `Decimal` travels as a string."""
    return (
        bool(_DECIMAL.fullmatch(value)) if isinstance(value, str) else type(value) in (int, float)
    )
