"""What a frozen flow needs above it: its tools, the classes of its replies, and its settings."""

from __future__ import annotations

import re
from typing import Any

from pydantic import BaseModel

from surefoot.definitions.agent import Agent, toolsets_of
from surefoot.definitions.tool import Tool
from surefoot.definitions.toolsets import toolset_of
from surefoot.errors import UsageError
from surefoot.insights.freezing.expressions import Expressions
from surefoot.insights.freezing.hints import Imports
from surefoot.insights.freezing.recipe import Ask, Named, Recipe
from surefoot.insights.freezing.syntax import (
    Code,
    Group,
    Names,
    String,
    identifier,
    lines,
    prefixed,
)
from surefoot.records.models import Model


class Declarations:
    def __init__(
        self, recipe: Recipe, agent: Agent[Any], names: Names, imports: Imports, values: Expressions
    ) -> None:
        self._recipe, self._agent, self._names = recipe, agent, names
        self._imports, self._values = imports, values
        self.listed: dict[str, None] = {}
        self.blocks: list[list[str]] = []

    def hint(self, variable: Named) -> str:
        """Its type, or `Any` from here on if that cannot be named."""
        if not (named := self._imports.hint(variable.hint)):
            variable.hint, named = Any, self._imports.fixed("typing", "Any")
        return named

    def tool(self, tool: Tool[..., Any]) -> Code:
        """Its variable. One that has none is called by name, and listed with the flow."""
        if named := self._variable(tool):
            return named
        self.listed[self._holder(tool)] = None
        return String([tool.name])

    def decorator(self) -> Code:
        agent, settings = self._agent, list[Code]()
        if agent.limits.model_fields_set - {"max_turns", "max_repeats"}:
            settings.append(f"limits={self._source()}.limits")
        if self.listed:
            settings.append(Group("tools=[", list(self.listed), "]"))
        for option in ("on_request", "on_finish"):
            if tool := getattr(agent, option):
                named = self._variable(tool) or f"{self._source()}.{option}"
                settings.append(f"{option}={named}")
        flow = f"@{self._imports.fixed('surefoot', 'flow')}"
        return Group(f"{flow}(", settings, ")") if settings else flow

    def settings(self, ask: Ask) -> list[Code]:
        settings: list[Code] = ["instructions=INSTRUCTIONS"] if self._recipe.instructions else []
        if ask.fields:
            settings.append(f"output={self._reply_class(ask)}")
        elif ask.hint is not str:
            named = None if isinstance(ask.hint, dict) else self._imports.hint(ask.hint)
            settings.append(f"output={named or self._source() + '.output'}")
        if model := ask.model or self._agent.model:
            settings.append(prefixed("model=", self._model(model)))
        return settings

    def agent(self, ask: Ask, settings: list[Code]) -> str:
        """For a step of a plan that called tools as it saw fit."""
        name = self._names.take(f"{self._values.names[ask]}_agent")
        tools = dict.fromkeys(self._variable(tool) or self._holder(tool) for tool in ask.tools)
        arguments = [String([name]), Group("tools=[", list(tools), "]"), *settings]
        made = Group(f"{name} = {self._imports.fixed('surefoot', 'Agent')}(", arguments, ")")
        self.blocks.append(lines(made))
        return name

    def _reply_class(self, ask: Ask) -> str:
        name = self._names.take(self._values.names[ask].title().replace("_", ""))
        block = [f"class {name}({self._imports.fixed('pydantic', 'BaseModel')}):"]
        types = {key: self.hint(field) for key, field in ask.fields.items()}
        own = Names(*dir(BaseModel), *re.findall(r"\w+", " ".join(types.values())))
        for key, field in ask.fields.items():
            attribute = self._values.names[field] = own.take(identifier(key.removeprefix("model_")))
            code: Code = f"{attribute}: {types[key]}"
            about = {"alias": key != attribute and key, "description": field.value}
            if settings := [String([text], f"{what}=") for what, text in about.items() if text]:
                code = Group(f"{code} = {self._imports.fixed('pydantic', 'Field')}(", settings, ")")
            block += lines(code, 1)
        self.blocks.append(block)
        return name

    def _model(self, model: Model) -> Code:
        if model == Model(model.name):
            return String([model.name])
        if named := self._imports.of(model):
            return named
        if model is not self._agent.model:
            self._recipe.guess("The agent's own model will do in place of its executor.")
        return f"{self._source()}.model"

    def _variable(self, tool: Tool[..., Any]) -> str | None:
        function = tool.definition.body.function if tool.definition.body else None
        return self._imports.of(
            tool.definition.target or tool, getattr(function, "__module__", None) or ""
        )

    def _holder(self, tool: Tool[..., Any]) -> str:
        if toolset_of(tool) not in toolsets_of(self._agent):
            return f"*{self._source()}.tools"
        if named := self._imports.of(toolset_of(tool)):
            return named
        raise UsageError(f"Put the server that has {tool.name} in a variable of the app's module.")

    def _source(self) -> str:
        if named := self._imports.of(self._agent):
            return named
        raise UsageError(f"Put the agent {self._agent.name} in a variable of the app's module.")
