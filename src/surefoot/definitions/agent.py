"""Agents: a model, its tools, and the strategy that drives them."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any, Protocol, TypeAlias

from typing_extensions import TypeVar

from surefoot.definitions.approval import check_notifier
from surefoot.definitions.context import BaseAgent, Context
from surefoot.definitions.flow import Flow
from surefoot.definitions.guardrails import Guardrails, as_guardrails
from surefoot.definitions.hooks import Hooks
from surefoot.definitions.setup import Prepare
from surefoot.definitions.shapes import shape_of
from surefoot.definitions.signatures import Signature, read_signature
from surefoot.definitions.target import BaseTarget, TargetDefinition, check_limits
from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import DEFAULT_TIMEOUT, ToolDefinition, check_name
from surefoot.definitions.toolsets import Toolset
from surefoot.errors import UsageError
from surefoot.records.base import JsonObject, one_line
from surefoot.records.limits import Limits
from surefoot.records.models import Model
from surefoot.records.specs import EFFECTS, Effect, ToolSpec

T_co = TypeVar("T_co", covariant=True, default=str)

Target: TypeAlias = "Agent[Any] | Flow[..., Any]"


class Strategy(Protocol):
    """How an agent works on a task.

    A strategy that is a dataclass has its fields recorded with each run, so that changing them
    does not disturb open runs. One that needs more than the usual limits has `default_limits`.
    """

    async def solve(self, ctx: Context, task: str) -> Any:
        """Return a value of the type `ctx.agent.output`."""


class Agent(BaseAgent[T_co]):
    """A model with tools.

    Args:
        name: Runs are started by it, and it is their workflow type in Temporal.
        model: A name or a `Model`. `None` means `SUREFOOT_MODEL`.
        tools: Tools, MCP servers, and agents or flows that stand in as tools.
        output: The type of the answer, or its JSON Schema.
        strategy: `ReAct()` unless given.
        undo_on_stop: Undo the agent's calls if it is stopped, fails or is cancelled.
        description: What another agent is told about this one, when it is a tool.
        on_request: A tool that takes `request` and tells people about each one.
        on_finish: A tool that takes `result`, and is called at the end of each of its runs.
        prepare: A function of the run's caller that returns a `Setup`. It may do I/O.
        guardrails: Checks of its task, its output, and every call made under it.
        handoffs: Agents that its model may pass the conversation to. A name allows a cycle.
    """

    def __init__(
        self,
        name: str,
        *,
        model: str | Model | None = None,
        instructions: str = "",
        tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] = (),
        output: type[T_co] | JsonObject = str,  # type: ignore[assignment]
        strategy: Strategy | None = None,
        limits: Limits | None = None,
        hooks: Hooks | None = None,
        undo_on_stop: bool = False,
        description: str = "",
        on_request: Tool[..., Any] | None = None,
        on_finish: Tool[..., Any] | None = None,
        prepare: Prepare | None = None,
        guardrails: Guardrails | None = None,
        handoffs: Sequence[Agent[Any] | str] = (),
    ) -> None:
        check_name(name, "an agent")
        check_limits(limits, name)
        check_notifier(on_request)
        check_notifier(on_finish, "on_finish", "result")
        if not isinstance(instructions, str):
            raise UsageError(f"The instructions of {name} must be a string.")
        if not isinstance(hooks, Hooks | None):
            raise UsageError(f"The hooks of {name} must be a Hooks(...), not {hooks!r}.")
        if not (prepare is None or callable(prepare)):
            raise UsageError(
                f"The prepare of {name} must be a function, such as lambda caller: Setup(...)."
            )
        if isinstance(strategy, type) or not (strategy is None or hasattr(strategy, "solve")):
            raise UsageError(
                f"The strategy of {name} must be an object with `async def solve(self, ctx, task)`,"
                " such as ReAct(), with the parentheses."
            )
        self.name = name
        self.model = as_model(model)
        self.instructions = instructions
        if not isinstance(tools, Iterable):
            raise UsageError(f"The tools of {name} must be a list: tools=[...].")
        given = list(tools)
        self.tools = as_tools([each for each in given if not isinstance(each, Toolset)], owner=name)
        self.output: Any = output
        self.strategy: Strategy | None = strategy
        self.limits = limits or Limits()
        self.hooks: Hooks = hooks or Hooks()
        self.undo_on_stop = undo_on_stop
        self.description = description
        self.on_request = on_request
        self.on_finish = on_finish
        self.prepare = prepare
        self.guardrails = as_guardrails(guardrails, name)
        self.handoffs = _as_handoffs(handoffs, name, strategy)
        signature = Signature(
            description or one_line(instructions, 300) or f"Hand a task to {name}.",
            _ONE_TASK.arguments,
            shape_of(output),
        )
        self.definition = TargetDefinition(
            signature,
            listed=tuple(each for each in given if isinstance(each, Toolset)),
            module=_module_of(sys._getframe(1).f_globals),
        )

    def __repr__(self) -> str:
        return f"<agent {self.name}>"


def _as_handoffs(
    given: Sequence[Agent[Any] | str], name: str, strategy: Strategy | None
) -> tuple[Agent[Any] | str, ...]:
    if not isinstance(given, list | tuple) or not all(isinstance(it, Agent | str) for it in given):
        raise UsageError(f"The handoffs of {name} must be a list of agents, or of their names.")
    if name in given:
        raise UsageError(f"{name} cannot hand off to itself. Take it out of its handoffs.")
    if given and not is_react(strategy):
        raise UsageError(
            f"{name} has handoffs, which need the default strategy, ReAct. With another, list "
            "the agents in tools= instead."
        )
    return tuple(given)


def is_react(strategy: Strategy | None) -> bool:
    kind = type(strategy)
    return strategy is None or (
        kind.__name__ == "ReAct" and kind.__module__.startswith("surefoot.")
    )


def _module_of(scope: dict[str, Any]) -> str | None:
    """The name to import it by, also if it is being run as a script."""
    if spec := scope.get("__spec__"):
        return str(spec.name)
    return PurePath(scope["__file__"]).stem if scope.get("__file__") else None


def _one_task(task: str) -> None:
    """
    Args:
        task: What to do, with all the facts that it takes. Nothing else is passed on.
    """


_ONE_TASK = read_signature(_one_task, what="An agent", skip_first=False)


def toolsets_of(target: BaseTarget) -> list[Toolset]:
    return [each for each in target.definition.listed if isinstance(each, Toolset)]


def as_model(model: str | Model | None) -> Model | None:
    if not isinstance(model, str | Model | None):
        raise UsageError(f"model= takes a name or a surefoot.Model, not {type(model).__name__}.")
    return Model(model) if isinstance(model, str) else model


def as_tools(
    given: Iterable[Tool[..., Any] | BaseTarget], *, owner: str
) -> tuple[Tool[..., Any], ...]:
    if not isinstance(given, Iterable):
        raise UsageError(f"The tools of {owner} must be a list: tools=[...].")
    tools = tuple(map(as_tool, given))
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise UsageError(
                f"{owner} has {count} tools named {name}. Rename one with @tool(name=...)."
            )
    return tools


def as_tool(given: Tool[..., Any] | BaseTarget) -> Tool[..., Any]:
    """The tool itself, or one that hands its call to the agent or flow."""
    if isinstance(given, Tool):
        return given
    if isinstance(given, Toolset):
        raise UsageError(f'{given!r} has many tools. Name one, as in {given.name}["its_name"].')
    if not isinstance(given, Agent | Flow):
        name = getattr(given, "__name__", repr(given))
        raise UsageError(f"{name} is not a tool. Put @tool(effect=...) on its function.")
    # What a flow will call cannot be known from outside, so it counts as a write.
    effects: list[Effect] = (
        ["write"] if isinstance(given, Flow) else [t.effect for t in given.tools]
    )
    if isinstance(given, Agent) and (toolsets_of(given) or given.handoffs):
        effects.append("irreversible")
    spec = ToolSpec(
        name=given.name,
        description=given.definition.signature.description,
        parameters=given.definition.signature.parameters,
        effect=max(effects, key=EFFECTS.index, default="read"),
        timeout=DEFAULT_TIMEOUT,
        retries=0,
        delegated=True,
    )
    return Tool(ToolDefinition(spec, given.definition.signature, target=given))
