"""Reading a function's type hints and docstring."""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Field, PydanticUserError, with_config
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from surefoot.definitions.arguments import Arguments
from surefoot.definitions.descriptions import WithNotes, read_docstring
from surefoot.definitions.lazy import consumed, consumed_hint, settled
from surefoot.definitions.parameters import signature_of
from surefoot.definitions.resources import supplied, uses
from surefoot.definitions.shapes import Shape, TypeShape, shape_of
from surefoot.definitions.threads import Guard, in_thread
from surefoot.errors import UsageError
from surefoot.records.base import JsonObject, canonical

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass(frozen=True)
class Signature:
    description: str
    declared: Shape
    """Of the object that holds all arguments, the context aside."""
    returns: Shape

    @cached_property
    def arguments(self) -> Shape:
        """`declared`, for the arguments of a call, which a model may have written."""
        return Arguments(self.declared)

    @property
    def parameters(self) -> JsonObject:
        return {key: value for key, value in self.arguments.schema.items() if key != "title"}


def read_signature(function: Callable[..., Any], *, what: str, skip_first: bool) -> Signature:
    hints = _hints(written(function), what)
    description, described = read_docstring(
        _docstring(function), signature_of(written(function)).parameters
    )
    # What a partial has bound, such as a tenant or a key, is not for a model to see or set.
    bound = function.keywords if isinstance(function, partial) else {}
    fields, hidden = {}, uses(function) | bound
    for name, parameter in list(signature_of(function).parameters.items())[skip_first:]:
        if parameter.kind not in _BY_NAME:
            raise UsageError(f"{what} takes `{parameter}`. Give each argument a name of its own.")
        if name in hidden:
            continue
        if name == "self" and name not in hints:
            raise UsageError(f"{what} has no instance. Write `tool(effect=...)(instance.method)`.")
        if name not in hints:
            raise UsageError(f"{what} has no type hint on `{name}`. Write `{name}: str`, say.")
        fields[name] = _field(hints[name], parameter.default, described.get(name))
    typed_dict: Any = TypedDict
    arguments = with_config(ConfigDict(extra="forbid"))(typed_dict("Arguments", fields))
    try:
        shape = TypeShape(arguments, WithNotes)
        _ = shape.schema
        returns = shape_of(consumed_hint(hints.get("return", Any)))
    except (PydanticUserError, UsageError) as error:
        raise UsageError(
            f"{what} takes or returns a type with no JSON form. Use pydantic models, dataclasses "
            f"or plain JSON types. ({str(error).partition('. ')[0]})"
        ) from None
    if '"format":"password"' in canonical(shape.schema):
        raise UsageError(
            f"{what} takes a secret, which would arrive as asterisks. Arguments are stored and "
            "shown to people, so read the secret inside a tool."
        )
    if '"format":"binary"' in canonical(returns.schema):
        raise UsageError(f"{what} returns bytes, which JSON cannot hold. Return text or a path.")
    return Signature(description, shape, returns)


def written(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function with the hints and the docstring, behind a partial or a callable object."""
    while isinstance(function, partial):
        function = function.func
    return function if hasattr(function, "__name__") else type(function).__call__


def _docstring(function: Callable[..., Any]) -> str:
    while isinstance(function, partial):
        function = function.func
    # That of a callable object may be on its class.
    return inspect.getdoc(written(function) if written(function).__doc__ else function) or ""


def _field(hint: Any, default: Any, description: str | None) -> Any:
    if description:
        hint = Annotated[hint, description]
    if default is inspect.Parameter.empty:
        return hint
    field = default if isinstance(default, FieldInfo) else Field(default=default)
    return Annotated[hint, field] if field.is_required() else NotRequired[Annotated[hint, field]]


def _hints(function: Callable[..., Any], what: str) -> dict[str, Any]:
    # A hint written as a string may name a class local to the function that defines the tool.
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("surefoot.definitions"):
        frame = frame.f_back
    try:
        return typing.get_type_hints(function, localns=dict(frame.f_locals), include_extras=True)
    except NameError as error:
        raise UsageError(
            f"{what} has a type hint that cannot be read: {error}. Define or import the type "
            "above it, outside `if TYPE_CHECKING`."
        ) from None


def takes_first(function: Callable[..., Any], kind: type) -> bool:
    """Whether the first parameter is annotated as `kind`."""
    first = next(iter(signature_of(function).parameters.values()), None)
    hint = first.annotation if first else None
    hint = hint.__forward_arg__ if isinstance(hint, typing.ForwardRef) else hint
    return hint is kind or (
        isinstance(hint, str) and hint.strip("'\"").rpartition(".")[2] == kind.__name__
    )


class Callback:
    """A user's function of a call's arguments. It gets those that it names, and may be async."""

    def __init__(self, function: Callable[..., Any], *, takes_context: bool) -> None:
        self.function = function
        self.uses = uses(function)
        self._takes_context = takes_context
        parameters = list(signature_of(function).parameters.values())[takes_context:]
        self._takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self._names = {p.name for p in parameters if p.kind in _BY_NAME}
        self._required = {p.name for p in parameters if p.kind in _BY_NAME and p.default is p.empty}

    def lacks(self, available: Collection[str]) -> list[str]:
        """The parameters that it needs and would never be given."""
        return sorted(self._required.difference(available))

    def takes(self, name: str) -> bool:
        return self._takes_all or name in self._names

    async def __call__(
        self, context: object, values: dict[str, Any], *, guard: Guard | None = None
    ) -> Any:
        """`guard` is awaited at the last moment, after any wait for a resource or a thread."""
        given = {k: v for k, v in values.items() if self.takes(k)}
        given |= {name: await supplied(resource) for name, resource in self.uses.items()}
        call = partial(self.function, *([context] if self._takes_context else []), **given)
        if inspect.iscoroutinefunction(self.function):
            if guard:
                await guard()
            return await settled(call())
        # In the same thread, because a cursor may work in no other.
        return await settled(await in_thread(lambda: consumed(call()), guard))
