"""Flows: known steps, composed in code."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from surefoot.definitions.approval import check_notifier
from surefoot.definitions.context import BaseFlow, Context
from surefoot.definitions.guardrails import Guardrails, as_guardrails, kinds_of
from surefoot.definitions.parameters import signature_of
from surefoot.definitions.shapes import Invalid
from surefoot.definitions.signatures import read_signature, takes_first
from surefoot.definitions.target import BaseTarget, TargetDefinition, check_limits
from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import check_name
from surefoot.definitions.toolsets import Toolset
from surefoot.errors import UsageError
from surefoot.records.base import Json, JsonObject, parse_json
from surefoot.records.limits import Limits

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Flow(BaseFlow[P, R_co]):
    """Made by `@flow`. It is replayed after a crash, so all its I/O goes through `ctx`."""

    def __init__(
        self,
        function: Callable[Concatenate[Context, P], Awaitable[R_co]],
        *,
        name: str | None = None,
        limits: Limits | None = None,
        tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] = (),
        on_request: Tool[..., Any] | None = None,
        on_finish: Tool[..., Any] | None = None,
        guardrails: Guardrails | None = None,
    ) -> None:
        self.name = name or function.__name__
        check_name(self.name, "a flow")
        check_limits(limits, self.name)
        check_notifier(on_request)
        check_notifier(on_finish, "on_finish", "result")
        first = next(iter(signature_of(function).parameters), None)
        if not inspect.iscoroutinefunction(function) or not (
            first == "ctx" or takes_first(function, Context)
        ):
            raise UsageError(
                f"Write flow {self.name} as `async def {self.name}(ctx: Context, ...)`."
            )
        self.limits = limits or Limits()
        self.on_request = on_request
        self.on_finish = on_finish
        self.guardrails = as_guardrails(guardrails, self.name)
        self.__doc__ = function.__doc__
        self._function: Callable[..., Awaitable[R_co]] = function
        signature = read_signature(function, what=f"Flow {self.name}", skip_first=True)
        self.definition = TargetDefinition(signature, function, tuple(tools))

    def __call__(self, ctx: Context, /, *args: P.args, **kwargs: P.kwargs) -> Awaitable[R_co]:
        """Run the body as part of the calling flow."""
        if kinds_of(self.guardrails):
            raise UsageError(
                f"Calling {self.name} directly would skip its guardrails. "
                f"Use ctx.run({self.name}, task)."
            )
        return self._function(ctx, *args, **kwargs)

    def __repr__(self) -> str:
        return f"<flow {self.name}>"


def flow_arguments(flow: Flow[..., Any], task: Json) -> JsonObject:
    """The arguments that a task stands for. Raises `UsageError` if there are none.

    A task is the value of the first parameter, or an object of all arguments; either may be
    written as a JSON string, which is all that a command line or a schedule has.
    """
    names = list(flow.definition.signature.parameters.get("properties", ()))
    readings: list[JsonObject] = [{}] if task is None or not (names or task) else []
    for value in [task, *(parse_json(task) if isinstance(task, str) else ())]:
        whole = [value] if isinstance(value, dict) else []
        first = [{names[0]: value}] if names else []
        readings += first + whole if len(names) == 1 else whole + first
    if len(names) > 1:
        readings.sort(key=lambda reading: reading == {names[0]: task})
    faults = []
    for reading in readings:
        try:
            values = flow.definition.signature.declared.parse(reading)
        except Invalid as error:
            faults.append(str(error))
            continue
        dumped = flow.definition.signature.arguments.dump(values)
        if not _swallowed(reading, dumped) or (reading is readings[-1] and not faults):
            return reading
    assert flow.definition.function
    takes = signature_of(flow.definition.function).parameters.values()
    shown = ", ".join(str(parameter).replace("'", "") for parameter in list(takes)[1:])
    how = "a JSON object with those keys" if len(names) > 1 else "that value"
    raise UsageError(
        f"Flow {flow.name} takes ({shown}), and the task does not fit: {faults[0]}. Pass {how}."
        if names
        else f"Flow {flow.name} takes no task. Leave it out."
    )


def _swallowed(reading: JsonObject, read: JsonObject) -> bool:
    """Whether an object of all arguments was taken for the first, a model that ignored its keys."""
    if len(reading) != 1:
        return False
    ((name, given),) = reading.items()
    nested = isinstance(given, dict) and isinstance(given.get(name), dict)
    return nested and isinstance(kept := read.get(name), dict) and name not in kept


class _Decorator(Protocol):
    def __call__(self, f: Callable[Concatenate[Context, P], Awaitable[R]], /) -> Flow[P, R]: ...


@overload
def flow(function: Callable[Concatenate[Context, P], Awaitable[R]], /) -> Flow[P, R]: ...
@overload
def flow(
    *,
    name: str | None = None,
    limits: Limits | None = None,
    tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] = (),
    on_request: Tool[..., Any] | None = None,
    on_finish: Tool[..., Any] | None = None,
    guardrails: Guardrails | None = None,
) -> _Decorator: ...
def flow(function: Any = None, /, **options: Any) -> Any:
    """Make a flow of `async def name(ctx: Context, ...)`.

    Args:
        name: The function's name, unless given.
        limits: The bounds of its runs.
        tools: Tools, agents and flows that it calls but that its code does not mention by name.
        on_request: A tool that takes `request` and tells people about each one.
        on_finish: A tool that takes `result`, and is called at the end of each of its runs.
        guardrails: Checks of its task, its output, and every call made under it.
    """
    return Flow(function) if function else lambda function: Flow(function, **options)


@flow
async def ask_person(ctx: Context, question: str, details: str = "") -> str:
    """Ask a person a question, and wait for the answer.

    Args:
        question: One sentence.
        details: What the person needs to know in order to answer.
    """
    return await ctx.request(question, details, output=str)
