"""One agent or flow at work in a run: its recorded definition, and the gates that bound it."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from surefoot.activities.dispatch import Activities
from surefoot.activities.llm.quota import with_quota_key
from surefoot.activities.run_setup.begin import check_priced, describe
from surefoot.definitions import strategy_settings
from surefoot.definitions.agent import Agent, Strategy, Target, as_tools
from surefoot.definitions.app import App
from surefoot.definitions.hooks import Hooks
from surefoot.definitions.target import BaseTarget
from surefoot.definitions.tool import Tool, as_recorded, missing
from surefoot.definitions.tool_definition import ToolDefinition
from surefoot.definitions.toolsets import Toolset
from surefoot.errors import ModelError, UsageError
from surefoot.records.base import JsonObject, Record, digest
from surefoot.records.headers import chain, header_digests, with_headers_of
from surefoot.records.limits import MAX_NESTING, layered
from surefoot.records.models import Model
from surefoot.records.specs import ToolSpec
from surefoot.records.wire import Manifest, model_key
from surefoot.workflows import strategies
from surefoot.workflows.gates.budget import Budget
from surefoot.workflows.gates.turns import TurnGate
from surefoot.workflows.runtime.state import RunState

_PASSED_DOWN = ("max_turns", "max_repeats")


class _Resolved(Record):
    model: Model | None = None
    error: str = ""


@dataclass(frozen=True)
class ResolvedTool:
    """A tool as a call needs it."""

    spec: ToolSpec
    today: ToolDefinition | None
    """`None` if today's code lacks it."""
    loose: bool = False

    @property
    def untrusted(self) -> bool:
        """A deploy can take trust from a run's tool, and cannot give it."""
        return self.spec.untrusted or bool(self.today and self.today.spec.untrusted)


