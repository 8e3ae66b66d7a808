"""The loop gate: it notices a model that goes round in circles."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from surefoot.records.base import JsonObject, Record, canonical, digest
from surefoot.records.messages import Message, ToolCall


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
    setbacks: dict[str, tuple[int, int]] = {}
    """For each: the run's number of distinct writes when it last came, and how often it has come
    with that number."""

    def repeated(self, turn: Sequence[str], max_repeats: int) -> str | None:
        """Note a turn's calls. Returns one that is now made `max_repeats` turns in a row."""
        streaks = {call: self.streaks.get(call, 0) + 1 for call in turn}
        self.streaks.clear()
        self.streaks.update(streaks)
        return next((call for call, streak in streaks.items() if streak >= max_repeats), None)

    def no_progress(self, call: str, result: str, *, wrote: bool, max_repeats: int) -> bool:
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

    def recurring(self, setbacks: Collection[str], writes: int, max_repeats: int) -> str | None:
        """Note an attempt's setbacks. Returns one that is back again, with no new write between."""
        for setback in setbacks:
            then, times = self.setbacks.get(setback, (writes, 0))
            self.setbacks[setback] = (writes, times + 1 if then == writes else 1)
        return next((each for each in setbacks if self.setbacks[each][1] >= max_repeats), None)


def looping_call(
    path: Sequence[tuple[Sequence[ToolCall], Sequence[Message]]],
    max_repeats: int,
    *,
    polls: Collection[str],
    writes: Collection[str],
) -> ToolCall | None:
    """The call of the last turn that trips a gate which has seen this path and nothing else."""
    gate, culprit = LoopGate(), None
    for calls, results in path:
        judged = {call_key(call.name, call.args): call for call in calls if call.name not in polls}
        culprit = judged.get(gate.repeated(list(judged), max_repeats) or "")
        for call, result in zip(calls, results, strict=False):
            key, wrote = call_key(call.name, call.args), call.name in writes
            if key in judged and gate.no_progress(
                key, result.content, wrote=wrote, max_repeats=max_repeats
            ):
                culprit = culprit or call
    return culprit
