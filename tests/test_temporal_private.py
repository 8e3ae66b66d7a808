"""The private parts of temporalio that Surefoot uses are in one file, and are still there."""

import re
from dataclasses import replace
from types import SimpleNamespace

import temporalio
from temporalio import activity, workflow
from temporalio.converter import (
    DataConverter,
    WithSerializationContext,
    WorkflowSerializationContext,
)
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from surefoot import temporal_private as private
from surefoot.connection.connect import open_throwaway
from surefoot.storage.encryption import Encryption
from tests.support import ROOT


@activity.defn(name="Charge")
async def charge() -> None: ...


@workflow.defn(name="Order")
class Order:
    @workflow.run
    async def run(self) -> None: ...


async def test_each_is_still_there():
    assert private.is_activity(charge) and not private.is_activity(print)
    assert (private.activity_name(charge), private.workflow_name(Order)) == ("Charge", "Order")
    assert private.ExternalStorageError.__module__.startswith(temporalio.__name__)

    client, calls = (await open_throwaway()).temporal, []
    wrapped = private.wrap_calls(client, lambda rpc, _, call: calls.append(rpc) or call())
    assert await wrapped.service_client.check_health() and calls == ["check"]

    def wrap(*methods):
        calls.extend(methods)
        return SimpleNamespace(**{method.__name__: method for method in methods})

    runner = UnsandboxedWorkflowRunner()
    worker = Worker(client, task_queue="private", workflows=[Order], workflow_runner=runner)
    assert private.wrap_bridge(worker, wrap) and len(calls) == 4
    async with worker:
        private.mark_as_shut_down(worker)
        assert worker.is_shutdown


async def test_the_quick_converter_overrides_what_is_there_and_still_gives_a_context():
    overrides = {"_with_store_context", *(n for n in vars(private.QuickConverter) if "_ext" in n)}
    assert len(overrides) == 3 and overrides <= vars(DataConverter).keys()

    class Scoped(Encryption, WithSerializationContext):
        def with_context(self, context):
            return context

    quick = (await open_throwaway()).temporal.data_converter
    context = WorkflowSerializationContext(namespace="default", workflow_id="run")
    assert isinstance(quick, private.QuickConverter) and not quick._wants_context
    assert replace(quick, payload_codec=Scoped([])).with_context(context).payload_codec is context


def test_no_other_file_uses_one():
    use = re.compile(
        r"temporalio\.bridge|temporalio[\w.]*\._[a-z]"
        r"|from temporalio\S* import (\(\s*)?(\w+( as \w+)?,\s*)*_"
        r"|\b(activity|workflow|worker|client|handle|temporal)\._[A-Za-z]"
        r"|getattr\((temporalio[\w.]*|worker|client), \"_|__temporal_|_rpc_call"
    )
    files = [
        path
        for folder in ("src", "activities", "workers", "workflows")
        for path in (ROOT / folder).rglob("*.py")
    ]
    assert {path.name for path in files if use.search(path.read_text("utf-8"))} == {
        "temporal_private.py"
    }
