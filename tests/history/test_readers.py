"""Clients read what they can: past a deep value, a newer worker's records and a busy server."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from typing import Any

import grpc
import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec

import surefoot
from surefoot import Client, Context, Model, Price, Unavailable, UsageError, flow, tool
from surefoot.connection import throttling
from surefoot.history.reader import HistoryReader
from surefoot.testing import load_trajectory, serve
from surefoot.workflows.runtime import checkpoints
from tests.support import approve_all, request, requests, until


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize("depth", [181, 230, 5000])
async def test_a_result_that_is_too_deep_is_refused(effect, depth):
    @tool(effect=effect)
    def dig() -> Any:
        return nested(depth)

    @flow
    async def job(ctx: Context) -> Any:
        return await ctx.call(dig)

    async with serve(job) as client:
        result = await (run := await client.start(job)).result()
        (step,) = (await run.trajectory()).tool_calls
    assert "nested more than 180 levels deep" in (step.error or step.result)
    assert [write.state for write in result.writes] == ["stands"] * (effect == "write")


async def test_a_value_at_the_limit_goes_everywhere_and_a_deeper_one_nowhere(monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 0)

    @tool(effect="irreversible", undo=lambda: None)
    def keep(value: Any) -> Any:
        return [value]

    @flow
    async def job(ctx: Context) -> Any:
        if not ctx.restore(bool):
            await ctx.call(keep, value=nested(179))
            await ctx.checkpoint(True)
        return nested(180)

    async with serve(job) as client:
        with pytest.raises(UsageError, match="nested more than 180"):
            await client.start(job, nested(181))
        asked = await request(run := await client.start(job))
        deep = {"id": asked.id, "by": "ana", "approved": True, "args": {"value": nested(230)}}
        await client.temporal.get_workflow_handle(run.id).signal("decide", deep)
        assert (await approve_all(run)).output == nested(180)
        assert (await (await run.fork()).result()).output == nested(180)
        assert "nested more than 180" in (await run.trajectory()).model_dump_json()


async def test_one_unreadable_run_hides_no_other(monkeypatch, caplog):
    @flow
    async def job(ctx: Context) -> None:
        await asyncio.gather(*(ctx.request(f"{n}?") for n in range(9)))

    async with serve(job) as client:
        good, bad = runs = [await client.start(job) for _ in range(2)]
        await asyncio.gather(*(requests(run, 9) for run in runs))
        read = HistoryReader.read

        async def failing(self, *args):
            return json.loads("{") if self.projection.run_id == bad.id else await read(self, *args)

        async def listed():
            return len(found := await client.pending()) == 9 and bad.id in caplog.text and found

        monkeypatch.setattr(HistoryReader, "read", failing)
        assert {each.run_id for each in await until(listed)} == {good.id}


def from_the_future(value):
    if isinstance(value, list):
        return [from_the_future(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: from_the_future(item) for key, item in value.items()}
    for key in "events", "notes", "decisions":
        # The `events` of a fork's recording are those that `notify` sent, and have no types.
        if isinstance(value.get(key), list) and "answers" not in value:
            value[key].insert(0, {"type": "teleported", "seq": 999})
    if isinstance(value.get("limits"), dict):
        value["limits"]["max_joules"] = 5
    is_record = value.keys() & {"type", "step", "surefoot", "cached_input", "manifest"}
    return value | {"novelty": 1} if is_record and "properties" not in value else value


class NewerWorker(PayloadCodec):
    async def encode(self, payloads):
        return list(payloads)

    async def decode(self, payloads):
        datas = (
            json.dumps(from_the_future(json.loads(p.data)), separators=(",", ":")) for p in payloads
        )
        return [
            Payload(metadata=p.metadata, data=d.encode())
            for p, d in zip(payloads, datas, strict=True)
        ]


async def test_readers_skip_what_only_a_newer_worker_knows(tmp_path):
    @flow
    async def job(ctx: Context) -> bool:
        ctx.status("Asking")
        await ctx.ask("go", model=Model("m", price=Price(input=1, output=1)))
        return await ctx.request("Go on?")

    async with serve(job, model=["ok"]) as client:
        await approve_all(run := await client.start(job))
        expected = await run.trajectory()
        config = client.temporal.config() | {
            "data_converter": DataConverter(payload_codec=NewerWorker())
        }
        older = Client(type(client.temporal)(**config), client.task_queue).get(run.id)
        assert (await older.result()).output is True
        found = await older.trajectory()
    (file := tmp_path / "run.json").write_text(
        json.dumps(from_the_future(expected.model_dump(mode="json")))
    )
    for each in found, load_trajectory(file):
        assert (each.steps, each.notes, each.limits) == (
            expected.steps,
            expected.notes,
            expected.limits,
        )
        assert [d.outcome for d in each.decisions] == ["answered"]


@asynccontextmanager
async def throttled(client, monkeypatch):
    """Sets the environment to a proxy, which refuses every call while `until` lies ahead."""

    class Proxy(grpc.GenericRpcHandler):
        until = 0

        def service(self, details):
            async def forward(request, context):
                if time.monotonic() < self.until:
                    await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rate limit exceeded")
                try:
                    return await channel.unary_unary(details.method)(request)
                except grpc.aio.AioRpcError as error:
                    await context.abort(error.code(), error.details())

            return grpc.unary_unary_rpc_method_handler(forward)

    server = grpc.aio.server(handlers=[proxy := Proxy()])
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    target = client.temporal.service_client.config.target_host
    async with grpc.aio.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
        await server.start()
        try:
            yield proxy
        finally:
            await server.stop(0)


async def test_clients_wait_out_throttling_within_a_bound(monkeypatch):
    @flow
    async def job(ctx: Context) -> bool:
        return await ctx.request("Go on?")

    async with serve(job) as direct, throttled(direct, monkeypatch) as proxy:
        asked = await request(waiting := await direct.start(job))
        client = await surefoot.connect(task_queue=direct.task_queue)
        proxy.until = time.monotonic() + 13  # Temporal's SDK waits for ten seconds by itself.
        run = client.get(waiting.id)
        result, *_ = await asyncio.gather(
            run.result(),
            run.approve(asked.id, by="ana"),
            client.start(job),
            client.runs(),
            client.has_worker(),
            surefoot.connect(),
        )
        assert result.output is True
        monkeypatch.setattr(throttling, "PATIENCE_SECONDS", 0.5)
        proxy.until = time.monotonic() + 600
        with pytest.raises(Unavailable, match="rate limit exceeded"):
            await client.has_worker()
