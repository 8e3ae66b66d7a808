import json
import signal
import uuid
from http.client import HTTPConnection
from pathlib import Path

import pytest
from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
from temporalio.service import RPCError

from surefoot.testing import call
from tests.cli.conftest import APP, surefoot
from tests.cli.process import spawned
from tests.support import until

DEPLOY = """
import time
from surefoot import Agent, flow, tool

@tool(effect="read")
def look() -> int: return 1

@tool(effect="irreversible")
def pay() -> int: return 2

clerk = Agent("clerk", instructions={instructions!r}, tools={tools})

@flow
async def settle(ctx):
    {first}
    await ctx.call(pay)
"""


def deploy(name, instructions="Be kind.", tools="[pay]", first="await ctx.call(look)"):
    Path(name).write_text(DEPLOY.format(instructions=instructions, tools=tools, first=first))
    return name


def get(port, path):
    connection = HTTPConnection("127.0.0.1", int(port), timeout=30)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status


def test_check_tells_a_changed_flow_from_a_changed_agent(stage):
    stage.serve(deploy("v1.py"))
    stage.replies += [call("pay")]
    agent, flow = stage.start("clerk", "Pay"), stage.start("settle")
    stage.requests(agent), stage.requests(flow)
    stage.stop_serving()

    async def both_listed():
        return len(await stage.client.runs(state="waiting")) == 2

    stage.do(until(both_listed))
    harmless = deploy("v2.py", "Be brief.", "[look, pay]", "await ctx.call(look); time.time()")
    printed = surefoot("check", harmless).stdout
    assert "Replayed 2 open runs. None would stall." in printed
    assert "Flow settle uses time.time" in printed

    changed = deploy("v3.py", first="await ctx.call(look); await ctx.call(look)")
    (stall,) = json.loads(surefoot("check", changed, "--json", status=1).stdout)["stalls"]
    assert stall["run_id"] == flow.id
    assert stall["why"].startswith("The code now makes other calls")
    gone = surefoot("check", APP, status=1).stdout
    assert "2 of 2 open runs would stall" in gone
    assert f"{agent.id} would stall: This worker has no agent clerk.\n" in gone

    async def is_stalled():
        return (await flow.trajectory()).stalled

    stage.serve(changed)
    stage.do(flow.send("Wake up"))
    stage.do(until(is_stalled))
    shown = surefoot("show", flow.id).stdout
    assert shown.startswith(f"{flow.id}  stalled\n")
    assert stall["why"] in shown
    assert "rolled back" in shown


def test_a_versioned_worker_is_probed_and_drained(stage, ledger, tmp_path):
    name = f"desk-{uuid.uuid4().hex}"

    async def made_current():
        request = SetWorkerDeploymentCurrentVersionRequest(
            namespace="default", deployment_name=name, build_id="b1"
        )
        try:
            service = stage.client.temporal.workflow_service
            return await service.set_worker_deployment_current_version(request)
        except RPCError:
            return False

    health = ["--health-host", "127.0.0.1", "--health-port", 0]
    with spawned("worker", APP, *health, "--deployment", name, "--build-id", "b1") as worker:
        port = worker.expect(r"127.0.0.1:(\d+)/healthz")[1]
        worker.expect("Serving helper, payout")
        assert [get(port, path) for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]
        stage.do(until(made_current))
        run = stage.start("writing", str(tmp_path / "gate"))
        stage.do(ledger.has("begun"))
        stage.do(until(stage.client.runs))
        assert json.loads(surefoot("check", deploy("other.py"), "--json").stdout)["pinned"] == 1

        worker.child.send_signal(signal.SIGTERM)
        worker.expect("Draining")
        assert [get(port, path) for path in ("/healthz", "/readyz")] == [200, 503]
        (tmp_path / "gate").touch()
        assert worker.finish() == 0
    assert f"[{run.id}] step-1: an attempt at slow_write took" in worker.text
    assert ledger.entries == ["begun", "written"]
    assert [write.state for write in stage.do(run.trajectory()).writes] == ["stands"]


def test_dev_serves_the_app_and_the_console(stage):
    pytest.importorskip("starlette")
    with spawned("dev", APP, "--port", 0) as dev:
        port = dev.expect(r"Console\s+http://127.0.0.1:(\d+)/#token=")[1]
        assert get(port, "/") == 200
        assert stage.output(stage.start("payout", [])) == []
        run = stage.start("doubtful")
        logged = dev.expect(rf"\[{run.id}\] Tool charge raised.*\n.*Traceback.*\n(.*)\n")
        assert APP in logged[1]
        dev.child.send_signal(signal.SIGINT)
        dev.expect("Stopped")
        assert dev.child.wait(30) == 0
