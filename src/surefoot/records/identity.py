"""When two calls are the same. Approvals, edits, replay, repeats and forks all ask here."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import NamedTuple

from surefoot.records.attachments import IMAGE_TAG
from surefoot.records.base import Json, JsonObject, canonical, digest

# No leading zero and no bare "e", since "007" and "12e4" are more likely ids than amounts.
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]{1,4})?")


def same(one: Json, other: Json) -> bool:
    """Equal as JSON: the order of a list and every key count, and `true` is not `1`."""
    return _spelling(one) == _spelling(other)


def call_digest(tool: str, args: JsonObject) -> str:
    """Equal for calls of one tool whose arguments are the `same`."""
    return digest(_spelling([tool, args]))


def repeat_digest(tool: str, args: JsonObject) -> str:
    """Also equal if amounts are only spelled differently, as 5, "5" and "5.00" are.

    It decides whether a person is asked, so it errs towards equal.
    """
    return digest(canonical([tool, _amounts(args)]))


class CallKeys(NamedTuple):
    """What a call is known by. It may repeat any call that has one of these too."""

    exact: str
    validated: str
    given: str
    """Of the arguments as they came. It outlasts a change of validator or a new default."""

    @classmethod
    def of(cls, tool: str, args: JsonObject, given: JsonObject | None) -> CallKeys:
        validated = repeat_digest(tool, args)
        came = validated if given is None else repeat_digest(tool, given)
        return cls(call_digest(tool, args), f"validated-{validated}", f"given-{came}")


def _amounts(value: Json) -> Json:
    match value:
        case str() | int() | float() if _DECIMAL.fullmatch(str(value)):
            sign, digits, exponent = Decimal(str(value)).as_tuple()
            significant = "".join(map(str, digits)).rstrip("0")
            power = int(exponent) + len(digits) - len(significant)
            return f"{'-' * sign}{significant}E{power:+}" if significant else "0"
        case dict():
            return {key: _amounts(item) for key, item in value.items()}
        case list() | tuple():
            return [_amounts(item) for item in value]
        case _:
            return value


def _spelling(value: Json) -> str:
    return canonical(_whole_numbers(value))


def _whole_numbers(value: Json) -> Json:
    """JSON has one kind of number, and a browser sends 5.0 back as 5."""
    match value:
        case float() if value.is_integer():
            return int(value)
        case {"type": tag, "url": url} if tag == IMAGE_TAG and len(value) == 2:
            return {"url": url}  # As 0.1.0 stored an Image.
        case dict():
            return {key: _whole_numbers(item) for key, item in value.items()}
        case list() | tuple():
            return [_whole_numbers(item) for item in value]
        case _:
            return value
