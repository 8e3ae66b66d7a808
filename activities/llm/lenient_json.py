"""Reading JSON whose shape an endpoint may get wrong: what has another type counts as absent."""

from __future__ import annotations

import json
import math

from surefoot.records.base import Json, JsonObject, valid_text
from surefoot.records.numbers import read_number

_MOST_TOKENS = 10**12
_DEEPEST = 64
_decoder = json.JSONDecoder(parse_float=read_number)


def parsed(source: str) -> Json:
    try:
        return _decoder.decode(source)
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


def storable(value: JsonObject) -> JsonObject:
    """The object with its text made valid. Raises `ValueError` if a history cannot hold it."""

    def checked(part: Json, depth: int) -> Json:
        match part:
            case str():
                return valid_text(part)
            case float() if not math.isfinite(part):
                raise ValueError("JSON has no NaN or Infinity")
            case dict() | list() if depth > _DEEPEST:
                raise ValueError(f"nested more than {_DEEPEST} deep")
            case dict():
                return {valid_text(key): checked(item, depth + 1) for key, item in part.items()}
            case list():
                return [checked(item, depth + 1) for item in part]
        return part

    return fields(checked(value, 1))
