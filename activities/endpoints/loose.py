"""Reading JSON whose shape an endpoint may get wrong: what has another type counts as absent."""

from __future__ import annotations

import json

from surefoot.records.base import Json, JsonObject

_MOST_TOKENS = 10**12


def parsed(source: str) -> Json:
    try:
        return json.loads(source)
    except (ValueError, RecursionError):
        return None


def text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def count(value: Json) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < _MOST_TOKENS else 0


def fields(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def objects(value: Json) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
