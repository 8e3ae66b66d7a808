"""Agents: the loop, typed output, conversations, events and the trajectory."""

import asyncio
import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from surefoot import (
    Agent,
    Image,
    RunConflict,
    RunError,
    RunNotFound,
    Tool,
    ToolContext,
    ToolError,
    Trajectory,
    UsageError,
    tool,
)
from surefoot.strategies import Single
from surefoot.testing import call, serve
from tests.support import approve_all, failed_tasks, history, request, until


class Order(BaseModel):
    id: int
    cents: int = Field(gt=0)


@tool(effect="read")
async def get_order(order_id: int) -> Order:
    """Look up an order."""
    if order_id == 404:
        raise ToolError("There is no such order.")
    return Order(id=order_id, cents=500)


support = Agent("support", instructions="Help.", tools=[get_order])


def told(messages):
    return [message.content for message in messages if message.role == "tool"]


async def test_an_agent_calls_a_tool_and_answers():
    async with serve(support, model=[call("get_order", order_id="17"), "It cost $5."]) as client:
        run = await client.start(support, "What did 17 cost?")
        result = await run.result()
        events = [event async for event in run.events()]
        trajectory = await run.trajectory()
        messages = await run.messages()
    assert (result.status, result.output, result.usage.turns) == ("completed", "It cost $5.", 2)
    assert [event.type for event in events] == [
        "run_started",
        *("model_started", "model_finished", "tool_started", "tool_finished"),
        *("model_started", "model_finished", "run_finished"),
    ]
    assert [event.seq for event in events] == list(range(1, 9))
    assert [message.role for message in messages] == ["user", "assistant", "tool", "assistant"]
    (step,) = trajectory.tool_calls
    assert (step.args, step.result, step.attempts) == (
        {"order_id": 17},
        {"id": 17, "cents": 500},
        1,
    )
    assert trajectory.prompt(trajectory.model_calls[1]) == messages[:3]
    assert Trajectory.model_validate_json(trajectory.model_dump_json()) == trajectory


async def test_calls_of_one_turn_run_at_once_and_return_in_call_order():
    second_ran = asyncio.Event()

    @tool(effect="read")
    async def meet(first: bool) -> str:
        await second_ran.wait() if first else second_ran.set()
        return "first" if first else "second"

    agent = Agent("a", tools=[meet])
    script = [[call("meet", first=True), call("meet", first=False)], "ok"]
    async with serve(agent, model=script) as client:
        run = await client.start(agent, "go")
        await run.result()
        assert told(await run.messages()) == ["first", "second"]


async def test_mistakes_go_back_to_the_model():
    calls = [call("get_order", order_id="x"), call("nope"), call("get_order", order_id=404)]
    async with serve(support, model=[calls, "sorry"]) as client:
        run = await client.start(support, "go")
        assert (await run.result()).output == "sorry"
        invalid, unknown, refused = told(await run.messages())
    assert "order_id: Input should be a valid integer" in invalid
    assert "There is no tool nope" in unknown and "get_order" in unknown
    assert refused == "Error: There is no such order."


@pytest.mark.parametrize(
    ("output", "reply", "expected"),
    [
        (Order, '{"id": 1, "cents": 2}', Order(id=1, cents=2)),
        (Order, 'Sure:\n```json\n{"id": 1, "cents": 2}\n```', Order(id=1, cents=2)),
        (Order, 'Here: {"id": 1, "cents": 2,} Done.', Order(id=1, cents=2)),
        (list[int], '{"value": [1, 2]}', [1, 2]),
        (list[int], "[1, 2]", [1, 2]),
        (bool, "false", False),
        (Literal["yes", "no"], "no", "no"),
        ({"type": "object", "required": ["a"]}, '{"a": 1}', {"a": 1}),
    ],
)
async def test_typed_output(output, reply, expected):
    agent = Agent("typed", output=output, strategy=Single())
    async with serve(agent, model=[reply]) as client:
        assert (await (await client.start(agent, "go")).result()).output == expected


async def test_invalid_output_goes_back_a_bounded_number_of_times():
    agent, prompts = Agent("typed", output=Order), []

    def model(messages):
        prompts.append(messages[-1].content)
        mends = messages[0].content == "mend" and len(messages) > 1
        return {"id": 1, "cents": 5 if mends else -5}

    async with serve(agent, model=model) as client:
        assert (await (await client.start(agent, "mend")).result()).output.cents == 5
        assert "cents: Input should be greater than 0" in prompts[1]
        result = await (await client.start(agent, "never")).result()
    assert (result.status, result.stop_reason, result.usage.turns) == ("failed", "model_error", 3)
    with pytest.raises(RunError, match="no valid reply in 3 tries"):
        _ = result.output


async def test_a_tool_from_a_schema_gets_checked_keywords(ledger):
    schema = {"type": "object", "properties": {"from": {"type": "string"}}, "required": ["from"]}
    fly = Tool.from_schema("fly", "Fly.", schema, lambda **args: ledger.add(args), effect="read")
    agent = Agent("a", tools=[fly])
    async with serve(agent, model=[call("fly"), call("fly", **{"from": "OSL"}), "ok"]) as client:
        run = await client.start(agent, "go")
        await run.result()
        assert "'from' is a required property" in told(await run.messages())[0]
    assert ledger.entries == [{"from": "OSL"}]


