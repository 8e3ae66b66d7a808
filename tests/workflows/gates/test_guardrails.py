"""Guardrails: what they see, what they stop, and what gets out before they have passed."""

from datetime import timedelta

import pytest
from pydantic import BaseModel

from surefoot import (
    Agent,
    Context,
    File,
    Guardrails,
    Hooks,
    Limits,
    Setup,
    ToolError,
    UsageError,
    flow,
    tool,
)
from surefoot.testing import Streamed, call, serve
from tests.support import approve_all, deploys, history, request, result_of

made = []


@pytest.fixture(autouse=True)
def nothing_made():
    made.clear()


@tool(effect="write", undo=lambda cents: made.append(-cents))
async def book(cents: int) -> str:
    made.append(cents)
    return "booked"


@tool(effect="irreversible")
async def pay(cents: int) -> str:
    made.append(cents)
    return "paid"


@tool(effect="read")
async def ceiling() -> int:
    return 100


async def small(ctx, asked):
    most = await ctx.call(ceiling)
    return f"over {most}" if asked.args.get("cents", 0) > most else None


def clean(ctx, text):
    return "it is rude" if "rude" in text else None


def booking(messages):
    if messages[-1].role == "tool":
        return " / ".join(message.content for message in messages if message.role == "tool")
    return [call("book", cents=1), call("book", cents="500")]


async def test_a_tool_guardrail_sees_sub_agents_hooks_and_child_runs_however_deep():
    async def hook(ctx, asked):
        with pytest.raises(ToolError, match="over 100"):
            await ctx.call(book, 700)

    clerk = Agent("clerk", tools=[book], hooks=Hooks(before_tool=hook))

    @flow
    async def branch(ctx: Context) -> str:
        return (await ctx.map(clerk, ["Book."]))[0].output

    @flow(guardrails=Guardrails(tool=small))
    async def office(ctx: Context) -> list[str]:
        with pytest.raises(ToolError, match="A guardrail blocked the call: over 100"):
            await ctx.call(pay, 101)
        child = await ctx.start(branch, id="guarded-branch")
        return [await ctx.run(clerk, "Book."), (await child.result()).output]

    async with serve(office, model=booking) as client:
        result = await result_of(client, office)
        assert result.output == ["booked / Error: A guardrail blocked the call: over 100"] * 2
        assert made == [1, 1]
        (child,) = await client.runs(parent="guarded-branch")
        fork = await client.get(child.id).fork(at=1)
        assert "over 100" in (await approve_all(fork)).output
    assert 500 not in made


async def test_a_guardrails_own_calls_pass_the_guardrails_around_it():
    async def greedy(ctx, task):
        await ctx.call(book, 900)

    inner = Agent("inner", guardrails=Guardrails(input=greedy))

    @flow(guardrails=Guardrails(tool=small))
    async def outer(ctx: Context) -> str:
        return await ctx.run(inner, "Go.")

    async with serve(outer) as client:
        result = await result_of(client, outer)
    assert (result.stop_reason, made) == ("guardrail", [])
    assert "It raised ToolError: A guardrail blocked the call: over 100" in result.report


async def test_an_edit_is_checked_on_the_next_worker_and_a_fork_is_blocked_alike():
    agent = Agent("a", tools=[pay], guardrails=Guardrails(tool=small))

    def model(messages):
        return messages[-1].content if messages[-1].role == "tool" else call("pay", cents=5)

    async with deploys(model) as deploy:
        async with deploy(agent, max_cached_workflows=10) as client:
            run = await client.start(agent, "Pay.")
            asked = await request(run)
        async with deploy(agent, max_cached_workflows=10):
            await run.approve(asked.id, by="ana", args={"cents": 5000})
            assert "over 100" in (await run.result()).output
            trajectory = await run.trajectory()
            fork = await run.fork(at=trajectory.model_calls[-1].number)
            assert "over 100" in (await fork.result()).output
    assert made == [] and trajectory.tool_calls[0].error_kind == "guardrail"


