"""A worker that serves only the tools of one task queue."""

import os
import signal
import sys
import uuid

import pytest

from surefoot import Agent, Context, UsageError, flow, serve, serve_tools
from surefoot.mcp import MCPServer
from tests.cli.conftest import surefoot
from tests.cli.process import spawned
from tests.cli.test_worker import get
from tests.support import APPS


def test_a_tool_worker_needs_nothing_but_its_tools_and_is_probed_and_drained(
    stage, ledger, tmp_path
):
    queue = os.environ["PAYMENTS_QUEUE"] = f"payments-{uuid.uuid4().hex}"
    (app := tmp_path / "treasury.py").write_text((APPS / "treasury.py").read_text())
    refusal = surefoot("worker", app, "--tool-queue", "paymnts", status=2).output
    assert f"The tools' queues are: '{queue}', 'wiki'." in " ".join(refusal.split())

    (tmp_path / "runs.py").write_text("from treasury import payout")
    stage.serve(tmp_path / "runs.py")
    assert ledger.entries == []
    health = ["--health-host", "127.0.0.1", "--health-port", 0]
    with spawned("worker", app, "--tool-queue", queue, *health) as worker:
        port, pid = worker.expect(r"127.0.0.1:(\d+)/healthz")[1], worker.child.pid
        worker.expect(f"Serving hold, charge, transfer on the task queue '{queue}'")
        assert [get(port, path) for path in ("/healthz", "/readyz")] == [200, 200]
        run = stage.start("payout", str(tmp_path / "gate"))
        stage.do(ledger.has("begun"))
        worker.child.send_signal(signal.SIGTERM)
        worker.expect("Draining")
        assert [get(port, path) for path in ("/healthz", "/readyz")] == [200, 503]
        (tmp_path / "gate").touch()
        assert worker.child.wait(30) == 0
    imported_openai, reconciled = stage.output(run)
    assert (imported_openai, reconciled) == (False, f"found by {pid}")
    assert ledger.entries == [("opened", pid), "held", "released", "begun", "transferred", "closed"]


async def test_serve_tools_serves_an_mcp_servers_tools(cluster, ledger):
    queue = f"shop-{uuid.uuid4().hex}"

    def checkout():
        """Each worker gets its own, as in a process of its own."""
        shop = MCPServer(
            "shop",
            command=[sys.executable, "-S", APPS / "shop_server.py"],
            env={"LEDGER": str(ledger.path)},
            tools={"add": {"effect": "write", "task_queue": queue}},
        )

        @flow
        async def buy(ctx: Context) -> str:
            return await ctx.call(shop["add"], item="tea")

        return buy

    async with serve(buy := checkout(), task_queue=f"runs-{queue}") as client:
        run = await client.start(buy)
        async with serve_tools(checkout(), task_queue=queue):
            assert (await run.result()).output == "tea"
    assert ledger.entries.count(("added", "tea")) == 1

    with pytest.raises(UsageError, match="No tool sets task_queue="):
        await serve_tools(Agent("plain"), task_queue=queue).__aenter__()
