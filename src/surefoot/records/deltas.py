"""Prompts as differences from what a history already holds, so that it grows linearly."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from surefoot.records.base import Json, JsonObject, Record, digest
from surefoot.records.messages import Message
from surefoot.records.tokens import message_tokens

_LONG = 200
_REFERENCE = "$text"
_ATTACHED = ("images", "files")


class Delta(Record):
    """The first `kept` messages of step `continues` (its prompt, then its reply), and `new` ones.

    In a new message, a long text that the history holds is written `{"$text": digest}`.
    """

    continues: int | None = None
    kept: int = 0
    new: tuple[JsonObject, ...] = ()

    def messages(self, texts: Mapping[str, str]) -> tuple[Message, ...]:
        messages = []
        for entry in self.new:
            whole: JsonObject = {"content": _text(entry.get("content", ""), texts)}
            for key in _ATTACHED:
                whole[key] = [it | {"url": _text(it["url"], texts)} for it in entry.get(key, ())]
            messages.append(Message.model_validate(entry | whole))
        return tuple(messages)


def _text(value: Json, texts: Mapping[str, str]) -> str:
    return value if isinstance(value, str) else texts[value[_REFERENCE]]


def long_texts(value: Json) -> Iterator[tuple[str, str]]:
    """Each string in a stored value that is worth referring to, behind its digest."""
    match value:
        case str() if len(value) >= _LONG:
            yield digest(value), value
        case dict() | list() | tuple():
            for item in value.values() if isinstance(value, dict) else value:
                yield from long_texts(item)


@dataclass(frozen=True)
class _Prefix:
    """A prompt up to and including `message`."""

    message: Message
    key: str
    tokens: int


class DeltaWriter:
    """Knows which prompts and texts one execution's history holds."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._steps: dict[str, int] = {}
        self._counted: dict[str, int] = {}
        self._latest: list[_Prefix] = []

    def stored(self, value: Json) -> None:
        """Note that the history holds this value, so that its texts need not be sent again."""
        self._texts.update(key for key, _ in long_texts(value))

    def tokens(self, messages: Sequence[Message]) -> int:
        """The size of a prompt: as an endpoint counted it, and estimated from there on."""
        prefixes = self._prefixes(messages)
        return prefixes[-1].tokens if prefixes else 0

    def key(self, messages: Sequence[Message]) -> str:
        """A digest of the whole prompt."""
        prefixes = self._prefixes(messages)
        return prefixes[-1].key if prefixes else ""

    def delta(self, messages: Sequence[Message]) -> Delta:
        prefixes = self._prefixes(messages)
        kept = len(prefixes)
        while kept and prefixes[kept - 1].key not in self._steps:
            kept -= 1
        return Delta(
            continues=self._steps[prefixes[kept - 1].key] if kept else None,
            kept=kept,
            new=tuple(self._entry(message) for message in messages[kept:]),
        )

    def answered(
        self, step: int, prompt: Sequence[Message], delta: Delta | None, reply: Message, tokens: int
    ) -> None:
        """Note a finished step, whose prompt and reply came to `tokens` together.

        With no `delta`, the history holds another prompt for that step.
        """
        prefixes = self._prefixes([*prompt, reply])
        if delta:
            self.stored(delta.new)
            for prefix in prefixes[delta.kept :]:
                self._steps.setdefault(prefix.key, step)
        self._counted[prefixes[-1].key] = tokens
        prefixes[-1] = _Prefix(reply, prefixes[-1].key, tokens)

    def _prefixes(self, messages: Sequence[Message]) -> list[_Prefix]:
        # A transcript mostly grows at its end, so the last answer saves hashing it all again.
        prefixes = self._latest
        same = 0
        for prefix, message in zip(prefixes, messages, strict=False):
            if prefix.message is not message:
                break
            same += 1
        del prefixes[same:]
        for message in messages[same:]:
            key, tokens = (prefixes[-1].key, prefixes[-1].tokens) if prefixes else ("", 0)
            key = digest(key + message.model_dump_json(exclude_defaults=True))
            tokens = self._counted.get(key) or tokens + message_tokens(message)
            prefixes.append(_Prefix(message, key, tokens))
        return prefixes

    def _entry(self, message: Message) -> JsonObject:
        entry = message.model_dump(mode="json", exclude_defaults=True)
        if message.content:
            entry["content"] = self._shortened(message.content)
        for attached in (each for key in _ATTACHED for each in entry.get(key, ())):
            attached["url"] = self._shortened(attached["url"])
        return entry

    def _shortened(self, text: str) -> Json:
        known = len(text) >= _LONG and (key := digest(text)) in self._texts
        return {_REFERENCE: key} if known else text
