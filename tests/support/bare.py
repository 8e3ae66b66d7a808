"""A plain Temporal workflow that puts its text wherever a payload can go."""

import contextlib
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

ONCE = {
    "start_to_close_timeout": timedelta(seconds=60),
    "retry_policy": RetryPolicy(maximum_attempts=1),
}


@activity.defn
async def echo(text: str) -> str:
    activity.heartbeat(text)
    return text


@activity.defn
async def fail(text: str) -> None:
    activity.heartbeat(text)
    raise RuntimeError(text[:100]) from KeyError(text[:100])


@workflow.defn
class Echo:
    def __init__(self):
        self.heard = None

    @workflow.signal
    def say(self, text: str):
        self.heard = text

    @workflow.run
    async def run(self, text: str, mode: str = "") -> str:
        if mode == "continue":
            workflow.continue_as_new(args=[text + "!", "wait"])
        if mode == "wait":
            await workflow.wait_condition(lambda: self.heard)
            text += self.heard
        if mode == "sleep":
            await workflow.sleep(1)
        if mode == "everywhere":
            workflow.upsert_memo({"note": text})
            await workflow.execute_local_activity(echo, text, summary=text[:50], **ONCE)
            await workflow.sleep(0.001, summary=text[:50])
            with contextlib.suppress(ActivityError, ApplicationError):
                await workflow.execute_local_activity(fail, text, **ONCE)
            await workflow.execute_activity(fail, text, summary=text[:50], **ONCE)
        return await workflow.execute_activity(echo, text, **ONCE)


@contextlib.asynccontextmanager
async def working(client, queue=None):
    """Run a worker, and give a function that starts `Echo` on it."""
    queue = queue or uuid.uuid4().hex

    async def start(text, mode="", *, id=None, **options):
        return await client.start_workflow(
            Echo.run, args=[text, mode], id=id or uuid.uuid4().hex, task_queue=queue, **options
        )

    async with Worker(
        client,
        task_queue=queue,
        workflows=[Echo],
        activities=[echo, fail],
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        yield start


def files_holding(marker, folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path.name for path in files if marker.encode() in path.read_bytes()]
