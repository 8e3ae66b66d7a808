import asyncio
import dataclasses
import uuid
import zlib
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowFailureError
from temporalio.converter import DataConverter, PayloadCodec, WithSerializationContext

from surefoot.connection.connect import open_connection
from surefoot.errors import UsageError
from surefoot.storage.converter import with_storage
from surefoot.storage.encryption import Encryption
from tests.support.bare import Echo, files_holding, working

MARKER = "marker-7f3a91"


class Compress(PayloadCodec):
    async def encode(self, payloads):
        packed = [zlib.compress(payload.SerializeToString()) for payload in payloads]
        return [Payload(metadata={"encoding": b"binary/zlib"}, data=data) for data in packed]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(payload.data)) for payload in payloads]


def converter_with(codec):
    return dataclasses.replace(DataConverter.default, payload_codec=codec)


@pytest.mark.parametrize("encrypted", [True, False])
async def test_no_kind_of_payload_reaches_the_disk_in_the_clear(
    encrypted, home, new_key, monkeypatch
):
    if encrypted:
        monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", new_key())
    connection = await open_connection()
    async with working(connection.temporal) as start:
        for text in MARKER, MARKER * 20_000:
            run = await start(text, "everywhere", memo={"start": text}, static_summary=MARKER)
            with pytest.raises(WorkflowFailureError) as failure:
                await run.result()
            assert MARKER in failure.value.cause.cause.message
            assert MARKER in failure.value.cause.cause.cause.message
            assert await (await run.describe()).memo() == {"start": text, "note": text}
    await connection.close()
    assert list((home / "payloads").glob("*/*-*"))
    for folder in "temporal", "payloads":
        assert bool(files_holding(MARKER, home / folder)) is not encrypted


async def test_a_plain_signal_is_read_by_an_encrypted_run(cluster, new_key, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", new_key())
    async with working((await open_connection()).temporal) as start:
        run = await start("secret", "wait")
        await (await Client.connect(cluster)).get_workflow_handle(run.id).signal(Echo.say, " plain")
        assert await run.result() == "secret plain"


async def test_keys_rotate_and_a_missing_one_is_named(new_key, monkeypatch):
    def holding(*keys, name="SUREFOOT_ENCRYPTION_KEY"):
        with monkeypatch.context() as patch:
            patch.setenv(name, ", ".join(keys))
            return with_storage()

    old, new = new_key(), new_key()
    before = await holding(old).encode(["before"])
    after = await holding(new, old, name="SUREFOOT_ENCRYPTION_KEYS").encode(["after"])
    assert await holding(old, new).decode([*before, *after]) == ["before", "after"]
    assert await holding(new).decode(after) == ["after"]
    old_id = before[0].metadata["encryption-key-id"].decode()
    for lacking in holding(new), holding():
        with pytest.raises(UsageError, match=f"{old_id}.*SUREFOOT_ENCRYPTION_KEY"):
            await lacking.decode(before)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.binary(max_size=200), st.integers(min_value=0), st.booleans())
def test_what_is_encrypted_comes_back_whole_or_not_at_all(data, position, cut):
    codec, plain = Encryption([bytes(32)]), Payload(metadata={"encoding": b"x"}, data=data)
    first, second = asyncio.run(codec.encode([plain, plain]))
    assert first != second
    assert asyncio.run(codec.decode([first])) == [plain]
    at = position % len(first.data)
    rest = b"" if cut else bytes([first.data[at] ^ 1]) + first.data[at + 1 :]
    first.data = first.data[:at] + rest
    with pytest.raises(UsageError, match="changed or damaged"):
        asyncio.run(codec.decode([first]))


async def test_a_users_codec_runs_first_and_once(new_key, monkeypatch, home):
    monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", new_key())
    converter = with_storage(with_storage(converter_with(Compress())))
    payloads = await converter.encode(["x" * 1_000_000])
    assert payloads[0].ByteSize() < 2000
    assert not home.exists()
    assert await with_storage(converter_with(Compress())).decode(payloads) == ["x" * 1_000_000]


async def test_a_users_codec_is_still_told_which_workflow_it_serves(cluster):
    seen = set()

    class PerWorkflow(Compress, WithSerializationContext):
        def with_context(self, context):
            seen.add(context.workflow_id)
            return self

    connection = await open_connection(data_converter=converter_with(PerWorkflow()))
    async with working(connection.temporal) as start:
        run = await start("hello")
        assert await run.result() == "hello"
    assert seen == {run.id}


@pytest.mark.parametrize("setting", ["SUREFOOT_ENCRYPTION_KEY", "SUREFOOT_STORE"])
async def test_a_run_waits_unharmed_for_a_worker_that_can_read_it(
    setting, cluster, new_key, tmp_path, monkeypatch
):
    unprepared = (await open_connection()).temporal
    monkeypatch.setenv(setting, new_key() if "KEY" in setting else str(tmp_path / "shared"))
    prepared = (await open_connection()).temporal
    text, queue = "x" * 200_000, uuid.uuid4().hex
    run = await prepared.start_workflow(
        Echo.run, text, id=queue, task_queue=queue, task_timeout=timedelta(seconds=2)
    )
    async with working(unprepared, queue):
        async for event in run.fetch_history_events(wait_new_event=True):
            if event.HasField("workflow_task_failed_event_attributes"):
                break
    assert setting in event.workflow_task_failed_event_attributes.failure.message
    async with working(prepared, queue):
        assert await run.result() == text