async def test_a_blocked_task_or_message_reaches_no_model_even_in_a_later_run():
    heard = []

    def model(messages):
        heard.append(str(messages))
        return call("pay", cents=1) if messages[-1].content == "Pay." else "Hello."

    def prepare(caller):
        return None if heard or made else made.append(0) or Setup(tools=["none"])

    agent = Agent("a", tools=[pay], guardrails=Guardrails(input=clean), prepare=prepare)
    async with serve(agent, model=model) as client:
        refused = await result_of(client, agent, "rude at once")
        note = File.from_bytes(b"rude too", "note.txt")
        blocked = await result_of(client, agent, ["Be rude.", note], follows=refused.run_id)
        assert (refused.stop_reason, blocked.stop_reason, heard) == ("refused", "guardrail", [])
        assert "A guardrail of a blocked the task: it is rude" in blocked.report
        run = await client.start(agent, "Pay.", follows=blocked.run_id)
        await request(run)
        await run.send("Now be rude.")
        assert "blocked a message" in (await approve_all(run)).report
        assert (await result_of(client, agent, "Hi.", follows=run.id)).output == "Hello."
        assert not any(message.files for message in await run.messages())
    assert len(heard) == 2 and "rude" not in "".join(heard)


async def test_no_text_is_shown_before_the_output_has_passed_and_a_block_undoes():
    helper = Agent("helper")
    agent = Agent("a", tools=[book, helper], guardrails=Guardrails(output=clean), undo_on_stop=True)
    slowly = Streamed("a very rude reply " * 5, pause=timedelta(milliseconds=40))
    script = [call("book", cents=3), call("helper", task="Help."), "Helped.", slowly, "Sorry."]
    async with serve(agent, model=script) as client:
        run = await client.start(agent, "Go.")
        events = [event async for event in run.events()]
        result = await run.result()
        assert (result.stop_reason, made) == ("guardrail", [3, -3])
        assert "very rude" not in str([events, result, await run.messages()])
        assert not any(getattr(event, "text", "") for event in events)
        assert "very rude" in (await run.trajectory()).model_calls[-1].reply.content
        assert (await result_of(client, agent, "Again.", follows=run.id)).output == "Sorry."


async def test_a_judge_spends_the_budget_and_no_turn_and_a_retry_asks_again():
    class Answer(BaseModel):
        text: str

    async def judge(ctx, answer):
        return None if await ctx.ask(f"Fine? {answer.text}", output=bool) else "the judge says no"

    agent = Agent(
        "a", output=Answer, limits=Limits(max_turns=1), guardrails=Guardrails(output=[judge])
    )
    script = [{"text": "one"}, {"value": False}, {"value": True}]
    async with serve(agent, model=script) as client:
        run = await client.start(agent, "Go.")
        result = await run.result()
        assert (result.stop_reason, result.usage.turns) == ("guardrail", 2)
        assert [step.path for step in (await run.trajectory()).steps] == [(), ("guardrail",)]
        assert (await (await run.retry()).result()).output == Answer(text="one")


async def test_a_run_that_continues_as_new_checks_its_task_once_and_stays_guarded(monkeypatch):
    monkeypatch.setattr("surefoot.workflows.runtime.checkpoints._LONG_EVENTS", 25)

    async def affordable(ctx, count):
        return "too many" if count > await ctx.call(ceiling) else None

    guardrails = Guardrails(
        input=affordable, tool=lambda ctx, asked: asked.args["cents"] == 4 and "not four"
    )

    @flow(guardrails=guardrails)
    async def batches(ctx: Context, count: int) -> None:
        for n in range(ctx.restore(int) or 0, count):
            await ctx.call(book, n)
            await ctx.checkpoint(n + 1)

    async with serve(batches) as client:
        assert (await result_of(client, batches, 101)).stop_reason == "guardrail"
        run = await client.start(batches, 6)
        assert "not four" in (await run.result()).report
        started = (await history(client, run)).events[0]
        assert started.workflow_execution_started_event_attributes.continued_execution_run_id
        tools = [step.tool for step in (await run.trajectory()).tool_calls]
    assert made == [0, 1, 2, 3] and tools.count("ceiling") == 1


async def test_a_cancel_while_a_guardrail_waits_for_a_person_lets_nothing_through():
    async def reviewed(ctx, reply):
        return None if await ctx.request("Send this?", reply) else "a person said no"

    agent = Agent("a", guardrails=Guardrails(output=reviewed))
    async with serve(agent, model=["A draft."]) as client:
        run = await client.start(agent, "Go.")
        await request(run)
        assert "A draft." not in str(await run.messages())
        await run.cancel()
        assert (await run.result()).status == "cancelled"
        assert "A draft." not in str(await run.messages())


def test_guardrails_cannot_be_misdeclared_or_skipped():
    @flow(guardrails=Guardrails(input=clean))
    async def guarded(ctx: Context, text: str) -> None: ...

    with pytest.raises(UsageError, match=r"ctx\.run"):
        guarded(None, "text")
    with pytest.raises(UsageError, match="takes a function"):
        Guardrails(input="no swearing")
    with pytest.raises(UsageError, match="must be a Guardrails"):
        Agent("a", guardrails=[clean])
