"""A worker's open resources."""

from __future__ import annotations

import asyncio
import contextvars
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Generic, TypeVar

from surefoot.definitions.resources import Resource
from surefoot.definitions.tool_definition import ToolDefinition
from surefoot.errors import SurefootError, ToolError, Unavailable

T = TypeVar("T")

logger = logging.getLogger("surefoot")


class OpenResource(Generic[T]):
    """A context manager kept open by a task of its own.

    Many, such as all that use anyio, must be left in the task that entered them.
    """

    def __init__(self, name: str, manager: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._name = name
        self._value: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        # An empty context, or it would pass for the activity that happened to open it.
        self._task = asyncio.create_task(self._hold(manager), context=contextvars.Context())

    @property
    def ended(self) -> bool:
        return self._task.done() or self._closing.is_set()

    async def value(self) -> T:
        return await asyncio.shield(self._value)

    async def close(self) -> None:
        if not (self._value.done() or self._closing.is_set()):
            self._task.cancel()
        self._closing.set()
        await asyncio.wait([self._task])
        self._fail(ConnectionAbortedError("it was closed while opening"))

    async def _hold(self, manager: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        try:
            async with manager() as value:
                self._value.set_result(value)
                await self._closing.wait()
        except Exception as error:
            if self._value.done():
                logger.warning("%s did not close cleanly", self._name, exc_info=True)
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self._value.done():
            self._value.set_exception(error)
            self._value.exception()  # Nobody may be waiting any more.


class Resources:
    def __init__(self, stand_ins: Mapping[Resource[Any], object]) -> None:
        self._stand_ins = stand_ins
        self._held: dict[Resource[Any], OpenResource[Any]] = {}
        self._opened: list[OpenResource[Any]] = []

    async def open(self, resource: Resource[Any]) -> Any:
        """The resource's value. It is opened once, or again if that failed."""
        if resource in self._stand_ins:
            return self._stand_ins[resource]
        if resource not in self._held or self._held[resource].ended:
            self._held[resource] = OpenResource(
                f"Resource {resource.name}", lambda: self._manage(resource)
            )
        return await self._held[resource].value()

    async def open_for(self, tools: Iterable[ToolDefinition]) -> None:
        """Open all that these tools use, so that a worker that cannot fails as it starts."""
        for tool in tools:
            for resource in tool.resources:
                try:
                    await self.open(resource)
                except SurefootError:
                    raise
                except Exception as error:
                    raise Unavailable(
                        f"Resource {resource.name}, which {tool.spec.name} uses, did not open: "
                        f"{type(error).__name__}: {error}"
                    ) from error

    async def supply(self, resource: Resource[Any]) -> Any:
        """`open`, for a tool that has not begun."""
        try:
            return await self.open(resource)
        except Exception as error:
            # Such errors often quote an address with its password, so only the log has the text.
            logger.warning("Resource %s did not open", resource.name, exc_info=True)
            raise ToolError(
                f"Resource {resource.name} did not open ({type(error).__name__})."
            ) from None

    async def close(self) -> None:
        """Each resource is closed before those that it uses."""
        unfinished = [held for held in self._held.values() if held not in self._opened]
        for held in [*unfinished, *reversed(self._opened)]:
            await held.close()
        self._held, self._opened = {}, []

    @asynccontextmanager
    async def _manage(self, resource: Resource[Any]) -> AsyncIterator[Any]:
        given = {name: await self.open(used) for name, used in resource.uses.items()}
        async with resource(**given) as value:
            self._opened.append(self._held[resource])
            yield value