async def test_the_caller_reaches_tools_and_filters_lists_but_never_the_model():
    @tool(effect="read")
    def whoami(ctx: ToolContext) -> bool:
        return ctx.caller == {"tenant": "acme-secret", "user": 1}

    agent, bodies = Agent("a", tools=[whoami]), []

    def model(messages, body):
        bodies.append(json.dumps(body))
        return messages[-1].content if messages[-1].role == "tool" else call("whoami")

    async with serve(agent, model=model) as client:
        run = await client.start(agent, "go", caller={"tenant": "acme-secret", "user": 1})
        other = await client.start(agent, "go", caller={"tenant": "other"})
        assert [(await each.result()).output for each in (run, other)] == ["true", "false"]
        listed = await until(lambda: client.runs(state="completed", caller={"user": 1}))
    assert [(each.id, each.usage.turns) for each in listed] == [(run.id, 2)]
    assert not any("acme-secret" in body or "ctx" in body for body in bodies)


async def test_an_id_starts_one_run_only():
    async with serve(support, model=["once"]) as client:
        id = f"{client.task_queue}/订单 17"
        first = await client.start(support, "go", id=id)
        await first.result()
        assert (await (await client.start("support", "go", id=id)).result()).output == "once"
        with pytest.raises(RunConflict, match="another task"):
            await client.start(support, "other", id=id)
        with pytest.raises(RunConflict, match="another caller"):
            await client.start(support, "go", id=id, caller={"user": 2})
        with pytest.raises(RunNotFound):
            await client.get("no-such-run").result()


async def test_a_conversation_is_a_series_of_runs():
    def model(messages):
        return " ".join(message.content for message in messages if message.role == "user")

    earlier = [
        {"role": "user", "content": [{"type": "text", "text": "zero"}]},
        {
            "role": "assistant",
            "tool_calls": [{"id": "", "function": {"name": "get_order", "arguments": ""}}],
        },
        {"role": "tool", "tool_call_id": "", "content": "found"},
    ]
    async with serve(support, model=model) as client:
        one = await client.start(support, "one", history=earlier, caller={"user": 1})
        await one.result()
        two = await client.start(support, "two", follows=one.id)
        assert (await two.result()).output == "zero one two"
        assert (await two.trajectory()).caller == {"user": 1}
        assert told(await two.messages()) == ["found"]
        stranger = await client.start(support, "three", follows=one.id, caller={"user": 2})
        assert "another caller" in (await stranger.result()).report
        with pytest.raises(UsageError, match=r"history\[0\]"):
            await client.start(support, "go", history=[{"content": "no role"}])


async def test_an_open_run_cannot_be_followed_but_can_be_steered():
    @tool(effect="irreversible")
    def pay() -> str:
        return "paid"

    agent = Agent("a", tools=[pay])

    def model(messages):
        return call("pay") if len(messages) == 1 else messages[-1].content

    async with serve(agent, model=model) as client:
        run = await client.start(agent, "go")
        await request(run)
        with pytest.raises(UsageError, match="send"):
            await client.start(agent, "more", follows=run.id)
        await run.send("再快一点")
        assert (await approve_all(run)).output == "再快一点"
        assert [m.role for m in await run.messages()][-3:] == ["tool", "user", "assistant"]
        with pytest.raises(UsageError, match="follows"):
            await run.send("too late")


async def test_events_resume_after_a_seq():
    async with serve(support, model=[call("get_order", order_id=1), "ok"]) as client:
        run = await client.start(support, "go")
        events = [event async for event in run.events(live=False)]
        assert [event async for event in client.get(run.id).events(after=3)] == events[3:]


async def test_images_in_a_task_reach_the_model():
    picture = Image.from_bytes(b"\x89PNG" * 500, "image/png")
    async with serve(support, model=lambda _, body: str(picture.url in json.dumps(body))) as client:
        run = await client.start(support, ["What is this?", picture])
        assert (await run.result()).output == "True"
        assert (await run.messages())[0].images == (picture,)


async def test_a_name_that_the_worker_lacks_fails_soon_and_lists_the_names():
    async with serve(support) as client:
        run = await client.start("suport", "go")
        result = await run.result()
        assert not await failed_tasks(client, run)
    assert result.status == "failed"
    assert "no agent or flow named 'suport'. It has: support" in result.report


async def test_temporal_shows_names_and_readable_text():
    async with serve(support, model=[call("get_order", order_id=1), "好的"]) as client:
        run = await client.start(support, "退款")
        await run.result()
        events = (await history(client, run)).events
    started = events[0].workflow_execution_started_event_attributes
    scheduled = [e for e in events if e.HasField("activity_task_scheduled_event_attributes")]
    assert started.workflow_type.name == "support"
    assert "退款" in started.input.payloads[0].data.decode()
    assert scheduled[1].activity_task_scheduled_event_attributes.activity_type.name == "get_order"
    assert b"get_order(order_id=1)" in scheduled[1].user_metadata.summary.data
