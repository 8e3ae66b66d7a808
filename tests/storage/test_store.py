import asyncio
import dataclasses
import os
import socket
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import (
    DeleteWorkflowExecutionRequest,
    ResetWorkflowExecutionRequest,
)
from temporalio.client import Client, Schedule, ScheduleActionStartWorkflow, ScheduleSpec
from temporalio.converter import DataConverter, ExternalStorage, StorageDriver, StorageDriverClaim

from surefoot.connection.connect import open_connection
from surefoot.connection.embedded import TUNING, DevServer, find_binary
from surefoot.errors import Unavailable
from surefoot.storage.converter import with_storage
from surefoot.storage.prune import prune
from tests.support import until
from tests.support.bare import Echo, files_holding, working

BIG = "x" * 200_000
NOW = timedelta(0)


@pytest.fixture(scope="module")
def server():
    # A run is deleted only after these queues have saved their progress, by default twice a minute.
    queues = "transfer", "visibility"
    prompt = {f"history.{queue}ProcessorUpdateAckInterval": "100ms" for queue in queues}
    with ThreadPoolExecutor() as elsewhere:
        binary = elsewhere.submit(asyncio.run, find_binary()).result()
    with DevServer(binary, tuning={**TUNING, **prompt}) as server:
        yield server


@pytest.fixture
def cluster(server, home, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    return server.address


@pytest.fixture
async def client(cluster):
    return (await open_connection()).temporal


def stored(home):
    return sorted((home / "payloads").glob("*/*-*"))


async def delete(client, id, execution=""):
    which = WorkflowExecution(workflow_id=id, run_id=execution)
    await client.workflow_service.delete_workflow_execution(
        DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=which)
    )

    async def gone():
        query = f"RunId = '{execution}'"
        return (await client.count_workflows(query)).count == 0

    await until(gone)


async def finished(client, start, text=BIG, **options):
    """A run that has ended, and that listing knows to have ended."""
    run = await start(text, **options)
    assert await run.result() == text

    async def listed():
        query = f"RunId = '{run.result_run_id}' AND ExecutionStatus = 'Completed'"
        return (await client.count_workflows(query)).count

    await until(listed)
    return run


async def pruned(client, **options):
    """Deleting a run finishes a little after listing stops showing it."""

    async def due():
        return (await prune(client, older_than=NOW, dry_run=True, **options)).removed_runs

    await until(due)
    return await prune(client, older_than=NOW, **options)


async def test_only_large_payloads_leave_the_history(client, home):
    async with working(client) as start:
        await finished(client, start, "x" * 100_000)
        assert not home.exists()
        run = await finished(client, start, "x" * 5_000_000)
    assert len((await run.fetch_history()).to_json()) < 20_000
    assert len({path.name.partition("-")[2] for path in stored(home)}) == 1
    assert (home / ".gitignore").exists()


async def test_any_id_stays_inside_the_store_and_can_be_pruned(client, home):
    ids = "../../escape", "/etc/x", 'it\'s \\ "é" %_\n', "' OR '1' = '1", "i" * 900
    async with working(client) as start:
        runs = [await finished(client, start, id=id) for id in ids]
    assert len(files_holding(BIG, home.parent)) == len(stored(home)) >= len(ids)
    await asyncio.gather(*(delete(client, run.id, run.result_run_id) for run in runs))

    async def emptied():
        await prune(client, older_than=NOW)
        return not any((home / "payloads").iterdir())

    await until(emptied)


@pytest.mark.parametrize("key", ["../temporal.toml", "/dev/zero", "0" * 32 + "/owner.json", ""])
async def test_a_forged_claim_reads_nothing(key):
    [driver] = with_storage().external_storage.drivers
    with pytest.raises(Unavailable, match="not the key of a payload"):
        await driver.retrieve(None, [StorageDriverClaim({"key": key})])


async def test_a_damaged_or_unshared_payload_says_so(home, tmp_path, monkeypatch):
    claims = await with_storage().encode([BIG])
    [path] = stored(home)
    path.write_bytes(path.read_bytes().replace(b"xx", b"xy", 1))
    with pytest.raises(Unavailable, match="changed or damaged"):
        await with_storage().decode(claims)
    monkeypatch.setenv("SUREFOOT_STORE", str(tmp_path / "another-host"))
    with pytest.raises(Unavailable, match=r"not in .*another-host.*same shared folder"):
        await with_storage().decode(claims)


async def test_writers_of_one_payload_never_show_a_reader_half_of_it():
    converter = with_storage()

    async def round_trip():
        return await converter.decode(await converter.encode([BIG * 10]))

    assert await asyncio.gather(*(round_trip() for _ in range(16))) == [[BIG * 10]] * 16


async def test_a_users_own_storage_takes_new_payloads_and_old_ones_still_open(home):
    class Shelf(StorageDriver):
        held = []

        def name(self):
            return "shelf"

        async def store(self, context, payloads):
            self.held += payloads
            return [StorageDriverClaim({"at": str(self.held.index(p))}) for p in payloads]

        async def retrieve(self, context, claims):
            return [self.held[int(claim.claim_data["at"])] for claim in claims]

    old = await with_storage().encode([BIG])
    storage = ExternalStorage([Shelf()], payload_size_threshold=10)
    theirs = dataclasses.replace(DataConverter.default, external_storage=storage)
    converter = with_storage(with_storage(theirs))
    new = await converter.encode(["y" * 300_000])
    assert await converter.decode([*old, *new]) == [BIG, "y" * 300_000]
    assert (len(Shelf.held), len(stored(home))) == (1, 1)


