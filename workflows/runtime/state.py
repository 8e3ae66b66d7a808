"""The one state object of a run, shared by everything under its root."""

from __future__ import annotations

from typing import Any, TypeVar

from temporalio import workflow

from surefoot.definitions.app import App
from surefoot.definitions.strategy_settings import Unreplayable
from surefoot.records.base import canonical, digest
from surefoot.records.events import Event
from surefoot.records.wire import Fingerprint, RunSetup, Snapshot, Start
from surefoot.workflows.approvals.inbox import Inbox
from surefoot.workflows.approvals.pending_calls import PendingCalls
from surefoot.workflows.children.allowance import Allowance
from surefoot.workflows.children.leases import Leases
from surefoot.workflows.children.state import Children
from surefoot.workflows.controls.pauses import RunPauses
from surefoot.workflows.controls.wakeups import Wakeups
from surefoot.workflows.events.mailbox import Mailbox
from surefoot.workflows.gates.budget import RunBudget
from surefoot.workflows.llm.prompts import Prompts
from surefoot.workflows.replay.fork_replay import ForkReplay
from surefoot.workflows.replay.patches import Patches
from surefoot.workflows.replay.rewording import Rewording
from surefoot.workflows.runtime.archive import Archive
from surefoot.workflows.runtime.lifecycle import Lifecycle
from surefoot.workflows.runtime.observer import Observer
from surefoot.workflows.runtime.outages import Outages
from surefoot.workflows.runtime.parts import Part
from surefoot.workflows.runtime.progress import RunInfo, SentMessages, Steps
from surefoot.workflows.runtime.scheduler import Scheduler
from surefoot.workflows.runtime.undo_blocks import UndoBlocks
from surefoot.workflows.runtime.visibility import Visibility
from surefoot.workflows.tools.ledger import Ledger
from surefoot.workflows.tools.provenance import RunSources

P = TypeVar("P", bound=Part)


class RunState:
    """It has no data but its parts', so nothing can be forgotten when the run continues as new."""

    def __init__(self, app: App) -> None:
        self.app, self.id = app, workflow.info().workflow_id
        self.observer: Observer | None = None
        self._parts: list[Part] = []
        self.patches = self._add(Patches())
        self.info = self._add(RunInfo())
        self.steps = self._add(Steps())
        self.sent = self._add(SentMessages())
        self.budget = self._add(RunBudget())
        self.ledger = self._add(Ledger())
        self.archive = self._add(Archive(self))
        self.undo = self._add(UndoBlocks())
        self.fork = self._add(ForkReplay(self))
        self.scheduler = self._add(Scheduler(lambda event: self.inbox.replayed(event)))
        self.lifecycle = self._add(Lifecycle(self.scheduler, self.ledger))
        self.visibility = self._add(Visibility(self.budget))
        self.inbox: Inbox = self._add(Inbox(self.note, self.scheduler, self.visibility))
        self.mailbox = self._add(Mailbox(self))
        self.children = self._add(Children(self))
        self.allowance = self._add(Allowance(self))
        self.leases = self._add(Leases(self))
        self.pending_calls = self._add(PendingCalls())
        self.outages = self._add(Outages())
        self.wakeups = self._add(Wakeups())
        self.pauses = self._add(RunPauses(self))
        self.rewording = self._add(Rewording())
        self.prompts = self._add(Prompts())
        self.sources = self._add(RunSources(app))

    def _add(self, part: P) -> P:
        self._parts.append(part)
        return part

    def restore(self, start: Start, setup: RunSetup) -> None:
        for part in self._parts:
            part.restore(start, setup)

    def snapshot(self, setup: RunSetup, more: dict[str, Any]) -> Snapshot:
        """`more` has the fields of the root's context, and those that the archive has changed."""
        fields = {name: value for part in self._parts for name, value in part.snapshot().items()}
        of_setup = {name: fields.pop(name) for name in fields.keys() & RunSetup.model_fields.keys()}
        opening = setup.model_copy(update={**of_setup, "transcript": ()})
        return Snapshot(opening=opening, **fields | more)

    def note(self, event: Event) -> None:
        if not self.scheduler.abandoned:
            self.scheduler.note(event)
            self.visibility.show(event)
            self.sources.see(event)
            if self.observer:
                self.observer.saw(event)

    def stable_id(self, *parts: object) -> str:
        """An id that is the same on replay and after a reset, and different in every other run."""
        return digest(canonical([workflow.info().first_execution_run_id, *parts]))

    def check_id(self, what: object, call_digest: str) -> str | None:
        """The id of a check whose recorded result must never go to another call."""
        return f"check-{what}-{call_digest[:10]}" if self.patches.applies("call-identity") else None

    def is_reworded(self, step: int, now: Fingerprint, recorded: Fingerprint | None) -> bool:
        """Stalls the run if the recorded answer is that to another prompt or question."""
        try:
            return self.rewording.answered(step, now, recorded)
        except Unreplayable as error:
            self.lifecycle.stall_with(error)

    @property
    def quiet(self) -> bool:
        busy = self.lifecycle.flights or self.undo.running or self.inbox.busy
        return not (busy or self.scheduler.writing)
