"""Hooks on the loop, and custom messages."""

from surefoot import Agent, Hooks, Message, NextTurn, tool
from surefoot.strategies import ReAct, ReWOO
from surefoot.testing import call, serve
from tests.support import request
from tests.workflows.strategies.playing import finish, plan, play, step


@tool(effect="read")
async def look(n: int) -> str:
    return f"secret {n}"


@tool(effect="irreversible")
async def pay(cents: int) -> str:
    return "paid"


async def test_hooks_run_in_the_stated_order():
    def marks(name):
        return lambda ctx, *seen: ctx.status(name)

    def transform(ctx, messages):
        ctx.status(f"transform: {messages[-1].content}")
        return messages

    names = ["before_tool", "after_tool", "prepare_next_turn", "should_stop_after_turn"]
    hooks = Hooks(transform_context=transform, **{name: marks(name) for name in names})
    agent = Agent("agent", tools=[pay], hooks=hooks)
    async with serve(agent, model=[call("pay", cents=1), "done"]) as client:
        run = await client.start(agent, "Pay.")
        await request(run)
        await run.send("Hurry.")
        await finish(client, run)
        events = [event async for event in run.events()]
    shown = ("status", "model_started", "approval_requested", "tool_started")
    assert [getattr(event, "text", event.type) for event in events if event.type in shown] == [
        *("transform: Pay.", "model_started"),
        *("before_tool", "approval_requested", "tool_started", "after_tool"),
        *("prepare_next_turn", "should_stop_after_turn"),
        *("transform: Hurry.", "model_started"),
    ]


async def test_before_tool_sees_validated_arguments_and_blocks_before_anyone_is_asked():
    async def policy(ctx, made):
        return made.args == {"cents": 5} and f"no, says {await ctx.call(look, n=1)}"

    played = await play(
        ReAct(), [call("pay", cents="5"), "ok"], tools=[pay], hooks=Hooks(before_tool=policy)
    )
    assert "no, says secret 1" in played.prompts[1]
    assert played.requests == [] and played.result.writes == ()


async def test_tool_hooks_hold_for_a_plans_steps_too():
    hooks = Hooks(
        before_tool=lambda ctx, made: "frozen" if made.name == "pay" else None,
        after_tool=lambda ctx, made, result: result.replace("secret", "***"),
    )
    script = [plan(step("a", "look", n=1), step("b", "pay", cents=1)), plan(), "ok"]
    played = await play(ReWOO(), script, tools=[look, pay], hooks=hooks)
    assert "a: *** 1" in played.prompts[1] and "blocked: frozen" in played.prompts[1]


async def test_prepare_next_turn_changes_the_turns_that_follow_and_a_hook_can_stop_them():
    hooks = Hooks(
        prepare_next_turn=lambda ctx, messages: NextTurn(
            model="b", tools=[pay], instructions="Go."
        ),
        should_stop_after_turn=lambda ctx, messages: messages[-1].content == "paid",
    )
    script = [call("look", n=1), call("pay", cents=1)]
    played = await play(ReAct(), script, model="a", tools=[look], hooks=hooks)
    setups = [(s.model.name, s.instructions, s.tools[0].name) for s in played.trajectory.setups]
    assert setups == [("a", "", "look"), ("b", "Go.", "pay")]
    assert (played.result.status, played.result.stop_reason) == ("stopped", "hook")


async def test_the_model_sees_a_custom_message_only_as_it_is_rendered():
    class Scored:
        async def solve(self, ctx, task):
            ctx.transcript += [
                Message.custom("hidden", 1),
                Message.custom("score", 0.5),
                Message.custom("lesson", content="Be brief."),
            ]
            return await ReAct().solve(ctx, task)

    def render(ctx, messages):
        return [Message.user(f"Score: {m.data}") if m.kind == "score" else m for m in messages]

    agent = Agent("agent", strategy=Scored(), hooks=Hooks(transform_context=render))
    async with serve(agent, model=lambda seen: " | ".join(m.content for m in seen)) as client:
        run = await client.start(agent, "Go.")
        assert (await run.result()).output == "Score: 0.5 | Be brief. | Go."
        assert [m.kind for m in await run.messages()] == ["hidden", "score", "lesson", None, None]
