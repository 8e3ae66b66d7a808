"""The real calls, ledger, inbox and policy of a run, with Temporal replaced by a clock.

Nothing runs except inside `settle`, so a test decides the order of everything.
"""

import asyncio
import contextvars
from contextlib import ExitStack
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest import mock

from temporalio.exceptions import ApplicationError

from surefoot import Context, flow
from surefoot.activities.tools import Tools
from surefoot.definitions.app import App
from surefoot.records.wire import LedgerEntry, Manifest, RunSetup
from surefoot.workflows.replay import patches
from surefoot.workflows.runtime import state
from surefoot.workflows.runtime.lifecycle import Halt
from surefoot.workflows.runtime.scope import Scope
from surefoot.workflows.runtime.tasks import wait_through_cancels
from surefoot.workflows.tools import compensation
from surefoot.workflows.tools.call import Call, CallSite

_TURNS_TO_SETTLE = 60


async def _no_pause(_):
    return None


_NO_PAUSES = SimpleNamespace(
    now=lambda: datetime.now(UTC), pauses=lambda _: SimpleNamespace(holding=_no_pause)
)


class Simulation:
    def __init__(self, tool):
        @flow(tools=[tool])
        async def job(ctx: Context) -> None: ...

        self.tool, self.app = tool, App([job])
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.events, self.activity = [], contextvars.ContextVar("activity")
        self.runs, self.earlier_writes, self.steps = 0, (), []
        self._loop, self._timers, self._stack = asyncio.new_event_loop(), [], ExitStack()

        async def signal_time(*_):
            return self.now

        async def in_place(function, *args):
            return function(*args)

        for name, value in {
            "asyncio.to_thread": in_place,
            "temporalio.workflow.info": self._info,
            "temporalio.workflow.now": lambda: self.now,
            "temporalio.workflow.sleep": self._sleep,
            "temporalio.activity.info": self._activity_info,
            "surefoot.activities.tools.logger": mock.Mock(),
            "surefoot.workflows.runtime.state.Scheduler": lambda _: _Scheduler(self),
            "surefoot.workflows.runtime.state.Visibility": mock.Mock(),
            "surefoot.workflows.approvals.inbox.HistoryReader": lambda *_: SimpleNamespace(
                signal_time=signal_time
            ),
        }.items():
            self._stack.enter_context(mock.patch(name, value))
        self._begin(follows=True)

    def close(self):
        self.run.lifecycle.halted = Halt("cancelled", "cancelled", "")
        while tasks := asyncio.all_tasks(self._loop):
            self.settle(lambda: [task.cancel() for task in tasks])
        self._stack.close()
        self._loop.close()

    def settle(self, action=lambda: None):
        async def turn():
            action()
            for _ in range(_TURNS_TO_SETTLE):
                await asyncio.sleep(0)

        self._loop.run_until_complete(turn())

    def call(self, **args):
        call = Call(CallSite(self.scope, (), None), self.tool, args)
        self.steps.append(call.step)
        call.start().add_done_callback(lambda task: task.cancelled() or task.exception())
        return call.step

    def advance(self, duration):
        self.now += duration
        for due, fired in self._timers:
            if due <= self.now and not fired.done():
                fired.set_result(None)

    def undo(self):
        self.settle(lambda: asyncio.create_task(compensation.undo(self.run, self.steps)))

    def checkpoint(self):
        stored = [entry.model_dump_json() for entry in self.run.ledger.entries.values()]
        self._begin(follows=False, entries=map(LedgerEntry.model_validate_json, stored))

    def follow(self):
        self.settle(self.run.lifecycle.cancel_calls)
        self.earlier_writes, self.steps = (*self.earlier_writes, *self.run.ledger.writes), []
        self._begin(follows=True)

    def _begin(self, *, follows, entries=()):
        steps = 0 if follows else self.run.steps.count
        self.runs += follows
        self.run = state.RunState(self.app)
        setup = RunSetup(
            manifest=Manifest(), patches=patches.ALL, earlier_writes=self.earlier_writes
        )
        start = SimpleNamespace(carry=SimpleNamespace(ledger=entries))
        for part in self.run.patches, self.run.ledger:
            part.restore(start, setup)
        self.run.steps.count = steps
        manifest = Manifest(targets={"job": self.app.members["job"].spec})
        self.scope = Scope(self.run, self.app, manifest, "job")

    async def _sleep(self, duration, **_):
        self._timers.append((self.now + duration, fired := self._loop.create_future()))
        await fired

    def _info(self):
        id = f"run-{self.runs}"
        ids = ("workflow_id", "run_id", "first_execution_run_id", "original_execution_run_id")
        return SimpleNamespace(
            **dict.fromkeys(ids, id),
            namespace="default",
            workflow_start_time=self.now,
            get_current_history_length=int,
            get_current_history_size=int,
        )

    def _activity_info(self):
        return SimpleNamespace(
            workflow_id=self.run.id,
            workflow_run_id=self.run.id,
            workflow_type="job",
            task_queue="queue",
            attempt=1,
            is_local=True,
            start_to_close_timeout=None,
            started_time=datetime.now(UTC),
        )


class _Scheduler:
    abandoned = False

    def __init__(self, simulation):
        self._simulation = simulation
        self.note = simulation.events.append

    async def record_local_turns(self):
        pass

    async def call_local(self, work, result, **_):
        found = await work(SimpleNamespace(client=None, tools=Tools(self._simulation.app)))
        return result.model_validate_json(found.model_dump_json())

    async def perform(self, name, make_input, outcome, **_):
        self._simulation.activity.set(call := make_input())
        await wait_through_cancels(
            task := asyncio.create_task(Tools(self._simulation.app).call(call, _NO_PAUSES))
        )
        if isinstance(task.exception(), ApplicationError):
            raise ApplicationError("The worker died")
        return task.result()
