"""Tools: functions that a flow or a model can call, each with a declared effect."""

from __future__ import annotations

import copy
import inspect
import re
import sys
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from surefoot.definitions.approval import Approval, check_duration
from surefoot.definitions.shapes import SchemaShape, shape_of
from surefoot.definitions.signatures import (
    Callback,
    Signature,
    read_signature,
    takes_first,
    written,
)
from surefoot.errors import UsageError
from surefoot.records.base import JsonObject
from surefoot.records.specs import EFFECTS, Effect, ToolSpec

if TYPE_CHECKING:
    from surefoot.definitions.agent import Target
    from surefoot.definitions.resources import Resource
    from surefoot.definitions.toolsets import Toolset

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

DEFAULT_TIMEOUT = timedelta(minutes=5)
DEFAULT_RETRIES = 3

_CHOOSE_AN_EFFECT = (
    'Say what a call does: effect="read" (changes nothing), "idempotent" (safe to repeat), '
    '"write" (never repeated) or "irreversible" (never repeated, and waits for approval).'
)


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """What a tool knows about its call. The model never sees or sets any of it."""

    caller: JsonObject | None = None
    idempotency_key: str = ""
    """The same for every attempt at this call, and different for every other call."""
    run_id: str = ""
    attempt: int = 1
    on_progress: Callable[[str], object] | None = field(default=None, repr=False)

    def progress(self, text: str) -> None:
        """Tell whoever is watching the run how far the call has got."""
        if self.on_progress:
            self.on_progress(text)


class ToolOptions(TypedDict, total=False):
    effect: Effect
    approval: bool | Approval | None
    undo: Callable[..., Any] | None
    reconcile: Callable[..., Any] | None
    timeout: timedelta
    retries: int
    polls: bool
    local: bool
    task_queue: str | None


class Tool(Generic[P, R_co]):
    """Made by `@tool` or `Tool.from_schema`. Calling it directly calls the plain function."""

    _everywhere: weakref.WeakSet[Tool[..., Any]] = weakref.WeakSet()

    def __init__(
        self,
        spec: ToolSpec,
        signature: Signature,
        body: Callback | None = None,
        *,
        target: Target | None = None,
    ) -> None:
        self._spec = spec
        self._signature = signature
        self._body = body
        self._target = target
        self._approval: Approval | None = None
        self._callbacks: dict[str, Callback] = {}
        self._original: Tool[..., Any] | None = None
        self._toolset: Toolset | None = None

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
        return _make(name, signature, function, options)

    @property
    def name(self) -> str:
        return self._spec.name

    @property
    def description(self) -> str:
        return self._spec.description

    @property
    def parameters(self) -> JsonObject:
        """The JSON Schema of the arguments."""
        return self._spec.parameters

    @property
    def effect(self) -> Effect:
        return self._spec.effect

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._body is None:
            raise UsageError(f"{self.name} can only be called in a run: `await ctx.call(...)`.")
        return self._body.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{self.effect} tool {self.name}>"

    @property
    def _resources(self) -> list[Resource[Any]]:
        functions = [*([self._body] if self._body else []), *self._callbacks.values()]
        return [resource for function in functions for resource in function.uses.values()]

    def _as_recorded(self, spec: ToolSpec) -> Tool[P, R_co]:
        """Today's code under the spec that a run recorded. `_original` leads back to today's."""
        recorded = copy.copy(self)
        recorded._spec, recorded._original = spec, self._original or self
        return recorded


def missing(spec: ToolSpec) -> Tool[..., Any]:
    """Stands for a tool that a run or a model names, and that today's code does not have."""
    return Tool(spec, Signature(spec.description, shape_of(Any), shape_of(Any)))


