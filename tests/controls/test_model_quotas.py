"""`Model(quota=)` counts dollars over all runs."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest

from surefoot import Agent, Context, Model, Price, Quota, UsageError, flow
from surefoot.testing import Clock, serve

DAY = timedelta(days=1)


def spending(limit, **options):
    """A call reserves $1, and costs a tenth of a cent for each token of its reply."""
    quota = Quota("spend", limit=limit, per=DAY, **options)
    return Model("m", price=Price(input=0, output=1000), max_output_tokens=1000, quota=quota)


def wordy(request):
    return "word " * 300


async def result(client, target, task="Go", **options):
    return await (await client.start(target, task, **options)).result()


async def test_racing_runs_stop_before_the_quota_is_overdrawn_and_go_on_the_next_day():
    agent, clock = Agent("writer", model=spending(2)), Clock()
    async with serve(agent, model=wordy, clock=clock) as client:
        results = await asyncio.gather(*(result(client, agent) for _ in range(7)))
        done = [each for each in results if each.status == "completed"]
        cost = done[0].usage.cost_usd
        # Only two fit at once, and the others waited to see what those would cost.
        assert len(done) == int(1 / cost) + 1 > 2
        assert (await client.quota("spend")).used == len(done) * Decimal(str(cost))
        stopped = next(each for each in results if each.status != "completed")
        assert (stopped.status, stopped.stop_reason, stopped.usage.tokens) == (
            "stopped",
            "quota",
            0,
        )
        assert "needs $1.0000 of the quota spend" in stopped.report

        await clock.advance(DAY + timedelta(minutes=5))
        assert (await (await client.get(stopped.run_id).retry()).result()).status == "completed"


async def test_each_caller_has_a_key_that_sub_agents_and_follow_ups_share():
    model = spending(1, key=lambda ctx: ctx.caller["tenant"])
    helper = Agent("helper", model=model)

    @flow(tools=[helper])
    async def job(ctx: Context, task: str) -> str:
        return await (ctx.run(helper, task) if task == "Go" else ctx.ask(task, model=model))

    async with serve(job, model=wordy) as client:
        first = await result(client, job, caller={"tenant": "a"})
        assert first.status == "completed"
        assert (await result(client, job, "More", follows=first.run_id)).stop_reason == "quota"
        assert (await result(client, job, "More", caller={"tenant": "b"})).status == "completed"
        nobody = await result(client, job, "More")
        assert (nobody.status, nobody.usage.turns) == ("failed", 0)
        assert "`key` of quota spend raised" in nobody.report


async def test_with_wait_a_run_waits_for_room():
    agent, clock = Agent("writer", model=spending(1, wait=True)), Clock()
    async with serve(agent, model=wordy, clock=clock) as client:
        await result(client, agent)
        began, run = clock.now(), await client.start(agent, "Go")
        await clock.advance_to_end(run)
        assert ((await run.result()).usage.turns, (clock.now() - began).days) == (1, 1)


async def test_a_quota_that_cannot_count_dollars_is_refused():
    with pytest.raises(UsageError, match="drop its amount="):
        spending(1, amount=lambda: 1)
    with pytest.raises(UsageError, match="give quota= to the first model"):
        Model("first", fallback=[spending(1)])
    agent = Agent("writer", model=Model("m", quota=Quota("spend", limit=1, per=DAY)))
    async with serve(agent, model=wordy) as client:
        assert "the price of m is not known" in (await result(client, agent)).report
