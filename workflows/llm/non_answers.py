"""Replies that call nothing and yet are no answer. Stored runs replay these rules. Pure."""

from __future__ import annotations

import re

from surefoot.records.base import Json, parse_json
from surefoot.records.models import Setup

# What chat templates put before a call. It is left in the text when a server fails to parse one.
_CALL_MARKUP = re.compile(
    r"<(tool_call|tool_use|function_call)s?>\s*([{\[<]|[\w.-]+\s*[({<])"
    r"|<function=[\w.-]+>|<invoke name=|\[TOOL_CALLS\]\s*([{\[]|[\w.-]+[\[{])"
    r"|<\|python_tag\|>|<[|｜]tool[_▁]calls?[_▁|]|\bto=functions\.\w"
)
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_ONE_FENCE = re.compile(r"```\w*\n((?:(?!```).)*)```", re.DOTALL)
_CALL_FIELDS = {"name", "arguments", "parameters", "input", "type", "id"}


def why_no_answer(text: str, setup: Setup) -> str | None:
    """What to tell the model, if its reply is no answer."""
    if not (text := text.strip()):
        return "Your reply was empty"
    if not _holds_call(text, setup):
        return None
    way = "Use tool calling to make it" if setup.tools else "There are no tools to call here"
    return f"You wrote a tool call as text, so it was not run. {way}"


def _holds_call(text: str, setup: Setup) -> bool:
    """An answer may quote a call: as code beside its prose, or in a string of its JSON."""
    if fenced := _ONE_FENCE.fullmatch(text):
        text = fenced[1]
    if not (parsed := parse_json(text)):
        return bool(_CALL_MARKUP.search(_CODE.sub("", text)))
    if "name" in (setup.output_schema or {}).get("properties", ()):
        return False
    values = parsed[0] if isinstance(parsed[0], list) else parsed
    return any(_is_call(value, setup) for value in values)


def _is_call(value: Json, setup: Setup) -> bool:
    call = value.get("function", value) if isinstance(value, dict) else None
    if not isinstance(call, dict) or len(call) < 2 or call.keys() - _CALL_FIELDS:
        return False
    return any(call.get("name") == tool.name for tool in setup.tools)