class _Decorator(Protocol):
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
        polls: Exempts the tool from the loop gate.
        local: Runs a quick `read` or `idempotent` tool as a local activity.
        task_queue: Runs the tool on the workers of another task queue.
    """
    if bare:
        raise UsageError(f"@tool needs an effect, as in @tool(effect=...). {_CHOOSE_AN_EFFECT}")

    def decorate(function: Callable[..., Any], /) -> Any:
        called = name or written(function).__name__
        if called == "__call__":
            raise UsageError(f"{function!r} has no name. Give it one with tool(name=...).")
        signature = read_signature(
            function, what=f"Tool {called}", skip_first=takes_first(function, ToolContext)
        )
        if description is not None:
            signature = Signature(description, signature.arguments, signature.returns)
        made = _make(called, signature, function, options)
        made.__doc__ = written(function).__doc__
        return made

    return decorate


def check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.:/ -]{0,199}", name):
        raise UsageError(
            f"{name!r} cannot name {what}. Use up to 200 letters, digits, spaces or `_.:/-`."
        )
    if name.startswith("surefoot."):
        raise UsageError(f"Names that start with `surefoot.` are reserved. Rename {name}.")


def _make(
    name: str, signature: Signature, function: Callable[..., Any], options: ToolOptions
) -> Tool[..., Any]:
    check_name(name, "a tool")
    _check(name, options)
    effect, asked = options["effect"], options.get("approval")
    approval = Approval() if asked is True or (not asked and effect == "irreversible") else asked
    spec = ToolSpec(
        name=name,
        description=signature.description,
        parameters=signature.parameters,
        effect=effect,
        timeout=options.get("timeout") or DEFAULT_TIMEOUT,
        retries=options.get("retries", DEFAULT_RETRIES if effect in EFFECTS[:2] else 0),
        has_approval=bool(approval),
        has_undo=options.get("undo") is not None,
        has_reconcile=options.get("reconcile") is not None,
        polls=options.get("polls", False),
        local=options.get("local", False),
        task_queue=options.get("task_queue"),
        aliased=hasattr(function, "__temporal_activity_definition"),
    )
    body = Callback(function, takes_context=takes_first(function, ToolContext))
    made: Tool[..., Any] = Tool(spec, signature, body)
    made._approval = approval or None
    functions = {
        "undo": options.get("undo"),
        "reconcile": options.get("reconcile"),
        "when": approval.when if approval else None,
        "approvers": approval.approvers if approval else None,
    }
    made._callbacks = {
        role: callback(spec, role, f) for role, f in functions.items() if callable(f)
    }
    workflow = sys.modules.get("temporalio.workflow")
    if workflow and workflow.unsafe.in_sandbox():
        return made  # A copy, made as Temporal imports a user's workflow file anew.
    if not (workflow and workflow.in_workflow()):
        Tool._everywhere.add(made)
    elif not spec.local:
        raise UsageError(f"Tool {name} is defined inside a run, where other workers cannot find "
                         "it. Define it at the top of a module.")  # fmt: skip
    return made


def callback(spec: ToolSpec, role: str, function: Callable[..., Any]) -> Callback:
    """`function` as a callback on the calls of a tool, if it asks only for what they have."""
    if isinstance(function, Tool) and function._body:
        function = function._body.function
    available = [*spec.parameters.get("properties", ()), *(["result"] if role == "undo" else [])]
    first = next(iter(inspect.signature(function).parameters), None)
    takes_context = takes_first(function, ToolContext) or (
        first == "ctx" and first not in available
    )
    made = Callback(function, takes_context=takes_context)
    if lacking := made.lacks(available):
        raise UsageError(
            f"The {role} function of {spec.name} takes `{lacking[0]}`, which a call does not have. "
            f"Name its parameters after any of: {', '.join(available) or '(none)'}."
        )
    return made


def _check(name: str, options: ToolOptions) -> None:
    if unknown := options.keys() - ToolOptions.__optional_keys__:
        known = ", ".join(sorted(ToolOptions.__optional_keys__))
        raise UsageError(f"Tool {name} has no option `{min(unknown)}`. The options are {known}.")
    effect = options.get("effect")
    if effect not in EFFECTS:
        had = "no effect" if effect is None else f"the unknown effect {effect!r}"
        raise UsageError(f"Tool {name} has {had}. {_CHOOSE_AN_EFFECT}")
    check_duration(options.get("timeout"), f"The timeout of {name}")
    once = effect in ("write", "irreversible")
    approval, retries = options.get("approval"), options.get("retries", 0)
    faults = {
        "approval= takes True or an Approval(...)": not isinstance(
            approval, bool | Approval | None
        ),
        "an irreversible call always needs approval; let some pass with Approval(when=...)": (
            effect == "irreversible" and approval is False
        ),
        "retries= takes a count of 0 or more": not isinstance(retries, int) or retries < 0,
        'it is never retried; drop retries=, or make it effect="idempotent"': once and retries,
        "only read and idempotent tools can be local": once and options.get("local"),
        "a local tool runs beside its run; drop local= or task_queue=": (
            options.get("local") and options.get("task_queue")
        ),
        "a read has nothing to undo; drop undo=, or change the effect": (
            effect == "read" and options.get("undo")
        ),
        "it is repeated and so never in doubt; drop reconcile=": (
            not once and options.get("reconcile")
        ),
        "undo= and reconcile= take functions": any(
            f is not None and not callable(f)
            for f in (options.get("undo"), options.get("reconcile"))
        ),
    }
    for fix, found in faults.items():
        if found:
            raise UsageError(f"Tool {name} ({effect}): {fix}.")
