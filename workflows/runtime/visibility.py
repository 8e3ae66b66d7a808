"""What a run shows in Temporal: its current details, its memo and its search attribute."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import islice

from temporalio import workflow
from temporalio.common import RawValue, SearchAttributeKey

from surefoot.records import events as ev
from surefoot.records.base import call_text, one_line
from surefoot.records.markdown import code
from surefoot.records.notifications import Full
from surefoot.records.payloads import pack
from surefoot.records.plans import PlanStep
from surefoot.records.requests import Request
from surefoot.records.states import unsettled_writes
from surefoot.records.waits import Wait
from surefoot.records.wire import DECIDE_SIGNAL, MEMO_KEY, WAITING_ATTRIBUTE, Ending, Memo
from surefoot.workflows.gates.budget import Budget
from surefoot.workflows.runtime.parts import Transient

_WAITING = SearchAttributeKey.for_bool(WAITING_ATTRIBUTE)
_MOST_INDEXED = 8
_MOST_INDEX_BYTES = 16_000
_MOST_STEPS_SHOWN = 30
_MOST_WAITS = 3
_VERDICTS: dict[str, dict[str, object]] = {
    "approval": {"approved": True},
    "in_doubt": {"happened": True},
    "question": {"answer": "..."},
}


class Visibility(Transient):
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._memo = Memo()
        self._searchable = False
        self._status = ""
        self._plan: Sequence[PlanStep] = ()
        self._progress: dict[str, str] = {}
        self._pending: Collection[Request] = ()
        self._shown: list[tuple[Request, str]] = []
        """The first of those, each with its text."""
        self._waits: dict[int, Wait] = {}

    def open(self, memo: Memo, *, searchable: bool, stored: bool) -> None:
        """`stored`: whether a memo that the run was started with says the same as `memo`."""
        self._memo, self._searchable = memo, searchable
        if not (stored and MEMO_KEY in workflow.info().raw_memo):
            self._store({})

    def show(self, event: ev.Event) -> None:
        match event:
            case ev.StatusSet(text=text):
                self._status = text
            case ev.PlanMade(plan=plan):
                done = [step for step in self._plan if self._progress.get(step.id) == "done"]
                self._plan = plan.steps
                self._progress = {step.id: "done" for step in plan.steps if step in done}
            case ev.PlanProgress(id=id, state=state):
                self._progress[id] = state
            case ev.WaitStarted(wait=wait):
                self._waits[wait.step] = wait
                self._index_waits()
            case ev.WaitEnded(wait=wait):
                del self._waits[wait.step]
                self._index_waits()
            case _:
                return
        self.refresh()

    def wait_for(self, pending: Collection[Request]) -> None:
        if self._searchable and bool(pending) != bool(self._shown):
            workflow.upsert_search_attributes([_WAITING.value_set(bool(pending))])
        texts = {id(request): text for request, text in self._shown}
        self._pending = pending
        self._shown = [
            (request, texts.get(id(request)) or self._request(request))
            for request in islice(pending, _MOST_INDEXED)
        ]
        fits = len(pending) <= _MOST_INDEXED and (
            sum(len(request.model_dump_json()) for request in pending) <= _MOST_INDEX_BYTES
        )
        index = {"waiting": len(pending), "pending": tuple(pending) if fits else ()}
        self._store(index)
        self.refresh()

    def set_full(self, full: Full | None) -> None:
        if full != self._memo.full:
            self._store({"full": full})

    def close(self, ending: Ending) -> None:
        final = {name: getattr(ending, name) for name in ("status", "stop_reason", "usage")}
        final["unsettled_writes"] = unsettled_writes(ending.writes, ending.children)
        self._store({**final, "waiting": 0, "pending": (), "waits": ()})
        self._status = ending.status
        self.refresh()

    def continued_memo(self, started_at: datetime) -> dict[str, RawValue]:
        """The whole memo of the run's next execution, with any fields that others have put in."""
        fields = {name: RawValue(payload) for name, payload in workflow.info().raw_memo.items()}
        return fields | {MEMO_KEY: pack(self._memo.model_copy(update={"started_at": started_at}))}

    def refresh(self) -> None:
        parts = [f"**Status:** {code(one_line(self._status, 300))}"] if self._status else []
        parts += (text for _, text in self._shown)
        if len(self._pending) > _MOST_INDEXED:
            parts.append(f"{len(self._pending) - _MOST_INDEXED} more: see `surefoot inbox`.")
        parts += (code(wait.describe()) for wait in islice(self._waits.values(), _MOST_WAITS))
        if len(self._waits) > _MOST_WAITS:
            parts.append(f"{len(self._waits) - _MOST_WAITS} more steps are waiting.")
        if self._plan:
            parts.append(self._plan_progress())
        budget = self._budget
        used = f"{budget.spent.tokens:,} of {budget.max_tokens or 0:,} tokens"
        if budget.spent.cost_usd or budget.max_cost_usd:
            used += f", ${budget.spent.cost_usd or 0:.4f}"
            used += f" of ${budget.max_cost_usd:g}" if budget.max_cost_usd else ""
        parts.append(f"**Budget:** {used}")
        workflow.set_current_details("\n\n".join(parts))

    def _request(self, request: Request) -> str:
        what = {
            "approval": "approval",
            "in_doubt": "word on a call in doubt",
            "question": "an answer",
        }
        decision = {"id": request.id, **_VERDICTS[request.kind], "by": "YOUR NAME"}
        lines = [f"**Waiting for {what[request.kind]}:** {code(one_line(request.title, 300))}"]
        if request.tool and request.title.endswith("…"):
            lines.append(code(call_text(request.tool, request.args, 2_000)))
        if why := request.reason or request.details:
            lines.append(code(one_line(why, 500)))
        lines.append(f"To decide, send the signal `{DECIDE_SIGNAL}` with:")
        lines.append(f"`{json.dumps(decision)}`")
        return "\n\n".join(lines)

    def _plan_progress(self) -> str:
        states = [self._progress.get(step.id, "waiting") for step in self._plan]
        lines = [f"**Plan:** {states.count('done')} of {len(states)} steps done", ""]
        asking = {name for request in self._pending for name in request.path}
        for step, state in list(zip(self._plan, states, strict=True))[:_MOST_STEPS_SHOWN]:
            what = one_line(f"{step.id}: {step.tool or step.task}", 50)
            how = "**waits for a person**" if state == "running" and step.id in asking else state
            lines.append(f"- {code(what)} {how}")
        return "\n".join(lines)

    def _index_waits(self) -> None:
        # Each change of the memo is an event, so the list is filled up only once it is empty.
        waits = [wait for wait in self._memo.waits if self._waits.get(wait.step) == wait]
        waits = waits or list(islice(self._waits.values(), _MOST_WAITS))
        # A resume finds the runs to wake by this.
        if all(wait.kind != "pause" for wait in waits):
            waits[:0] = islice((wait for wait in self._waits.values() if wait.kind == "pause"), 1)
        if tuple(waits) != self._memo.waits:
            self._store({"waits": tuple(waits)})

    def _store(self, changes: Mapping[str, object]) -> None:
        self._memo = self._memo.model_copy(update=changes)
        workflow.upsert_memo({MEMO_KEY: pack(self._memo)})
