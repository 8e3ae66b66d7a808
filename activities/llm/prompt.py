"""One call, fitted to an endpoint's profile but not yet in a wire format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from surefoot.activities.llm import schemas
from surefoot.activities.llm.names import ToolNames
from surefoot.activities.llm.profiles import OutputMode, Profile
from surefoot.activities.llm.transcript import Entry, entries
from surefoot.records.base import JsonObject, to_text
from surefoot.records.messages import Message
from surefoot.records.models import Model, Setup
from surefoot.records.tokens import message_tokens, setup_tokens

_TRUSTED_ROOM = 1_024


@dataclass(frozen=True)
class Prompt:
    setup: Setup
    messages: Sequence[Message]
    model: Model
    """The setup's model, or one of its fallbacks."""
    author: str
    """Marks what this model gave, such as its reasoning, which no other model can use."""
    profile: Profile
    asked: int
    """The most output tokens that the caller allows."""

    @cached_property
    def names(self) -> ToolNames:
        return ToolNames([tool.name for tool in self.setup.tools])

    @cached_property
    def input_tokens(self) -> int:
        return setup_tokens(self.setup) + sum(map(message_tokens, self.messages))

    @property
    def streamed(self) -> bool:
        return self.model.stream and self.profile.streams

    @property
    def limit(self) -> int:
        limit = min(self.asked, self.profile.output_limit or self.asked)
        room = self.profile.shared_window - self.input_tokens if self.profile.shared_window else 0
        # The estimate runs high. Where it leaves little, the endpoint is left to say what fits.
        return min(limit, room) if room >= _TRUSTED_ROOM else limit

    @property
    def output_mode(self) -> OutputMode:
        if self.setup.output_schema is None:
            return "prompt"
        if self.setup.tools and not self.profile.output_mode_with_tools:
            return "prompt"
        return self.profile.output_mode

    def entries(self) -> list[Entry]:
        return entries(self._instructions(), self.messages, self.profile, self.author)

    def tools(self) -> list[JsonObject]:
        return [
            {
                "name": self.names.outward(tool.name),
                "description": tool.description,
                "parameters": schemas.portable(tool.parameters, plain=self.profile.plain_schemas),
            }
            for tool in self.setup.tools
        ]

    def output_format(self) -> JsonObject:
        """The schema as both APIs take it, in the modes `"strict"` and `"json_schema"`."""
        schema = schemas.portable(self.setup.output_schema or {}, plain=self.profile.plain_schemas)
        closed = schemas.strict(schema) if self.output_mode == "strict" else None
        return {"name": "output", "schema": closed or schema, "strict": closed is not None}

    def _instructions(self) -> str:
        schema = self.setup.output_schema
        shown = self.profile.shows_schema and self.output_mode in ("strict", "json_schema")
        if schema is None or shown:
            return self.setup.instructions
        when = "When you need no more tools, reply" if self.setup.tools else "Reply"
        form = f"{when} with one JSON object, and nothing else, that meets this JSON Schema:"
        return f"{self.setup.instructions}\n\n{form}\n{to_text(schema)}".lstrip()
