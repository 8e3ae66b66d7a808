"""A transcript in an order that endpoints accept, with calls and results paired by unique ids.

An entry depends only on the messages up to it, so each turn's request begins with the last one's
bytes and providers' caches hit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from surefoot.activities.llm.names import PLAIN_CALL_ID, SHORT_CALL_ID, fresh_call_id
from surefoot.activities.llm.profiles import Profile
from surefoot.records.attachments import Attachment
from surefoot.records.base import JsonObject
from surefoot.records.messages import Message, ToolCall

GO_ON = "Go on."
_NO_RESULT = "No result was recorded for this call."
_NO_TEXT = "(no reply)"


@dataclass(slots=True)
class Entry:
    role: str
    text: str
    attachments: tuple[Attachment, ...] = ()
    calls: Sequence[tuple[str, ToolCall]] = ()
    """Each with the id that is sent."""
    answers: str = ""
    """The id, as sent, of the call that this is the result of."""
    carried: JsonObject = field(default_factory=dict)
    """The message's `provider`, if the model that is asked gave it and takes it back."""


def entries(
    instructions: str, messages: Sequence[Message], profile: Profile, author: str
) -> list[Entry]:
    opening = [Entry("system", instructions)] if instructions else []
    paired = [*opening, *_Pairing(profile, author).of(messages)]
    if not profile.system_role:
        paired = [Entry("user", e.text) if e.role == "system" else e for e in paired]
    return _alternating(paired) if profile.alternates else paired


class _Pairing:
    def __init__(self, profile: Profile, author: str) -> None:
        self._profile = profile
        self._author = author
        self._taken: set[str] = set()
        self._unanswered: list[tuple[str, ToolCall]] = []
        self._held: list[Entry] = []
        """Nothing may come between a call and its result, so what did waits here."""

    def of(self, messages: Sequence[Message]) -> Iterator[Entry]:
        for message in messages:
            if message.role == "assistant":
                yield from self._settled()
                yield self._reply(message)
            elif message.role == "tool":
                yield from self._result(message)
            elif message.role != "custom" or message.content:
                role = "system" if message.role == "system" else "user"
                self._held.append(Entry(role, message.content, message.attachments))
        yield from self._settled()

    def _reply(self, message: Message) -> Entry:
        own = message.provider.get("author") == self._author
        calls = [(self._id(call, own), call) for call in message.tool_calls]
        self._unanswered = calls.copy()
        carried = message.provider if own and self._profile.takes_reasoning else {}
        text = message.content if calls or message.content.strip() else _NO_TEXT
        return Entry("assistant", text, calls=calls, carried=carried)

    def _id(self, call: ToolCall, own: bool) -> str:
        if self._profile.short_call_ids:
            accepted = bool(SHORT_CALL_ID.fullmatch(call.id))
        else:
            accepted = own or bool(PLAIN_CALL_ID.fullmatch(call.id))
        sent = call.id
        if not accepted or sent in self._taken:
            sent = fresh_call_id(str(len(self._taken)), self._taken)
        self._taken.add(sent)
        return sent

    def _result(self, message: Message) -> Iterator[Entry]:
        for position, (sent, call) in enumerate(self._unanswered):
            if call.id == (message.tool_call_id or ""):
                del self._unanswered[position]
                within = message.attachments if self._profile.attaches_to_results else ()
                yield Entry("tool", message.content, within, answers=sent)
                if message.attachments and not within:
                    self._held.append(Entry("user", f"From {call.name}:", message.attachments))
                return
        orphan = f"The result of an earlier tool call:\n{message.content}"
        self._held.append(Entry("user", orphan, message.attachments))

    def _settled(self) -> list[Entry]:
        missing = [Entry("tool", _NO_RESULT, answers=sent) for sent, _ in self._unanswered]
        held, self._held, self._unanswered = self._held, [], []
        return missing + held


def _alternating(paired: list[Entry]) -> list[Entry]:
    turns: list[Entry] = []
    for entry in paired:
        last = turns[-1].role if turns else "system"
        if entry.role == "system" and last != "system":
            entry.role = "user"
        if turns and entry.role == last and last in ("system", "user"):
            turns[-1].text += f"\n\n{entry.text}"
            turns[-1].attachments += entry.attachments
            continue
        if entry.role == "user" and last == "tool":
            turns.append(Entry("assistant", "I have the results."))
        if entry.role == "assistant" and last in ("system", "assistant"):
            turns.append(Entry("user", GO_ON))
        turns.append(entry)
    if not turns or turns[-1].role in ("system", "assistant"):
        turns.append(Entry("user", GO_ON))
    return turns
