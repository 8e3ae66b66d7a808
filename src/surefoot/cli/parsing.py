"""Parsing text, JSON and durations as people type or save them."""

from __future__ import annotations

import ast
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NoReturn

from surefoot.errors import UsageError
from surefoot.records.numbers import is_long_number, read_number
from surefoot.text_files import decode_text, read_text

_TYPOGRAPHIC = str.maketrans("“”„‘’\u00a0", '"""\'\' ')
# cmd.exe passes single quotes on, and a chat window adds a fence.
_WRAPPED = re.compile(r"'([{\[].*)'|```\w*\n(.+)```", re.DOTALL)
_PAIR = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)
_DURATION = re.compile(r"(\d{1,7}(?:\.\d+)?)\s*([smhd])\s*")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_YES_OR_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def text_of(given: str) -> str:
    """The argument itself, the text of `@FILE`, or for `-` all of the standard input."""
    if given == "-":
        return decode_text(sys.stdin.buffer.read(), "The standard input").rstrip("\n")
    if not given.startswith("@") or given.startswith("@@"):
        return given.removeprefix("@")
    path = os.path.expanduser(given[1:])  # noqa: PTH111
    # Unlike Path, os.path takes a name that is too long for a file as one that does not exist.
    if os.path.exists(path):  # noqa: PTH110
        return read_text(path).rstrip("\n")
    if len(given.split()) > 1 and not re.search(r"\.\w{1,5}$", given):
        return given
    raise UsageError(f"There is no file {given[1:]}. For text that begins with @, write @@.")


def json_of(text: str, what: str) -> Any:
    """JSON, or what a shell, a chat window or Python's `print` has made of it."""
    text = text.removeprefix("\ufeff").strip()
    if wrapped := _WRAPPED.fullmatch(text):
        text = (wrapped[1] or wrapped[2]).strip()
    if not text:
        raise UsageError(f"{what} is empty. It takes JSON.")

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1:
                raise UsageError(f"{what} has {name!r} {count} times. Keep one.")
        return dict(pairs)

    def refuse(constant: str) -> NoReturn:
        raise UsageError(f"{what} has {constant}, which is not a JSON number.")

    faults: list[str] = []
    for spelling in (text, text.translate(_TYPOGRAPHIC)):
        try:
            return json.loads(
                spelling,
                object_pairs_hook=once_each,
                parse_constant=refuse,
                parse_float=read_number,
            )
        except json.JSONDecodeError as error:
            faults.append(f"{error.msg} at line {error.lineno}, column {error.colno}")
        except RecursionError:
            raise UsageError(f"{what} is nested too deeply.") from None
        # To Python, `1,000` is a pair of numbers.
        if spelling.startswith(("{", "[")):
            try:
                return _literal(ast.parse(spelling, mode="eval").body, once_each, spelling)
            except UsageError:
                raise
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                continue
    hint = "Mend it there" if '"' in text else "If your shell eats quotes, save it and pass @FILE"
    raise UsageError(f"{what} is not JSON: {faults[0]}. {hint}.")


def _literal(node: ast.expr | None, make_object: Callable[[list[Any]], object], source: str) -> Any:
    match node:
        case ast.Dict(keys=keys, values=items):
            names = [str(_literal(key, make_object, source)) for key in keys]
            found = (_literal(item, make_object, source) for item in items)
            return make_object(list(zip(names, found, strict=True)))
        case ast.List(elts=items):
            return [_literal(item, make_object, source) for item in items]
        case ast.Name(id="true" | "false" | "null" as word):
            return json.loads(word)
        case ast.Constant(value=str() | int() | float() | None) | ast.UnaryOp():
            written = ast.get_source_segment(source, node)
            return written if is_long_number(written) else ast.literal_eval(node)
    raise ValueError


def object_of(given: Iterable[str], what: str, *, like: Mapping[str, Any] = {}) -> dict[str, Any]:
    """JSON objects, `@FILE`s and `NAME=VALUE`s, merged.

    A VALUE is text, unless `like` has something other than text under its NAME.
    """
    merged: dict[str, Any] = {}
    for each in given:
        if pair := _PAIR.fullmatch(each):
            name, value = pair.groups()
            merged[name] = value_like(like.get(name, ""), value, name)
        elif isinstance(value := json_of(text_of(each), what), dict):
            merged |= value
        else:
            raise UsageError(f'{what} takes a JSON object, as in {{"id": 7}}, or NAME=VALUE.')
    return merged


def value_like(old: object, text: str, what: str) -> Any:
    """What the text means in the place of `old`."""
    kind = {str: "string", bool: "boolean", type(None): None}.get(type(old), "json")
    return value_for({"type": kind}, text, what)


def value_for(schema: Mapping[str, Any] | None, text: str, what: str) -> Any:
    """What the text means where this JSON Schema applies. The run checks that it fits."""
    kind = (schema or {}).get("type")
    if kind == "string":
        return text
    if kind == "boolean":
        if (said := text.strip().lower()) not in _YES_OR_NO:
            raise UsageError(f"{what} must be yes or no, not {text!r}.")
        return _YES_OR_NO[said]
    try:
        return json_of(text, what)
    except UsageError:
        if kind or text.lstrip().startswith(("{", "[")):
            raise
        return text


def time_of(text: str, what: str) -> datetime | timedelta:
    """A date and time, or how long ago."""
    with suppress(UsageError, OverflowError):
        return duration_of(text)
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(
            f"{what} takes how long ago, like 12h or 2d, or a time, like 2026-03-01 or "
            f"2026-03-01T22:00, not {text!r}."
        ) from None


def duration_of(text: str) -> timedelta:
    spans = text.strip().lower()
    if not spans or _DURATION.sub("", spans) or len(spans) > 40:
        raise UsageError(f"{text!r} is not a duration. Write it like 90s, 15m, 1h30m or 2d.")
    parts = (timedelta(**{_UNITS[unit]: float(n)}) for n, unit in _DURATION.findall(spans))
    return sum(parts, timedelta())


def read_key(text: str) -> object:
    """A tuple is written as a JSON list, however that is spaced. Any other key is its text."""
    with suppress(ValueError):
        if text.lstrip().startswith("["):
            return json.loads(text)
    return text
