"""One agent or flow at work in a run: its recorded definition, and the gates that bound it."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from surefoot.activities.dispatch import Activities
from surefoot.activities.llm.quota import with_quota_key
from surefoot.activities.run_setup.begin import check_priced, describe, prepare_agent
from surefoot.definitions import strategy_settings
from surefoot.definitions.agent import Agent, Strategy, Target, as_tools
from surefoot.definitions.app import App, Member
from surefoot.definitions.hooks import Hooks
from surefoot.definitions.target import BaseTarget
from surefoot.definitions.tool import Tool, as_recorded, missing
from surefoot.definitions.tool_definition import ToolDefinition
from surefoot.definitions.toolsets import Toolset
from surefoot.errors import ModelError, UsageError
from surefoot.records.base import JsonObject, Record, digest
from surefoot.records.children import Inherited
from surefoot.records.headers import chain, header_digests, with_headers_of
from surefoot.records.limits import MAX_NESTING, layered
from surefoot.records.models import Model
from surefoot.records.specs import ToolSpec
from surefoot.records.wire import KeyLookup, Manifest, PreparedAgent, model_key
from surefoot.workflows import strategies
from surefoot.workflows.gates.budget import Budget
from surefoot.workflows.gates.guardrails import Guard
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
        inherited: Inherited | None = None,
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
        self.guards: tuple[Guard, ...] = parent.guards if parent else ()
        """All that cover it, outermost first."""
        self.own_guards: tuple[Guard, ...] = ()
        """Those of them that check its task and its output."""
        self.receivers: tuple[str, ...] = parent.receivers if parent else ()
        """The agents above it that took over by a handoff. No path names them."""
        self.withholds_text: bool = any(it and it.withholds_text for it in (parent, inherited))
        for above in inherited.guarded_by if inherited else ():
            if above != name:
                self.guards += (self._as(manifest, above)._guard(),)
        self._take_definition()
        self._take_guardrails()

    def _take_definition(self) -> None:
        spec, models = self.spec, self.manifest.models
        self._models.update({k: m for k, m in models.items() if k not in self._models})
        member = self.app.members.get(spec.name)
        may_reorder = (member and member.may_reorder) or (self.parent and self.parent.wording)
        self.wording: str | None = self.run.app.wording if may_reorder else None
        """The `code` of the fingerprints of its prompts and questions."""
        self._undeclared: dict[str, ToolSpec] = {}
        self.tools = {each.name: self._recorded(each) for each in (*spec.tools, *spec.helpers)}

    def _take_guardrails(self) -> None:
        if self.spec.guardrails:
            guard = self._guard()
            self.guards, self.own_guards = (*self.guards, guard), (*self.own_guards, guard)
            self.withholds_text |= guard.has("output")

    def _guard(self) -> Guard:
        """A guardrail's model calls spend the budget, and are none of the agent's turns."""
        aside = copy.copy(self)
        aside.turns, aside.withholds_text = TurnGate(None), True
        return Guard(aside)

    def _as(self, manifest: Manifest, name: str) -> Scope:
        """Another agent or flow in this place, under the same limits, budgets and guards."""
        other = copy.copy(self)
        other.manifest, other.spec = manifest, manifest.targets[name]
        other._take_definition()
        return other

    async def prepare_for(self, name: str) -> Manifest:
        return await self._prepared(self.app, self.manifest, name)

    def handed_to(self, name: str, manifest: Manifest) -> Scope:
        """The scope of the agent that takes over. Its guardrails join those already in force."""
        scope = self._as(manifest, name)
        # A second handoff here replaces the first, so a pause holds only the agent at work.
        scope.parent, scope.receivers = (
            self,
            (*(n for n in self.receivers if n != self.spec.name), name),
        )
        if all(guard.scope.spec.name != name for guard in self.own_guards):
            scope._take_guardrails()
        return scope

    def tool_guardrails(self) -> tuple[str, ...]:
        """Whose a child run inherits. It finds them by name."""
        owners = [guard.scope for guard in self.guards if guard.has("tool")]
        if unserved := next((each for each in owners if each.app is not self.run.app), None):
            raise UsageError(
                f"A child run could not find the guardrails of {unserved.spec.name}. Define it "
                "outside the flow, and add it to @flow(tools=[...])."
            )
        return tuple(dict.fromkeys(each.spec.name for each in owners))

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
            manifest = await self._prepared(self.app, self.manifest, name)
            return Scope(self.run, self.app, manifest, name, parent=self)
        app = App([target] if target else [])
        for member in app.members.values():
            self._served.check_keys(member.models)
        if any(toolset not in self.run.app.toolsets for toolset in app.toolsets):
            raise UsageError(f"{name} uses an MCP server. Add it to @flow(tools=[...]).")
        manifest = await self.run.scheduler.call_local(
            lambda activities: describe(app, activities.models, [name], self.run.info.caller),
            Manifest,
            summary=f"Record {name}",
            id=self.run.check_id("target", digest(name)),
        )
        return Scope(self.run, app, await self._prepared(app, manifest, name), name, parent=self)

    async def _prepared(self, app: App, manifest: Manifest, name: str) -> Manifest:
        """The manifest with the agent as its `prepare` makes it. Raises `UsageError`."""
        if not (spec := manifest.targets[name]).unprepared:
            return manifest
        caller = self.run.info.caller

        async def prepare(on: Activities) -> PreparedAgent:
            try:
                made, models = await prepare_agent(app, on.models, spec, caller)
                if app is not self.run.app:
                    self._served.check_keys([made.model])
            except UsageError as error:
                return PreparedAgent(problem=str(error))
            return PreparedAgent(spec=made, models=models)

        found = await self.run.scheduler.call_local(
            prepare,
            PreparedAgent,
            summary=f"Prepare {name}",
        )
        if not found.spec:
            raise UsageError(found.problem)
        return manifest.including(found.spec, found.models)

    @property
    def _served(self) -> Member:
        """The innermost agent or flow that every worker has. Others were defined during the run."""
        if self.parent and self.app is not self.run.app:
            return self.parent._served
        return self.app.members[self.spec.name]

    def key_lookup(self, model: Model) -> KeyLookup | None:
        if not any(each.key_function for each in chain(model)):
            return None
        return KeyLookup(owner=self._served.spec.name, caller=self.run.info.caller)

    async def model(self, declared: Model | None) -> Model:
        self._served.check_keys([declared])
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
