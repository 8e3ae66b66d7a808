"""What a fork takes from its source: the answers that it may reuse, and the writes to beware of."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Iterator

from temporalio.client import Client

from surefoot.activities.run_setup.children import earlier_children
from surefoot.activities.run_setup.follows import conversation_of
from surefoot.activities.run_setup.retry import doubts_taken_over, failures_to_retry
from surefoot.errors import UsageError
from surefoot.history.forks import (
    STEP_BEGINS,
    check_ended,
    first_new_step,
    has_begun,
    later_forks,
    step_of_event,
)
from surefoot.history.projection import Projection
from surefoot.history.provenance import for_a_fork
from surefoot.history.reader import HistoryReader
from surefoot.records import events as ev
from surefoot.records import forks
from surefoot.records.answers import turn_answer, unconsumed_events, wait_answers
from surefoot.records.base import JsonObject
from surefoot.records.deltas import DeltaWriter
from surefoot.records.forks import Answer, Doubt, Fork, Recording
from surefoot.records.limits import MAX_RESULT_BYTES
from surefoot.records.wire import NO_STEP, RunSetup


async def forking(client: Client, fork: Fork, run_setup: RunSetup) -> RunSetup:
    source = await HistoryReader(client, fork.source).read()
    retry = fork.retry_of is not None
    at = first_new_step(source, fork.at, retry=retry)
    others, _ = await later_forks(client, source)
    others = [o for o in others if o.start.fork and o.start.fork.number < fork.number]
    check_ended(others)
    targets = dict(run_setup.manifest.targets)
    # A source that never began may not have looked up the run that it follows. Its retry has.
    before = source.run_setup if has_begun(source) else run_setup
    if fork.instructions is not None:
        targets[source.name] = targets[source.name].model_copy(
            update={"instructions": fork.instructions}
        )
    reworded = any(
        name in targets and targets[name].instructions != spec.instructions
        for name, spec in before.manifest.targets.items()
    )
    family = [source, *others]
    steps = _Source(source, at, reworded, retry=retry)
    recording = Recording(
        answers=await asyncio.to_thread(tuple, steps.answers()),
        after_failure=steps.writes_after_failure(),
        reworded=reworded,
        events=unconsumed_events(source.events),
        children=earlier_children(before.recording.children, family, 0 if retry else at),
        family=(*before.recording.family, *(run.run_id for run in family)),
    )
    if (size := len(recording.model_dump_json())) > MAX_RESULT_BYTES:
        raise UsageError(
            f"The steps before {at} hold {size:,} bytes, and a fork can reuse {MAX_RESULT_BYTES:,}."
            " Fork at an earlier step."
        )
    made = [write for run in family for write in run.writes if not write.reused]
    moved = {answer.write for run in family for answer in doubts_taken_over(run).values()}
    writes = [
        write
        for write in (*before.earlier_writes, *made)
        if forks.write_id(write.run_id, write.step) not in moved
    ]
    inherited = {
        "manifest": run_setup.manifest.model_copy(update={"targets": targets}),
        "transcript": before.transcript,
        "handoffs": before.handoffs,
        "earlier_writes": tuple(writes),
        "recording": recording,
        "sources": await asyncio.to_thread(for_a_fork, before, family),
        "conversation": await conversation_of(client, source),
    }
    return run_setup.model_copy(update=inherited)


class _Source:
    """The steps of a run before `at`, as answers."""

    def __init__(self, projection: Projection, at: int, reworded: bool, *, retry: bool) -> None:
        self._run, self._at, self._reworded = projection, at, reworded
        self._prompts = DeltaWriter()
        self._decided: dict[int, ev.ApprovalDecided] = {}
        self._finished: dict[int, int] = {}
        """By step: the `seq` of the event that ended it."""
        self._began: dict[int, int] = {}
        self._asked_with = dict(projection.asked_with)
        self._waits = {answer.step: answer for answer in wait_answers(projection.events)}
        shown: dict[int, JsonObject] = {}
        for event in projection.events:
            if isinstance(event, ev.ApprovalRequested) and event.request.kind == "approval":
                shown.setdefault(event.request.step, event.request.args)
            if isinstance(event, STEP_BEGINS) and step_of_event(event) != NO_STEP:
                self._began.setdefault(step_of_event(event), event.seq)
            if isinstance(
                event, ev.ModelFinished | ev.ToolFinished | ev.ApprovalDecided | ev.WaitForFinished
            ):
                self._finished[step_of_event(event)] = event.seq
            if isinstance(event, ev.ApprovalDecided) and event.request.kind != "in_doubt":
                self._decided[step := event.request.step] = event
                if event.request.revision:
                    self._asked_with[step] = shown[step]
        self._last_began = max(self._began.values(), default=0)
        self._retry = retry
        self._failures = (
            failures_to_retry(projection, self._began, self._finished) if retry else set()
        )
        self._unknown = {write.step for write in projection.writes if write.state == "unknown"}
        self._taken_over = doubts_taken_over(projection)

    def writes_after_failure(self) -> tuple[str, ...]:
        """They may have been the answer to it, such as a refund or another way to pay."""
        run, ids = self._run, list[str | None]()
        if self._retry and not any(w.approved_by and not w.reused for w in run.writes):
            ids += run.run_setup.recording.after_failure  # Nobody has accepted those yet.
        if failures := self._failures | self._abandoned():
            failed = min(self._finished[step] for step in failures)
            ids += [
                self._write_id(write.step)
                for write in run.writes
                if write.state not in ("undone", "not_happened")
                and self._began.get(write.step, 0) > failed
            ]
        return tuple(dict.fromkeys(filter(None, ids)))

    def _abandoned(self) -> set[int]:
        """Steps that were cut short, as by `asyncio.timeout`, and so are taken anew."""
        run = self._run
        calls = {n for n, call in run.tools.items() if call.status == "cancelled"}
        turns = {n for n, turn in run.models.items() if not (turn.reply or turn.error_kind)}
        questions = {n for n, decided in self._decided.items() if decided.outcome == "withdrawn"}
        return {n for n in (calls | turns | questions) & self._finished.keys() if n < self._at}

    def _write_id(self, step: int) -> str | None:
        run = self._run
        reused = run.tools[step].reused
        return run.answers[reused].write if reused else forks.write_id(run.run_id, step)

    def answers(self) -> Iterator[Answer]:
        known = self._finished.keys() | (self._unknown if self._retry else set())
        steps = sorted(step for step in known if step < self._at)
        answers = [answer for answer in map(self._answer, steps) if answer]
        heard = self._heard({answer.step for answer in answers})
        for answer in answers:
            yield answer.model_copy(update={"heard": tuple(heard[answer.step])})
        slept = [Answer(step=n, key=forks.sleep_key(d), sleep=True) for n, d in self._run.sleeps]
        skipped = [answer for answer in self._run.run_setup.recording.answers if answer.sleep]
        yield from (answer for answer in (*skipped, *slept) if answer.step < self._at)

    def _answer(self, step: int) -> Answer | None:
        # What the run ended on is tried again, unless it is a result that can be built on.
        went_on = self._run.state == "completed" or (
            step not in self._failures
            and self._finished.get(step, self._last_began) < self._last_began
        )
        if self._retry and step in self._unknown and not went_on:
            return self._in_doubt(step)
        decided = self._decided.get(step)
        if step in self._run.models:
            return self._turn(step) if went_on else None
        if call := self._run.tools.get(step):
            settled = call.status == "ok" or (went_on and call.status != "cancelled")
            return self._call(step) if settled and call.finished_at and not call.delegated else None
        if wait := self._waits.get(step):
            return wait if wait.event or (went_on and self._ends_alike(wait)) else None
        if decided and (
            decided.outcome == "answered" or (went_on and decided.outcome != "withdrawn")
        ):
            asked = decided.request
            key = forks.question_key(asked.path, asked.title, asked.details)
            return Answer(step=step, key=key, decided=decided)
        return None

    def _ends_alike(self, wait: Answer) -> bool:
        """A wait that was cancelled is so again only if the steps that it raced are reused."""
        anew = (seq for step, seq in self._began.items() if step >= self._at)
        return wait.waited == "timed_out" or all(seq > self._finished[wait.step] for seq in anew)

    def _turn(self, step: int) -> Answer | None:
        run, turn = self._run, self._run.models[step]
        prompt = self._prompts.key(run.prompt(step))
        key = forks.turn_key(turn.path, run.setups[turn.setup], prompt, reworded=self._reworded)
        if turn.reused:
            return run.answers[turn.reused].model_copy(update={"step": step, "key": key})
        return turn_answer(turn, key) if turn.reply or turn.error_kind else None

    def _call(self, step: int) -> Answer:
        run, call = self._run, self._run.tools[step]
        if call.reused:
            return run.answers[call.reused].model_copy(update={"step": step})
        wrote = call.effect != "read" and call.status in ("ok", "unknown")
        key = forks.tool_key(call.path, call.tool, self._asked_with.get(step, call.args))
        return Answer(
            step=step,
            key=self._taken_over[step].key if step in self._taken_over else key,
            call=call,
            write=forks.write_id(run.run_id, step) if wrote else None,
            decided=self._decided.get(step),
        )

    def _in_doubt(self, step: int) -> Answer:
        run, answer = self._run, self._call(step)
        call, earlier = run.tools[step], self._taken_over.get(step)
        doubt = Doubt(
            idempotency_key=run.idempotency_keys.get(step),
            since=call.finished_at or run.events[-1].at,
        )
        unknown = {
            "call": call.model_copy(update={"status": "unknown"}),
            "write": self._write_id(step),
            "doubt": earlier.doubt if earlier and not doubt.idempotency_key else doubt,
        }
        return answer.model_copy(update=unknown)

    def _heard(self, kept: set[int]) -> dict[int, list[str]]:
        """Each message goes with the step that ended last before a model could see it."""
        heard: dict[int, list[str]] = defaultdict(list)
        waiting: list[str] = []
        ends = {seq: step for step, seq in self._finished.items() if step in kept}
        latest = 0
        for event in self._run.events:
            if isinstance(event, ev.MessageReceived):
                waiting.append(event.text)
            latest = ends.get(event.seq, latest)
            if latest and (event.seq in ends or isinstance(event, ev.ModelStarted)):
                heard[latest] += waiting
                waiting = []
            if event.seq == self._began.get(self._at):
                break
        heard[latest] += waiting
        return heard
