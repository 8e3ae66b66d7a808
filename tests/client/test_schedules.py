import uuid
from datetime import timedelta

import pytest

from surefoot import Client, Context, Limits, ToolContext, UsageError, flow, tool
from surefoot.testing import serve
from tests.support import deploys, until

SECOND = timedelta(seconds=1)


@pytest.fixture
def id():
    return f"close-{uuid.uuid4().hex[:8]}"


@flow
async def idle(ctx: Context, books: str) -> None:
    pass


async def listed(client, condition=bool):
    async def found():
        return next(filter(condition, await client.schedules()), None)

    return await until(found)


async def test_a_firing_is_an_ordinary_run_and_none_overlaps_it(id, ledger, monkeypatch):
    monkeypatch.setattr("surefoot.workflows.runtime.checkpoints._LONG_EVENTS", 1)

    @tool(effect="write")
    def post(ctx: ToolContext, books: str) -> None:
        ledger.add(books, ctx.caller["tenant"], ctx.idempotency_key)

    @flow
    async def close(ctx: Context, books: str) -> None:
        if not ctx.restore(bool):
            await ctx.call(post, books=books)
            await ctx.checkpoint(True)
        await ctx.wait_for("checked")

    async with deploys() as deploy:
        async with deploy(close) as client:
            pass
        options = {"caller": {"tenant": "acme"}, "limits": Limits(max_turns=3)}
        await client.schedule(close, "sales", id=id, every=SECOND, **options)
        first = client.get((await listed(client, lambda it: it.skipped)).last_run_id)
        async with deploy(close):
            await until(lambda: ledger.entries)
            skipped = (await listed(client)).skipped
            await listed(client, lambda it: it.skipped > skipped + 1)
            (run,) = await client.runs(caller={"tenant": "acme"})
            assert (run.id, run.task) == (first.id, "sales") and run.id.startswith(f"{id}-20")
            assert (await first.trajectory()).limits.max_turns == 3
            await first.notify("checked")
            await until(lambda: len(ledger.entries) == 2)
            second = client.get((await listed(client)).last_run_id)
            await client.unschedule(id)
            assert await client.schedules() == []
            await second.notify("checked")
            assert (await second.result()).status == "completed"
    assert [entry[:2] for entry in ledger.entries] == [("sales", "acme")] * 2
    assert len(set(ledger.entries)) == 2


async def test_scheduling_again_changes_nothing_unless_it_replaces(id):
    monthly = {"id": id, "cron": "0 6 1 * *", "timezone": "Asia/Tokyo"}
    async with serve(idle) as client:
        made = await client.schedule(idle, "sales", **monthly)
        assert (made.cron, made.timezone, made.next_at.hour) == ("0 6 1 * *", "Asia/Tokyo", 21)
        assert await client.schedule("idle", "sales", **monthly) == made == await listed(client)
        with pytest.raises(UsageError, match="exists with another task and time"):
            await client.schedule(idle, "costs", id=id, cron="@daily")
        with pytest.raises(UsageError, match="No date fits"):
            await client.schedule(idle, "costs", id=id, cron="0 6 31 2 *", replace=True)
        assert await listed(client) == made

        await client.temporal.get_schedule_handle(id).pause()
        new = await client.schedule(idle, "costs", id=id, every=SECOND, replace=True)
        assert (new.task, new.cron, new.every, new.paused) == ("costs", None, SECOND, True)

        other = Client(client.temporal, "another-queue")
        assert await other.schedules() == []
        for call in (other.unschedule(id), other.schedule("idle", **monthly, replace=True)):
            with pytest.raises(UsageError, match="use another id or queue"):
                await call
        await client.unschedule(id)


async def test_bad_schedules_are_refused_with_the_fix(id):
    async with serve(idle) as client:
        for said, options in [
            ("either cron", {}),
            ("either cron", {"cron": "@daily", "every": SECOND}),
            ("Give the minute", {"cron": "0 0 6 * * *"}),
            ("Give the minute", {"cron": "0 6 * * MON#2"}),
            ("Minute is not in range", {"cron": "61 * * * *"}),
            ("No date fits", {"cron": "0 6 31 2 *"}),
            ("like 'Europe/Oslo'", {"cron": "@daily", "timezone": "Oslo"}),
            ("use cron", {"every": SECOND, "timezone": "Europe/Oslo"}),
            ("positive timedelta", {"every": 60}),
            ("whole number", {"every": SECOND / 2}),
            ("one of skip", {"every": SECOND, "overlap": "queue"}),
            ("1 to 179", {"every": SECOND, "id": "x" * 180}),
        ]:
            with pytest.raises(UsageError, match=said):
                await client.schedule(idle, "sales", **{"id": id} | options)
        with pytest.raises(UsageError, match="There is no schedule"):
            await client.unschedule(id)
