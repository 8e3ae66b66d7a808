"""A business key: a lock on one call, and afterwards the record that the call was made."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal

from temporalio.client import Client

from surefoot.controls.key_state import Claim, Entry, Holder, KeyCall, KeyState
from surefoot.controls.log import Log
from surefoot.controls.wake import wake
from surefoot.errors import UsageError
from surefoot.history.reader import is_open
from surefoot.records.base import Json, Record, clock_time
from surefoot.records.controls import Intervention, KeyStatus
from surefoot.records.payloads import unpack

# A log's life is fixed when it is created. A claim that is older than this must be made anew.
_LONGEST_CLAIM = timedelta(days=90)
# Any more find out by looking again.
_MOST_WAITING = 500


class Claimed(Record):
    """What a claim came to. With `in_doubt` the key is held, but its `call` must be settled."""

    status: Literal["held", "busy", "in_doubt", "done"]
    holder: Holder | None = None
    call: KeyCall | None = None
    result: Json = None


class BusinessKey:
    def __init__(
        self, client: Client, id: str, tool: str, text: str, now: Callable[[], datetime]
    ) -> None:
        self._client, self._tool, self._text, self._now = client, tool, text, now
        self._log = Log(client, id)
        self._execution = ""

    async def claim(self, me: Holder, keep: timedelta, *, before_reset: str | None) -> Claimed:
        """`before_reset` is the idempotency key of a call that settles its own past."""
        while True:
            state, now = await self._read(), self._now()
            if not state or state.free:
                if state:
                    await self._log.close(self._execution)
                first = Claim(holder=me, keep=keep, releases=state.releases if state else ())
                if await self._log.create(first, keep=keep + _LONGEST_CLAIM):
                    return Claimed(status="held")
            elif state.call and state.call.idempotency_key == before_reset:
                return Claimed(status="held")
            elif state.call and state.kept_until:
                if now < state.kept_until:
                    return Claimed(status="done", call=state.call, result=state.result)
                await self._append(Entry(type="freed", idempotency_key=state.call.idempotency_key))
            elif state.holder == me:
                if state.call and state.call.holder != me:
                    return Claimed(status="in_doubt", call=state.call)
                if now - state.claimed_at < _LONGEST_CLAIM:
                    return Claimed(status="held")
                await self._append(Entry(type="left", holder=me, unused=True))
            elif not await self._is_alive(state.holder):
                await self._append(Entry(type="taken", holder=me, previous=state.holder))
            elif me.run_id in state.waiting or len(state.waiting) >= _MOST_WAITING:
                return Claimed(status="busy", holder=state.holder)
            else:
                await self._append(Entry(type="waiting", holder=me))

    async def begin(self, call: KeyCall) -> bool:
        """Whether the call still holds the key. If so, nobody else gets it until it is settled."""
        await self._log.append(Entry(type="begun", holder=call.holder, call=call))
        state = await self._read()
        return bool(state and state.call == call and call.ends - state.claimed_at < _LONGEST_CLAIM)

    async def record(self, entry: Entry, by: str | None = None) -> None:
        """Say what came of a call or a claim, and wake the runs that wait for that.

        The run that says so is left out. A signal would fail the task in which it ends, for ever.
        """
        await self._log.append(entry)
        if state := await self._read():
            # A release stays on record until the next claim takes it along.
            if state.free and not state.releases:
                await self._log.close(self._execution)
            if not state.holder:
                await wake(self._client, state.waiting - {by or ""})

    async def status(self) -> KeyStatus:
        state = await self._read()
        free = KeyStatus(
            tool=self._tool, key=self._text, state="free", releases=state.releases if state else ()
        )
        if not state or (state.kept_until and state.kept_until <= self._now()):
            return free
        holder = state.holder if await self._is_alive(state.holder) else None
        if not (call := state.call):
            pending = {"state": "pending", "run_id": holder.run_id} if holder else {}
            return free.model_copy(update=pending)
        running = holder == call.holder and self._now() < call.ends
        made = {
            "state": "done" if state.done else "running" if running else "in_doubt",
            "run_id": call.holder.run_id,
            "args": call.args,
            "result": state.result,
            "called_at": state.called_at,
            "kept_until": state.kept_until,
        }
        return free.model_copy(update=made)

    async def release(self, release: Intervention) -> None:
        state, key = await self._read(), f"The key {self._text!r} of {self._tool}"
        if state and state.holder and await self._is_alive(state.holder):
            raise UsageError(
                f"{key} is held by run {state.holder.run_id}, which is still open. "
                "Decide its request, or cancel it."
            )
        if not (state and state.call):
            raise UsageError(f"{key} is not in use. Check the names and the spelling.")
        if not state.done and self._now() < state.call.ends:
            raise UsageError(
                f"{key} has a call that may still take effect until {clock_time(state.call.ends)}. "
                "Release it after that."
            )
        used = state.call.idempotency_key
        await self.record(
            Entry(type="freed", idempotency_key=used, previous=state.holder, release=release)
        )
        if (after := await self._read()) and after.call and after.call.idempotency_key == used:
            raise UsageError(f"{key} has just been taken up by a run. Look at it again.")

    async def _append(self, entry: Entry) -> None:
        await self._log.append(entry, self._execution)

    async def _read(self) -> KeyState | None:
        if not (contents := await self._log.read()):
            return None
        self._execution = contents.execution
        (first, claimed_at), *later = contents.entries
        claim = unpack(Claim, first)
        state = KeyState(claimed_at, claim.keep, claim.holder, claim.releases)
        for raw, at in later:
            state.apply(unpack(Entry, raw), at)
        if not contents.is_open:
            state.holder, state.call, state.done = None, None, False
        return state

    async def _is_alive(self, holder: Holder | None) -> bool:
        return bool(holder and await is_open(self._client, holder.run_id, holder.execution))
