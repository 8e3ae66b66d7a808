"""The workflow. Every run, of any agent or flow, is an instance of it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import ClassVar, NoReturn

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from surefoot.activities.dispatch import Activities
from surefoot.activities.run_setup.begin import set_up_run
from surefoot.definitions.app import App
from surefoot.definitions.flow import Flow, flow_arguments
from surefoot.errors import SurefootError
from surefoot.records import wire
from surefoot.records.base import FORMAT, Json, to_text
from surefoot.records.deltas import Delta
from surefoot.records.events import MessageReceived
from surefoot.records.messages import Message, ToolCall
from surefoot.records.payloads import pack, read_start, unpack_json
from surefoot.records.report import write_report
from surefoot.records.transcripts import closed, no_result
from surefoot.workflows.context import RunContext
from surefoot.workflows.gates.loops import LoopGate
from surefoot.workflows.replay import patches
from surefoot.workflows.runtime.checkpoints import Checkpoints
from surefoot.workflows.runtime.endings import halt_for
from surefoot.workflows.runtime.observer import Observer
from surefoot.workflows.runtime.scope import Scope
from surefoot.workflows.runtime.state import Halt, RunState, UndoBlock
from surefoot.workflows.runtime.tasks import spawn
from surefoot.workflows.tools.compensation import undo

_CANCELLED = Halt("cancelled", "cancelled", "Someone cancelled the run.")


def workflow_for(app: App, *, shared: bool = False, guest: bool = False) -> type:
    """The workflow class that serves this app.

    It is dynamic, so that a run's workflow type is the name of its agent or flow. It is not
    sandboxed, so that an app may import anything and is imported once. `shared` says that the
    worker has other workflows too, and `guest` that its task queue may be another app's.
    """
    _ = app.wording  # It reads source files, which may change while the worker runs.
    members = {"app": app, "shared": shared, "guest": guest, "run": SurefootRun.run}
    bound = type(SurefootRun.__name__, (SurefootRun,), members)
    return workflow.defn(dynamic=True, sandboxed=False)(bound)


class SurefootRun:
    app: ClassVar[App]
    shared: ClassVar[bool]
    guest: ClassVar[bool]

    def __init__(self) -> None:
        self._run = RunState(self.app)
        self._start = wire.Start(surefoot=FORMAT)
        self._root: RunContext | None = None
        self._opening: list[Message] | None = None
        """The transcript before the root's work, if it has not added to it before a checkpoint."""

    def watch(self, observer: Observer) -> None:
        self._run.observer = observer

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        """Raw, since a signal that fails to convert would be dropped without a record."""
        given = unpack_json(args[0]) if args else None
        if name == wire.DECIDE_SIGNAL:
            self._run.inbox.receive(given)
        elif name == wire.SEND_SIGNAL and given:
            self._run.sent.append(text := to_text(given))
            self._run.note(MessageReceived(text=text))

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> RawValue:
        run, info = self._run, workflow.info()
        may_be_anothers = self.guest or (self.shared and wire.MEMO_KEY not in info.raw_memo)
        if may_be_anothers and info.workflow_type not in self.app.members:
            # Another worker or the next deploy may have it, so it must wait and not fail.
            raise LookupError(f"This worker has no workflow, agent or flow {info.workflow_type}.")
        try:
            run_setup = await self._open(unpack_json(args[0]) if args else None)
        except SurefootError as error:
            return await self._end(Halt("failed", "refused", str(error)))
        checkpoints = self._begin(run_setup)
        body = run.body
        assert body
        await self._until(lambda: bool(body.done() or run.halted or checkpoints.taken))
        run.over = True
        if checkpoints.taken:
            await self._until(lambda: run.quiet and run.scheduler.flushed)
            if not run.halted:
                self._continue_as_new(run_setup, checkpoints)
        if run.halted or body.cancelled():
            return await self._end(run.halted or halt_for(asyncio.CancelledError("by the flow")))
        if error_ := body.exception():
            return await self._end(halt_for(error_))
        return await self._end(None, body.result())

    async def _open(self, given: Json) -> wire.RunSetup:
        run, info = self._run, workflow.info()
        self._start = start = read_start(given)
        if not info.continued_run_id or info.cron_schedule or info.attempt > 1:
            # Only the run itself may say what it has done and what it may undo.
            self._start = start = start.model_copy(update={"carry": None})
        if run.observer:
            run.observer.opened(start)

        async def begin(activities: Activities) -> wire.RunSetup:
            run_setup = await set_up_run(
                activities.client,
                run.app,
                activities.models,
                info.workflow_type,
                start,
                searchable=activities.searchable,
            )
            return run_setup.model_copy(update={"patches": patches.ALL})

        if start.carry:
            run_setup = start.carry.opening
        else:
            run_setup = await run.scheduler.run_local(
                wire.BEGIN_ACTIVITY, begin, wire.RunSetup, "Begin"
            )
        run.patches.restore(run_setup.patches)
        run.caller = start.caller or run_setup.caller
        run.visibility.open(
            wire.Memo.of(start.task, run.caller),
            searchable=run_setup.searchable,
            stored=run.caller == start.caller,
        )
        if run_setup.manifest.refusal:
            raise SurefootError(run_setup.manifest.refusal)
        run.prompts.stored(given)
        run.prompts.stored([message.model_dump() for message in run_setup.transcript])
        return run_setup

    def _begin(self, run_setup: wire.RunSetup) -> Checkpoints:
        """Set the root to work. If today's code cannot, this raises, and the run stalls."""
        run, start, carry = self._run, self._start, self._start.carry
        name = workflow.info().workflow_type
        scope = Scope(run, run.app, run_setup.manifest, name, overrides=start.limits)
        pictures = [Message.user("", images=start.images)] if start.images else []
        transcript: Sequence[Message] = [*run_setup.transcript, *start.history, *pictures]
        run.fork.open(run_setup, start.fork.model if start.fork else None)
        run.ledger.inherit(run_setup.earlier_writes, carry.ledger if carry else ())
        run.conversation = run_setup.conversation
        if carry:
            run.scheduler.events += max(carry.events - 1, 0)
            run.steps, run.calls_done, run.budget.spent = carry.steps, carry.calls_done, carry.usage
            run.started_at, run.execution = carry.started_at, carry.reset_from or run.execution
            carried = zip_longest(carry.blocks, carry.committed)
            run.carried_blocks = [UndoBlock(list(steps), done or 0) for steps, done in carried]
            run.sent[:0], scope.turns.taken, transcript = carry.sent, carry.turns, carry.transcript
        self._opening = None if carry and carry.conversing else list(transcript)
        checkpoints = Checkpoints(run, carry)
        self._root = root = RunContext(
            scope, scope.agent(), (), transcript, checkpoints=checkpoints
        )
        if carry:
            root.loop_gate, root.heard = LoopGate.model_validate(carry.loop), carry.heard
            root.compactor.task_at = carry.task_at
            if carry.agent:
                root.change_agent(carry.agent)
        if scope.limits.deadline:
            run.deadline = run.started_at + scope.limits.deadline
            spawn(self._keep_deadline())
        target = scope.today

        async def work() -> Json:
            task = start.task
            return await root.work(
                flow_arguments(target, task) if isinstance(target, Flow) else {"task": task}
            )

        run.body = spawn(work())
        run.visibility.refresh()
        if workflow.cancellation_reason() is not None:
            run.halt(_CANCELLED)
        return checkpoints

    async def _keep_deadline(self) -> None:
        run = self._run
        assert run.deadline
        if (left := run.deadline - workflow.now()).total_seconds() > 0:
            await workflow.sleep(left, summary="Deadline")
        run.halt(run.out_of_time())

    async def _until(self, condition: Callable[[], bool]) -> None:
        run = self._run
        while True:
            try:
                await workflow.wait_condition(lambda: condition() or run.stall is not None)
            except asyncio.CancelledError:
                run.halt(_CANCELLED)
                continue
            if run.stall:
                raise run.stall
            if condition():
                return

    def _continue_as_new(self, run_setup: wire.RunSetup, checkpoints: Checkpoints) -> NoReturn:
        run, root, info = self._run, self._root, workflow.info()
        assert root and checkpoints.taken
        state, blocks = checkpoints.taken
        now = {"transcript": (), "recording": run.fork.left(), "patches": run.patches.snapshot()}
        carry = wire.Snapshot(
            opening=run_setup.model_copy(update=now),
            state=state,
            transcript=tuple(root.transcript),
            conversing=root.transcript != self._opening,
            usage=run.budget.spent,
            steps=run.steps,
            turns=root.scope.turns.taken,
            calls_done=run.calls_done,
            ledger=tuple(run.ledger.entries.values()),
            blocks=tuple(tuple(block.steps) for block in blocks),
            committed=tuple(block.committed for block in blocks),
            loop=root.loop_gate.model_dump(),
            sent=tuple(run.sent),
            heard=root.heard,
            task_at=root.compactor.task_at,
            agent=root.agent_change(),
            events=run.scheduler.events,
            started_at=run.started_at,
            reset_from=None if run.execution == info.run_id else run.execution,
        )
        start = self._start.model_copy(update={"carry": carry, "history": (), "images": ()})
        if run.observer:
            run.observer.closed(run.started_at, None)
        workflow.continue_as_new(pack(start))

    async def _end(self, halt: Halt | None, output: Json = None) -> RawValue:
        run = self._run
        run.cancel_calls()
        await self._until(lambda: run.quiet)
        # A task that waits on something of its own never learns that it has left its block.
        left = [*run.open_blocks, *(run.carried_blocks if halt else ())]
        if steps := [step for block in left for step in block.uncommitted]:
            undoing = spawn(undo(run, steps))
            await self._until(lambda: undoing.done() and run.quiet)
        ending = wire.Ending(
            surefoot=FORMAT,
            status=halt.status if halt else "completed",
            stop_reason=halt.reason if halt else None,
            report=self._report(halt) if halt else "",
            why=halt.why.strip() if halt else "",
            output=output,
            usage=run.budget.spent,
            writes=run.ledger.writes,
            transcript=self._transcript(None if halt else to_text(output)),
            notes=run.scheduler.take_notes(),
        )
        run.visibility.close(ending)
        if run.observer:
            run.observer.closed(run.started_at, ending)
        if halt is None:
            return pack(ending)
        if halt.status == "cancelled":
            await run.scheduler.write(wire.Notes(events=ending.notes, ending=ending))
            raise asyncio.CancelledError
        # A failure's message passes no codec, so all that it says is where to look.
        message = f"The run {halt.status}. Its report is in this failure's details."
        raise ApplicationError(message, pack(ending), type=halt.reason, non_retryable=True)

    def _report(self, halt: Halt) -> str:
        run = self._run
        return write_report(
            run_id=run.id,
            name=workflow.info().workflow_type,
            status=halt.status,
            stop_reason=halt.reason,
            why=halt.why,
            usage=run.budget.spent,
            calls_done=run.calls_done,
            latest=list(run.latest),
            stuck_at=halt.stuck_at,
            writes=(*run.fork.unaccounted(), *run.ledger.writes),
        )

    def _transcript(self, output: str | None) -> Delta:
        root = self._root
        if root is None:
            return Delta()

        def result_of(call: ToolCall) -> Message:
            return (root.last_act and root.last_act.result_of(call)) or no_result(call)

        messages = closed(root.transcript, result_of)
        if messages == self._opening:
            messages.append(Message.user(to_text(self._start.task)))
            messages += [] if output is None else [Message.assistant(output)]
        return self._run.prompts.delta(messages)
