"""Record the scenarios that have no stored history yet."""

import asyncio
import gzip
import json
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from temporalio.common import RawValue

from surefoot import Run
from surefoot.testing import serve

HISTORIES = Path(__file__).parent / "histories"
_ROOT = str(Path(__file__).parents[2])
_OF_THE_MACHINE = ("identity", "stack_trace", "sticky_task_queue", "worker_version")


def patched(scenario):
    stack = ExitStack()
    for name, value in scenario.patches.items():
        stack.enter_context(mock.patch(name, value))
    return stack


def scrub(message):
    for field, value in message.ListFields():
        if field.name in _OF_THE_MACHINE or (field.name == "task_queue" and value.normal_name):
            message.ClearField(field.name)
        elif field.name == "data":
            message.data = value.replace(_ROOT.encode(), b".")
        elif field.message_type:
            items = value.values() if hasattr(value, "values") else value
            for item in [value] if isinstance(value, Message) else items:
                if isinstance(item, Message):
                    scrub(item)
    return message


async def inline(event, converter):
    """Put back what went to the payload store: the input of a run that continued as new may."""
    for attributes in (
        event.workflow_execution_started_event_attributes,
        event.workflow_execution_continued_as_new_event_attributes,
    ):
        for payload in attributes.input.payloads:
            (raw,) = await converter.decode([payload], [RawValue])
            payload.CopyFrom(raw.payload)


async def record(name, scenario):
    with patched(scenario):
        async with serve(scenario.target, model=scenario.model) as client:
            run = await client.start(scenario.target, scenario.task, id=name, **scenario.options)
            if isinstance(other := await scenario.drive(run), Run):
                run = other
            if scenario.ends != "waiting":
                await run.result()
            trajectory = await run.trajectory()
            assert (trajectory.stop_reason or trajectory.state) == scenario.ends, trajectory.report
            executions, execution = [], None
            while execution != "":
                handle = client.temporal.get_workflow_handle(run.id, run_id=execution)
                events = (await handle.fetch_history()).events
                for event in events:
                    await inline(event, client.temporal.data_converter)
                executions.insert(0, [MessageToDict(scrub(event)) for event in events])
                execution = events[
                    0
                ].workflow_execution_started_event_attributes.continued_execution_run_id
    exported = json.loads(trajectory.model_dump_json().replace(_ROOT, "."))
    stored = json.dumps({"id": run.id, "executions": executions, "trajectory": exported})
    (HISTORIES / f"{name}.json.gz").write_bytes(gzip.compress(stored.encode(), mtime=0))


async def main():
    from tests.replay.scenarios import SCENARIOS

    HISTORIES.mkdir(exist_ok=True)
    for name, scenario in SCENARIOS.items():
        if not (HISTORIES / f"{name}.json.gz").exists():
            await record(name, scenario)
            print("recorded", name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LEDGER"] = f"{folder}/ledger"
        asyncio.run(main())
