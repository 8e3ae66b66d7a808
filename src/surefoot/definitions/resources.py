"""Resources: what tools share, such as a connection pool, opened and closed with the worker."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, Generic, NoReturn, TypeVar, cast

from surefoot.definitions.parameters import signature_of
from surefoot.errors import UsageError

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Resource(Generic[T_co]):
    """Made by `@resource`. Calling it gives a context manager, for use outside a worker."""

    def __init__(self, function: Callable[..., AsyncIterator[T_co] | Iterator[T_co]]) -> None:
        self.name: str = getattr(function, "__name__", repr(function))
        if not (inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function)):
            raise UsageError(
                f"Resource {self.name} must `yield` its value once, and clean up after that."
            )
        self._function: Callable[..., Any] = function
        self.uses = uses(function)
        for name, parameter in signature_of(function).parameters.items():
            if parameter.default is parameter.empty:
                raise UsageError(
                    f"Resource {self.name} takes `{name}`, which nobody would pass. Give it a "
                    "default, which may be use(another_resource)."
                )
        self.__doc__ = function.__doc__

    def __call__(self, **given: Any) -> AbstractAsyncContextManager[T_co]:
        if inspect.isasyncgenfunction(self._function):
            return asynccontextmanager(self._function)(**given)
        return self._in_a_thread(given)

    @asynccontextmanager
    async def _in_a_thread(self, given: dict[str, Any]) -> AsyncIterator[T_co]:
        manager = contextmanager(self._function)(**given)
        value = await asyncio.to_thread(manager.__enter__)
        try:
            yield value
        finally:
            await asyncio.to_thread(manager.__exit__, None, None, None)

    def __repr__(self) -> str:
        return f"<resource {self.name}>"


def resource(function: Callable[..., AsyncIterator[T] | Iterator[T]], /) -> Resource[T]:
    """Make a resource of a generator that opens something, yields it, and closes it."""
    return Resource(function)


def use(resource: Resource[T], /) -> T:
    """The default of a parameter that the worker fills: `db: Pool = use(pool)`.

    The model never sees such a parameter. A unit test passes its own value for it.
    """
    if not isinstance(resource, Resource):
        raise UsageError(f"use() takes a function with @resource on it, not {resource!r}.")
    return cast(T, _Use(resource))


class _Use:
    def __init__(self, resource: Resource[Any]) -> None:
        self._resource = resource

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UsageError(
            f"Only a tool that a worker calls is given {self!r}. Anywhere else, pass a value for "
            "that parameter."
        )

    def __repr__(self) -> str:
        return f"use({self._resource.name})"


def uses(function: Callable[..., Any]) -> dict[str, Resource[Any]]:
    """The function's parameters that take a resource."""
    parameters = signature_of(function).parameters.values()
    return {p.name: p.default._resource for p in parameters if isinstance(p.default, _Use)}


supplier: ContextVar[Callable[[Resource[Any]], Awaitable[Any]]] = ContextVar("supplier")
"""In an activity: how its worker's resources are had."""


async def supplied(resource: Resource[T]) -> T:
    if (supply := supplier.get(None)) is None:
        raise UsageError(f"{resource.name} is open only in a worker, for the calls of a run.")
    return cast(T, await supply(resource))
