"""Events as they happen, with the text that calls in flight put into their heartbeats."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import UTC, datetime

from temporalio.client import Client
from temporalio.service import RPCError

from surefoot.controls.watchers import Watcher
from surefoot.history.reader import HistoryReader
from surefoot.records import events as ev
from surefoot.records.payloads import unpack
from surefoot.records.wire import LiveText, step_of

_POLL_SECONDS = 0.1


async def with_live_text(client: Client, run_id: str) -> AsyncGenerator[ev.Event, None]:
    history = HistoryReader(client, run_id)
    listener = _Listener(client, history)
    stored = history.events(wait=True)
    upcoming = asyncio.ensure_future(anext(stored, None))
    try:
        while True:
            await asyncio.wait([upcoming], timeout=_POLL_SECONDS if listener.in_flight else None)
            if not upcoming.done():
                for live in await listener.listen():
                    yield live
            elif event := upcoming.result():
                for each in listener.pass_on(event):
                    yield each
                upcoming = asyncio.ensure_future(anext(stored, None))
            else:
                return
    finally:
        upcoming.cancel()
        await asyncio.gather(upcoming, return_exceptions=True)
        await stored.aclose()


class _Listener:
    def __init__(self, client: Client, history: HistoryReader) -> None:
        self._client = client
        self._history = history
        self._watcher = Watcher(client, history.projection.run_id)
        self._seq = 0
        self._heard: dict[int, tuple[int, str]] = {}
        self.in_flight: dict[int, ev.ModelStarted | ev.ToolStarted] = {}

    def pass_on(self, event: ev.Event) -> list[ev.Event]:
        """The event, behind the last words of a reply whose beginning was heard live."""
        rest: list[ev.Event] = []
        if isinstance(event, ev.ModelStarted | ev.ToolStarted):
            self.in_flight[event.step] = event
        elif isinstance(event, ev.ModelFinished | ev.ToolFinished | ev.ToolInDoubt):
            attempt, heard = self._heard.get(event.step, (0, ""))
            if isinstance(event, ev.ModelFinished) and heard and event.text.startswith(heard):
                rest = self._news(event.step, LiveText(attempt=attempt, text=event.text))
            self.in_flight.pop(event.step, None)
            self._heard.pop(event.step, None)
        self._seq = event.seq
        return [*rest, event]

    async def listen(self) -> list[ev.Event]:
        news: list[ev.Event] = []
        with suppress(RPCError):
            handle = self._client.get_workflow_handle(self._history.projection.run_id)
            for pending in (await handle.describe()).raw_description.pending_activities:
                step, said = step_of(pending.activity_id), pending.heartbeat_details.payloads
                if step not in self.in_flight:
                    continue
                if worker := pending.last_worker_identity:
                    await self._watcher.tell(worker)
                if said:
                    (raw,) = await self._history.decode_activity(
                        said[:1],
                        pending.activity_type.name,
                        pending.activity_id,
                        self._history.queue,
                    )
                    live = unpack(LiveText, raw)
                    leaves_gap = live.offset > len(self._heard.get(step, (0, ""))[1])
                    if not (leaves_gap and self._watcher.is_catching_up(worker)):
                        news += self._news(step, live)
        return news

    def _news(self, step: int, live: LiveText) -> list[ev.Event]:
        started = self.in_flight[step]
        attempt, heard = self._heard.get(step, (0, ""))
        about = started.model_dump(include={"path", "step"})
        about |= {"seq": self._seq, "at": datetime.now(UTC)}
        if isinstance(started, ev.ToolStarted):
            self._heard[step] = (live.attempt, live.text)
            progress = ev.ToolProgress(tool=started.tool, text=live.text, **about)
            return [progress] if live.text != heard else []
        heard = (heard if attempt == live.attempt else "").ljust(live.offset, "\0")
        text = live.text[len(heard) - live.offset :]
        self._heard[step] = (live.attempt, heard + text)
        delta = ev.TextDelta(attempt=live.attempt, offset=len(heard), text=text, **about)
        return [delta] if text else []
