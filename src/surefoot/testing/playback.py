"""Playing the model, the tools and the people of a recorded run, and noting where it differs.

Answers are matched as in a fork, but handed out in activities, so that approvals and hooks run.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

from temporalio import activity

from surefoot.activities.in_process import shared
from surefoot.activities.llm.prompt_cache import Prompts
from surefoot.client.run import Run
from surefoot.errors import DecisionError, ToolError, UsageError
from surefoot.records import legacy, tool_errors
from surefoot.records.answers import Answers, turn_answer, wait_answers
from surefoot.records.base import Json, JsonObject, call_text
from surefoot.records.children import ChildPlan, EarlierChildren
from surefoot.records.events import (
    ApprovalDecided,
    ChildrenEnded,
    ChildrenStarted,
    MessageReceived,
    WaitForFinished,
)
from surefoot.records.forks import Answer, Recording, replay_key
from surefoot.records.requests import EXPIRED, Request, rejection_text
from surefoot.records.trajectory import ModelStep, Step, ToolStep, Trajectory
from surefoot.records.wire import ModelInput, ModelOutcome, ToolInput
from surefoot.testing import differences
from surefoot.testing.checks import notifies
from surefoot.testing.differences import Parts

PATIENCE = 10.0
"""For how many seconds with no progress a step waits for those that were recorded before it."""

_NOBODY = "(nobody)"
# A replay cannot wait for a request to expire, so it rejects it, and takes both texts as equal.
_EXPIRED = (rejection_text(_NOBODY, "expired"), EXPIRED)


class Doubted(Exception):
    """The recorded call began, and was not heard from, for this reason."""


class Playback:
    run: Run[Any]

    def __init__(self, recorded: Trajectory, ignore: Sequence[re.Pattern[str]]) -> None:
        self._recorded, self._ignore = recorded, ignore
        self._steps = {
            step.number: step
            for step in recorded.steps
            if isinstance(step, ModelStep) or not (step.delegated or notifies(recorded, step))
        }
        self._answers = Answers(map(self._answer, self._steps.values()))
        self._decisions = Answers(
            Answer(step=each.request.step, key=self._request_key(each.request), decided=each)
            for each in recorded.decisions
            if isinstance(each, ApprovalDecided) and each.request.kind != "in_doubt"
        )
        self._unsent = [note for note in recorded.notes if isinstance(note, MessageReceived)]
        self.recording = Recording(
            answers=tuple(wait_answers(recorded.notes)), children=_children(recorded)
        )
        self._prompts = Prompts()
        self._found: dict[int, str] = {}
        self._progress = asyncio.Condition()
        self.diverged = asyncio.Event()

    async def turn(self, asked: ModelInput) -> ModelOutcome:
        execution = activity.info().workflow_run_id or ""
        if activity.info().is_local:  # The history has its prompt only once it has ended.
            prompt = shared((execution, asked.step, asked.fingerprint))
        else:
            prompt = await self._prompts.of(activity.client(), self.run.id, execution, asked.step)
        now = differences.turn_parts(*prompt)
        answer = await self._claim(asked.step, asked.path, "model", now)
        if answer.completion:
            return ModelOutcome(completion=answer.completion)
        return ModelOutcome(error=answer.error, kind=answer.error_kind or "unavailable")

    async def call(self, asked: ToolInput, args: JsonObject) -> Json:
        now = differences.call_parts(asked.tool, args)
        step = (await self._claim(asked.step, asked.path, "tool", now)).call
        assert step
        if not asked.approved and (step.approved_by or step.status == "rejected"):
            self._differs(asked.step, asked.path, f"{_named(step)} now runs unasked.")
        if step.status == "unknown":
            raise Doubted(step.doubt_reason or legacy.doubt_reason(step.error or ""))
        if step.status != "ok":
            raise tool_errors.restored(step.error or "", step.error_kind, step.result)
        return step.result

    async def decide(self, request: Request) -> None:
        if request.kind == "in_doubt":
            return
        decided = self._decision(request)
        if not decided and self._was_already_done(request):
            await self.run.approve(request.id, by=_NOBODY)
            return
        if not decided:
            what = "asks a new question" if request.kind == "question" else "now waits for approval"
            self._note(request.step, request.path, f"the run {what}: {request.title}")
            return
        await self._send(decided.at)
        by, edit = decided.by or _NOBODY, decided.request.args if decided.request.revision else None
        try:
            if decided.outcome == "approved":
                await self.run.approve(request.id, by=by, args=edit)
            elif decided.outcome == "answered":
                await self.run.answer(request.id, decided.value, by=by)
            elif decided.outcome != "withdrawn":
                for answer in self._answers.unused():
                    if answer.step == decided.request.step:
                        self._answers.remove(answer)
                reason = "expired" if decided.outcome == "expired" else decided.reason
                await self.run.reject(request.id, by=by, reason=reason)
        except DecisionError as error:
            if any(pending.id == request.id for pending in await self.run.pending()):
                self._note(request.step, request.path, f"the decision no longer fits. {error}")

    def _was_already_done(self, request: Request) -> bool:
        """A replay has no business keys, so it comes to ask where the run was refused unasked."""
        return any(
            isinstance(step, ToolStep)
            and step.error_kind == tool_errors.ALREADY_DONE
            and (step.path, step.tool) == (request.path, request.tool)
            for step in self._left()
        )

    def waited(self, wait: WaitForFinished) -> None:
        if wait.status != "cancelled" and not wait.reused:
            what = f"the run waits for the event {wait.name!r}, and no recorded one fits."
            self._note(wait.step, wait.path, what)

    def first_difference(self, now: Trajectory) -> str | None:
        recorded = self._recorded
        if self._found:
            return self._found[min(self._found)]
        ended, before = (_ending(run) for run in (now, recorded))
        why = f"\n{now.report}" if now.report else ""
        if changed := _changed_children(recorded, now):
            return changed
        if step := next(filter(_was_answered, self._left()), None):
            return f"at step {step.number}: {_named(step)} is no longer made. The run {ended}.{why}"
        undecided = (each.decided for each in self._decisions.unused() if each.decided)
        if asked := next((d.request for d in undecided if d.outcome == "answered"), None):
            return f"at step {asked.step}: the run no longer asks: {asked.title}"
        reused = {note.reused for note in now.notes if isinstance(note, WaitForFinished)}
        for wait in (note for note in recorded.notes if isinstance(note, WaitForFinished)):
            if wait.status != "cancelled" and wait.step not in reused:
                return f"at step {wait.step}: the run no longer waits for the event {wait.name!r}."
        if ended != before:
            return f"at its end: the run {ended}, where the recorded one {before}.{why}"
        parts = (self._masked(differences.output_parts(run.output)) for run in (recorded, now))
        changed = differences.difference(*parts)
        return changed and f"at its end: {changed}"

    async def _claim(self, number: int, path: tuple[str, ...], kind: str, now: Parts) -> Answer:
        """The answer to the same call, once the steps that it came after have been made."""
        now = self._masked(now)
        if not (answer := self._answers.take(replay_key(kind, path, now))):
            here = [step for step in self._left() if step.path == path]
            self._differs(number, path, self._mismatch(here, kind, now))
        step = self._steps[answer.step]
        async with self._progress:
            self._progress.notify_all()
            # A local activity that waits would keep its run from making the earlier calls.
            while not activity.info().is_local and (earlier := self._due_before(step)):
                try:
                    await asyncio.wait_for(self._progress.wait(), PATIENCE)
                except TimeoutError:
                    what = f"{_named(step)} now comes without {_named(earlier)} before it."
                    self._note(number, path, what)
                    break
        if step.error == "cancelled" or getattr(step, "status", "") == "cancelled":
            await asyncio.sleep(PATIENCE)
        elif step.finished_at:
            after = (s.started_at for s in self._left() if s.started_at >= step.finished_at)
            await self._send(min(after, default=step.finished_at))
        return answer

    def _left(self) -> list[Step]:
        return [self._steps[answer.step] for answer in self._answers.unused()]

    def _due_before(self, step: Step) -> Step | None:
        for other in filter(_was_answered, self._left()):
            ended = other.finished_at
            if other.number < step.number and ended and ended <= step.started_at:
                return other
        return None

    def _mismatch(self, here: Sequence[Step], kind: str, now: Parts) -> str:
        made = "a model call" if kind == "model" else f"a call of {now[0][1]}"
        alike = [s for s in here if s.kind == kind and getattr(s, "tool", now[0][1]) == now[0][1]]
        if alike:
            return f"in {made}, {differences.difference(self._parts(alike[0]), now)}"
        instead = f"where the recording has {_named(here[0])}" if here else "that was not recorded"
        return f"the run makes {made} {instead}."

    def _decision(self, request: Request) -> ApprovalDecided | None:
        if same := self._decisions.take(self._request_key(request)):
            return same.decided
        here = [
            (answer, decided)
            for answer in self._decisions.unused()
            if (decided := answer.decided)
            and (decided.request.path, decided.request.tool) == (request.path, request.tool)
        ]
        edited = [answer for answer, decided in here if decided.request.revision]
        # A call whose arguments have changed is let through, to be told apart from its recording.
        approved = [answer for answer, decided in here if decided.outcome == "approved"]
        return self._decisions.remove(near[0]).decided if (near := edited or approved) else None

    def _answer(self, step: Step) -> Answer:
        key = replay_key(step.kind, step.path, self._parts(step))
        if isinstance(step, ModelStep):
            return turn_answer(step, key)
        return Answer(step=step.number, key=key, call=step)

    def _request_key(self, asked: Request) -> str:
        about = asked.args if asked.tool else {"title": asked.title, "details": asked.details}
        parts = differences.call_parts(asked.tool or "", about)
        return replay_key("request", asked.path, [asked.tool, self._masked(parts)])

    def _parts(self, step: Step) -> Parts:
        if not isinstance(step, ModelStep):
            return self._masked(differences.call_parts(step.tool, step.args))
        setup = self._recorded.setups[step.setup]
        return self._masked(differences.turn_parts(setup, self._recorded.prompt(step)))

    def _masked(self, parts: Parts) -> Parts:
        same = [(name, text.replace(*_EXPIRED)) for name, text in parts]
        return differences.masked(same, self._ignore)

    async def _send(self, until: datetime) -> None:
        while self._unsent and self._unsent[0].at <= until:
            with suppress(UsageError):
                await self.run.send(self._unsent.pop(0).text)

    def _note(self, number: int, path: tuple[str, ...], what: str) -> None:
        where = f" (in {'/'.join(path)})" if path else ""
        self._found.setdefault(number, f"at step {number}{where}: {what}")
        self.diverged.set()

    def _differs(self, number: int, path: tuple[str, ...], what: str) -> NoReturn:
        self._note(number, path, what)
        raise ToolError("The replay differs from its recording here.")


def _children(run: Trajectory) -> tuple[EarlierChildren, ...]:
    """Child runs are not run again. The replay gets their recorded results."""
    ended = sorted((n for n in run.notes if isinstance(n, ChildrenEnded)), key=lambda n: n.first)
    found = []
    for step in (note for note in run.notes if isinstance(note, ChildrenStarted)):
        outcomes = tuple(each for note in ended if note.step == step.step for each in note.outcomes)
        if len(outcomes) < step.count:
            raise UsageError(
                f"Run {run.run_id} does not hold all the results of its step {step.step}, which "
                "were too large or cut short. Replay a smaller run, or one of its child runs."
            )
        about = step.model_dump(include={"key", "step", "name", "at"})
        plan = ChildPlan(stem=step.plan.stem)
        found.append(
            EarlierChildren(
                run_id=run.run_id, plan=plan, may_have_written=False, outcomes=outcomes, **about
            )
        )
    return tuple(found)


def _changed_children(before: Trajectory, now: Trajectory) -> str | None:
    old, new = (
        {n.plan.stem: n for n in run.notes if isinstance(n, ChildrenStarted)}
        for run in (before, now)
    )
    if step := next((step for stem, step in new.items() if stem not in old), None):
        return f"at step {step.step}: the run gives {step.name} a task that was not recorded."
    if step := next((step for stem, step in old.items() if stem not in new), None):
        return f"at step {step.step}: the run no longer starts {step.name}."
    return None


def _was_answered(step: Step) -> bool:
    """Whether it is sure to have reached a model or a tool. Invalid arguments reach neither."""
    if isinstance(step, ModelStep):
        return step.reply is not None
    kind = step.error_kind or legacy.error_kind(step.error or "")
    refused = step.status == "error" and (not step.attempts or kind == "invalid_arguments")
    return step.status in ("ok", "unknown", "error") and not refused


def _named(step: Step) -> str:
    return "a model call" if isinstance(step, ModelStep) else call_text(step.tool, step.args)


def _ending(run: Trajectory) -> str:
    return f"{run.state} ({run.stop_reason})" if run.stop_reason else run.state
