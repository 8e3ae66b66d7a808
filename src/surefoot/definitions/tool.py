"""Tools: functions that a flow or a model can call, each with a declared effect."""

from __future__ import annotations

import copy
import sys
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from typing import (
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    Unpack,
    overload,
)

from surefoot.definitions.shapes import SchemaShape, shape_of
from surefoot.definitions.signatures import (
    Signature,
    read_signature,
    takes_first,
    written,
)
from surefoot.definitions.tool_definition import (
    CHOOSE_AN_EFFECT,
    ToolContext,
    ToolDefinition,
    ToolOptions,
    define_tool,
)
from surefoot.errors import UsageError
from surefoot.records.base import JsonObject
from surefoot.records.specs import Effect, ToolSpec

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

_Stream = Iterator[R] | AsyncIterator[R]


class Tool(Generic[P, R_co]):
    """Made by `@tool` or `Tool.from_schema`. Calling it directly calls the plain function."""

    def __init__(self, definition: ToolDefinition) -> None:
        self.definition = definition
        """For Surefoot's own use. It is no part of the public API."""

    @staticmethod
    def from_schema(
        name: str,
        description: str,
        parameters: JsonObject,
        function: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> Tool[..., Any]:
        """A tool whose arguments a JSON Schema describes. `function` gets them as keywords."""
        signature = Signature(description, SchemaShape(parameters), shape_of(Any))
        return _registered(define_tool(name, signature, function, options))

    @property
    def name(self) -> str:
        return self.definition.spec.name

    @property
    def description(self) -> str:
        return self.definition.spec.description

    @property
    def parameters(self) -> JsonObject:
        """The JSON Schema of the arguments."""
        return self.definition.spec.parameters

    @property
    def effect(self) -> Effect:
        return self.definition.spec.effect

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.definition.body is None:
            raise UsageError(f"{self.name} can only be called in a run: `await ctx.call(...)`.")
        if self.effect != "read" and _in_workflow():
            raise UsageError(
                f"A flow or hook called {self.name} as a function. That would skip its approval, "
                f"and happen again on each replay. Write `await ctx.call({self.name}, ...)`."
            )
        return self.definition.body.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{self.effect} tool {self.name}>"


def _in_workflow() -> bool:
    """Without importing temporalio, which defining and testing a tool does not need."""
    workflow = sys.modules.get("temporalio.workflow")
    return bool(workflow and workflow.in_workflow())


_defined: weakref.WeakSet[Tool[..., Any]] = weakref.WeakSet()


def find_tool(name: str) -> Tool[..., Any] | None:
    """The one tool of this name in the process. A flow may call a tool that it never declares."""
    named = [tool for tool in _defined if tool.name == name]
    return named[0] if len(named) == 1 else None


def _registered(definition: ToolDefinition) -> Tool[..., Any]:
    made: Tool[..., Any] = Tool(definition)
    workflow = sys.modules.get("temporalio.workflow")
    if workflow and workflow.unsafe.in_sandbox():
        return made  # A copy, made as Temporal imports a user's workflow file anew.
    if not (workflow and workflow.in_workflow()):
        _defined.add(made)
    elif not definition.spec.local:
        raise UsageError(
            f"Tool {made.name} is defined inside a run, where other workers cannot find it. "
            "Define it at the top of a module."
        )
    return made


def as_recorded(tool: Tool[P, R], spec: ToolSpec) -> Tool[P, R]:
    """Today's code under the spec that a run recorded."""
    recorded, today = copy.copy(tool), tool.definition.today or tool.definition
    recorded.definition = replace(today, spec=spec, today=today)
    return recorded


def missing(spec: ToolSpec) -> Tool[..., Any]:
    """Stands for a tool that a run or a model names, and that today's code does not have."""
    return Tool(ToolDefinition(spec, Signature(spec.description, shape_of(Any), shape_of(Any))))


class _Decorator(Protocol):
    @overload
    def __call__(
        self, f: Callable[Concatenate[ToolContext, P], _Stream[R]], /
    ) -> Tool[P, list[R]]: ...
    @overload
    def __call__(self, f: Callable[P, _Stream[R]], /) -> Tool[P, list[R]]: ...
    @overload
    def __call__(self, f: Callable[Concatenate[ToolContext, P], Awaitable[R]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, f: Callable[P, Awaitable[R]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, f: Callable[Concatenate[ToolContext, P], R], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, f: Callable[P, R], /) -> Tool[P, R]: ...


def tool(
    *bare: object,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> _Decorator:
    """Make a tool of a function, with a schema from its type hints and docstring.

    Args:
        name: The function's name, unless given.
        description: The function's docstring, unless given.
        effect: `"read"`, `"idempotent"`, `"write"` or `"irreversible"`. Required.
        approval: `True` or an `Approval`. An irreversible tool always has one.
        undo: Takes the arguments and the `result`, and takes the call back.
        reconcile: Takes the arguments; returns the result if the call happened, else `None`.
        timeout: For one attempt. Five minutes unless set.
        retries: Further attempts at a `read` or `idempotent` call. Three unless set.
        retry_for: How long a call that raises `TryLater` is made again. One hour unless set. If
            set, it also covers any other exception of a `read` or `idempotent` call.
        once: Takes the arguments, and gives a business key. The tool takes effect at most once
            for each key, whichever runs ask.
        once_for: How long a key is kept. 400 days unless set.
        quota: A `Quota` that its calls count against, or several.
        polls: Exempts the tool from the loop gate.
        local: Runs a quick `read` or `idempotent` tool as a local activity.
        task_queue: Runs the tool on the workers of another task queue.
        grounded: Arguments, by dotted path, whose values must come from a trusted place.
        untrusted: Its results may hold what an outsider wrote, and so ground nothing.
    """
    if bare:
        raise UsageError(f"@tool needs an effect, as in @tool(effect=...). {CHOOSE_AN_EFFECT}")

    def decorate(function: Callable[..., Any], /) -> Any:
        called = name or written(function).__name__
        if called == "__call__":
            raise UsageError(f"{function!r} has no name. Give it one with tool(name=...).")
        signature = read_signature(
            function, what=f"Tool {called}", skip_first=takes_first(function, ToolContext)
        )
        if description is not None:
            signature = Signature(description, signature.declared, signature.returns)
        made = _registered(define_tool(called, signature, function, options))
        made.__doc__ = written(function).__doc__
        return made

    return decorate
