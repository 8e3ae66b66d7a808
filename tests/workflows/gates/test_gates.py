"""The four gates, through whole runs."""

import asyncio
import itertools
from contextlib import suppress
from datetime import timedelta

import pytest

from surefoot import Agent, Context, Hooks, Limits, Model, Price, flow, tool
from surefoot.testing import call, serve
from tests.support import failed_tasks, history


def looker(ledger, **options):
    @tool(effect="read", **options)
    def look(what: str, n: int = 0) -> str:
        ledger.add(what)
        return "nothing new"

    return look


async def ending(target, model=(), task="go", **options):
    async with serve(target, model=model) as client:
        run = await client.start(target, task, **options)
        result = await run.result()
        assert not await failed_tasks(client, run)
        closing = (await history(client, run)).events[-1]
    assert closing.HasField("workflow_execution_failed_event_attributes") == (
        result.status in ("stopped", "failed")
    )
    return result


async def test_turns_are_capped_and_start_overrides_only_what_it_sets(ledger):
    agent = Agent("a", tools=[looker(ledger)], limits=Limits(max_turns=3))
    count = itertools.count()
    result = await ending(
        agent, lambda _: call("look", what=f"n{next(count)}"), limits=Limits(max_tokens=900_000)
    )
    assert (result.status, result.stop_reason, result.usage.turns) == ("stopped", "max_turns", 3)
    for part in ("Why:", 'look(what="n2"): ok', "Stuck at:", "Effects that stand: none", "Next:"):
        assert part in result.report


async def test_the_same_call_is_not_run_a_third_turn_in_a_row(ledger):
    script = [call("look", what="a", n=1), call("look", n=1, what="a"), call("look", what="a", n=1)]
    result = await ending(Agent("a", tools=[looker(ledger)]), script)
    assert (result.stop_reason, ledger.entries) == ("loop", ["a", "a"])


async def test_a_cycle_with_the_same_results_is_a_loop(ledger):
    result = await ending(
        Agent("a", tools=[looker(ledger)]), [call("look", what=w) for w in "abc" * 3]
    )
    assert (result.stop_reason, ledger.entries) == ("loop", list("abcabca"))


async def test_reading_again_after_each_new_write_is_no_loop(ledger):
    @tool(effect="write")
    def edit(line: int) -> None: ...

    script = [c for n in range(4) for c in (call("look", what="tests"), call("edit", line=n))]
    result = await ending(Agent("a", tools=[looker(ledger), edit]), [*script, "done"])
    assert result.status == "completed"


async def test_polling_and_a_flows_own_calls_are_no_loops(ledger):
    agent = Agent("a", tools=[looker(ledger, polls=True)])
    assert (await ending(agent, [*[call("look", what="job")] * 10, "done"])).status == "completed"
    look = looker(ledger)

    @flow(limits=Limits(max_turns=1))
    async def repeat(ctx: Context, task: str) -> None:
        for _ in range(4):
            await ctx.call(look, what="same")
            await ctx.ask(task)

    assert (await ending(repeat, lambda _: "ok")).status == "completed"


@pytest.mark.parametrize("limits", [Limits(max_tokens=3_000), Limits(max_cost_usd=0.003)])
async def test_parallel_sub_agents_stay_under_one_budget(limits):
    model = Model("m", price=Price(input=1, output=1), max_output_tokens=500)
    writer = Agent("writer", model=model)

    @flow
    async def team(ctx: Context, task: str) -> None:
        await asyncio.gather(*(ctx.run(writer, f"{task} {n}") for n in range(10)))

    result = await ending(team, lambda _: "word " * 390, limits=limits)
    assert result.stop_reason == "budget"
    assert 2_000 < result.usage.tokens <= 3_000 and result.usage.cost_usd <= 0.003


async def test_calls_that_do_not_fit_together_wait_their_turn():
    @flow(limits=Limits(max_tokens=2_000))
    async def many(ctx: Context, task: str) -> list[str]:
        return await asyncio.gather(*(ctx.ask(task) for _ in range(10)))

    assert (await ending(many, lambda _: "ok")).output == ["ok"] * 10


async def test_a_sub_agents_own_budget_holds_too():
    thrifty = Agent("thrifty", limits=Limits(max_tokens=50))
    result = await ending(Agent("boss", tools=[thrifty]), [call("thrifty", task="x" * 900)])
    assert result.stop_reason == "budget" and "of 50 tokens" in result.report


async def test_a_dollar_cap_needs_a_price():
    capped = Limits(max_cost_usd=1)
    result = await ending(Agent("a", model="my-own-llm", limits=capped))
    assert (result.status, result.usage.turns) == ("failed", 0) and "price=" in result.report
    assert (await ending(Agent("a", model="gpt-4o", limits=capped), ["hi"])).usage.cost_usd > 0


async def test_a_stop_cannot_be_caught(ledger):
    look = looker(ledger)

    @flow(limits=Limits(deadline=timedelta(seconds=1)))
    async def stubborn(ctx: Context, task: str) -> str:
        try:
            await ctx.request("Anyone there?")
        except Exception:
            ledger.add("caught")
        except BaseException:
            with suppress(BaseException):
                await ctx.call(look, what="after the stop")
        return "fine"

    result = await ending(stubborn)
    assert (result.status, result.stop_reason, ledger.entries) == ("stopped", "deadline", [])


@flow
async def buggy(ctx: Context, task: str) -> float:
    return 1 / (len(task) - 2)


@flow
async def unstorable(ctx: Context, task: str):
    return object()


@flow
async def exits(ctx: Context, task: str) -> None:
    raise SystemExit(3)


@flow
async def exits_below(ctx: Context, task: str) -> None:
    await ctx.run(exits, task)


@flow
async def bottomless(ctx: Context, task: str) -> None:
    await ctx.run(bottomless, task)


@flow
async def does_io(ctx: Context, task: str) -> None:
    await asyncio.to_thread(print)


@pytest.mark.parametrize(
    ("target", "said"),
    [
        (buggy, "ZeroDivisionError"),
        (buggy, "test_gates.py:"),
        (unstorable, "no JSON form"),
        (exits, "SystemExit"),
        (exits_below, "SystemExit"),
        (bottomless, "nest more than 8 deep"),
        (does_io, "Move that into a tool"),
        (Agent("a", hooks=Hooks(transform_context=lambda ctx, messages: {}["key"])), "KeyError"),
    ],
)
async def test_a_bug_ends_the_run_with_a_report(target, said):
    result = await ending(target)
    assert result.status == "failed" and said in result.report
