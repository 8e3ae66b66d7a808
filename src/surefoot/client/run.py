"""A handle on one run."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.base import BaseClient
from surefoot.client.decisions import DecisionSender, Key, Receipt
from surefoot.client.fork import make_fork
from surefoot.client.listing import polled
from surefoot.client.live_events import with_live_text
from surefoot.client.notify import notify
from surefoot.client.pauses import intervention, pause_run, resume_run
from surefoot.client.retry import retry
from surefoot.definitions.shapes import Shape
from surefoot.errors import Unavailable, UsageError
from surefoot.history.audit import read_audit
from surefoot.history.memos import retry_of
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.history.summaries import trajectory_of
from surefoot.records.audit import AuditRow
from surefoot.records.base import Json, canonical, valid_text
from surefoot.records.controls import Pause
from surefoot.records.events import Event, TextDelta, ToolProgress
from surefoot.records.forks import fork_id
from surefoot.records.limits import Limits
from surefoot.records.messages import Message
from surefoot.records.models import Model
from surefoot.records.notifications import Notification
from surefoot.records.payloads import pack_json
from surefoot.records.requests import Request
from surefoot.records.results import Result
from surefoot.records.trajectory import Trajectory
from surefoot.records.wire import SEND_SIGNAL

T_co = TypeVar("T_co", covariant=True)

logger = logging.getLogger("surefoot")

_PATIENCE_SECONDS = 2


class Run(Generic[T_co]):
    """All that it reads comes from Temporal, so it works with no worker up."""

    def __init__(self, client: BaseClient, id: str, output: Shape | None = None) -> None:
        self.id = id
        self._client = client
        self.session = client.session
        """For Surefoot's own use. It is no part of the public API."""
        self._temporal = client.session.temporal
        self._handle = client.session.temporal.get_workflow_handle(id)
        self._output = output
        self._decisions = DecisionSender(self._temporal, id)

    def __repr__(self) -> str:
        return f"<run {self.id}>"

    @property
    def url(self) -> str | None:
        """The run's page in the Temporal UI, if it is known where that is."""
        namespace, ui = self._temporal.namespace, self._client.ui_url
        return ui and f"{ui.rstrip('/')}/namespaces/{namespace}/workflows/{quote(self.id, safe='')}"

    async def result(self) -> Result[T_co]:
        """Wait for the run to end, in whatever way."""
        async with self._warning_if_no_worker():
            ending = await HistoryReader(self._temporal, self.id).ending()
        result = ending.result(self.id, self._output.restore if self._output else None)
        if result.status == "completed":
            return result
        return replace(result, superseded_by=await retry_of(self._temporal, self.id))

    async def events(self, after: int = 0, *, live: bool = True) -> AsyncGenerator[Event, None]:
        """The events after the one whose `seq` is `after`, until the run ends.

        With `live`, `text_delta` and `progress` events come in between. They are not stored, and
        have the `seq` of the stored event before them.
        """
        temporal = self._temporal
        source = (
            with_live_text(temporal, self.id)
            if live
            else HistoryReader(temporal, self.id).events(wait=True)
        )
        async with self._warning_if_no_worker(), aclosing(source) as events:
            async for event in events:
                if event.seq > after or (
                    event.seq == after and isinstance(event, TextDelta | ToolProgress)
                ):
                    after = event.seq
                    yield event

    async def pending(self) -> list[Request]:
        return list((await self._read()).pending.values())

    async def messages(self) -> list[Message]:
        """The conversation, earlier runs included. Once the run has ended it is well-formed."""
        projection = await self._read()
        return projection.closed_transcript() if projection.ending else projection.transcript()

    async def trajectory(self) -> Trajectory:
        return trajectory_of(await self._read())

    async def audit(self) -> list[AuditRow]:
        """A row for each write and each request, with every decision and signature."""
        return await read_audit(self._temporal, self.id)

    async def approve(
        self,
        request_id: str,
        *,
        by: str,
        args: Mapping[str, Any] | None = None,
        reason: str = "",
        key: Key = None,
        revision: int | None = None,
    ) -> Receipt:
        """Approve a call. Raises `DecisionError` if the decision changes nothing.

        Args:
            request_id: The request's `id`.
            by: Who approves. Without `key`, this is only a claim.
            args: An edit: these replace the arguments of the same name.
            reason: Kept with the decision.
            key: The approver's private Ed25519 key, or its path, to sign with.
            revision: The `revision` of the request that the approver was shown.

        Returns:
            `"applied"`, or `"queued"` if no worker took it up within a moment.
        """
        edit = None if args is None else dict(args)
        return await self._decisions.send(
            request_id, key, by=by, approved=True, args=edit, reason=reason, revision=revision
        )

    async def reject(
        self, request_id: str, *, by: str, reason: str = "", key: Key = None
    ) -> Receipt:
        """Refuse a call, or decline a question. The model or the flow is given the reason."""
        return await self._decisions.send(request_id, key, by=by, approved=False, reason=reason)

    async def resolve(
        self, request_id: str, *, by: str, happened: bool, result: Json = None, key: Key = None
    ) -> Receipt:
        """Say whether a call in doubt took effect, and if so with what result."""
        return await self._decisions.send(request_id, key, by=by, happened=happened, result=result)

    async def answer(self, request_id: str, value: object, *, by: str) -> Receipt:
        return await self._decisions.send(request_id, None, by=by, answer=value)

    async def send(self, text: str) -> None:
        """Steer the run. Its model sees the text at its next turn."""
        if not isinstance(text, str) or not text.strip():
            raise UsageError("There is nothing to send. Pass the text of a message.")
        if not await self._while_open(
            self._handle.signal(SEND_SIGNAL, pack_json(canonical(valid_text(text))))
        ):
            raise UsageError(
                f"Run {self.id} has ended. Go on with start(..., follows={self.id!r})."
            )

    async def notify(self, name: str, data: object = None, *, id: str | None = None) -> None:
        """Send an event for the run's `ctx.wait_for`. It returns once Temporal has stored it.

        Raises `UsageError` if the run has ended, and `Unavailable` if it has no room for the
        event, unless it has had this one before.

        Args:
            name: The name that the run waits for, now or later.
            data: Any value with a JSON form.
            id: Makes sending safe to repeat: the run counts one event for each name and id.
        """
        await notify(self._temporal, self.id, Notification.checked(name, data, id))

    async def cancel(self) -> None:
        """Ask the run to stop. Writes that have begun finish first; `result()` waits for that."""
        await self._while_open(self._handle.cancel())

    async def pause(self, *, by: str = "", reason: str = "") -> Pause:
        """Hold the run before its next step. Once this returns, no write of it begins."""
        return await pause_run(self.session, self.id, intervention(by, reason))

    async def resume(self, *, by: str = "", reason: str = "") -> Pause | None:
        """Lift this run's own pause and return it, if it has one. Wider pauses stay."""
        return await resume_run(self.session, self.id, intervention(by, reason))

    async def retry(self, *, limits: Limits | None = None) -> Run[T_co]:
        """Carry on, in a new run, from the step where this one failed or was stopped.

        Finished steps are reused. A write that was undone needs approval to be made again, and one
        in doubt is settled first. A run has only one retry, so calling this again returns the same
        run. Raises `UsageError` if the run is open or completed, or another run follows it.

        Args:
            limits: Overrides the fields that it sets, unless the retry exists already. Reused
                steps count against no limit.
        """
        return Run(self._client, (await retry(self._client, self.id, limits)).id, self._output)

    async def fork(
        self,
        *,
        at: int | None = None,
        model: str | Model | None = None,
        instructions: str | None = None,
        limits: Limits | None = None,
    ) -> Run[T_co]:
        """Start a new run that goes on from a step of this ended one, and repeats no effect.

        The steps before `at` are reused: no model is called for them, nobody is asked, and no
        tool runs. A write that may repeat one of this run or of its other forks needs approval.

        Args:
            at: The first step to take anew. Unless given, the fork goes on from the end.
            model: Takes the place of every model in the run.
            instructions: Take the place of the agent's.
            limits: Overrides the fields that it sets. Reused steps count against no limit.
        """
        source = await self._read()
        fork, start = await make_fork(self._temporal, source, at, model, instructions, limits)
        id = await self._client.submit(source.name, start, fork_id(fork.origin, fork.number))
        return Run(self._client, id, self._output)

    async def _read(self) -> Projection:
        return await HistoryReader(self._temporal, self.id).read()

    async def _while_open(self, call: Awaitable[None]) -> bool:
        try:
            await call
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise Unavailable(
                    f"Temporal did not reach run {self.id}: {error.message}"
                ) from None
            await HistoryReader(self._temporal, self.id).start()
            return False
        return True

    @asynccontextmanager
    async def _warning_if_no_worker(self) -> AsyncIterator[None]:
        async def warn() -> None:
            await asyncio.sleep(_PATIENCE_SECONDS)
            with suppress(Unavailable, RPCError):
                description = await self._handle.describe()
                queue = description.task_queue
                if not description.close_time and not await polled(self._temporal, queue):
                    logger.warning(no_worker(queue))

        warning = None if self.session.served else asyncio.create_task(warn())
        try:
            yield
        finally:
            if warning:
                warning.cancel()


def no_worker(task_queue: str) -> str:
    return (
        f"No worker serves the task queue {task_queue!r}, so its runs wait. "
        "Start one with `surefoot worker APP`."
    )
