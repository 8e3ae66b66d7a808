"""A fork's reuse of what its source got. In any other run there is nothing to reuse."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from surefoot.errors import InDoubt, ModelError, Rejected
from surefoot.records import forks
from surefoot.records.answers import Answers
from surefoot.records.base import Json, JsonObject, call_text
from surefoot.records.children import Caution, EarlierChildren
from surefoot.records.events import ApprovalDecided, MessageReceived, ToolStarted
from surefoot.records.forks import Answer, Doubt, Recording
from surefoot.records.identity import same
from surefoot.records.messages import Message
from surefoot.records.models import Completion, Model, Setup
from surefoot.records.requests import Request
from surefoot.records.results import Write
from surefoot.records.specs import ToolSpec
from surefoot.records.wire import ModelInput, Reused, RunSetup, Start
from surefoot.workflows.runtime.parts import Part
from surefoot.workflows.tools import reconcile

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState
    from surefoot.workflows.runtime.undo_blocks import UndoBlock
    from surefoot.workflows.tools.call import Call


class ForkReplay(Part):
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._recording = Recording()
        self._answers = Answers()
        self._tools: set[tuple[tuple[str, ...], str]] = set()
        self._writes: dict[str, Write] = {}
        self._accounted: dict[str, None] = {}
        self._children: list[EarlierChildren] = []
        """The steps of earlier runs that started child runs, and that this one has not taken."""
        self._inherited: tuple[Caution, ...] = ()
        self.sleepless = False
        """Set by an offline replay, which has nothing to wait for."""
        self.model: Model | None = None
        """Stands in for every model that the run's code names."""

    def restore(self, start: Start, setup: RunSetup) -> None:
        self._recording, self.model = setup.recording, start.fork.model if start.fork else None
        self._accounted = dict.fromkeys(self._recording.accounted)
        self._children = list(self._recording.children)
        self._inherited = start.inherited.cautions if start.inherited else ()
        for answer in self._recording.answers:
            self._answers[answer.key].append(answer)
            if answer.call:
                self._tools.add((answer.call.path, answer.call.tool))
        self._writes = {
            forks.write_id(write.run_id, write.step): write
            for write in setup.earlier_writes
            if write.run_id in self._recording.family and write.state != "not_happened"
        }

    def snapshot(self) -> dict[str, Any]:
        answers = tuple(answer for alike in self._answers.values() for answer in alike)
        left: dict[str, Any] = {
            "answers": answers,
            "accounted": tuple(self._accounted),
            "events": (),
        }
        left["children"] = tuple(self._children)
        return {"recording": self._recording.model_copy(update=left)}

    def unaccounted(self) -> list[Write]:
        """What the runs before this one changed in steps that it has not reused."""
        return [
            write.model_copy(update={"note": f"in run {write.run_id}"})
            for id, write in self._writes.items()
            if id not in self._accounted
        ]

    def possible_repeats(self, tool: ToolSpec, args: JsonObject) -> list[Write]:
        """The writes of those runs that a new call may be repeating.

        Other arguments prove nothing while a write is unaccounted for: they may hold a new id,
        today's date, or the same message in other words.
        """
        writes = [
            write
            for id, write in self._writes.items()
            if write.tool == tool.name
            and (id not in self._accounted or (tool.once and same(write.args, args)))
        ]
        if tool.effect != "read":
            writes += [write for write in self._after_failure() if write.tool != tool.name]
        return sorted(writes, key=lambda write: same(write.args, args))

    def _after_failure(self) -> list[Write]:
        """What the source did about the failure that this retry tries again, until it is shown.

        It may have been a refund, or another way to pay, so a person decides whether to go on.
        """
        ids = [id for id in self._recording.after_failure if id not in self._accounted]
        if not ids or self._run.archive.any_approved():
            return []
        note = {"note": "it was made after the failure that is now tried again"}
        return [self._writes[id].model_copy(update=note) for id in ids if id in self._writes]

    def children(self, key: str) -> EarlierChildren | None:
        """The step in which an earlier run started the same child runs."""
        if found := next((each for each in self._children if each.key == key), None):
            self._children.remove(found)
        return found

    def cautions(self, tool: ToolSpec) -> list[Caution]:
        if tool.effect == "read":
            return []
        return [each for each in self._cautions() if each.tool in (None, tool.name)]

    def cautions_for_children(self) -> tuple[Caution, ...]:
        """New children cannot see the writes that this run would ask about, so they are told."""
        by_tool: dict[str | None, Write] = {write.tool: write for write in self.unaccounted()}
        if after_failure := self._after_failure():
            by_tool[None] = after_failure[0]
        made = (
            Caution(
                run_id=write.run_id,
                step=write.step,
                tool=tool,
                text=f"Run {write.run_id} made the call {call_text(write.tool, write.args)} as "
                f"step {write.step}, and this call may repeat it.",
            )
            for tool, write in by_tool.items()
        )
        return (*self._cautions(), *made)

    def _cautions(self) -> tuple[Caution, ...]:
        if not (left := next((each for each in self._children if each.may_have_written), None)):
            return self._inherited
        text = (
            f"Step {left.step} of run {left.run_id} gave work to {left.name} in child runs. Its "
            "fork has not asked for the same work, so this call may repeat one of theirs."
        )
        return (*self._inherited, Caution(run_id=left.run_id, step=left.step, text=text))

    def turn(
        self, path: tuple[str, ...], setup: Setup, messages: Sequence[Message]
    ) -> Answer | None:
        if not self._answers:
            return None
        prompt = self._run.prompts.key(messages)
        key = forks.turn_key(path, setup, prompt, reworded=self._recording.reworded)
        return self._answers.take(key)

    async def reply(self, answer: Answer, asked: Callable[[], ModelInput]) -> Completion:
        self._hear(answer)
        await self._run.scheduler.record(lambda: Reused(answer=answer.step, turn=asked()))
        if not answer.completion:
            raise ModelError(answer.error or "", kind=answer.error_kind or "unavailable")
        return answer.completion

    async def call(self, call: Call, blocks: Sequence[UndoBlock]) -> tuple[Json] | tuple[()]:
        """The call's result if the source made this call. Raises what the call raised there."""
        path, name = call.site.path, call.found.spec.name
        if (path, name) not in self._tools:
            return ()
        asked = forks.tool_key(path, name, call.args)
        # The source knows some calls only by their validated arguments.
        if call.site.inspects or asked not in self._answers:
            await call.check()
        validated = forks.tool_key(path, name, call.args)
        answer = self._answers.take(asked) or self._answers.take(validated)
        if not (answer and (made := answer.call)):
            return ()
        if answer.doubt:
            return await self._settle(call, blocks, answer, answer.doubt)
        decided = answer.decided
        call.args, call.approved_by, call.recorded = made.args, made.approved_by, True
        call.edited = bool(decided and decided.outcome == "approved" and decided.request.revision)
        if decided:
            self._run.sources.see(decided)
        call.untrusted |= made.untrusted
        self._run.sources.see(call.started)
        if answer.write and (write := self._writes.get(answer.write)):
            self._accounted[answer.write] = None
            note = f"made as step {write.step} of run {write.run_id}, and not this run's to undo"
            here = {"run_id": self._run.id, "step": call.step, "note": note, "reused": True}
            self._run.ledger.begin(write.model_copy(update=here))
            for block in blocks:
                block.steps.append(call.step)
        self._hear(answer)
        await self._run.scheduler.record(lambda: Reused(answer=answer.step, call=call.step))
        if made.status == "rejected":
            by, reason = (decided.by, decided.reason) if decided else (None, "")
            expired = decided and decided.outcome == "expired"
            raise Rejected(made.error or "", by=by, reason="expired" if expired else reason)
        if made.status == "unknown":
            raise InDoubt(made.error)
        if made.status != "ok":
            raise call.failure(made.error or "", made.error_kind, made.result)
        return (made.result,)

    async def _settle(
        self, call: Call, blocks: Sequence[UndoBlock], answer: Answer, doubt: Doubt
    ) -> tuple[Json] | tuple[()]:
        """Take over a write in doubt. Its result if it happened; if not, it is yet to be made."""
        run, write = self._run, self._writes.get(answer.write or "")
        if not (answer.write and write):
            return ()
        if not call.checked:
            await call.check()
        asked = call.args, call.given
        call.args, call.given = write.args, write.given
        self._accounted[answer.write] = None
        self._hear(answer)
        run.pending_calls.remove(call.step)
        run.ledger.begin(
            write.model_copy(update={"run_id": run.id, "step": call.step, "approved_by": ()})
        )
        about = write.model_dump(include={"tool", "args", "effect"})
        run.note(ToolStarted(path=call.site.path, step=call.step, **about))
        where = f"step {write.step} of run {write.run_id}"
        if found := await reconcile.in_retry(call, f"It was left in doubt as {where}", doubt):
            run.ledger.mark(call.step, "stands", f"made as {where}, and not this run's to undo")
            call.edited = bool(answer.decided and answer.decided.request.revision)
            for block in blocks:
                block.steps.append(call.step)
            return found
        run.ledger.forget(call.step)
        run.ledger.did_not_happen(write)
        del self._writes[answer.write]
        call.args, call.given = asked
        call.status, call.error = "cancelled", "The run ended before this call was made."
        return ()

    def decision(self, question: Request) -> ApprovalDecided | None:
        key = forks.question_key(question.path, question.title, question.details)
        answer = self._answers.take(key)
        if not (answer and answer.decided):
            return None
        self._hear(answer)
        decided = answer.decided.model_copy(update={"request": question, "reused": answer.step})
        self._run.note(decided)
        return decided

    def wait(self, path: tuple[str, ...], name: str) -> Answer | None:
        if answer := self._answers.take(forks.wait_key(path, name)):
            self._hear(answer)
        return answer

    def slept(self, duration: timedelta) -> bool:
        return self.sleepless or self._answers.take(forks.sleep_key(duration)) is not None

    def _hear(self, answer: Answer) -> None:
        for text in answer.heard:
            self._run.sent.texts.append(text)
            self._run.note(MessageReceived(text=text))
