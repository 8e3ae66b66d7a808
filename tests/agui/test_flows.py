"""The endpoint where it meets continue-as-new, child runs and a time with no worker."""

import asyncio

from surefoot import Context, flow
from surefoot.testing import Streamed, call, serve
from surefoot.workflows.runtime import checkpoints
from tests.agui.chat import Chat, http_client, site, waiting_for
from tests.apps.concierge import STORY, TYPING, calls, concierge, model, pay
from tests.support import deploys, history, until


async def test_a_flow_continues_as_new_and_its_drafts_are_not_kept(ledger, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 0)

    @flow
    async def desk(ctx: Context, message: str) -> dict:
        if not ctx.restore(bool):
            await ctx.ask("Think it over.")
            await ctx.call(pay, invoice=message, cents=1)
            await ctx.checkpoint(True)
        return {"happy": await ctx.request("Happy?", output=bool)}

    async with (
        serve(desk, model=[Streamed(STORY, pause=TYPING)]) as client,
        site(client, desk) as url,
        http_client(url) as http,
    ):
        chat = Chat(http)
        events = await chat.say("A")
        (asked,) = (await chat.resume(events.interrupts[0], {"approved": True})).interrupts
        assert asked["reason"] == "confirmation"
        done = await chat.resume(asked, False)
        assert done.result == {"happy": False}
        assert [m.get("content") for m in done.messages] == [
            "A",
            None,
            "Paid 1.",
            '{"happy":false}',
        ]
        assert (await chat.post(done.messages[0])).messages == done.messages
        started = (await history(client, client.get(done.state["runId"]))).events[0]
        assert started.workflow_execution_started_event_attributes.continued_execution_run_id
    assert ledger.entries == [("A", 1)]


async def test_a_child_runs_approval_is_left_to_the_console(ledger):
    @flow
    async def pay_one(ctx: Context, invoice: str) -> str:
        return await ctx.call(pay, invoice=invoice, cents=1)

    @flow
    async def desk(ctx: Context, message: str) -> str:
        child = await ctx.start(pay_one, message)
        return (await child.result()).output

    async with serve(desk, pay_one) as client, site(client, desk) as url, http_client(url) as http:
        chat = Chat(http)
        events = await chat.say("A", until=waiting_for("child"))
        (pending,) = await until(client.pending)
        assert pending.run_id != events.state["runId"]
        assert "no interrupt" in (await chat.resume({"id": f"{pending.id}.0"}, ...)).error
        await client.get(pending.run_id).approve(pending.id, by="staff")
        assert (await chat.post()).result == "Paid 1."


async def test_a_decision_that_waited_for_a_worker_and_is_then_refused_says_why(ledger):
    async with deploys(model) as deploy:
        async with deploy(concierge) as client, site(client) as url, http_client(url) as http:
            chat = Chat(http)
            (asked,) = (await chat.say(calls(call("pay", invoice="A", cents=1)))).interrupts
        async with site(client) as url, http_client(url) as chat.http:
            queued, edit = asyncio.Event(), {"invoice": "A", "cents": "lots"}
            payload = {"approved": True, "editedArgs": edit}
            resuming = asyncio.create_task(
                chat.resume(asked, payload, until=lambda _: queued.set())
            )
            await queued.wait()
            async with deploy(concierge):
                assert "cents" in (await resuming).error
                assert (await chat.resume(asked, {"approved": True})).result == "Paid 1."
    assert ledger.entries == [("A", 1)]
