"""What many tests share."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from surefoot import Client
from surefoot.connection.connect import open_throwaway
from surefoot.controls.registry import Isolation
from surefoot.definitions.app import App
from surefoot.runner import served
from surefoot.testing import ScriptedEndpoint
from surefoot.testing.worker import SCRIPTED
from tests.support.forked import Forked

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
STARTUP = TESTS / "support" / "startup"
PYTHONPATH = f"{ROOT}{os.pathsep}{STARTUP}"
APPS = TESTS / "apps"
DATA = ROOT.parent / "shared" / "data"


def needs_data(name):
    reason = f"the public recordings are not in ../shared/data/{name}"
    return pytest.mark.skipif(not (DATA / name).is_dir(), reason=reason)


class Ledger:
    """Effects, counted in a file that Temporal knows nothing of. Any process may add to it."""

    def __init__(self, path=None):
        self._path = path

    @property
    def path(self):
        return Path(self._path or os.environ["LEDGER"])

    def add(self, *entry):
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry if len(entry) > 1 else entry[0]) + "\n")

    @property
    def entries(self):
        lines = self.path.read_text("utf-8").splitlines() if self.path.exists() else []
        return [tuple(e) if isinstance(e, list) else e for e in map(json.loads, lines)]

    async def has(self, entry):
        await until(lambda: entry in self.entries)


async def until(condition, seconds=60):
    """Wait for a condition, which may be async, and return its value."""
    pause = 0.02
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := (await value if asyncio.iscoroutine(value) else value):
                return value
            # Most conditions read a whole history, and would take the CPU from what they wait for.
            await asyncio.sleep(pause := min(pause * 1.3, 0.25))


async def requests(run, count=1):
    """The run's open requests, once there are that many."""

    async def enough():
        trajectory = await run.trajectory()
        assert not trajectory.finished_at, (
            f"the run ended: {trajectory.report or trajectory.output}"
        )
        return len(trajectory.pending) >= count and list(trajectory.pending)

    return await until(enough)


async def request(run):
    return (await requests(run))[0]


async def next_request(run, *known):
    """An open request that is none of those `known`."""

    async def other():
        return next((r for r in await requests(run) if r.id not in [k.id for k in known]), None)

    return await until(other)


async def stalled(run):
    """Why the run is stalled, once it is."""

    async def why():
        trajectory = await run.trajectory()
        assert not trajectory.finished_at, f"the run ended: {trajectory.output}"
        return trajectory.stalled

    return await until(why)


async def waits_for(run, kind):
    """The run's wait of this kind, once it has one."""

    async def found():
        trajectory = await run.trajectory()
        assert not trajectory.finished_at, f"the run ended: {trajectory.report}"
        return next((wait for wait in trajectory.waits if wait.kind == kind), None)

    return await until(found)


async def approve_all(run, by="ana"):
    """Approve every request until the run ends, and return its result."""
    async for event in run.events(live=False):
        if event.type == "approval_requested":
            await run.approve(event.request.id, by=by)
    return await run.result()


async def history(client, run):
    return await client.temporal.get_workflow_handle(run.id).fetch_history()


async def reset(client, run, to):
    tasks = [
        e
        for e in (await history(client, run)).events
        if e.HasField("workflow_task_completed_event_attributes")
    ]
    await client.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=client.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=run.id),
            workflow_task_finish_event_id=tasks[to].event_id,
            request_id=uuid.uuid4().hex,
            reason="test",
        )
    )


async def failed_tasks(client, run):
    """Workflow tasks that failed, but for those that Temporal merely had to do again."""
    again = (
        WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND,
        # More than a hundred results came in during one task.
        WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_FORCE_CLOSE_COMMAND,
    )
    return [
        event.workflow_task_failed_event_attributes
        for event in (await history(client, run)).events
        if event.HasField("workflow_task_failed_event_attributes")
        and event.workflow_task_failed_event_attributes.cause not in again
    ]


@asynccontextmanager
async def deploys(model=()):
    """`deploy(*targets)`, which serves one version of an app after another on one task queue.

    Each worker starts with no run in its cache, and so replays them all.
    """
    connection, queue = await open_throwaway(), f"deploys-{uuid.uuid4().hex}"
    with ScriptedEndpoint(model) as endpoint:

        def deploy(*targets, **options):
            options = {
                "endpoint": endpoint.url,
                "default_model": SCRIPTED,
                "isolation": Isolation(queue),
                "max_cached_workflows": 0,
            } | options
            return served(connection, App(targets), queue, **options)

        yield deploy


async def _show(output):
    said = b""
    while text := await output.read(65_536):
        print(text.decode(errors="replace"), end="", file=sys.stderr)
        said += text
    return said


class Fleet:
    """Workers in processes of their own, serving the agents and flows of one app file."""

    def __init__(self, client, app, env):
        self.client, self.app, self.env = client, app, env
        self.workers, self._draining = [], []

    async def start(self, app=None, **env):
        script, env = (TESTS / "support" / "serve_app.py", app or self.app), self.env | env
        if "PYTHONHASHSEED" in env:
            worker = await asyncio.create_subprocess_exec(
                sys.executable, *script, env=env, stdout=subprocess.PIPE
            )
        else:
            worker = await Forked.start(*script, env=env)
        self.workers.append(worker)
        while (line := await worker.stdout.readline()) != b"serving\n":
            assert line, "The worker has ended."
            print(line.decode(), end="")
        # Temporal's core logs to the standard output, and stops dead if that pipe fills.
        self._draining.append(asyncio.create_task(_show(worker.stdout)))
        return worker

    async def kill(self, how=signal.SIGKILL):
        workers, self.workers = self.workers, []
        for worker in workers:
            if worker.returncode is None:
                worker.send_signal(how)
        await asyncio.gather(*(worker.wait() for worker in workers))


@asynccontextmanager
async def fleet(app, tmp_path, *, model=(), temporal=None):
    """A `Fleet` with no worker yet. Its apps write to `Ledger()`, which is tmp_path/ledger."""
    temporal = temporal or (await open_throwaway()).temporal
    client = Client(temporal, f"fleet-{uuid.uuid4().hex}")
    with ScriptedEndpoint(model) as endpoint:
        env = os.environ | {
            "TEMPORAL_ADDRESS": temporal.service_client.config.target_host,
            "SUREFOOT_TASK_QUEUE": client.task_queue,
            "SUREFOOT_HOME": str(tmp_path / "home"),
            "SUREFOOT_MODEL": "scripted",
            "OPENAI_BASE_URL": endpoint.url,
            "OPENAI_API_KEY": "unused",
            "LEDGER": str(tmp_path / "ledger"),
            "PYTHONPATH": PYTHONPATH,
        }
        workers = Fleet(client, app, env)
        workers.endpoint = endpoint
        try:
            yield workers
        finally:
            await workers.kill()


async def result_of(client, target, task=None, **options):
    return await (await client.start(target, task, **options)).result()
