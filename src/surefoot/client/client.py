"""Starting runs and finding them."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar, overload

from surefoot.approvals.keys import key_text
from surefoot.client import audit, listing, pauses
from surefoot.client.base import BaseClient
from surefoot.client.filters import RunFilter
from surefoot.client.run import Run
from surefoot.client.schedules import Schedules, make_spec
from surefoot.client.start import Earlier, make_start
from surefoot.controls.keys import BusinessKey
from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow
from surefoot.definitions.quota import Quota
from surefoot.definitions.starts import check_id
from surefoot.definitions.tool import Tool
from surefoot.errors import UsageError
from surefoot.records.audit import AuditRow
from surefoot.records.controls import KeyStatus, Pause, QuotaUsage
from surefoot.records.limits import Limits
from surefoot.records.requests import Request
from surefoot.records.results import RunSummary, State
from surefoot.records.schedules import Overlap, ScheduleSummary

T = TypeVar("T")


class Client(BaseClient):
    """The runs of one task queue. Get one from `surefoot.connect` or `surefoot.serve`."""

    @overload
    async def start(
        self,
        target: Agent[T] | Flow[..., T],
        task: object = None,
        *,
        id: str | None = None,
        caller: object = None,
        limits: Limits | None = None,
        follows: str | None = None,
        history: Earlier | None = None,
    ) -> Run[T]: ...
    @overload
    async def start(
        self,
        target: str,
        task: object = None,
        *,
        id: str | None = None,
        caller: object = None,
        limits: Limits | None = None,
        follows: str | None = None,
        history: Earlier | None = None,
    ) -> Run[Any]: ...
    async def start(
        self,
        target: Target | str,
        task: object = None,
        *,
        id: str | None = None,
        caller: object = None,
        limits: Limits | None = None,
        follows: str | None = None,
        history: Earlier | None = None,
    ) -> Run[Any]:
        """Start a run, or return the one that already has this id.

        Args:
            target: An agent, a flow, or the name of one.
            task: For an agent, a string or a list of strings, images and files. For a flow, its
                argument, or a dict of them.
            id: Makes starting safe to repeat.
            caller: A JSON object that says whom the run acts for. Models never see it.
            limits: Overrides the fields that it sets.
            follows: The id of an ended run, to take over its conversation and its writes.
            history: Earlier messages, Surefoot's own or OpenAI-style.
        """
        known = (
            self.session.served.target(target)
            if self.session.served and isinstance(target, str)
            else None
        )
        start = make_start(known or target, task, caller, limits, follows, history)
        target = known or target
        if isinstance(target, str):
            return Run(self, await self.submit(target, start, id))
        return Run(
            self, await self.submit(target.name, start, id), target.definition.signature.returns
        )

    def get(self, id: str) -> Run[Any]:
        """The run with this id. If there is none, using it raises `RunNotFound`."""
        return Run(self, check_id(id))

    async def notify(
        self, run_id: str, name: str, data: object = None, *, id: str | None = None
    ) -> None:
        """Send an event to the run with this id. See `Run.notify`."""
        await self.get(run_id).notify(name, data, id=id)

    async def runs(
        self,
        name: str | None = None,
        *,
        state: State | Sequence[State] | None = None,
        caller: Mapping[str, Any] | None = None,
        since: datetime | timedelta | None = None,
        until: datetime | timedelta | None = None,
        reason: str | Sequence[str] | None = None,
        parent: str | None = None,
        limit: int | None = 100,
    ) -> list[RunSummary]:
        """Runs, newest first.

        Args:
            name: Of the agent or flow.
            state: One state, or several.
            caller: Matches the runs whose caller has all its keys and values.
            since: Matches the runs that ended then or later; for an open run, its start counts.
                A duration means that long ago, and a time with no zone is local.
            until: Like `since`, for the runs before that time.
            reason: One `stop_reason`, or several.
            parent: The id of a run. Matches the child runs that it has started.
            limit: `None` pages through all of them.
        """
        wanted = RunFilter.of(name, state, caller, since, until, reason, parent)
        return await listing.runs(self.session.temporal, self.task_queue, wanted, limit)

    async def pending(self, *, caller: Mapping[str, Any] | None = None) -> list[Request]:
        """The inbox: the open requests of all runs, oldest first."""
        waiting = await self.runs(state="waiting", caller=caller, limit=None)
        requests = [request for run in waiting for request in run.pending]
        return sorted(requests, key=lambda request: request.requested_at)

    def audit(
        self,
        name: str | None = None,
        *,
        caller: Mapping[str, Any] | None = None,
        since: datetime | timedelta | None = None,
        until: datetime | timedelta | None = None,
    ) -> AsyncGenerator[AuditRow, None]:
        """The audit trail, run by run: a row for each write and each request.

        The filters are those of `runs`, but `since` and `until` go by a row's `updated_at`. If a
        run cannot be read, `Unavailable` is raised after the rows of all the others.
        """
        wanted = RunFilter.of(name, None, caller, since, until, None, None)
        return audit.trail(self.session.temporal, self.task_queue, wanted)

    async def schedule(
        self,
        target: Target | str,
        task: object = None,
        *,
        id: str,
        cron: str | None = None,
        every: timedelta | None = None,
        timezone: str = "UTC",
        caller: object = None,
        limits: Limits | None = None,
        overlap: Overlap = "skip",
        replace: bool = False,
    ) -> ScheduleSummary:
        """Start a run at set times. Calling it again with the same arguments changes nothing.

        Args:
            target: An agent, a flow, or the name of one.
            task: As for `start`, like `caller` and `limits`. Each run gets the same.
            id: Names the schedule. A run's id is this, a hyphen and the time that it was due.
            cron: Five fields, such as `"0 6 1 * *"`.
            every: An interval, in place of `cron`.
            timezone: The IANA time zone that `cron` is read in.
            caller: Whom the runs act for.
            limits: Overrides the fields that it sets.
            overlap: What becomes of a firing while the schedule's last run is still open.
            replace: Change the schedule that has this id, where that would raise `UsageError`.
        """
        known = (
            self.session.served.target(target)
            if self.session.served and isinstance(target, str)
            else None
        )
        start = make_start(known or target, task, caller, limits, None, None)
        name = target if isinstance(target, str) else target.name
        return await Schedules(self.session.temporal, self.task_queue).create(
            id, name, start, make_spec(cron, every, timezone), overlap, replace=replace
        )

    async def schedules(self) -> list[ScheduleSummary]:
        """The task queue's schedules, by id. A new one may take a moment to be listed."""
        return await Schedules(self.session.temporal, self.task_queue).list()

    async def unschedule(self, id: str) -> None:
        """Delete a schedule. The runs that it has started go on."""
        await Schedules(self.session.temporal, self.task_queue).delete(id)

    async def pause(
        self,
        name: Target | str | None = None,
        tool: Tool[..., Any] | str | None = None,
        *,
        by: str = "",
        reason: str = "",
    ) -> Pause:
        """Hold the writes of every open and future run. Once this returns, none begins.

        Args:
            name: Only those of this agent or flow, also where it works for another.
            tool: Only the calls of this tool, and their undos.
            by: Who pauses. It is kept with the pause, like `reason`.
            reason: Why.
        """
        scope, who = pauses.scope_of(name, tool), pauses.intervention(by, reason)
        return await pauses.pause(self.session, self.task_queue, scope, who)

    async def resume(
        self,
        name: Target | str | None = None,
        tool: Tool[..., Any] | str | None = None,
        *,
        by: str = "",
        reason: str = "",
    ) -> Pause | None:
        """Lift the pause with just this `name` and `tool` and return it, if there is one."""
        scope, who = pauses.scope_of(name, tool), pauses.intervention(by, reason)
        return await pauses.resume(self.session, self.task_queue, scope, who)

    async def pauses(self, *, resumed: bool = False) -> list[Pause]:
        """The pauses in force, oldest first. With `resumed`, the last 100 lifted come before."""
        state = await self.session.controls.pauses(self.task_queue).read()
        return [*(state.resumed if resumed else ()), *state.in_force]

    async def key(self, tool: Tool[..., Any] | str, key: object) -> KeyStatus:
        """What has become of a key that the tool's `once` gives."""
        return await self._key(tool, key).status()

    async def release(
        self, tool: Tool[..., Any] | str, key: object, *, by: str, reason: str
    ) -> KeyStatus:
        """Free a key that is done or in doubt, so that the tool can take effect for it again."""
        who = pauses.intervention(by, reason)
        if not (by.strip() and reason.strip()):
            raise UsageError("A release is kept on record. Say who releases the key, and why.")
        await self._key(tool, key).release(who)
        return await self.key(tool, key)

    async def quota(self, quota: Quota | str, key: object = None) -> QuotaUsage | None:
        """What is used and left of a quota, for one value of its `key`. `None` if never used."""
        name = quota if isinstance(quota, str) else quota.name
        return await self.session.controls.quota(
            name, None if key is None else key_text(key)
        ).usage()

    def _key(self, tool: Tool[..., Any] | str, key: object) -> BusinessKey:
        return self.session.controls.key(
            tool if isinstance(tool, str) else tool.name, key_text(key)
        )

    async def has_worker(self) -> bool:
        """Whether a worker has polled the task queue lately."""
        return self.session.served is not None or await listing.polled(
            self.session.temporal, self.task_queue
        )

    async def close(self) -> None:
        """Let go of the embedded server, if this client uses it. Ending the process does too."""
        if self.session.connection:
            await self.session.connection.close()
