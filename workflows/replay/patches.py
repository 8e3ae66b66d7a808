"""Changes to the commands that a run issues, made so that older histories still replay."""

from __future__ import annotations

from collections import Counter
from typing import Any, Literal, get_args

from temporalio import workflow

from surefoot.definitions.strategy_settings import Unreplayable
from surefoot.records.wire import RunSetup, Start
from surefoot.workflows.runtime.parts import Part

Patch = Literal[
    "archive",
    "attachments",
    "call-identity",
    "checkpoint-waits",
    "events",
    "non-answers",
    "on-finish",
    "recorded-questions",
    "refused-activities",
    "repeat-checks",
    "strategy-gates",
]
"""These are stored. Never rename one, and never ask about one in a new place once released."""

ALL: tuple[str, ...] = get_args(Patch)


class Patches(Part):
    """Like `workflow.patched`, with two differences.

    A run that begins with a patch records that at its start, and pays for no marker. An older run
    takes the patch up at its next step, and not only in its next execution.
    """

    def __init__(self) -> None:
        self._applied: set[str] = set()
        self._asked: Counter[str] = Counter()

    def restore(self, start: Start, setup: RunSetup) -> None:
        self._applied.update(setup.patches)
        if not self._applied.issubset(ALL):
            raise Unreplayable("A newer Surefoot began the run. Upgrade this worker.")

    def snapshot(self) -> dict[str, Any]:
        return {"patches": tuple(sorted(self._applied))}

    def applies(self, patch: Patch) -> bool:
        if patch not in self._applied:
            # Temporal remembers its answer for each id, so each question has an id of its own.
            self._asked[patch] += 1
            if workflow.patched(f"surefoot-{patch}-{self._asked[patch]}"):
                self._applied.add(patch)
        return patch in self._applied
