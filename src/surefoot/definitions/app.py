"""An app: the agents and flows that a worker serves, with all that they can reach."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from surefoot.definitions import strategy_settings
from surefoot.definitions.agent import Agent, Target, as_tool, as_tools, toolsets_of
from surefoot.definitions.determinism import hazards, may_reorder, shared_wait, wording_digest
from surefoot.definitions.discovery import constants, mentioned, reachable, replayed_code
from surefoot.definitions.flow import Flow
from surefoot.definitions.guardrails import kinds_of
from surefoot.definitions.handoffs import handoff_tool
from surefoot.definitions.key_functions import KeyFunctions
from surefoot.definitions.shapes import shape_of
from surefoot.definitions.target import BaseTarget
from surefoot.definitions.tool import Tool, find_tool
from surefoot.definitions.toolsets import Toolset, toolset_of
from surefoot.errors import UsageError
from surefoot.records.headers import chain, header_digests
from surefoot.records.models import Model
from surefoot.records.specs import TargetSpec


@dataclass(frozen=True)
class Member:
    """An agent or a flow, its tools by name, and the record of it that runs keep."""

    target: Target
    tools: dict[str, Tool[..., Any]]
    spec: TargetSpec
    models: tuple[Model | None, ...]
    toolsets: tuple[Toolset, ...]
    constants: list[str | int | float]
    """Read before any run, which might put something else into a global."""
    key_functions: KeyFunctions
    """Likewise: a cache of tenants' models would hold others on each worker."""

    @cached_property
    def keyed_models(self) -> list[Model]:
        """Those with secret headers that it declares, or that its code names."""
        named = (value for _, value in reachable(replayed_code(self.target)))
        models = [each for each in (*self.models, *named) if isinstance(each, Model)]
        return [model for model in models if header_digests([model])]

    def check_keys(self, models: Iterable[Model | None]) -> None:
        """Raises `UsageError` unless every worker would find these models' `api_key=` functions."""
        for model in (each for it in models if it for each in chain(it) if each.api_key):
            if self.key_functions.lacks(model):
                raise UsageError(
                    f"Other workers could not tell which api_key= function {self.spec.name} uses "
                    f"for model {model.name!r}. Define it with `def` at the top level of the app, "
                    "under a name of its own, and have it choose the key by its `caller`."
                )

    @property
    def needs_default_model(self) -> bool:
        """Whether it names no model, and is sure to call one. A user's strategy may call none."""
        if not isinstance(self.target, Agent) or any(self.models) or self.target.prepare:
            return False
        strategy = self.target.strategy
        return strategy is None or type(strategy).__module__.startswith("surefoot.")

    @cached_property
    def may_reorder(self) -> bool:
        return may_reorder(self.target)

    @cached_property
    def refusal(self) -> str | None:
        """Why no run of it may begin."""
        return shared_wait(self.target)


class App:
    def __init__(self, targets: Iterable[BaseTarget]) -> None:
        self.members: dict[str, Member] = {}
        self._listed = False
        for target in targets:
            self._add(target)
        # A handoff by name can be described only once all members are known.
        for name, member in self.members.items():
            if member.spec.handoffs:
                self.members[name] = self._with_handoffs(member.target)

    def _with_handoffs(self, target: Target) -> Member:
        if isinstance(target, Flow):
            return _member(target)
        names = _handoff_names(target)
        return _member(target, [handoff_tool(target, name, self.target(name)) for name in names])

    @cached_property
    def wording(self) -> str | None:
        """Changes with a deploy that may reword a prompt. Only code with sets needs to know."""
        members = self.members.values()
        needed = any(member.may_reorder for member in members)
        return wording_digest(member.target for member in members) if needed else None

    def hazards(self) -> list[str]:
        """What would keep its runs from beginning, or from replaying."""
        found = ((member.refusal, *hazards(member.target)) for member in self.members.values())
        return [hazard for each in found for hazard in each if hazard]

    @property
    def toolsets(self) -> list[Toolset]:
        return list(dict.fromkeys(t for member in self.members.values() for t in member.toolsets))

    @property
    def tools(self) -> list[Tool[..., Any]]:
        return list(dict.fromkeys(t for each in self.members.values() for t in each.tools.values()))

    def check_tool_queue(self, task_queue: str) -> None:
        """A worker for a queue that no tool names would wait for ever, and look healthy."""
        named = {queue for tool in self.tools if (queue := tool.definition.spec.task_queue)}
        named.update(*(toolset.task_queues for toolset in self.toolsets))
        if task_queue not in named:
            known = ", ".join(map(repr, sorted(named)))
            raise UsageError(
                f"No tool has task_queue={task_queue!r}. "
                + (f"The tools' queues are: {known}. " if named else "No tool sets task_queue=. ")
                + "If a flow picks the tool at run time, list it in @flow(tools=[...])."
            )

    async def list_tools(self, task_queue: str | None = None) -> None:
        """Ask the toolsets for their tools, once. Until then the members lack those.

        With a `task_queue`, only toolsets that have tools on it are asked.
        """
        asked = [t for t in self.toolsets if task_queue is None or task_queue in t.task_queues]
        if self._listed or not asked:
            return
        listings = (toolset.list_tools() for toolset in asked)
        for failure in await asyncio.gather(*listings, return_exceptions=True):
            if failure:
                raise failure
        members = {name: self._with_handoffs(each.target) for name, each in self.members.items()}
        for member in members.values():
            for tool in member.tools.values():
                if (toolset := toolset_of(tool)) in asked and tool not in toolset.listed:
                    raise UsageError(toolset.explain_missing(tool.name))
        self.members, self._listed = members, task_queue is None

    def _add(self, target: BaseTarget) -> None:
        if not isinstance(target, Agent | Flow):
            raise UsageError(f"{target!r} is neither an Agent nor a @flow, so it cannot be run.")
        if known := self.members.get(target.name):
            if known.target is not target:
                raise UsageError(f"Two agents or flows are named {target.name}. Rename one.")
            return
        member = self.members[target.name] = _member(target)
        for tool in member.tools.values():
            if tool.definition.target:
                self._add(tool.definition.target)
        for receiver in target.handoffs if isinstance(target, Agent) else ():
            if isinstance(receiver, Agent):
                self._add(receiver)

    def target(self, name: str) -> Target | None:
        return self.members[name].target if name in self.members else None

    def reachable(self, name: str) -> list[Member]:
        """The named member, then those that it can hand work to."""
        names = [name]
        for each in names:
            member = self.members[each]
            helpers = (tool.name for tool in member.tools.values() if tool.definition.target)
            names += [n for n in dict.fromkeys((*helpers, *member.spec.handoffs)) if n not in names]
        return [self.members[each] for each in names]

    def tool(self, owner: str, name: str, *, loose: bool = False) -> Tool[..., Any] | None:
        """The owner's tool. A `loose` one may be any tool in the process, if its name is unique."""
        if loose:
            return find_tool(name)
        return self.members[owner].tools.get(name) if owner in self.members else None


