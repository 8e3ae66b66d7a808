"""The workflow. Every run, of any agent or flow, is an instance of it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any, ClassVar, NoReturn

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
from surefoot.records.provenance import Trusted
from surefoot.records.report import write_report
from surefoot.records.results import Write
from surefoot.records.transcripts import closed, leading, no_result
from surefoot.workflows.children.batches import run_batch
from surefoot.workflows.children.output import trusted_in
from surefoot.workflows.context import RunContext
from surefoot.workflows.gates.guardrails import without_answer, without_task
from surefoot.workflows.replay import patches
from surefoot.workflows.runtime.checkpoints import Checkpoints
from surefoot.workflows.runtime.endings import halt_for
from surefoot.workflows.runtime.lifecycle import Halt
from surefoot.workflows.runtime.observer import Observer
from surefoot.workflows.runtime.scope import Scope
from surefoot.workflows.runtime.state import RunState
from surefoot.workflows.runtime.tasks import spawn
from surefoot.workflows.tools import on_finish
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
        self._setup: wire.RunSetup | None = None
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
        elif name == wire.NOTIFY_SIGNAL:
            self._run.mailbox.receive(given)
        elif name == wire.WAKE_SIGNAL:
            self._run.wakeups.receive()
        elif name == wire.PAUSE_SIGNAL:
            self._run.pauses.receive()
        elif name == wire.CHILD_SIGNAL:
            self._run.children.receive(given)
        elif name == wire.SEND_SIGNAL and given:
            self._run.sent.texts.append(text := to_text(given))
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
        body = run.lifecycle.body
        assert body
        await self._until(lambda: bool(body.done() or run.lifecycle.halted or checkpoints.taken))
        run.lifecycle.over = True
        if checkpoints.taken:
            await self._until(lambda: run.quiet and run.scheduler.flushed)
            archived = {} if run.lifecycle.halted else await self._archive()
            if not run.lifecycle.halted:
                self._continue_as_new(run_setup, checkpoints, archived)
        if run.lifecycle.halted or body.cancelled():
            return await self._end(
                run.lifecycle.halted or halt_for(asyncio.CancelledError("by the flow"))
            )
        if error_ := body.exception():
            return await self._end(halt_for(error_))
        return await self._end(None, body.result())

    async def _open(self, given: Json) -> wire.RunSetup:
        run, info = self._run, workflow.info()
        self._start = start = read_start(given)
        if not info.continued_run_id or info.cron_schedule or info.attempt > 1:
            # Only the run itself may say what it has done and what it may undo.
            self._start = start = start.model_copy(update={"carry": None})
        if start.batch:
            run.observer = None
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
            last = None if start.batch else on_finish.declared(run.app, info.workflow_type)
            return run_setup.model_copy(update={"patches": patches.ALL, "on_finish": last})

        if start.carry:
            run_setup = start.carry.opening
        else:
            run_setup = await run.scheduler.run_local(
                wire.BEGIN_ACTIVITY, begin, wire.RunSetup, "Begin"
            )
        self._setup = run_setup
        run.restore(start, run_setup)
        run.visibility.open(
            wire.Memo.of(start, run.info.caller),
            searchable=run_setup.searchable,
            stored=run.info.caller == start.caller,
        )
        run.mailbox.open()
        if run_setup.manifest.refusal:
            raise SurefootError(run_setup.manifest.refusal)
        run.prompts.stored(given)
        run.prompts.stored([message.model_dump() for message in run_setup.transcript])
        return run_setup

    def _begin(self, run_setup: wire.RunSetup) -> Checkpoints:
        """Set the root to work. If today's code cannot, this raises, and the run stalls."""
        run, start = self._run, self._start
        checkpoints = Checkpoints(run, start.carry)
        if run.allowance.parent and start.inherited:
            run.lifecycle.deadline = start.inherited.deadline
        work = (
            partial(run_batch, run, start, start.batch)
            if start.batch
            else self._set_up_root(run_setup, checkpoints)
        )
        if run.lifecycle.deadline:
            spawn(self._keep_deadline())
        run.lifecycle.body = spawn(work())
        run.visibility.refresh()
        if workflow.cancellation_reason() is not None:
            run.lifecycle.halt(_CANCELLED)
        return checkpoints

    def _set_up_root(
        self, run_setup: wire.RunSetup, checkpoints: Checkpoints
    ) -> Callable[[], Coroutine[Any, Any, Json]]:
        run, start, carry = self._run, self._start, self._start.carry
        name = workflow.info().workflow_type
        scope = Scope(
            run,
            run.app,
            run_setup.manifest,
            name,
            overrides=start.limits,
            inherited=start.inherited,
        )
        attached = leading(start.attachments)
        transcript: Sequence[Message] = [*run_setup.transcript, *start.history, *attached]
        self._root = root = RunContext(
            scope,
            scope.agent(),
            (),
            transcript,
            checkpoints=checkpoints,
            handoffs=run_setup.handoffs,
        )
        if carry:
            root.restore_root(carry)
        self._opening = None if carry and carry.conversing else list(root.transcript)
        if scope.limits.deadline:
            own = run.info.started_at + scope.limits.deadline
            run.lifecycle.deadline = min(own, run.lifecycle.deadline or own)
        target = scope.today

        async def work() -> Json:
            task = start.task
            output = await root.work(
                flow_arguments(target, task) if isinstance(target, Flow) else {"task": task}
            )
            await run.children.all_ended()
            return output

        return work

    async def _keep_deadline(self) -> None:
        run = self._run
        assert run.lifecycle.deadline
        if (left := run.lifecycle.deadline - workflow.now()).total_seconds() > 0:
            await workflow.sleep(left, summary="Deadline")
        run.lifecycle.halt(run.lifecycle.out_of_time())

    async def _until(self, condition: Callable[[], bool]) -> None:
        run = self._run
        while True:
            try:
                await workflow.wait_condition(
                    lambda: condition() or run.lifecycle.stall is not None
                )
            except asyncio.CancelledError:
                run.lifecycle.halt(_CANCELLED)
                continue
            if run.lifecycle.stall:
                raise run.lifecycle.stall
            if condition():
                return

    async def _archive(self) -> dict[str, Any]:
        run = self._run
        if not run.patches.applies("archive"):
            return {}
        adding = spawn(run.archive.add())
        await self._until(lambda: adding.done() and run.quiet and run.scheduler.flushed)
        return adding.result()

    def _continue_as_new(
        self, run_setup: wire.RunSetup, checkpoints: Checkpoints, archived: dict[str, Any]
    ) -> NoReturn:
        run, root = self._run, self._root
        assert root and checkpoints.taken
        own = {"state": checkpoints.taken[0], "conversing": root.transcript != self._opening}
        # The manifest now has each agent that took over as its `prepare` made it.
        handed = {"handoffs": root.handoffs, "manifest": root.scope.manifest}
        carry = run.snapshot(
            run_setup.model_copy(update=handed), root.snapshot_root() | own | archived
        )
        in_transcript = {"history": (), "images": (), "files": ()}
        start = self._start.model_copy(update={"carry": carry, **in_transcript})
        if run.observer:
            run.observer.closed(run.info.started_at, None)
        workflow.continue_as_new(pack(start), memo=run.visibility.continued_memo(carry.started_at))

    async def _end(self, halt: Halt | None, output: Json = None) -> RawValue:
        run = self._run
        run.lifecycle.cancel_calls()
        await self._until(lambda: run.quiet)
        # A task that waits on something of its own never learns that it has left its block.
        left = [*run.undo.open, *(run.undo.carried if halt else ())]
        if steps := [step for block in left for step in block.uncommitted]:
            undoing = spawn(undo(run, steps))
            await self._until(lambda: undoing.done() and run.quiet)
        writes = await self._writes()
        trusted = await self._trusted_in(output)
        spec = self._root.scope.spec if self._root else None
        ending = wire.Ending(
            surefoot=FORMAT,
            status=halt.status if halt else "completed",
            stop_reason=halt.reason if halt else None,
            report=self._report(halt, writes) if halt else "",
            why=halt.why.strip() if halt else "",
            output=output,
            usage=run.budget.spent,
            writes=writes,
            transcript=self._transcript(None if halt else to_text(output)),
            notes=run.scheduler.take_notes(),
            children=run.children.tally,
            trusted=trusted,
            agent=spec.name if spec and spec.kind == "agent" else None,
        )
        run.visibility.close(ending)
        ending = await self._after_on_finish(ending)
        if run.observer:
            run.observer.closed(run.info.started_at, ending)
        if halt is None:
            return pack(ending)
        if halt.status == "cancelled":
            await run.scheduler.write(wire.Notes(events=ending.notes, ending=ending))
            raise asyncio.CancelledError
        # A failure's message passes no codec, so all that it says is where to look.
        message = f"The run {halt.status}. Its report is in this failure's details."
        raise ApplicationError(message, pack(ending), type=halt.reason, non_retryable=True)

    async def _writes(self) -> tuple[Write, ...]:
        run = self._run
        if not run.archive.has_writes:
            return run.ledger.writes
        reading = spawn(run.archive.writes())
        await self._until(lambda: reading.done() and run.quiet)
        return tuple(reading.result().values())

    async def _trusted_in(self, output: Json) -> Trusted:
        if not (self._start.inherited and self._root):
            return ()
        tracing = spawn(trusted_in(output, self._root.scope))
        await self._until(lambda: tracing.done() and self._run.quiet)
        return tracing.result()

    async def _after_on_finish(self, ending: wire.Ending) -> wire.Ending:
        run, setup = self._run, self._setup
        # A run whose input cannot be read has recorded nothing, and goes by today's code.
        tool = (
            setup.on_finish if setup else on_finish.declared(run.app, workflow.info().workflow_type)
        )
        if not (tool and run.patches.applies("on-finish")):
            return ending
        calling = spawn(on_finish.call(run, tool, ending))
        await self._until(lambda: calling.done() and run.quiet)
        return ending.model_copy(update={"notes": (*ending.notes, *run.scheduler.take_notes())})

    def _report(self, halt: Halt, writes: Sequence[Write]) -> str:
        run = self._run
        return write_report(
            run_id=run.id,
            name=workflow.info().workflow_type,
            status=halt.status,
            stop_reason=halt.reason,
            why=halt.why,
            usage=run.budget.spent,
            calls_done=run.steps.calls_done,
            latest=list(run.steps.latest),
            stuck_at=halt.stuck_at,
            writes=(*run.fork.unaccounted(), *writes),
            children=run.children.tally,
        )

    def _transcript_if_refused(self) -> Delta:
        """Given none, a reader puts the task there, which no guardrail has seen."""
        target = self.app.target(workflow.info().workflow_type)
        if not (self._setup and target and target.guardrails.input):
            return Delta()
        earlier = [*self._setup.transcript, *self._start.history]
        return self._run.prompts.delta(without_task(earlier, len(earlier)))

    def _transcript(self, output: str | None) -> Delta:
        root = self._root
        if root is None:
            return self._transcript_if_refused()

        def result_of(call: ToolCall) -> Message:
            return (root.last_act and root.last_act.result_of(call)) or no_result(call)

        messages = closed(root.transcript, result_of)
        if messages == self._opening:
            messages.append(Message.user(to_text(self._start.task)))
            messages += [] if output is None else [Message.assistant(output)]
        kinds = {kind for guard in root.scope.own_guards for kind in guard.scope.spec.guardrails}
        if root.unchecked in kinds:
            without = without_task if root.unchecked == "input" else without_answer
            messages = without(messages, root.compactor.task_at)
        return self._run.prompts.delta(messages)
