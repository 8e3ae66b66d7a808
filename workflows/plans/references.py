"""`{{step.field.0}}`: how one step of a plan names another's result."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

from surefoot.records.base import Json, one_line, parse_json, to_text

STEP_ID = r"\w[\w-]{0,63}"

_BRACES = re.compile(r"\{\{([^{}]*)\}\}")
_KEY = r"[\w@$#:-]+(?: \w+)*"
_PATH = re.compile(rf"{STEP_ID}(?:\.{_KEY}|\[-?\d+\])*")
_INDEX = re.compile(r"-?[0-9]{1,9}")
_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)


class BadReference(Exception):
    """The message is for the planner."""


def references(value: Json) -> Iterator[str]:
    """What stands between the braces of each reference, in strings at any depth."""
    match value:
        case str():
            yield from (found for found in _BRACES.findall(value) if not found.startswith("!"))
        case dict():
            yield from references(list(value.values()))
        case list():
            for item in value:
                yield from references(item)


def path_of(reference: str) -> list[str]:
    """The step's id, then the keys and indices that lead into its result."""
    if not _PATH.fullmatch(reference.strip()):
        raise BadReference(
            f"{_braced(reference)} is not a reference. A reference is a step's id and a path, "
            "such as {{a.items.0.id}}, and computes nothing"
        )
    return re.findall(r"[^.\[\]]+", reference.strip())


def resolve(value: Json, results: Mapping[str, Json]) -> Json:
    """The value with its references replaced. A string that is one reference keeps its type."""
    match value:
        case str():
            whole = _BRACES.fullmatch(value)
            return _look_up(whole[1], results) if whole else fill(value, results)
        case dict():
            return {key: resolve(item, results) for key, item in value.items()}
        case list():
            return [resolve(item, results) for item in value]
        case _:
            return value


def fill(text: str, results: Mapping[str, Json], show: Callable[[Json], str] = to_text) -> str:
    """The text with its references spelled out. Braces inside a result stay as they are."""
    return _BRACES.sub(lambda found: show(_look_up(found[1], results)), text)


def _look_up(reference: str, results: Mapping[str, Json]) -> Json:
    if reference.startswith("!"):
        return "{{" + reference[1:] + "}}"
    step, *keys = path_of(reference)
    if step not in results:
        raise BadReference(f"{_braced(reference)} names no finished step")
    value = results[step]
    for depth, key in enumerate(keys):
        value = opened(value)
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and _is_index(key, len(value)):
            value = value[int(key)]
        else:
            where = ".".join([step, *keys[:depth]])
            raise BadReference(f"{_braced(reference)} leads nowhere: {where} {_outline(value)}")
    return value


def _is_index(key: str, length: int) -> bool:
    return bool(_INDEX.fullmatch(key)) and -length <= int(key) < length


def opened(value: Json) -> Json:
    """Task steps and many tools return JSON as text, and a path leads into that too."""
    if not isinstance(value, str):
        return value
    fenced = _FENCED.fullmatch(value)
    return next(iter(parse_json(fenced[1] if fenced else value)), value)


def _outline(value: Json) -> str:
    match value:
        case dict():
            return f"has the fields {one_line(', '.join(value), 300) or '(none)'}"
        case list():
            return f"is a list of {len(value)}"
        case _:
            return f"is {one_line(to_text(value), 80)!r}"


def _braced(reference: str) -> str:
    return "{{" + one_line(reference, 120) + "}}"
