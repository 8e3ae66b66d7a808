"""A strategy's settings as data, so that a run keeps those that it started with."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from surefoot.definitions.tool import Tool
from surefoot.records.base import Json
from surefoot.records.models import Model

_TODAYS = {"today": True}


class Unreplayable(Exception):
    """Today's code cannot continue a run. Its workflow task fails, and so the run only stalls."""


def record(value: object) -> Json:
    """The value as JSON. What has no such form is marked, to be taken from the code of the day."""
    match value:
        case None | bool() | int() | str() if type(value).__module__ == "builtins":
            return value
        case float():
            return {"float": repr(float(value))}
        case timedelta():
            return {"seconds": value.total_seconds()}
        case Model():
            return {"model": value.model_dump(mode="json")}
        case Tool():
            return {"tool": value.name}
        case list() | tuple() if type(value) in (list, tuple):
            return {type(value).__name__: [record(item) for item in value]}
        case _ if _is_recordable(value):
            settings = {name: record(setting) for name, setting in _settings(value).items()}
            return {"strategy": type(value).__name__, "settings": settings}
        case _ if hasattr(value, "solve"):
            return {"strategy": type(value).__name__}
        case _:
            return _TODAYS


def rebuild(
    recorded: Json, today: Any, tools: Mapping[str, Tool[..., Any]], built_in: Mapping[str, type]
) -> Any:
    """The value that `record` was given. `today` is what stands in its place now."""
    match recorded:
        case {"float": text}:
            return float(text)
        case {"seconds": seconds}:
            return timedelta(seconds=seconds)
        case {"model": model}:
            return Model.model_validate(model)
        case {"tool": name}:
            return tools[name]
        case {"list": items} | {"tuple": items}:
            now = dict(enumerate(today)) if isinstance(today, list | tuple) else {}
            values = [rebuild(item, now.get(i), tools, built_in) for i, item in enumerate(items)]
            return values if "list" in recorded else tuple(values)
        case {"strategy": name, "settings": settings}:
            kind = type(today) if type(today).__name__ == name else built_in.get(name)
            if kind is None or not dataclasses.is_dataclass(kind):
                raise Unreplayable(f"The run began with the strategy {name}, which is gone.")
            kept = {
                field.name: rebuild(
                    settings[field.name], getattr(today, field.name, None), tools, built_in
                )
                for field in dataclasses.fields(kind)
                if field.init and field.name in settings
            }
            return kind(**(_settings(today) if type(today) is kind else {}) | kept)
        case {"strategy": name} if type(today).__name__ != name:
            raise Unreplayable(f"The run began with the strategy {name}, which is gone.")
        case dict() if today is None:
            raise Unreplayable("The run began with a strategy setting that is gone.")
        case dict():
            return today
        case _:
            return recorded


def parts(value: object) -> Iterator[object]:
    """The value, and all settings nested in it."""
    yield value
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts(item)
    elif _is_recordable(value):
        for setting in _settings(value).values():
            yield from parts(setting)


def _is_recordable(value: object) -> bool:
    return dataclasses.is_dataclass(value) and hasattr(value, "solve")


def _settings(strategy: Any) -> dict[str, Any]:
    return {f.name: getattr(strategy, f.name) for f in dataclasses.fields(strategy) if f.init}
