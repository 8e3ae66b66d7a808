import json
import os
import re
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from surefoot import ToolContext, ToolError, demo
from surefoot.demo.desk import find_refund
from surefoot.records.markdown import plain
from surefoot.testing import ScriptedEndpoint, serve
from tests.cli.conftest import surefoot
from tests.cli.process import spawned
from tests.support import history, request


@pytest.fixture(autouse=True)
def no_typing_pauses(monkeypatch):
    monkeypatch.setattr("surefoot.demo.scripted._TYPING", timedelta(0))


def refunds(tmp_path):
    with closing(sqlite3.connect(tmp_path / "home" / "shop.db")) as db:
        return db.execute("SELECT order_id, cents FROM refunds WHERE id > 1").fetchall()


def test_the_demo_needs_nothing(tmp_path):
    with spawned("demo", "--yes") as process:
        assert process.finish() == 0
    assert "a scripted stand-in plays its part" in process.text
    assert re.search(r"http://\S+/namespaces/default/workflows/refund_desk-", process.text)
    assert process.text.count("we have refunded $49.00") == 1
    assert refunds(tmp_path) == [(1006, 4900)]


def test_it_can_be_run_again_and_again(stage, id, tmp_path):
    del os.environ["SUREFOOT_MODEL"]
    for words in (["--id", id], ["--id", id], []):
        surefoot("demo", "--yes", *words)
    assert "refunded already" in surefoot("demo", "--order", 1006).stdout
    assert refunds(tmp_path) == [(1006, 4900), (1007, 4900)]
    assert not stage.endpoint.requests
    assert "no order 7" in surefoot("demo", "--order", 7, status=2).stderr

    shown = surefoot("show", id).stdout
    assert "│ │ │ ●  policy  done" in shown
    assert "●─┴─┴─╯  decide  done" in shown
    assert "Approved by ana" in shown
    steps = json.loads(surefoot("show", id, "--json").stdout)["steps"]
    assert [step.get("tool", "model") for step in steps][-3:] == ["model", "refund", "model"]


def test_it_uses_the_model_that_is_set(stage):
    with ScriptedEndpoint(demo.stand_in) as endpoint:
        os.environ.update(SUREFOOT_MODEL="my-model", OPENAI_BASE_URL=endpoint.url)
        printed = surefoot("demo", "--yes").stdout
    assert "stand-in" not in printed
    assert [body["model"] for body in endpoint.requests] == ["my-model"] * 3


@pytest.mark.parametrize(
    ("order", "approved", "paid", "said"),
    [
        ("1002", None, [], "returns end after 30"),
        ("1003", True, [(1003, 6450)], "parcel was lost"),
        ("1004", True, [(1004, 15300)], "$153.00"),
        ("1005", None, [], "refunded already"),
        ("1001", False, [], "we have not refunded"),
        ("9999", None, [], "could not find that order"),
    ],
)
async def test_the_outcome_follows_from_the_shop(order, approved, paid, said, tmp_path):
    async with serve(demo.refund_desk, model=demo.stand_in) as client:
        run = await client.start(demo.refund_desk, demo.task_for(order))
        async for event in run.events(live=False):
            if event.type == "approval_requested":
                assert approved is not None
                await (run.approve if approved else run.reject)(event.request.id, by="ana")
        assert said in (await run.result()).output
    assert refunds(tmp_path) == paid


async def test_temporal_shows_the_task_the_steps_and_the_request():
    async with serve(demo.refund_desk, model=demo.stand_in) as client:
        run = await client.start(demo.refund_desk, demo.task_for("1001"))
        asked, handle = await request(run), client.temporal.get_workflow_handle(run.id)
        metadata = await handle.query("__temporal_workflow_metadata")
        assert await (await handle.describe()).static_summary() == demo.task_for("1001")
        summaries = [e.user_metadata.summary.data for e in (await history(client, run)).events]
    assert f'{{"id": "{asked.id}", "approved": true' in metadata.current_details
    assert "`pay: refund` **waits for a person**" in metadata.current_details
    assert b'"get_policy()"' in summaries


@pytest.mark.parametrize("text", ["![](x)", "<b>", "see http://x", "_a_", "`a`", "# a", "a@b.c"])
def test_a_summary_that_could_be_markdown_is_shown_as_code(text):
    assert re.fullmatch("`[^`]+`", plain(text))


def test_a_refund_is_found_by_its_key_and_never_exceeds_the_order():
    ctx = ToolContext(idempotency_key="k")
    assert find_refund(ctx, "1001") is None
    assert demo.refund(ctx, "1001", 4000, "Broken") == find_refund(ctx, "1001")
    with pytest.raises(ToolError, match="left to refund"):
        demo.refund(ToolContext(idempotency_key="other"), "1001", 901, "Again")
