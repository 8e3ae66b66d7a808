"""Offline replay: it passes on the same code, and names where other code first differs."""

from contextlib import suppress
from datetime import timedelta

import pytest

from surefoot import Agent, Approval, Context, Limits, ToolError, UsageError, demo, flow, tool
from surefoot.testing import call, load_trajectory, playback, replay, serve
from tests.apps import store
from tests.support import approve_all, request


async def recorded(target, task=None, model=(), **options):
    async with serve(target, model=model) as client:
        run = await client.start(target, task, **options)
        await approve_all(run)
        return await run.trajectory()


async def test_the_demos_plan_replays_from_a_file_with_no_effect(tmp_path):
    before = await recorded(demo.refund_desk, demo.task_for("1001"), demo.stand_in)
    (tmp_path / "run.json").write_text(before.model_dump_json(), "utf-8-sig")
    after = await replay(demo.refund_desk, tmp_path / "run.json")
    assert (after.output, len(after.steps)) == (before.output, len(before.steps))
    assert len(demo.shop.refunds_of("1001")) == 1


async def test_errors_doubt_edits_refusals_messages_and_a_gate_all_replay(tmp_path):
    ran = []

    @tool(effect="write", reconcile=lambda: 1 / 0)
    def lose() -> None:
        ran.append("lose")
        raise ConnectionError

    @tool(effect="write", approval=Approval(timeout=timedelta(milliseconds=1)))
    def late() -> None: ...

    agent = Agent("rough", tools=[*store.TOOLS, lose, late])
    replies = [
        [call("get_order", order_id="404"), call("get_order"), call("nope"), call("lose")],
        [call("late")],
        call("refund", order_id="1", cents="5"),
        call("refund", order_id="2", cents=5),
        call("get_order", order_id="3"),
    ]
    async with serve(agent, model=replies) as client:
        run = await client.start(agent, "Go", limits=Limits(max_turns=5))
        async for event in run.events(live=False):
            if event.type == "approval_requested" and event.request.args.get("order_id") == "1":
                await run.send("Be careful.")
                await run.approve(event.request.id, by="ana", args={"cents": 4})
            elif event.type == "approval_requested" and event.request.tool == "refund":
                await run.reject(event.request.id, by="bo", reason="enough")
        before = await run.trajectory()
    after = await replay(agent, before)
    assert (after.stop_reason, ran) == ("max_turns", ["lose"])
    assert [s.status for s in after.tool_calls] == [s.status for s in before.tool_calls]

    _, invalid, _, lost, *_ = before.tool_calls
    assert (invalid.error_kind, lost.doubt_reason) == ("invalid_arguments", "ConnectionError")
    assert before.why and f"Why: {before.why}\n" in before.report

    # As 0.2.0 exported it.
    added = {"why": True, "steps": {"__all__": {"error_kind", "doubt_reason"}}}
    (old := tmp_path / "old.json").write_text(before.model_dump_json(exclude=added), "utf-8")
    assert load_trajectory(old).why == before.why
    assert (await replay(agent, old)).stop_reason == "max_turns"


async def test_a_tools_own_error_is_not_taken_for_a_refusal_of_its_arguments():
    @tool(effect="read")
    def picky() -> None:
        raise ToolError("Invalid arguments, says the server.")

    def trying(times):
        @flow(name="trying")
        async def made(ctx: Context) -> None:
            for _ in range(times):
                with suppress(ToolError):
                    await ctx.call(picky)

        return made

    with pytest.raises(AssertionError, match=r"step 2: picky\(\) is no longer made"):
        await replay(trying(1), await recorded(trying(2)))


async def test_a_change_to_an_agent_is_named():
    replies = [call("refund", order_id="1", cents=5), "Done."]
    before = await recorded(
        Agent("a", instructions="Be kind.", tools=[store.refund]), "Go", replies
    )

    @tool(effect="write", name="refund", description=store.refund.description)
    def unguarded(order_id: str, cents: int) -> store.Receipt: ...

    for changed, said in [
        ({"instructions": "Be curt."}, r"(?s)step 1: .*instructions changed.*kind.*curt"),
        ({"tools": [store.refund, store.email]}, "step 1: .*the list of tools changed"),
        ({"tools": [unguarded]}, r"step 2: refund\(.*\) now runs unasked"),
        ({"limits": Limits(max_turns=1)}, r"step 3: a model call is no longer made.*max_turns"),
    ]:
        agent = Agent("a", **{"instructions": "Be kind.", "tools": [store.refund]} | changed)
        with pytest.raises(AssertionError, match=said):
            await replay(agent, before)


def errand(*, factor=1, prompt="Thank", swapped=False, end=".", extra=False, hours=0):
    @flow(name="errand")
    async def made(ctx: Context) -> str:
        order = await ctx.call(store.get_order, order_id="17")
        await ctx.sleep(timedelta(hours=hours))
        writes = [
            lambda: ctx.call(store.refund, order_id="17", cents=order.total_cents * factor),
            lambda: ctx.call(store.email, to="a", body="b"),
        ]
        for write in reversed(writes) if swapped else writes:
            await write()
        if extra:
            await ctx.call(store.search, query="x")
        return await ctx.ask(f"{prompt} them. Reference {ctx.uuid()}") + end

    return made


async def test_a_change_to_a_flow_is_named(made, monkeypatch):
    before = await recorded(errand(), model=["Thanks"])
    made.clear()
    ids = ["[0-9a-f-]{36}"]
    assert (await replay(errand(hours=5), before, ignore=ids)).output == "Thanks."
    monkeypatch.setattr(playback, "PATIENCE", 0.3)
    for changed, said in [
        ({"factor": 2}, r"(?s)step 2: .*argument cents changed.*1700.*3400"),
        ({"prompt": "Scold"}, r"(?s)step 4: .*message 1 of the prompt changed.*Thank.*Scold"),
        ({"swapped": True}, r"step 2: email\(.*\) now comes without refund"),
        ({"extra": True}, "step 4: the run makes a call of search where the recording has a model"),
        ({"end": "!"}, "at its end: the output changed"),
    ]:
        with pytest.raises(AssertionError, match=said):
            await replay(errand(**changed), before, ignore=ids)
    assert made == []


async def test_an_open_run_is_refused():
    async with serve(store.desk, model=[call("refund", order_id="1", cents=5)]) as client:
        run = await client.start(store.desk, "Go")
        await request(run)
        with pytest.raises(UsageError, match="did not come to an end"):
            await replay(store.desk, await run.trajectory())
