"""The loop gate: it notices a model that goes round in circles."""

from __future__ import annotations

from collections.abc import Sequence

from surefoot.records.base import JsonObject, Record, canonical, digest


def call_key(tool: str, args: JsonObject) -> str:
    return digest(canonical([tool, args]))


class _Seen(Record):
    call: str
    result: str
    new_write: bool


class LoopGate(Record):
    """Judges the calls of one transcript, each given by its `call_key`."""

    streaks: dict[str, int] = {}
    """For each call of the last turn: in how many turns in a row it was made."""
    window: list[_Seen] = []

    def repeated(self, turn: Sequence[str], max_repeats: int) -> str | None:
        """Note a turn's calls. Returns one that is now made `max_repeats` turns in a row."""
        streaks = {call: self.streaks.get(call, 0) + 1 for call in turn}
        self.streaks.clear()
        self.streaks.update(streaks)
        return next((call for call, streak in streaks.items() if streak >= max_repeats), None)

    def fruitless(self, call: str, result: str, *, wrote: bool, max_repeats: int) -> bool:
        """Note a result. Returns whether it is the same yet again, with no new write between."""
        new_write = wrote and all(seen.call != call for seen in self.window)
        self.window.append(latest := _Seen(call=call, result=digest(result), new_write=new_write))
        del self.window[: -4 * max(3, max_repeats)]
        times = 0
        for seen in reversed(self.window):
            times += (seen.call, seen.result) == (latest.call, latest.result)
            if seen.new_write:
                break
        return times >= max_repeats
