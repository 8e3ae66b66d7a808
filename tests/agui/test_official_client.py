"""`@ag-ui/client` from npm, against workers that are really killed."""

import asyncio
import json
import shutil
from pathlib import Path
from subprocess import PIPE

import pytest

from surefoot.testing import Streamed, call
from tests.agui.chat import site
from tests.apps import concierge
from tests.apps.concierge import STORY, TYPING, calls
from tests.support import APPS, fleet, history, until

pytestmark = pytest.mark.slow

CLIENT = Path(__file__).parent / "client"


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
@pytest.mark.skipif(
    not (CLIENT / "node_modules").is_dir(), reason="run `npm ci --prefix tests/agui/client` first"
)
async def test_an_approval_a_worker_restart_and_reconnects(tmp_path, ledger):
    stumbles = [Streamed(f"Wrong {STORY}", pause=TYPING, break_after=20), Streamed(STORY, TYPING)]

    def model(messages):
        return stumbles.pop(0) if messages[-1].content == "stumble" else concierge.model(messages)

    async def has_decision(run):
        events = (await history(workers.client, run)).events
        return any(e.HasField("workflow_execution_signaled_event_attributes") for e in events)

    task = calls(call("pay", invoice="A", cents=100), saying="I will pay it.")
    async with (
        fleet(APPS / "concierge.py", tmp_path, model=model) as workers,
        site(workers.client) as url,
    ):
        await workers.start()
        node = await asyncio.create_subprocess_exec(
            "node", CLIENT / "conversation.js", f"{url}agent/", task, stdin=PIPE, stdout=PIPE
        )
        try:
            assert await node.stdout.readline() == b"kill\n"
            await workers.kill()
            node.stdin.write(b"\n")
            assert await node.stdout.readline() == b"start\n"
            (run,) = await until(workers.client.runs)
            await until(lambda: has_decision(run))
            assert not ledger.entries
            await workers.start()
            node.stdin.write(b"\n")
            messages = await node.stdout.read()
            assert await node.wait() == 0
        finally:
            if node.returncode is None:
                node.kill()
                await node.wait()
    said = [task, "I will pay it.", None, "Paid 100.", f"Paid 100. {STORY}", "stumble", STORY]
    assert [message.get("content") for message in json.loads(messages)] == said
    assert ledger.entries == [("A", 100)] and len(workers.endpoint.requests) == 4
