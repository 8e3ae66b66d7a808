import asyncio
import json
from pathlib import Path

import pytest

from tests.cli.conftest import surefoot
from tests.support import stalled

SOURCE = """
from surefoot import flow, tool
from tests.support import Ledger

@tool(effect="write")
def label(name: str) -> None: Ledger().add(name)

@tool(effect="irreversible")
def ship() -> None: Ledger().add("shipped")

@flow
async def job(ctx, question: bool):
    for name in {names}:
        await ctx.call(label, name=name)
    return await (ctx.request("Ship?", output=bool) if question else ctx.call(ship))
"""


def deploy(stage, names):
    stage.stop_serving()
    Path(f"{names}.py").write_text(SOURCE.format(names=list(names)))
    stage.serve(f"{names}.py")


def after_a_breaking_deploy(stage, *, question=False):
    """A run that waits for a person, and stalls as soon as anything wakes it."""
    deploy(stage, "ab")
    run = stage.start("job", {"question": question})
    stage.requests(run)
    deploy(stage, "ba")
    return run


def stall(stage, run):
    stage.do(run.send("Wake up"))
    stage.do(stalled(run))


def assert_names_the_ways_out(printed, run):
    assert "is stalled" in printed
    assert "rolled back or the code is mended" in printed
    assert f"`temporal workflow terminate -w {run.id}`, or in the Temporal UI" in printed
    assert f"nothing is undone), then retry it: `surefoot retry {run.id}`" in printed
    for misleading in ("Cancel it", "is being cancelled", "No worker"):
        assert misleading not in printed


def test_show_fork_and_cancel_name_a_way_out_that_works(stage, ledger):
    run = after_a_breaking_deploy(stage)
    assert "Cancel it, or wait." in surefoot("fork", run.id, status=2).stderr
    stall(stage, run)
    assert_names_the_ways_out(surefoot("show", run.id).stdout, run)
    assert_names_the_ways_out(surefoot("fork", run.id, status=2).stderr, run)
    assert_names_the_ways_out(surefoot("cancel", run.id).stdout, run)

    stage.do(stage.client.temporal.get_workflow_handle(run.id).terminate())
    fork = stage.client.get(surefoot("fork", run.id).stdout.strip())
    stage.requests(fork)
    surefoot("approve", fork.id)
    stage.output(fork)
    assert ledger.entries == ["a", "b", "shipped"]


def test_a_cancel_that_wakes_a_run_sees_it_stall(stage, monkeypatch):
    run = after_a_breaking_deploy(stage)

    async def until_stalled(result, timeout):
        """In place of the five seconds for which the command waits."""
        result.close(), timeout.close()
        await asyncio.wrap_future(stage.soon(stalled(run)))

    monkeypatch.setattr("surefoot.cli.interrupts.first_of", until_stalled)
    assert_names_the_ways_out(surefoot("cancel", run.id).stdout, run)


def test_a_stalled_fork_is_named_when_it_blocks_another(stage):
    deploy(stage, "ab")
    run = stage.start("job", {"question": True})
    stage.requests(run)
    surefoot("cancel", run.id)
    stage.do(run.result())
    fork = stage.do(run.fork(at=1))
    stage.requests(fork)
    deploy(stage, "ba")
    stall(stage, fork)
    assert_names_the_ways_out(surefoot("fork", run.id, status=2).stderr, fork)


@pytest.mark.parametrize("words", [["approve"], ["answer", "yes"]])
def test_a_decision_on_a_stalled_run_says_so(stage, monkeypatch, words):
    monkeypatch.setattr("surefoot.client.decisions._A_MOMENT", 0.05)
    command, *value = words
    run = after_a_breaking_deploy(stage, question=bool(value))
    stall(stage, run)
    assert_names_the_ways_out(surefoot(command, run.id, *value).stdout, run)
    as_json = surefoot(command, run.id, *value, "--json")
    assert json.loads(as_json.stdout)["receipt"] == "queued"
    assert_names_the_ways_out(as_json.stderr, run)
