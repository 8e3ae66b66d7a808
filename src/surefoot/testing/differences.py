"""Saying how a step differs from the one that was recorded. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from surefoot.records.base import Json, canonical, to_text
from surefoot.records.messages import Message
from surefoot.records.models import Setup

_AROUND = 70

Parts = list[tuple[str, str]]
"""All that a step asks, as texts behind their names, in the order in which they are compared."""


def turn_parts(setup: Setup, prompt: Sequence[Message]) -> Parts:
    parts = [
        ("the instructions", setup.instructions),
        ("the list of tools", ", ".join(tool.name for tool in setup.tools)),
    ]
    for tool in setup.tools:
        parts.append((f"the description of {tool.name}", tool.description))
        parts.append((f"the parameters of {tool.name}", canonical(tool.parameters)))
    parts.append(("the output's schema", canonical(setup.output_schema)))
    for number, message in enumerate(prompt, 1):
        calls = (f"{call.name}({canonical(call.args)})" for call in message.tool_calls)
        said = " ".join([message.content, *calls, *(each.url for each in message.attachments)])
        parts.append((f"message {number} of the prompt", f"{message.role}: {said}"))
    return parts


def call_parts(tool: str, args: dict[str, Json]) -> Parts:
    named = [(f"the argument {name}", canonical(args[name])) for name in sorted(args)]
    return [("the tool", tool), ("the arguments' names", ", ".join(sorted(args))), *named]


def output_parts(output: Json) -> Parts:
    return [("the output", to_text(output) if isinstance(output, str) else canonical(output))]


def masked(parts: Parts, ignore: Iterable[re.Pattern[str]]) -> Parts:
    for pattern in ignore:
        parts = [(name, pattern.sub("…", text)) for name, text in parts]
    return parts


def difference(recorded: Parts, now: Parts) -> str | None:
    for before, after in zip_longest(recorded, now):
        if before != after:
            old, new = (part[1] if part else "" for part in (before, after))
            same = next((i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
            start = max(0, same - _AROUND)
            return (
                f"{(after or before)[0]} changed.\n"
                f"  recorded: {_excerpt(old, start) if before else '(none)'}\n"
                f"  now:      {_excerpt(new, start) if after else '(none)'}"
            )
    return None


def _excerpt(text: str, start: int) -> str:
    end = start + 2 * _AROUND
    return f"{'…' * bool(start)}{text[start:end]!r}{'…' * (len(text) > end)}"
