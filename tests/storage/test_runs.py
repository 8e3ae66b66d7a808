"""Whole runs and commands, with the store and encryption under them."""

import asyncio
import base64
import json
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from google.protobuf import json_format
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

import surefoot
from surefoot import Agent, Context, Limits, ToolContext, flow, tool
from surefoot.storage.converter import with_storage
from surefoot.testing import ScriptedEndpoint, call
from tests.storage.test_encryption import converter_with
from tests.support.bare import files_holding

SUREFOOT = Path(sys.executable).with_name("surefoot")
EMBEDDED_UI = "http://127.0.0.1:8233"
PLACES = "task", "caller", "instructions", "argument", "result", "exception", "reason", "status"
MARK = {place: f"marker-{place}-7f3a" for place in (*PLACES, "large", "progress", "steer")}


class Invert(PayloadCodec):
    """Hides text and, unlike compression, keeps large payloads large."""

    TABLE = bytes(range(255, -1, -1))

    async def encode(self, payloads):
        hidden = [payload.SerializeToString().translate(self.TABLE) for payload in payloads]
        return [Payload(metadata={"encoding": b"binary/inverted"}, data=data) for data in hidden]

    async def decode(self, payloads):
        return [Payload.FromString(payload.data.translate(self.TABLE)) for payload in payloads]


@tool(effect="read")
async def look(ctx: ToolContext, what: str) -> str:
    """Look something up."""
    ctx.progress(MARK["progress"])
    await asyncio.sleep(0.3)
    return MARK["large"] * 20_000


@tool(effect="read", local=True)
def glance(what: str) -> str:
    """Look quickly."""
    return MARK["result"]


@tool(effect="write")
def crash(what: str) -> str:
    """Fail midway."""
    raise RuntimeError(MARK["exception"])


@tool(effect="irreversible")
def pay(what: str) -> str:
    """Pay."""
    return "paid"


@flow
async def announce(ctx: Context, what: str) -> str:
    """Say what is going on."""
    ctx.status(MARK["status"])
    return what


clerk = Agent(
    "clerk",
    model="scripted",
    instructions=MARK["instructions"],
    tools=[look, glance, crash, pay, announce],
    limits=Limits(max_turns=2),
)


@pytest.mark.parametrize("hidden_by", ["encryption", "a user's codec", None])
async def test_nothing_that_a_run_says_reaches_the_disk(hidden_by, home, new_key, monkeypatch):
    if hidden_by == "encryption":
        monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", new_key())
    converter = converter_with(Invert()) if hidden_by == "a user's codec" else None
    calls = [
        call(each.name, what=MARK["argument"]) for each in (look, glance, crash, announce, pay)
    ]
    with ScriptedEndpoint([calls, call("glance", what="again")]) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        async with surefoot.serve(clerk, data_converter=converter) as client:
            run = await client.start(clerk, MARK["task"], caller={"user": MARK["caller"]})
            async for event in run.events():
                if event.type == "approval_requested":
                    await run.send(MARK["steer"])
                    await run.reject(event.request.id, by="ana", reason=MARK["reason"])
            result, trajectory = await run.result(), await run.trajectory()

    assert (result.status, result.stop_reason) == ("stopped", "max_turns")
    assert MARK["argument"] in result.report
    assert MARK["large"] * 20_000 in trajectory.model_dump_json()
    assert list((home / "payloads").glob("*/*-*"))
    found = {place for place, marker in MARK.items() if files_holding(marker, home)}
    # A heartbeat is written to the database only now and then.
    assert found == set() if hidden_by else found >= {*PLACES, "large", "steer"}


@tool(effect="read")
def shout(text: str) -> str:
    """Make it loud."""
    return text.upper()


@flow
async def chorus(ctx: Context, size: int) -> list[bool]:
    texts = [letter * size for letter in "abcdef"]
    loud = await asyncio.gather(*(ctx.call(shout, text=text) for text in texts))
    return [said == text.upper() for said, text in zip(loud, texts, strict=True)]


async def test_six_large_calls_at_once_complete_with_a_small_history():
    async with surefoot.testing.serve(chorus) as client:
        run = await client.start(chorus, 800_000)
        assert (await run.result()).output == [True] * 6
        history = await client.temporal.get_workflow_handle(run.id).fetch_history()
    assert sum(event.ByteSize() for event in history.events) < 50_000


async def test_prune_says_what_it_did(cluster):
    temporal = (await surefoot.connect()).temporal
    run = await temporal.start_workflow(
        "any", "x" * 200_000, id="kept-by-prune", task_queue="nobody"
    )
    said = subprocess.run([SUREFOOT, "prune", "--older-than", "0"], capture_output=True, text=True)
    assert said.stdout == "Removed the payloads of 0 runs (0.0 MB). Kept those of 1 run.\n"
    await run.terminate()


async def test_codec_serves_at_the_address_that_it_prints(new_key, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", new_key())
    body = json_format.MessageToJson(await with_storage().encode_wrapper(["secret"])).encode()
    with subprocess.Popen([SUREFOOT, "codec", "--port", "0"], stdout=subprocess.PIPE) as codec:
        try:
            url = codec.stdout.readline().decode().split()[-1]
            request = urllib.request.Request(f"{url}/decode", body, {"Origin": EMBEDDED_UI})
            with urllib.request.urlopen(request) as response:
                [payload] = json.load(response)["payloads"]
        finally:
            codec.terminate()
    assert (base64.b64decode(payload["data"]), codec.returncode) == (b'"secret"', 0)