def _handoff_names(agent: Agent[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(it if isinstance(it, str) else it.name for it in agent.handoffs))


def _member(target: Target, handoffs: Iterable[Tool[..., Any]] = ()) -> Member:
    if isinstance(target, Flow):
        offered: tuple[Tool[..., Any], ...] = ()
        named: list[Any] = [*target.definition.listed, *mentioned(target)]
        toolsets = [each for each in named if isinstance(each, Toolset)]
        used = [each for each in named if not isinstance(each, Toolset)]
        used += [tool for toolset in toolsets for tool in toolset.listed]
        models: list[Model | None] = []
        details: dict[str, Any] = {"kind": "flow"}
    else:
        toolsets = list(toolsets_of(target))
        listed = (tool for toolset in toolsets for tool in toolset.listed)
        offered = (*target.tools, *listed, *handoffs)
        nested = list(strategy_settings.parts(target.strategy))
        used = [part for part in nested if isinstance(part, Tool | Agent | Flow)]
        used += [each for each in mentioned(target) if not isinstance(each, Toolset)]
        models = [target.model, *(part for part in nested if isinstance(part, Model))]
        details = _agent_details(target)
    approvals = [
        t.definition.approval
        for t in (*offered, *used)
        if isinstance(t, Tool) and t.definition.approval
    ]
    used += [each.on_request for each in (target, *approvals) if each.on_request]
    used += [target.on_finish] if target.on_finish else []
    helpers = _distinct(map(as_tool, used), but=offered)
    tools = as_tools([*offered, *helpers], owner=target.name)
    spec = TargetSpec(
        name=target.name,
        limits=target.limits.overrides(),
        tools=tuple(tool.definition.spec for tool in offered),
        helpers=tuple(tool.definition.spec for tool in helpers),
        on_request=target.on_request.name if target.on_request else None,
        guardrails=kinds_of(target.guardrails),
        **details,
    )
    toolsets += filter(None, map(toolset_of, tools))
    by_name = {tool.name: tool for tool in tools}
    return Member(
        target,
        by_name,
        spec,
        tuple(models),
        tuple(dict.fromkeys(toolsets)),
        constants(target),
        _key_functions(target, models),
    )


def _key_functions(target: Target, declared: Iterable[Model | None]) -> KeyFunctions:
    prepare = target.prepare if isinstance(target, Agent) else None
    code = [*replayed_code(target), *filter(None, [prepare])]
    return KeyFunctions([*declared, *(value for _, value in reachable(code))])


def _agent_details(agent: Agent[Any]) -> dict[str, Any]:
    default_limits = getattr(agent.strategy, "default_limits", None)
    return {
        "kind": "agent",
        "model": agent.model,
        "instructions": agent.instructions,
        "output_schema": None if agent.output is str else shape_of(agent.output).schema,
        "strategy": strategy_settings.record(agent.strategy),
        "strategy_limits": default_limits.overrides() if default_limits else {},
        "hooks": tuple(f.name for f in fields(agent.hooks) if getattr(agent.hooks, f.name)),
        "undo_on_stop": agent.undo_on_stop,
        "handoffs": _handoff_names(agent),
        "unprepared": agent.prepare is not None,
        "module": agent.definition.module,
    }


def _distinct(
    tools: Iterable[Tool[..., Any]], *, but: Iterable[Tool[..., Any]]
) -> list[Tool[..., Any]]:
    found = {id(tool.definition.target or tool): tool for tool in tools}
    for tool in but:
        found.pop(id(tool.definition.target or tool), None)
    return list(found.values())
