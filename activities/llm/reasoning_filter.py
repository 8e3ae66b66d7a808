"""The part of a reply's text that is meant to be read: not the reasoning in tags before it."""

from __future__ import annotations

from collections.abc import Callable

from surefoot.records.base import valid_text

_OPEN, _CLOSE = "<think>", "</think>"
_TAGS = {_OPEN: _CLOSE, "<reasoning>": "</reasoning>"}  # The second is Bedrock's.


def mended(text: str) -> str:
    """Valid text, in which the halves of a character that came in two pieces are one again."""
    if text.isascii():
        return text
    return valid_text(text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass"))


class ReasoningFilter:
    """Takes text in pieces that may split a tag or a character anywhere.

    Only a block at the start is reasoning. Later on, the model is writing about the tag.
    """

    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        self._on_text = on_text
        self._shown: list[str] = []
        self._held = ""
        self._closing = ""
        """The tag that will end the reasoning, while there is some."""
        self._thought = False

    def add(self, piece: str) -> None:
        self._held += piece
        if not self._shown and not self._past_reasoning():
            return
        half = "\ud800" <= self._held[-1:] <= "\udbff"
        self._show(len(self._held) - half)

    def close(self) -> str:
        if not self._closing:
            self._show(len(self._held))
        text = "".join(self._shown)
        # Some chat templates put the opening tag in the prompt, so only the closing one comes.
        before, closed, after = text.partition(f"\n{_CLOSE}\n")
        unopened = closed and not self._thought and _OPEN not in before
        return after.lstrip() if unopened else text

    def _past_reasoning(self) -> bool:
        while True:
            if self._closing:
                _, closed, after = self._held.partition(self._closing)
                if not closed:
                    self._held = self._held[-len(self._closing) :]
                    return False
                self._held, self._closing, self._thought = after, "", True
            start = self._held.lstrip()
            if self._thought:
                self._held = start
            if not (opening := next(filter(start.startswith, _TAGS), None)):
                return not any(tag.startswith(start) for tag in _TAGS)
            self._held, self._closing = start.removeprefix(opening), _TAGS[opening]

    def _show(self, length: int) -> None:
        text, self._held = mended(self._held[:length]), self._held[length:]
        if text:
            self._shown.append(text)
            if self._on_text:
                self._on_text(text)
