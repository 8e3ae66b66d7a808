"""Forks: they reuse what their source got, and repeat no effect."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel, Field

from surefoot import Agent, Context, Hooks, Limits, Request, ToolError, UsageError, flow, tool
from surefoot.strategies import PlanExecute
from surefoot.testing import call, replay, serve
from surefoot.workflows.runtime import checkpoints
from tests.support import approve_all, failed_tasks, history, request, until
from tests.workflows.strategies import every

made = []


@pytest.fixture(autouse=True)
def no_effects_yet():
    made.clear()


@tool(effect="read")
def look(key: int) -> str:
    made.append(f"look {key}")
    return f"value {key}" + " and so on" * 30


@tool(effect="write", undo=lambda text: made.append(f"unsend {text}"))
def send(text: str) -> str:
    made.append(f"send {text}")
    if text == "lost":
        raise ConnectionError
    return "sent"


@tool(effect="idempotent")
def mark(text: str) -> str:
    made.append(f"mark {text}")
    return "marked"


@tool(effect="irreversible")
def pay(cents: int, currency: str = "USD") -> str:
    made.append(f"pay {cents}")
    return "paid"


clerk = Agent("clerk", instructions="Work.", tools=[look, send, mark, pay])


def in_turn(*replies):
    """A model whose reply depends only on how far the conversation has got."""
    return lambda messages: replies[sum(m.role == "assistant" for m in messages)]


async def ended(starting):
    run = await starting
    await run.result()
    return run


async def reused(run):
    return [step.reused for step in (await run.trajectory()).steps]


async def test_a_stopped_run_goes_on_from_its_end():
    asked = []
    script = in_turn([call("look", key="1"), call("send", text="a")], call("pay", cents="5"), "ok")

    def model(messages, body):
        asked.append((body["model"], messages[0].content, len(messages)))
        return script(messages)

    async with serve(clerk, model=model) as client:
        source = await client.start(clerk, "Go", limits=Limits(max_turns=2), caller={"a": 1})
        await source.approve((await request(source)).id, by="ana", args={"cents": 4})
        assert (await source.result()).stop_reason == "max_turns"
        fork = await source.fork(model="other", instructions="Finish.")
        result, trajectory = await fork.result(), await fork.trajectory()
        assert (await fork.messages())[:-1] == await source.messages()
        assert not await failed_tasks(client, fork)
    assert sorted(made) == ["look 1", "pay 4", "send a"]
    assert (fork.id, result.output, result.usage.turns) == (f"{source.id}-fork-1", "ok", 1)
    assert asked[2:] == [("other", "Finish.", 7)]
    assert (trajectory.forked_from, trajectory.forked_at, trajectory.caller) == (
        source.id,
        6,
        {"a": 1},
    )
    assert [step.reused for step in trajectory.steps] == [1, 2, 3, 4, 5, None]
    assert trajectory.tool_calls[-1].approved_by == ("ana",)
    assert [(w.tool, w.state, w.reused) for w in result.writes] == [
        ("send", "stands", True),
        ("pay", "stands", True),
    ]


@pytest.mark.parametrize("name", ["send", "mark"])
@pytest.mark.parametrize("again", ["a", "a in other words"])
async def test_a_write_that_the_source_made_later_is_not_made_again_unasked(name, again):
    replies = [call(name, text="a"), "done", call(name, text=again), "left it"]
    async with serve(clerk, model=replies) as client:
        source = await ended(client.start(clerk, "Go"))
        fork = await source.fork(at=1)
        asked = await request(fork)
        await fork.reject(asked.id, by="ana")
        assert (await fork.result()).output == "left it"
    assert f"(step 2 of run {source.id}) went through" in asked.details
    assert made == [f"{name} a"]


async def test_forks_know_of_each_other():
    model = in_turn(call("look", key=1), call("send", text="a"), call("send", text="b"), "done")
    async with serve(clerk, model=model) as client:
        source = await ended(client.start(clerk, "Go", limits=Limits(max_turns=1)))
        first = await ended(source.fork())
        second = await source.fork()
        assert f"step 4 of run {first.id}" in (await request(second)).details
        for run in (source, first):
            with pytest.raises(UsageError, match="-fork-2 is still open"):
                await run.fork()
        await second.cancel()
        assert f'send(text="a"): in run {first.id}' in (await second.result()).report
        third = await first.fork(limits=Limits(max_turns=9))
        assert (third.id, (await third.result()).output) == (f"{source.id}-fork-3", "done")
        assert await reused(third) == [1, 2, 3, 4, None, None, None]
    assert made == ["look 1", "send a", "send b"]


async def test_an_unknown_outcome_stays_unknown():
    model = in_turn(call("send", text="lost"), call("look", key=1), call("send", text="lost"), "no")
    async with serve(clerk, model=model) as client:
        source = await ended(client.start(clerk, "Go", limits=Limits(max_turns=2)))
        fork = await source.fork()
        assert (await request(fork)).details.count("has an unknown outcome") == 1
        assert (await fork.trajectory()).steps[1].status == "unknown"
    assert made == ["send lost", "look 1"]


async def test_a_plan_is_reused_and_its_pending_approval_is_asked_again():
    planner = Agent("planner", tools=[look, send, pay], strategy=PlanExecute())
    steps = [
        {"id": "a", "tool": "look", "args": {"key": 1}},
        {"id": "b", "task": "Judge {{a}}"},
        {"id": "c", "tool": "send", "args": {"text": "{{b}}"}},
        {"id": "d", "tool": "pay", "args": {"cents": 5}, "after": ["c"]},
    ]
    async with serve(planner, model=[{"steps": steps}, "fine", "All done."]) as client:
        source = await client.start(planner, "Go")
        await request(source)
        with pytest.raises(UsageError, match="still open"):
            await source.fork()
        await source.cancel()
        await source.result()
        assert (await approve_all(await source.fork())).output == "All done."
    assert made == ["look 1", "send fine", "pay 5"]


async def test_a_flow_is_not_asked_or_put_to_sleep_again_and_retries_what_it_failed_on():
    broken = [True]

    @tool(effect="read")
    def shaky(fails: bool = False) -> str:
        if fails or broken:
            raise ToolError("down")
        return "up"

    @flow
    async def errand(ctx: Context) -> list[str]:
        name = await ctx.request("Whom?", output=str)
        await ctx.sleep(timedelta(milliseconds=123))
        words = await asyncio.gather(*(ctx.ask("Say it", instructions=i) for i in "xy"))
        await asyncio.gather(*(ctx.call(send, text=f"{word} {name}") for word in words))
        try:
            return [await ctx.call(shaky, fails=True)]
        except ToolError as error:
            return [*words, str(error), await ctx.call(shaky)]

    async with serve(errand, model=lambda messages: messages[0].content) as client:
        source = await client.start(errand)
        await source.answer((await request(source)).id, "bo", by="ana")
        assert (await source.result()).status == "failed"
        with pytest.raises(UsageError, match="is a flow"):
            await source.fork(instructions="x")
        with pytest.raises(UsageError, match="Choose from 1 to 8"):
            await source.fork(at=9)
        first = await ended(source.fork())
        broken.clear()
        second = await first.fork()
        assert (await second.result()).output == ["x", "y", "down", "up"]
        assert [bool(step) for step in await reused(second)] == [True] * 5 + [False]
        events = (await history(client, second)).events
    assert not any(event.HasField("timer_started_event_attributes") for event in events)
    assert sorted(made) == ["send x bo", "send y bo"]


async def test_a_write_whose_arguments_differ_on_each_run_is_held():
    @flow
    async def unique(ctx: Context) -> str:
        return await ctx.call(send, text=str(ctx.uuid()))

    async with serve(unique) as client:
        fork = await (await ended(client.start(unique))).fork()
        assert made[0].removeprefix("send ") in (await request(fork)).details
    assert len(made) == 1


async def test_a_default_that_differs_each_time_and_a_hook_do_not_hide_a_reused_write():
    class Memo(BaseModel):
        id: int = Field(default_factory=iter(range(99)).__next__)

    @tool(effect="write")
    def file(memo: Memo) -> str:
        made.append("file")
        return "filed"

    async def audit(ctx, call):
        await ctx.call(mark, text=call.name)

    filer = Agent("filer", tools=[file], hooks=Hooks(before_tool=audit), limits=Limits(max_turns=1))
    async with serve(filer, model=in_turn(call("file", memo={}), "ok")) as client:
        fork = await (await ended(client.start(filer, "Go"))).fork()
        assert (await fork.result()).output == "ok"
    assert made == ["mark file", "file"]


async def test_a_sub_agent_a_large_result_and_a_notifier():
    @tool(effect="read")
    def dump() -> str:
        made.append("dump")
        return "x" * 3_000_000

    @tool(effect="idempotent")
    def notify(request: Request) -> None:
        made.append("notify")

    inner = Agent("inner", tools=[dump, pay])
    outer = Agent("outer", tools=[inner], on_request=notify)
    inside = in_turn(call("dump"), call("pay", cents=1), call("pay", cents=2), "paid")

    def model(messages):
        script = (
            inside if messages[0].content == "Pay" else in_turn(call("inner", task="Pay"), "ok")
        )
        return script(messages)

    async with serve(outer, model=model) as client:
        source = await client.start(outer, "Go", limits=Limits(max_turns=2))
        assert (await approve_all(source)).stop_reason == "max_turns"
        fork = await source.fork(limits=Limits(max_turns=9))
        asked = await request(fork)
        await until(lambda: made.count("notify") == 2)
        await fork.approve(asked.id, by="ana")
        assert (await fork.result()).output == "ok"
    assert [each for each in made if each != "notify"] == ["dump", "pay 1", "pay 2"]


async def test_a_fork_begins_before_what_was_undone():
    tidy = Agent("tidy", tools=[look, send], undo_on_stop=True)
    model = in_turn(call("look", key=1), call("send", text="a"), "done")
    async with serve(tidy, model=model) as client:
        source = await ended(client.start(tidy, "Go", limits=Limits(max_turns=2)))
        with pytest.raises(UsageError, match=r"was undone.*Fork at step 4 or before"):
            await source.fork(at=5)
        fork = await source.fork()
        assert "was undone" in (await request(fork)).details
        assert (await approve_all(fork)).output == "done"
    assert made == ["look 1", "send a", "unsend a", "send a"]


async def test_after_a_loop_the_model_is_asked_again():
    def model(messages):
        return "gave up" if messages[0].content == "Stop it." else call("look", key=1)

    async with serve(clerk, model=model) as client:
        source = await ended(client.start(clerk, "Go"))
        assert (await source.result()).stop_reason == "loop"
        assert (await (await source.fork(instructions="Stop it.")).result()).output == "gave up"
    assert made == ["look 1"] * 2


async def test_what_was_sent_to_the_source_and_its_conversation_are_kept():
    replies = ["Hello.", call("pay", cents=5), call("send", text="a"), "done"]
    async with serve(clerk, model=replies) as client:
        before = await ended(client.start(clerk, "Hi"))
        source = await client.start(clerk, "Go", follows=before.id, limits=Limits(max_turns=2))
        asked = await request(source)
        await source.send("Then write to me.")
        await source.reject(asked.id, by="ana", reason="too much")
        await source.result()
        fork = await ended(source.fork())
        assert await reused(fork) == [1, 2, 3, 4, None]
        assert (await fork.messages())[:-1] == await source.messages()
    assert made == ["send a"]


async def test_a_run_that_continued_as_new_forks_and_so_may_its_fork(monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 1)
    model = in_turn(*(call("send", text=str(n)) for n in range(5)), "done")
    async with serve(clerk, model=model) as client:
        source = await ended(client.start(clerk, "Go", limits=Limits(max_turns=3)))
        fork = await source.fork()
        await until(lambda: len(made) == 5)
        assert (await fork.result()).output == "done"
        assert await reused(fork) == [1, 2, 3, 4, 5, 6, *[None] * 5]
        first = (await history(client, fork)).events[0].workflow_execution_started_event_attributes
    assert first.continued_execution_run_id
    assert made == [f"send {n}" for n in range(5)]


@pytest.mark.parametrize(
    "name", [name for name in every.AGENTS if name not in ("ToT-bfs", "ToT-dfs")]
)
async def test_a_run_of_any_strategy_is_reused_whole_and_replays(name):
    agent = every.AGENTS[name]
    async with serve(agent, model=every.model, tools={"pay": lambda: made.append("pay")}) as client:
        source = await client.start(agent, "Pay.")
        output, paid = (await approve_all(source)).output, list(made)
        fork = await source.fork(model="other")
        assert (await fork.result()).output == output
        before, after = await source.trajectory(), await fork.trajectory()
    assert sorted(step.reused for step in after.steps) == [step.number for step in before.steps]
    assert (await replay(agent, before)).output == output
    assert made == paid
