"""Reading a run from Temporal. No worker is needed."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHistoryEventFilterType
from temporalio.service import RPCError, RPCStatusCode

from surefoot.errors import RunNotFound, Unavailable
from surefoot.history.decoder import HistoryDecoder
from surefoot.history.projection import Projection
from surefoot.records import wire
from surefoot.records.events import Event
from surefoot.records.queries import quoted

logger = logging.getLogger("surefoot")

_PASSING = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.DEADLINE_EXCEEDED,
)
# A busy server may lose track of a reader's place, and gives that no status of its own.
_STALE_PAGE_TOKEN = "branch token"
_MOST_FAILURES = 10
_CUT_OFF = (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.TIMED_OUT)


class Position(NamedTuple):
    """Of an entry in a run's histories."""

    execution: str
    event_id: int


class HistoryReader(HistoryDecoder):
    """One run: a chain of Temporal executions, read into a `Projection`."""

    async def read(self, execution: str | None = None) -> Projection:
        """All that has happened so far, or only what happened in one execution."""
        async for _ in self.events(wait=False, execution=execution):
            pass
        return self.projection

    async def events(
        self, *, wait: bool, execution: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """The events from the start. With `wait`, until the run ends."""
        async with aclosing(self.entries(wait=wait, execution=execution)) as entries:
            async for _, events in entries:
                for event in events:
                    yield event

    async def entries(
        self, *, wait: bool, execution: str | None = None
    ) -> AsyncGenerator[tuple[Position, list[Event]], None]:
        """Each entry's position, with the events that it brings."""
        try:
            current, *later = [execution] if execution else await self._executions()
            while current:
                handle = self._client.get_workflow_handle(self._id, run_id=current)
                reading, current = current, ""
                fetch = partial(handle.fetch_history_events, wait_new_event=wait)
                async for entry in _through_outages(fetch) if wait else fetch():
                    if not execution and await self._was_reset(entry, reading):
                        self.projection = Projection(self._id)
                        current, *later = await self._executions()
                        break
                    yield Position(reading, entry.event_id), await self.take(entry)
                    continued = entry.workflow_execution_continued_as_new_event_attributes
                    if continued.new_execution_run_id and not execution:
                        current = later.pop(0) if later else continued.new_execution_run_id
        except RPCError as error:
            raise self._explained(error) from None

    async def last_position(self) -> Position:
        try:
            description = await self._client.get_workflow_handle(self._id).describe()
        except RPCError as error:
            raise self._explained(error) from None
        return Position(description.run_id, description.history_length)

    async def ending(self) -> wire.Ending:
        """Wait for the run to end. Its last event usually says all, so the rest is not read."""
        while True:
            try:
                closing = partial(
                    self._client.get_workflow_handle(self._id).fetch_history_events,
                    wait_new_event=True,
                    event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT,
                )
                async for entry in _through_outages(closing):
                    if ending := await self._ending_in(entry):
                        return ending
                    if not entry.HasField("workflow_execution_continued_as_new_event_attributes"):
                        projection = await HistoryReader(self._client, self._id).read()
                        if projection.ending:
                            return projection.ending
            except RPCError as error:
                raise self._explained(error) from None

    async def start(self) -> tuple[str, wire.Start]:
        """The name of the run's agent or flow, and its input as it was stored."""
        self._with_archive = False
        entry = await self._first_entry(None)
        await self.take(entry)
        return self.projection.name, self.projection.start

    async def tools(self) -> set[str]:
        """The names of the tools that the run recorded at its start."""
        async with aclosing(self.events(wait=False)) as events:
            async for _ in events:
                if self.projection.run_setup.manifest.targets:
                    break
        targets = self.projection.run_setup.manifest.targets.values()
        return {tool.name for target in targets for tool in (*target.tools, *target.helpers)}

    async def signal_time(self, execution: str, name: str, index: int) -> datetime:
        """When Temporal received that execution's signal of this name and index."""
        handle = self._client.get_workflow_handle(self._id, run_id=execution)
        times = [
            entry.event_time.ToDatetime(UTC)
            async for entry in handle.fetch_history_events()
            if entry.workflow_execution_signaled_event_attributes.signal_name == name
        ]
        return times[index] if index < len(times) else datetime.now(UTC)

    async def cut_off_at(self, known: str, *, but: str) -> datetime | None:
        """When an execution was last ended from outside, with its calls still in flight.

        `known` is one that is sure to count: Temporal's list of them lags.
        """
        listed = self._client.list_workflows(f"WorkflowId = {quoted(self._id)}")
        times = []
        for execution in {known, *[each.run_id async for each in listed]} - {but}:
            try:
                found = await self._client.get_workflow_handle(
                    self._id, run_id=execution
                ).describe()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
            else:
                if found.status in _CUT_OFF and found.close_time:
                    times.append(found.close_time)
        return max(times, default=None)

    async def _first_entry(self, execution: str | None) -> HistoryEvent:
        handle = self._client.get_workflow_handle(self._id, run_id=execution)
        try:
            return await anext(handle.fetch_history_events(page_size=1))
        except RPCError as error:
            raise self._explained(error) from None

    async def _executions(self) -> list[str]:
        """Those that Temporal keeps and that led to the current one, oldest first."""
        # The chain is walked backwards because, after a reset, forwards leads to the old branch.
        description = await self._client.get_workflow_handle(self._id).describe()
        found = [description.run_id]
        if description.raw_info.first_run_id == description.run_id:
            return found
        entry = await self._first_entry(description.run_id)
        while (
            earlier := entry.workflow_execution_started_event_attributes.continued_execution_run_id
        ):
            try:
                entry = await self._first_entry(earlier)
            except RunNotFound:
                break
            found.append(earlier)
        return found[::-1]

    async def _was_reset(self, entry: HistoryEvent, execution: str) -> bool:
        if not entry.HasField("workflow_execution_terminated_event_attributes"):
            return False
        return (await self._client.get_workflow_handle(self._id).describe()).run_id != execution

    def _explained(self, error: RPCError) -> Exception:
        if error.status == RPCStatusCode.NOT_FOUND:
            return RunNotFound(f"There is no run {self._id!r}. `surefoot runs` lists them.")
        return Unavailable(f"Temporal did not answer about run {self._id}: {error.message}")


async def is_open(client: Client, id: str, execution: str | None = None) -> bool:
    """Whether the run, or that execution of it, is still going on."""
    try:
        description = await client.get_workflow_handle(id, run_id=execution).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return False
        raise Unavailable(f"Temporal did not answer about run {id}: {error.message}") from None
    return description.status == WorkflowExecutionStatus.RUNNING


async def _through_outages(
    fetch: Callable[[], AsyncIterator[HistoryEvent]],
) -> AsyncIterator[HistoryEvent]:
    """A run outlives a restart of the server, and so should the wait for it."""
    entries, latest, failures = fetch(), 0, 0
    while True:
        try:
            entry = await anext(entries, None)
        except RPCError as error:
            failures += 1
            stale = _STALE_PAGE_TOKEN in error.message
            if not (stale or error.status in _PASSING) or failures > _MOST_FAILURES:
                raise
            if stale:
                entries = fetch()
            else:
                logger.warning("Temporal does not answer (%s). Trying again.", error.message)
                await asyncio.sleep(2)
            continue
        if entry is None:
            return
        if entry.event_id > latest:
            latest, failures = entry.event_id, 0
            yield entry
