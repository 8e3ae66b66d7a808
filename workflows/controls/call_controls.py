"""A call's business key and quotas, from its claim until it is known whether it happened."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from decimal import Decimal
from typing import TYPE_CHECKING

from temporalio import activity

from surefoot.activities.dispatch import Activities
from surefoot.controls.key_state import Entry, Holder, KeyCall
from surefoot.controls.keys import Claimed
from surefoot.errors import Unavailable
from surefoot.records import wire
from surefoot.records.base import Json, Record, call_text, one_line, to_text
from surefoot.records.controls import Key
from surefoot.records.tool_errors import ALREADY_DONE
from surefoot.workflows.runtime.waits import waiting
from surefoot.workflows.tools import reconcile

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState
    from surefoot.workflows.tools.call import Call

_LONGEST_RESULT = 2_000


class CallControls:
    def __init__(self, call: Call) -> None:
        self._call, self._run = call, call.run
        self.key: Key | None = None
        """The one that the call holds, or may."""

    async def claim(self, *, anew: bool = False) -> None:
        """Hold the key of the call as it stands, once it is free. Raises `AlreadyDone`."""
        wanted = self._call.checked.business_key if self._call.checked else None
        if wanted == self.key and not anew:
            return
        if wanted != self.key:
            await self._leave(unused=True)
        self.key = wanted
        while wanted:
            claimed = await self._wait_for(wanted)
            if not (earlier := claimed.call):
                return
            if claimed.status == "done":
                self.key = None
                raise self._already_done(wanted, earlier, claimed.result)
            found = await reconcile.under_key(self._call, earlier)
            await self.found(earlier.idempotency_key, found)

    async def found(self, idempotency_key: str, result: tuple[Json] | tuple[()]) -> None:
        """A call that was in doubt happened, with this result, or did not."""
        checked = self._call.checked
        if key := checked and checked.business_key:
            entry = Entry(
                type="done" if result else "not_happened",
                idempotency_key=idempotency_key,
                result=result[0] if result else None,
            )
            await _record(self._run, key.tool, key.text, lambda: entry)
        if checked and checked.quota_keys and not result:

            async def give_back(activities: Activities) -> None:
                for name, key in checked.quota_keys.items():
                    await activities.controls.quota(name, key).settle(idempotency_key, Decimal())

            await _try(self._run, give_back, "Give back to a quota")

    async def settle(self) -> None:
        """The call has ended. Let go of its key, and say what the ledger knows of it."""
        if not self.key:
            return
        entry = self._run.ledger.entries.get(self._call.step)
        state = entry.write.state if entry else "not_happened"
        if state == "stands":
            await self.found(self._call.tool_context().idempotency_key, (self._call.result,))
        else:
            await self._leave(unused=state == "not_happened")

    async def _leave(self, *, unused: bool) -> None:
        if key := self.key:
            self.key = None
            await _record(
                self._run,
                key.tool,
                key.text,
                lambda: Entry(type="left", holder=self._holder(), unused=unused),
            )

    async def _wait_for(self, key: Key) -> Claimed:
        call, run = self._call, self._run
        execution, own = call.execution, call.tool_context().idempotency_key

        async def claim(activities: Activities) -> Claimed:
            me = self._holder()
            return await activities.controls.key(key.tool, key.text).claim(
                me, key.keep, before_reset=own if me.execution != execution else None
            )

        with ExitStack() as shown:
            holder: Holder | None = None

            async def look() -> Claimed | None:
                nonlocal holder
                id = run.check_id(f"key-{call.step}", call.digest)
                claimed = await run.scheduler.call_local(
                    claim, Claimed, summary="Claim a key", id=id
                )
                if claimed.holder and claimed.holder != holder:
                    shown.close()
                    holder = claimed.holder
                    text = f"the key {key.text!r} of {key.tool}, which run {holder.run_id} holds"
                    call.doing = f"waiting for {text}"
                    shown.enter_context(
                        waiting(run, "key", text, step=call.step, path=call.site.path, until=None)
                    )
                return None if claimed.status == "busy" else claimed

            return await run.wakeups.poll(look)

    def _holder(self) -> Holder:
        """Only an activity can tell: after a reset, a run replays what another execution did."""
        execution = activity.info().workflow_run_id or ""
        return Holder(run_id=self._run.id, execution=execution, step=self._call.step)

    def _already_done(self, key: Key, first: KeyCall, result: Json) -> Exception:
        said = (
            f"{key.tool} was already done for the key {key.text!r}, so nothing happened now. Run "
            f"{first.holder.run_id} made {call_text(key.tool, first.args, 500)}, which returned: "
            f"{one_line(to_text(result), _LONGEST_RESULT)}"
        )
        about = {"run_id": first.holder.run_id, "args": first.args, "result": result}
        return self._call.failure(said, ALREADY_DONE, about)


async def free_key(run: RunState, undone: wire.ToolInput) -> None:
    if undone.business_key is not None:
        entry = Entry(type="freed", idempotency_key=undone.key)
        await _record(run, undone.tool, undone.business_key, lambda: entry)


async def _record(run: RunState, tool: str, key: str, entry: Callable[[], Entry]) -> None:
    await _try(run, lambda on: on.controls.key(tool, key).record(entry(), run.id), "Settle a key")
    run.wakeups.receive()


async def _try(run: RunState, work: Callable[[Activities], Awaitable[None]], summary: str) -> None:
    """No cancel stops it. If it fails, the key or the amount stays in use, which is safe."""

    async def local(activities: Activities) -> Record:
        await work(activities)
        return Record()

    with suppress(Unavailable):
        await run.scheduler.run_local(wire.CHECK_ACTIVITY, local, Record, summary)
