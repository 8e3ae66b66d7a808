"""What Surefoot makes of the tools that a server lists."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from surefoot.definitions.shapes import Invalid, Shape
from surefoot.records.base import Json, JsonObject, digest, valid_text
from surefoot.records.specs import Effect

if TYPE_CHECKING:
    from mcp.types import ToolAnnotations


def full_name(server: str, tool: str) -> str:
    """A name that Surefoot accepts, and that no other tool of this or another server has."""
    plain = re.sub(r"[^\w.:/-]", "_", tool)[:128]
    return f"{server}.{plain}" + ("" if plain == tool else f"_{digest(valid_text(tool))[:8]}")


def tidied(tool: Json) -> JsonObject:
    """The parts of a listed tool that Surefoot uses, with what servers often leave unsaid."""
    used = ("name", "title", "description", "annotations", "inputSchema")
    kept = {key: tool[key] for key in used if key in tool} if isinstance(tool, dict) else {}
    if isinstance(schema := kept.get("inputSchema") or {}, dict):
        said = {key: rule for key, rule in schema.items() if rule is not None}
        kept["inputSchema"] = {"type": "object"} | said
    return kept


def hinted_effect(hints: ToolAnnotations | None) -> Effect:
    """By the standard, a tool that does not say otherwise is destructive."""
    if hints and hints.read_only_hint:
        return "read"
    if hints and hints.destructive_hint is False:
        return "idempotent" if hints.idempotent_hint else "write"
    return "irreversible"


class Unlisted(Shape):
    """The arguments of a tool that has been named, but not listed by its server. None fit."""

    def __init__(self, why: Callable[[], str]) -> None:
        self._why = why

    @property
    def schema(self) -> JsonObject:
        return {"type": "object"}

    def parse(self, given: Json, *, ignoring: Collection[str] = ()) -> Any:
        raise Invalid([self._why()])
