"""When two calls are the same. Approvals, edits, replay, repeats and forks all ask here."""

from __future__ import annotations

from surefoot.records.base import Json, JsonObject, canonical, digest


def same(one: Json, other: Json) -> bool:
    """Equal as JSON: the order of a list and every key count, and `true` is not `1`."""
    return _spelling(one) == _spelling(other)


def call_digest(tool: str, args: JsonObject) -> str:
    """Equal for calls of one tool whose arguments are the `same`."""
    return digest(_spelling([tool, args]))


def _spelling(value: Json) -> str:
    return canonical(_whole_numbers(value))


def _whole_numbers(value: Json) -> Json:
    """JSON has one kind of number, and a browser sends 5.0 back as 5."""
    match value:
        case float() if value.is_integer():
            return int(value)
        case dict():
            return {key: _whole_numbers(item) for key, item in value.items()}
        case list() | tuple():
            return [_whole_numbers(item) for item in value]
        case _:
            return value