class Scope:
    def __init__(
        self,
        run: RunState,
        app: App,
        manifest: Manifest,
        name: str,
        *,
        parent: Scope | None = None,
        overrides: JsonObject | None = None,
    ) -> None:
        self.run, self.app, self.manifest, self.parent = run, app, manifest, parent
        self.spec = spec = manifest.targets[name]
        self.depth: int = parent.depth + 1 if parent else 0
        if self.depth > MAX_NESTING:
            raise UsageError(f"Agents and flows nest more than {MAX_NESTING} deep at {name}.")
        passed = {k: v for k, v in (parent.chosen if parent else {}).items() if k in _PASSED_DOWN}
        self.chosen: JsonObject = passed | spec.limits | (overrides or {})
        self.limits = limits = layered(spec.strategy_limits, self.chosen)
        self.turns = TurnGate(limits.max_turns if spec.kind == "agent" else None)
        self.budgets: list[Budget] = (
            [*parent.budgets] if parent else [run.budget, run.allowance.budget]
        )
        if not parent:
            run.budget.max_tokens, run.budget.max_cost_usd = limits.max_tokens, limits.max_cost_usd
        elif "max_tokens" in spec.limits or limits.max_cost_usd:
            self.budgets.append(Budget(spec.limits.get("max_tokens"), limits.max_cost_usd))
        self._models: dict[str, Model] = parent._models if parent else {}
        self._resolving: asyncio.Lock = parent._resolving if parent else asyncio.Lock()
        self._models.update({k: m for k, m in manifest.models.items() if k not in self._models})
        member = app.members.get(name)
        may_reorder = (member and member.may_reorder) or (parent and parent.wording)
        self.wording: str | None = run.app.wording if may_reorder else None
        """The `code` of the fingerprints of its prompts and questions."""
        self._undeclared: dict[str, ToolSpec] = {}
        self.tools = {each.name: self._recorded(each) for each in (*spec.tools, *spec.helpers)}

    @property
    def today(self) -> Target:
        target = self.app.target(self.spec.name)
        if target is None or isinstance(target, Agent) != (self.spec.kind == "agent"):
            raise strategy_settings.Unreplayable(
                f"This worker has no {self.spec.kind} {self.spec.name}."
            )
        return target

    def agent(self) -> Agent[Any]:
        """The agent as it was recorded, made of today's code."""
        spec, today = self.spec, self.today
        if not isinstance(today, Agent):
            return Agent(spec.name, limits=self.limits)
        same_output = spec.output_schema == self.app.members[spec.name].spec.output_schema
        hooks = {
            f.name: getattr(today.hooks, f.name) for f in fields(Hooks) if f.name in spec.hooks
        }
        return Agent(
            spec.name,
            model=spec.model,
            instructions=spec.instructions,
            tools=[self.tools[tool.name] for tool in spec.tools],
            output=today.output if same_output else spec.output_schema or str,
            strategy=self._strategy(today),
            limits=self.limits,
            hooks=Hooks(**hooks),
            undo_on_stop=spec.undo_on_stop,
            description=today.description,
        )

    def offer(
        self, given: Iterable[Tool[..., Any] | BaseTarget | Toolset]
    ) -> tuple[Tool[..., Any], ...]:
        """The tools, with each toolset's as the run recorded them."""
        tools: list[Tool[..., Any] | BaseTarget] = []
        for each in given if isinstance(given, Iterable) else [given]:
            if not isinstance(each, Toolset):
                tools.append(each)
            elif recorded := [
                t for t in self.tools.values() if t.definition.spec.toolset == each.name
            ]:
                tools += recorded
            else:
                raise UsageError(f"Add {each!r} to the tools=[...] of {self.spec.name}.")
        return as_tools(tools, owner=self.spec.name)

    async def find(self, tool: Tool[..., Any]) -> ResolvedTool:
        """The tool under the spec that the run goes by. One it has not met is recorded now."""
        given, declared = tool.definition, self.tools.get(tool.name)
        loose = self.app is not self.run.app or declared is None
        if today := given.today:
            return ResolvedTool(given.spec, today if today.body or today.target else None, loose)
        if given.target:
            return ResolvedTool(given.spec, given, loose)
        if declared:
            return ResolvedTool(declared.definition.spec, given, loose)
        if tool.name not in self._undeclared:

            async def spec(_: object) -> ToolSpec:
                return given.spec

            self._undeclared[tool.name] = await self.run.scheduler.call_local(
                spec,
                ToolSpec,
                summary=f"Record {tool.name}",
                id=self.run.check_id("tool", digest(tool.name)),
            )
        return ResolvedTool(self._undeclared[tool.name], given, loose=True)

    async def enter(self, name: str, target: BaseTarget | None) -> Scope:
        """The scope of a sub-agent or flow. One that is not declared is recorded now."""
        if name in self.manifest.targets and (target is None or target is self.app.target(name)):
            return Scope(self.run, self.app, self.manifest, name, parent=self)
        app = App([target] if target else [])
        if any(toolset not in self.run.app.toolsets for toolset in app.toolsets):
            raise UsageError(f"{name} uses an MCP server. Add it to @flow(tools=[...]).")
        manifest = await self.run.scheduler.call_local(
            lambda activities: describe(app, activities.models, name, self.run.info.caller),
            Manifest,
            summary=f"Record {name}",
            id=self.run.check_id("target", digest(name)),
        )
        return Scope(self.run, app, manifest, name, parent=self)

    async def model(self, declared: Model | None) -> Model:
        declared = self.run.fork.model or declared
        key = model_key(declared)
        if key not in self._models:
            async with self._resolving:
                self._models[key] = self._models.get(key) or await self._resolve(declared)
        if any(budget.max_cost_usd is not None for budget in self.budgets):
            check_priced(self._models[key])
        if quota := self._models[key].quota:
            check_priced(self._models[key], f"The quota {quota.name}")
            if quota.problem:
                raise UsageError(quota.problem)
        if declared and header_digests([declared]):
            return with_headers_of(self._models[key], chain(declared))
        return self._models[key]

    def declares(self, model: Model) -> bool:
        """Whether the model has secret headers that were not made up while the run went on."""
        if not (digests := header_digests([model])):
            return False
        today = self.app.members[self.spec.name].keyed_models
        return digests <= header_digests([*self.manifest.models.values(), *today])

    async def _resolve(self, declared: Model | None) -> Model:
        async def resolve(activities: Activities) -> _Resolved:
            try:
                model = await activities.models.resolve(declared)
            except ModelError as error:
                return _Resolved(error=str(error))
            return _Resolved(model=await with_quota_key(model, declared, self.run.info.caller))

        found = await self.run.scheduler.call_local(resolve, _Resolved, summary="Look up a model")
        if not found.model:
            raise ModelError(found.error, kind="not_found")
        return found.model

    def _recorded(self, spec: ToolSpec) -> Tool[..., Any]:
        today = self.app.tool(self.spec.name, spec.name)
        if today is None or today.definition.spec.delegated != spec.delegated:
            today = missing(spec)
        return as_recorded(today, spec)

    def _strategy(self, today: Agent[Any]) -> Strategy:
        built_in = {name: getattr(strategies, name) for name in strategies.__all__}
        strategy = strategy_settings.rebuild(
            self.spec.strategy, today.strategy, self.tools, built_in
        )
        return strategy or strategies.ReAct()
