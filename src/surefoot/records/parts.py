"""Replacing the parts of a Python value, without changing the value itself."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from surefoot.records.base import MAX_DEPTH, to_json

_SCALARS = frozenset({str, int, float, bool, type(None)})


def has_json_form(value: object) -> bool:
    try:
        to_json(value)
    except Exception:
        return False
    return True


def with_leaves(value: Any, replace: Callable[[Any], Any]) -> Any:
    """The value with `replace` applied to whatever is neither a JSON scalar nor a container.

    A replacement is searched in its turn. A container in which nothing changes is not copied.
    """
    # It holds each part too, so that no other can be given its id.
    seen: dict[int, tuple[Any, Any]] = {}

    def visit(part: Any, depth: int) -> Any:
        if type(part) in _SCALARS or depth > MAX_DEPTH:
            return part
        if id(part) not in seen:
            seen[id(part)] = part, part
            new = replace(part) if _children(part) is None else part
            changes = {}
            for key, child in (_children(new) or {}).items():
                if (visited := visit(child, depth + 1)) is not child:
                    changes[key] = visited
            seen[id(part)] = part, _with_children(new, changes) if changes else new
        return seen[id(part)][1]

    return visit(value, 0)


def _children(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        kept = {name: vars(value).get(name) for name, field in fields if not field.exclude}
        return kept | (value.model_extra or {})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def _with_children(value: Any, changes: dict[Any, Any]) -> Any:
    if isinstance(value, dict):
        return {**value, **changes}
    if isinstance(value, list | tuple | deque):
        items = [changes.get(index, item) for index, item in enumerate(value)]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    changed = copy.copy(value)
    for name, child in changes.items():
        object.__setattr__(changed, name, child)
    return changed
