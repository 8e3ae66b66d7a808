"""Everything that a run writes to its history goes through here: activities and notes."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any, Literal, TypeVar

from pydantic import BaseModel
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, FailureError

from surefoot.activities.dispatch import Activities
from surefoot.activities.in_process import sharing
from surefoot.errors import Unavailable
from surefoot.records import wire
from surefoot.records.events import Event
from surefoot.records.payloads import pack, pack_json, unpack
from surefoot.workflows.runtime.parts import Part
from surefoot.workflows.runtime.tasks import (
    cancels,
    idle,
    is_cancelled,
    spawn,
    wait_through_cancels,
)

R = TypeVar("R", bound=BaseModel)

# Temporal ends a workflow that sends more than 4 MB at once, or has 2,000 activities pending.
# Long before that, it spends more on each call the more are pending.
_CALLS_AT_ONCE = 100
_LOCAL_CALLS_AT_ONCE = 12
_BYTES_AT_ONCE = 1_500_000
_LARGEST_INLINE_PAYLOAD = 128 * 1024
_BYTES_AROUND_A_PAYLOAD = 300

_FIRST_WAIT = timedelta(milliseconds=200)
_LONGEST_WAIT = timedelta(minutes=5)
_LOCAL_TIMEOUT = timedelta(minutes=2)
_LOCAL_RETRIES = RetryPolicy(maximum_attempts=6)
_FLUSH_TIMEOUT = timedelta(seconds=5)

# Tokens are not stored, so it does no harm that they differ on replay.
_tokens = itertools.count()


class _ArchiveUnreadable(Unavailable):
    pass


class Scheduler(Part):
    def __init__(self, replayed: Callable[[Event], None]) -> None:
        """`replayed` gets each note that was written by itself, as the history has it."""
        self._replayed = replayed
        self.events = 1
        """At least as many as a reader finds in the run so far."""
        self._loop = asyncio.get_running_loop()
        self._slots = {
            False: asyncio.Semaphore(_CALLS_AT_ONCE),
            True: asyncio.Semaphore(_LOCAL_CALLS_AT_ONCE),
        }
        self._sent_bytes = self._weighings = 0
        self._pause: asyncio.Task[None] | None = None
        self._notes: list[Event] = []
        self._noted = 0
        self._flusher: asyncio.Task[None] | None = None
        self._flushing = False
        self._working = 0
        self._local_turns = self._recorded_turns = 0
        self._recording = asyncio.Lock()

    def restore(self, start: wire.Start, setup: wire.RunSetup) -> None:
        if start.carry:
            self.events += max(start.carry.events - 1, 0)

    def snapshot(self) -> dict[str, Any]:
        return {"events": self.events}

    def note(self, event: Event) -> None:
        """Record an event that no activity shows.

        It rides along with the next activity, and costs a write of its own only if the run would
        go idle first.
        """
        self._noted += 1
        self.events += 1
        self._keep([event.model_copy(update={"seq": self._noted, "at": workflow.now()})])

    @property
    def abandoned(self) -> bool:
        """Whether this is the garbage collector, unwinding a run that a stopped worker left.

        It may do so in the midst of another run, whose history any command would then go to.
        """
        return asyncio._get_running_loop() is not self._loop

    @property
    def writing(self) -> bool:
        return self._flushing

    @property
    def working(self) -> bool:
        """Whether a call or a check is under way, or waits for its turn."""
        return self._working > 0

    @property
    def flushed(self) -> bool:
        return self._flusher is None

    def take_notes(self) -> tuple[Event, ...]:
        notes, self._notes = tuple(self._notes), []
        return notes

    async def perform(
        self,
        name: str,
        make_input: Callable[[], BaseModel],
        outcome: type[R],
        *,
        local: bool = False,
        on_cancel: Literal["abandon", "wait"] = "abandon",
        refused: Callable[[FailureError], bool],
        **options: Any,
    ) -> R:
        """Run an activity. `make_input` is called at the moment that it is scheduled.

        With `on_cancel="wait"`, an activity that has begun is seen to its end, and the caller
        finds out about the cancel from `is_cancelled`. `refused` says of a failure whether a
        worker turned the activity away before it began. It is then offered again.
        """
        kinds = workflow.ActivityCancellationType
        options["cancellation_type"] = (
            kinds.WAIT_CANCELLATION_COMPLETED if on_cancel == "wait" else kinds.TRY_CANCEL
        )
        is_step, wait = wire.step_of(options["activity_id"]) is not None, _FIRST_WAIT
        while True:
            async with self._slot(local=local):
                await self._ready(local=local)
                notes = () if local else self.take_notes()
                args = [pack(make_input()), *([pack(wire.Notes(events=notes))] if notes else [])]
                start: Any = workflow.start_local_activity if local else workflow.start_activity
                handle = start(name, args=args, result_type=RawValue, **options)
                self._count(*([] if local else args))
                self.events += is_step
                try:
                    raw = await (_to_its_end(handle) if on_cancel == "wait" else handle)
                except (FailureError, asyncio.CancelledError) as error:
                    cause = error.cause if isinstance(error, ActivityError) else error
                    # A cancel can still reach a worker that is sending the result of a write.
                    begun = isinstance(error, ActivityError) and error.started_event_id > 0
                    if isinstance(cause, CancelledError | asyncio.CancelledError) and not (
                        begun and on_cancel == "wait"
                    ):
                        # An activity cancelled before it was sent leaves no trace of its notes.
                        self._keep(list(notes))
                        raise asyncio.CancelledError from None
                    elsewhere = (
                        isinstance(cause, ApplicationError) and cause.type == wire.WRONG_WORKER
                    )
                    if not (elsewhere or (isinstance(cause, FailureError) and refused(cause))):
                        raise cause or error from None
                else:
                    self._count(*([raw] if local else []))
                    self.events += is_step
                    return unpack(outcome, raw)
            if is_cancelled():
                raise asyncio.CancelledError
            if elsewhere:
                await workflow.sleep(_FIRST_WAIT, summary="Find this app's worker")
            else:
                await workflow.sleep(wait, summary="Wait for a worker that can take the call")
                wait = min(2 * wait, _LONGEST_WAIT)

    def took_local_turn(self) -> None:
        self._local_turns += 1

    async def record_local_turns(self) -> None:
        """Before an effect: wait until Temporal has the replies of local model calls.

        Until then a crash could change them, and the run would not know of a cancel that came
        meanwhile. A timer would do as well as this activity, but may fire a second late.
        """
        if (needed := self._local_turns) == self._recorded_turns:
            return
        async with self._recording, self._slot(local=False):
            if self._recorded_turns >= needed:
                return
            taken = self._local_turns
            try:
                await workflow.execute_activity(
                    wire.FLUSH_ACTIVITY,
                    result_type=RawValue,
                    start_to_close_timeout=_FLUSH_TIMEOUT,
                    retry_policy=RetryPolicy(maximum_attempts=1),
                    summary="Record the model's replies",
                )
            except ActivityError as error:
                # Any other failure has come from Temporal, and so proves as much as a result.
                if isinstance(error.cause, CancelledError):
                    raise asyncio.CancelledError from None
            self._recorded_turns = taken

    async def make_room_for(self, raw: RawValue) -> None:
        """Before a command that is not scheduled here: wait until it fits, behind all notes."""
        await self._ready(local=True)
        self._count(raw)

    async def call_local(
        self,
        work: Callable[[Activities], Awaitable[R]],
        result: type[R],
        *,
        summary: str,
        id: str | None = None,
    ) -> R:
        """Do `work` outside the workflow, once: on replay its recorded result is returned.

        Temporal compares the `id` on replay, and otherwise matches by position alone.
        """
        # A user's task may have got over an earlier cancel, as after a failed `TaskGroup`.
        earlier, wait = cancels(), _FIRST_WAIT
        while True:
            found = None
            async with self._slot(local=True):
                await self._room()
                with suppress(_ArchiveUnreadable):
                    found = await self.run_local(wire.CHECK_ACTIVITY, work, result, summary, id)
            if cancels() > earlier:
                raise asyncio.CancelledError
            if found is not None:
                return found
            await workflow.sleep(wait, summary="Wait for the payload store")
            wait = min(2 * wait, _LONGEST_WAIT)

    async def run_local(
        self,
        name: str,
        work: Callable[[Activities], Awaitable[R]],
        result: type[R],
        summary: str,
        id: str | None = None,
    ) -> R:
        """A local call for the run itself: it waits for no slot, and no cancel stops it."""
        token = next(_tokens)
        with sharing(token, work):
            handle = workflow.start_local_activity(
                name,
                pack_json(str(token)),
                result_type=RawValue,
                start_to_close_timeout=_LOCAL_TIMEOUT,
                retry_policy=_LOCAL_RETRIES,
                summary=summary,
                activity_id=id,
            )
            await wait_through_cancels(handle)
        try:
            raw = handle.result()
        except FailureError as error:
            cause = error.cause if isinstance(error, ActivityError) else error
            if isinstance(cause, ApplicationError) and cause.type == wire.ARCHIVE_UNREADABLE:
                raise _ArchiveUnreadable(cause.message) from None
            raise Unavailable(f"{summary} failed: {error.cause or error}") from None
        self._count(raw)
        return unpack(result, raw)

    async def write(self, notes: wire.Notes) -> None:
        async def echo(_: Activities) -> wire.Notes:
            return notes

        kinds = dict.fromkeys(event.type.replace("_", " ") for event in notes.events)
        summary = ", ".join(kinds) or ("model call" if notes.turn else "report")
        for event in (await self.run_local(wire.NOTES_ACTIVITY, echo, wire.Notes, summary)).events:
            self._replayed(event)

    async def record(self, make: Callable[[], wire.Reused]) -> None:
        """Put on record a step that a fork took from its source."""
        async with self._slot(local=True):
            await self._ready(local=True)
            reused = make()
            self.events += 2

            async def echo(_: Activities) -> wire.Reused:
                return reused

            summary = f"Reuse step {reused.answer}"
            await self.run_local(wire.REUSE_ACTIVITY, echo, wire.Reused, summary)

    @asynccontextmanager
    async def _slot(self, *, local: bool) -> AsyncIterator[None]:
        self._working += 1
        try:
            async with self._slots[local]:
                yield
        finally:
            self._working -= 1

    def _keep(self, notes: list[Event]) -> None:
        self._notes += notes
        if self._notes and not self._flusher:
            self._flusher = spawn(self._flush())

    async def _flush(self) -> None:
        while True:
            await idle()
            if not self._notes:
                break
            self._flushing = True
            notes = self.take_notes()
            try:
                await self.write(wire.Notes(events=notes))
            except Unavailable:
                self._notes[:0] = notes
            self._flushing = False
        self._flusher = None

    async def _ready(self, *, local: bool) -> None:
        """Wait until an activity fits, and would not overtake a note."""
        await self._room()
        while self._flushing or (local and self._notes):
            await workflow.wait_condition(lambda: not (self._flushing or (local and self._notes)))
            await self._room()

    async def _room(self) -> None:
        while self._pause or self._is_full():
            self._pause = self._pause or spawn(self._let_out())
            await asyncio.shield(self._pause)

    def _is_full(self) -> bool:
        # Sizes differ on replay once a prompt has been reworded, so a patch marker records where
        # the run paused.
        self._weighings += 1
        may_be = workflow.unsafe.is_replaying() or self._sent_bytes > _BYTES_AT_ONCE
        return may_be and workflow.patched(f"surefoot-pause-{self._weighings}")

    async def _let_out(self) -> None:
        # Only what the server does, such as firing a timer, is sure to end a workflow task.
        await workflow.sleep(timedelta(milliseconds=1), summary="Send what has gathered")
        self._sent_bytes, self._pause = 0, None

    def _count(self, *raws: RawValue) -> None:
        sizes = (min(len(raw.payload.data), _LARGEST_INLINE_PAYLOAD) for raw in raws)
        self._sent_bytes += sum(size + _BYTES_AROUND_A_PAYLOAD for size in sizes)


async def _to_its_end(handle: workflow.ActivityHandle[RawValue]) -> RawValue:
    """Temporal drops the activity if it has not begun. Once it has, it ignores the cancel."""

    async def withdraw() -> None:
        # A result that has already come in would be lost to a cancel, so let it be taken first.
        await idle()
        if not handle.done():
            handle.cancel()

    withdrawn = False

    def withdraw_once() -> None:
        nonlocal withdrawn
        if not withdrawn:
            withdrawn = True
            spawn(withdraw())

    await wait_through_cancels(handle, withdraw_once)
    return handle.result()