async def test_prune_removes_only_what_no_run_can_read(client, home):
    async with working(client) as start:
        forgotten, ended = await finished(client, start), await finished(client, start)
        chain = await start(BIG, "continue")
        first = client.get_workflow_handle(chain.id, run_id=chain.result_run_id)
        assert [event async for event in first.fetch_history_events(wait_new_event=True)]
        reset = await finished(client, start)
        latest = await client.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace="default",
                workflow_execution=WorkflowExecution(workflow_id=reset.id),
                workflow_task_finish_event_id=4,
                request_id=uuid.uuid4().hex,
            )
        )
        await client.get_workflow_handle(reset.id).result()
        action = ScheduleActionStartWorkflow(Echo.run, BIG, id="nightly", task_queue="none")
        schedule = await client.create_schedule(uuid.uuid4().hex, Schedule(action, ScheduleSpec()))

        async def schedule_listed():
            return schedule.id in [listed.id async for listed in await client.list_schedules()]

        await until(schedule_listed)
        await asyncio.gather(
            delete(client, forgotten.id, forgotten.result_run_id),
            delete(client, chain.id, chain.result_run_id),
            delete(client, reset.id, latest.run_id),
        )
        (bystander := home / "payloads" / "notes" / "mine.txt").parent.mkdir()
        bystander.touch()

        assert (await prune(client)).removed_runs == 0
        report = await pruned(client)

        assert (report.removed_runs, report.kept_runs) == (1, 4)
        assert report.removed_bytes > len(BIG)
        assert bystander.exists()
        assert await ended.result() == await reset.result() == BIG
        sequel = client.get_workflow_handle(chain.id)
        await sequel.signal(Echo.say, "?")
        assert await sequel.result() == BIG + "!?"
        await schedule.delete()


async def test_prune_keeps_the_ending_that_a_schedule_hands_to_its_next_run(client, home):
    async with working(client) as start:
        await finished(client, start, "small", id="monthly-2027-02-01T06:00:00Z")
        ids = ("monthly-2027-01-01T06:00:00Z", "yearly-2027-01-01T06:00:00Z", "unrelated")
        runs = [await finished(client, start, id=id) for id in ids]
    action = ScheduleActionStartWorkflow(Echo.run, "", id="yearly", task_queue="none")
    schedule = await client.create_schedule("yearly", Schedule(action, ScheduleSpec()))

    async def schedule_listed():
        return schedule.id in [listed.id async for listed in await client.list_schedules()]

    await until(schedule_listed)
    for run in runs:
        await delete(client, run.id, run.result_run_id)
    report = await pruned(client)
    assert (report.removed_runs, report.kept_runs) == (1, 2)
    await schedule.delete()


async def test_prune_against_another_temporal_removes_nothing(client, home, monkeypatch):
    async with working(client) as start:
        run = await finished(client, start)
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    embedded = await open_connection()
    report = await prune(embedded.temporal, older_than=NOW)
    await embedded.close()
    assert (report.removed_runs, report.foreign_runs) == (0, 1)
    assert await run.result() == BIG


async def test_payloads_of_a_users_own_client_are_pruned_only_when_vouched_for(client, cluster):
    theirs = await Client.connect(cluster, data_converter=with_storage())
    async with working(theirs) as start:
        run = await finished(theirs, start)
    await delete(client, run.id, run.result_run_id)
    assert (await prune(client, older_than=NOW)).foreign_runs == 1
    assert (await pruned(client, only_temporal=True)).removed_runs == 1


@pytest.fixture
def use_bucket(monkeypatch):
    def use(port):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("SUREFOOT_STORE", "s3://payloads/team")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")

    return use


@pytest.fixture
def bucket(use_bucket):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    _, port = server.get_host_and_port()
    use_bucket(port)
    url = f"http://127.0.0.1:{port}/payloads"
    urllib.request.urlopen(urllib.request.Request(url, method="PUT")).close()
    yield
    server.stop()


async def test_a_bucket_stores_and_is_pruned(bucket, client, home):
    async with working(client) as start:
        forgotten, kept = await finished(client, start), await finished(client, start)
    [result] = (await forgotten.fetch_history()).events[-1:]
    await delete(client, forgotten.id, forgotten.result_run_id)
    report = await pruned(client)
    assert (report.removed_runs, report.kept_runs) == (1, 1)
    assert await kept.result() == BIG
    claims = result.workflow_execution_completed_event_attributes.result
    with pytest.raises(Unavailable, match="not in s3://payloads/team"):
        await client.data_converter.decode_wrapper(claims)
    assert not home.exists()


async def test_an_unreachable_bucket_is_one_clear_error(use_bucket):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        use_bucket(closed.getsockname()[1])
        with pytest.raises(Unavailable, match=r"Cannot write to .* s3://.*SUREFOOT_STORE"):
            await with_storage().encode([BIG])
