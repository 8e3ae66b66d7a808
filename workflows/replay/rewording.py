"""Telling a reworded prompt or question from another one that has taken its place. Pure.

A replay hands out answers by position. A deploy may reword the text, so a difference alone proves
nothing. Two things do: the text is that of another step, or the code is the same as it was.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable

from surefoot.definitions.strategy_settings import Unreplayable
from surefoot.records.base import digest
from surefoot.records.wire import Fingerprint
from surefoot.workflows.runtime.parts import Transient

_FIX = "Look for a loop over a set, and sort it."


def fingerprint(key: str, text: Callable[[], str], code: str | None) -> Fingerprint:
    """`key` is a digest of all that is asked. `text` is the part that code has worded."""
    if code is None:
        return Fingerprint(text=key)
    words = digest(" ".join(sorted(re.findall(r"\w+", text()))))
    return Fingerprint(text=key, code=code, words=words)


class Rewording(Transient):
    def __init__(self) -> None:
        self._unmatched: dict[str, set[int]] = defaultdict(set)
        """By today's text: the steps that ask it, and whose answer is out or was to another."""
        self._replaced: dict[str, int] = {}
        """By recorded text: a step that no longer asks it."""

    def asked(self, step: int, now: Fingerprint) -> None:
        self._unmatched[now.text].add(step)

    def answered(self, step: int, now: Fingerprint, recorded: Fingerprint | None) -> bool:
        """Whether the text was reworded. Raises `Unreplayable` if it is another."""
        if recorded is None or recorded.text == now.text:
            self._unmatched[now.text].discard(step)
            if not self._unmatched[now.text]:
                del self._unmatched[now.text]
            return False
        moved = min(self._unmatched.get(recorded.text, ()), default=None)
        if other := moved or self._replaced.get(now.text):
            raise Unreplayable(
                f"Steps {min(step, other)} and {max(step, other)} now ask in another order than "
                f"the run has on record, and one would get the other's answer. {_FIX}"
            )
        if now.code and now.code == recorded.code and now.words != recorded.words:
            raise Unreplayable(
                f"Step {step} asks something else than the run has on record, though the code is "
                f"the same. {_FIX} If you only reworded it, change the flow's file too."
            )
        self._replaced[recorded.text] = step
        return True
