from surefoot import Context, Limits, Model, Price, flow
from surefoot.testing import serve
from tests.support import failed_tasks
from tests.workflows.children.payables import in_inbox, replay_family

MODEL = Model("m", max_output_tokens=400, price=Price(input=1_000, output=1_000))


@flow
async def talker(ctx: Context, turns: int) -> int:
    for turn in range(turns):
        await ctx.ask(f"Turn {turn} of {ctx.run_id}.", model=MODEL)
    return turns


async def test_a_parent_and_its_parallel_children_stay_under_one_budget():
    @flow
    async def parent(ctx: Context) -> list:
        child = await ctx.start(talker, 50)
        results = [*await ctx.map(talker, [50] * 4, concurrency=4), await child.result()]
        return [[each.stop_reason, each.usage.tokens, each.report] for each in results]

    async with serve(parent, model=lambda _: "word " * 200) as client:
        for limits in Limits(max_tokens=4_000), Limits(max_cost_usd=4):
            run = await client.start(parent, limits=limits)
            result = await run.result()
            assert 3_400 < result.usage.tokens <= 4_000
            assert sum(tokens for _, tokens, _ in result.output) == result.usage.tokens
            for reason, _, report in result.output:
                assert reason == "budget" and f"the budget of run {run.id} is used up" in report
            assert not await failed_tasks(client, run)


async def test_children_that_wait_for_people_keep_no_budget_from_the_others():
    @flow
    async def asker(ctx: Context) -> None:
        await ctx.ask("Draft.", model=MODEL)
        await ctx.request("Fine?")

    @flow
    async def parent(ctx: Context) -> None:
        await ctx.start(asker)
        await ctx.wait_for("go")
        await ctx.ask("Mine.", model=MODEL)
        await ctx.map(asker, [None] * 4, concurrency=4)

    # There is room to reserve for one call at a time.
    async with serve(parent, model=lambda _: "ok") as client:
        run = await client.start(parent, limits=Limits(max_tokens=800))
        await in_inbox(client)
        await run.notify("go")
        for asked in await in_inbox(client, 5):
            await client.get(asked.run_id).answer(asked.id, True, by="ana")
        assert (await run.result()).usage.turns == 6
        await replay_family(client, run.id)
