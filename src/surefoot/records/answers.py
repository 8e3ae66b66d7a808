"""Matching a call to its recorded answer, for a fork and for `testing.replay` alike."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from surefoot.records.events import BaseEvent, EventIgnored, EventReceived, WaitForFinished
from surefoot.records.forks import Answer, wait_key
from surefoot.records.models import Completion
from surefoot.records.notifications import Notification
from surefoot.records.trajectory import ModelStep


class Answers(defaultdict[str, deque[Answer]]):
    """The unused answers, by key. Each is given once, and those of one key in recorded order.

    Calls are matched by what they ask, since parallel ones may come in another order.
    """

    def __init__(self, answers: Iterable[Answer] = ()) -> None:
        super().__init__(deque)
        for answer in answers:
            self[answer.key].append(answer)

    def take(self, key: str) -> Answer | None:
        return self.remove(self[key][0]) if key in self else None

    def remove(self, answer: Answer) -> Answer:
        self[answer.key].remove(answer)
        if not self[answer.key]:
            del self[answer.key]
        return answer

    def unused(self) -> list[Answer]:
        return sorted((each for alike in self.values() for each in alike), key=lambda a: a.step)


def counted_events(events: Iterable[BaseEvent]) -> dict[int, Notification]:
    """By number: the events from outside that a run has consumed or still keeps."""
    counted: dict[int, Notification] = {}
    for each in events:
        if isinstance(each, EventReceived):
            counted[each.number] = Notification(name=each.name, data=each.data, id=each.id)
        elif isinstance(each, EventIgnored) and each.number:
            counted.pop(each.number, None)
    return counted


def unconsumed_events(events: Sequence[BaseEvent]) -> tuple[Notification, ...]:
    consumed = {each.number for each in events if isinstance(each, WaitForFinished)}
    return tuple(each for number, each in counted_events(events).items() if number not in consumed)


def wait_answers(events: Sequence[BaseEvent]) -> list[Answer]:
    """What each `ctx.wait_for` came to, in the order of their steps."""
    counted = counted_events(events)
    waits = (each for each in events if isinstance(each, WaitForFinished))
    return [
        Answer(
            step=wait.step,
            key=wait_key(wait.path, wait.name),
            waited=wait.status,
            event=counted[wait.number] if wait.number else None,
        )
        for wait in sorted(waits, key=lambda wait: wait.step)
    ]


def turn_answer(turn: ModelStep, key: str) -> Answer:
    if not turn.reply:
        return Answer(step=turn.number, key=key, error=turn.error, error_kind=turn.error_kind)
    said = Completion(message=turn.reply, usage=turn.usage, model=turn.model, finish=turn.finish)
    return Answer(step=turn.number, key=key, completion=said)
