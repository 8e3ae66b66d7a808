"""Values cut down to what a list shows of them."""

from __future__ import annotations

from itertools import islice

from surefoot.records.base import Json, one_line

_MOST_ITEMS = 6
_MOST_CHARACTERS = 160


def preview(value: Json, depth: int = 3) -> Json:
    """The value's beginning, in its own shape. `…` stands where something is left out."""
    match value:
        case str():
            return one_line(value, _MOST_CHARACTERS)
        case dict() | list() if value and not depth:
            return "…"
        case dict():
            first = islice(value.items(), _MOST_ITEMS)
            shown = {preview(key): preview(item, depth - 1) for key, item in first}
            return shown | {"…": "…"} if len(value) > _MOST_ITEMS else shown
        case list():
            items = [preview(item, depth - 1) for item in value[:_MOST_ITEMS]]
            return [*items, "…"] if len(value) > _MOST_ITEMS else items
        case _:
            return value
