"""What all records share: immutability, a format version, and plain JSON values."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections import deque
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Final, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, WrapValidator
from pydantic_core import to_jsonable_python

from surefoot.errors import UsageError
from surefoot.records.numbers import read_number
from surefoot.records.serialization import dump_options
from surefoot.records.sets import with_sets_sorted

FORMAT: Final = 1
"""Version of everything stored in a history or exported. See docs/architecture.md."""

MAX_DEPTH: Final = 180
"""Of lists and objects in one value. pydantic reads 200 levels, and records take some of those."""

Json = Any
JsonObject = dict[str, Any]


class Record(BaseModel):
    """Unknown fields are ignored, so that a record from a newer worker still opens."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


def _without_unknown(items: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(items)
    except ValidationError as error:
        faults = error.errors()
        unknown = {f["loc"][0] for f in faults if f["loc"] and f["type"] in _UNKNOWN_KINDS}
        if not unknown:
            raise
        return validate([item for index, item in enumerate(items) if index not in unknown])


_UNKNOWN_KINDS = ("union_tag_invalid", "literal_error")

T = TypeVar("T")
Known = Annotated[tuple[T, ...], WrapValidator(_without_unknown)]
"""Records, without those of a type or a kind that only a newer Surefoot knows."""


def to_json(value: object) -> Json:
    """The value as plain JSON data that is safe to store."""
    return _storable(to_jsonable_python(_storable(value), fallback=_unknown))


def _unknown(value: object) -> object:
    if isinstance(value, deque):  # Which pydantic knows from 2.14 on.
        return list(value)
    raise ValueError(f"Unable to serialize unknown type: {type(value)}")


def _storable(value: Any) -> Any:
    match value:
        case str():
            return valid_text(value)
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case dict():
            return {_storable(key): _storable(item) for key, item in value.items()}
        case list():
            return [_storable(item) for item in value]
        case tuple():
            return tuple(map(_storable, value))
        case BaseModel() if options := dump_options(type(value)):
            return value.model_dump(mode="json", **options)
        case _:
            return value


def valid_text(text: str) -> str:
    """The text with any lone surrogate replaced, since UTF-8 cannot hold one."""
    return text if text.isascii() else text.encode(errors="replace").decode()


# `json.dumps` would make an encoder for each call.
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_sorted = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


def to_text(value: Json) -> str:
    """How a model or a person reads a JSON value: a string as it is, all else as compact JSON."""
    if isinstance(value, str):
        return value
    return _compact(value)


def canonical(value: Json) -> str:
    """One spelling for equal JSON values, whatever their key order and spacing."""
    return _sorted(value)


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def one_line(text: str, width: int) -> str:
    """The text's beginning, on one line of at most `width` characters."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def clock_time(moment: datetime) -> str:
    """In UTC, and rounded up, so that whoever waits until then has waited long enough."""
    return f"{moment.astimezone(UTC) + timedelta(microseconds=999_999):%F %T} UTC"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """The text with escape codes, direction overrides and other unseen characters spelt out."""
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def readable_json(value: object, *, indent: int | None = 2) -> str:
    """Records or plain data as JSON in which any script is readable and nothing is unseen."""
    text = json.dumps(to_json(value), ensure_ascii=False, indent=indent)
    unseen = {ord(each): json.dumps(each)[1:-1] for each in set(text) if visible(each) != each}
    return text.translate(unseen)


def call_text(tool: str, args: JsonObject, width: int = 120) -> str:
    """A call as people read it: `refund(order_id="17", cents=500)`."""
    shown = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in args.items())
    return one_line(f"{tool}({', '.join(shown)})", width)


def parse_json(text: str) -> tuple[Json] | tuple[()]:
    """The value that the text spells, in a tuple that is empty if the text is not JSON."""
    try:
        return (to_json(json.loads(text.removeprefix("\ufeff"), parse_float=read_number)),)
    except (ValueError, RecursionError):
        return ()


def checked_json(value: object, what: str) -> Json:
    """`to_json` for a value that comes from a user, with an error that names the fix."""
    try:
        plain = None if too_deep(value) else (to_json(value),)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{what} has a value with no JSON form ({error}). Use pydantic models, dataclasses or "
            "plain JSON types."
        ) from None
    if not plain or too_deep(*plain):
        raise UsageError(f"{what} {TOO_DEEP}.")
    return with_sets_sorted(value, *plain)


TOO_DEEP: Final = f"is nested more than {MAX_DEPTH} levels deep. Flatten it, or pass it as text"


def too_deep(value: object) -> bool:
    level: Collection[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = {id(part): part for part in level if isinstance(part, dict | list | tuple)}
        if not nested:
            return False
        level = [i for p in nested.values() for i in (p.values() if isinstance(p, dict) else p)]
    return True
