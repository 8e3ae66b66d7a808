"""A quota is never overdrawn, however many runs and workers race."""

import asyncio
import random
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from surefoot import (
    Agent,
    Context,
    GaveUp,
    Quota,
    QuotaExceeded,
    ToolError,
    UsageError,
    flow,
    tool,
)
from surefoot.connection.connect import open_throwaway
from surefoot.controls import segmented_log
from surefoot.controls.log import Log
from surefoot.controls.quotas import QuotaLog, Reservation, Window
from surefoot.controls.registry import Isolation
from surefoot.testing import Clock, call, replay, serve
from surefoot.workflows.runtime import checkpoints
from tests.support import approve_all, deploys, history, request, until, waits_for

DAY = timedelta(days=1)


def daily(limit=100, **options):
    return Quota("payouts", limit=limit, per=DAY, amount=lambda cents: cents, **options)


def paying(ledger, quota, effect="write", **options):
    @tool(effect=effect, quota=quota, **options)
    async def pay(cents: int, fate: str = "") -> str:
        if fate:
            raise {"refused": ToolError, "lost": ConnectionError}[fate]("No.")
        ledger.add(cents)
        return "paid"

    @flow(tools=[pay])
    async def job(ctx: Context, cents: int, fate: str = "") -> str:
        try:
            return await ctx.call(pay, cents=cents, fate=fate)
        except QuotaExceeded as error:
            return str(error)

    return job, pay


async def result(client, job, cents, fate="", **options):
    return await (await client.start(job, {"cents": cents, "fate": fate}, **options)).result()


def reservation(id, amount=1, limit=25, per=DAY, ends=None):
    ends = ends or datetime.now(UTC) + timedelta(minutes=1)
    return Reservation(
        id=str(id), name="q", key=None, amount=amount, limit=limit, per=per, ends=ends
    )


async def test_racing_runs_get_exactly_the_limit_of_their_key(ledger):
    quota = daily(key=lambda ctx: ctx.caller["tenant"])
    job, _ = paying(ledger, quota)
    async with serve(job) as client:
        racing = (result(client, job, 30, caller={"tenant": "a"}) for _ in range(6))
        results = await asyncio.gather(*racing, result(client, job, 99, caller={"tenant": 7}))
        assert sorted(ledger.entries) == [30, 30, 30, 99]
        refused = next(each for each in results if each.output != "paid")
        assert "needs 30 of the quota payouts for a, and 10 of 100 is left" in refused.output
        assert not refused.writes
        usage = await client.quota(quota, "a")
        assert (usage.used, usage.left, usage.per) == (90, 10, DAY)
        assert (await client.quota("payouts", "7")).left == 1
        assert await client.quota("payouts") is None
        run = client.get(refused.run_id)
        assert (await (await run.fork()).result()).output == refused.output
        recorded = await run.trajectory()
    await replay(job, recorded)


async def test_only_a_call_that_provably_did_not_happen_gives_its_amount_back(ledger):
    found = lambda cents: None if cents == 4 else 1 / 0  # noqa: E731
    count = Quota("calls", limit=2, per=DAY)
    job, pay = paying(
        ledger, [daily(), count], reconcile=found, timeout=timedelta(seconds=1), undo=lambda: None
    )

    @flow
    async def regret(ctx: Context) -> None:
        async with ctx.undoing():
            await ctx.call(pay, cents=1)
            raise GaveUp("No.")

    async with serve(job, regret) as client:
        await result(client, job, 2, "refused")
        assert (await result(client, job, 4, "lost")).stop_reason == "tool_error"
        assert (await result(client, job, 8, "lost")).stop_reason == "in_doubt"
        assert (await (await client.start(regret)).result()).writes[0].state == "undone"
        assert "the quota calls" in (await result(client, job, 16)).output
        assert "must be a number, 0 or more" in (await result(client, job, -32)).report
        assert "never fit" in (await result(client, job, 101)).output
        assert (await client.quota("payouts")).used == 9


async def test_an_edit_and_a_deploy_are_counted_and_a_retry_goes_on_once_there_is_room(ledger):
    def app(quota):
        _, pay = paying(ledger, quota, "irreversible")

        @flow(tools=[pay])
        async def job(ctx: Context) -> str:
            return await ctx.call(pay, cents=5)

        return job

    async with deploys() as deploy:
        async with deploy(app(None)) as client:
            run = await client.start("job")
            asked = await request(run)
        async with deploy(app(daily(10))):
            await run.approve(asked.id, by="ana", args={"cents": 11})
            stopped = await run.result()
            assert stopped.stop_reason == "quota" and "surefoot quota" in stopped.report
            assert (await approve_all(await run.retry())).output == "paid"
    assert ledger.entries == [5]


async def test_with_wait_it_is_a_rate_limit_for_sub_agents_across_checkpoints(monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 1)
    times, per = [], timedelta(seconds=1)

    @tool(effect="read", quota=Quota("api", limit=2, per=per, wait=True))
    async def look(n: int) -> None:
        times.append(datetime.now(UTC))

    @tool(effect="write", quota=Quota("yearly", limit=1, per=365 * DAY, wait=True))
    async def rare(n: int) -> None: ...

    scout = Agent("scout", tools=[look])

    @flow
    async def job(ctx: Context) -> None:
        if not ctx.restore(bool):
            await ctx.run(scout, "Look.")
            await ctx.checkpoint(True)
        await ctx.call(look, n=9)
        await asyncio.gather(ctx.call(rare, n=1), ctx.call(rare, n=2))

    async with serve(job, model=[[call("look", n=n) for n in range(4)], "seen"]) as client:
        run = await client.start(job)
        await until(lambda: len(times) == 5)

        async def only_one_left():
            trajectory = await run.trajectory()
            texts = [wait.text for wait in trajectory.waits]
            return (
                texts == ["room in the quota yearly"] and trajectory.tool_calls[-1].tool == "rare"
            )

        await until(only_one_left)
        assert (await waits_for(run, "quota")).until is None
        await run.cancel()
        assert [write.state for write in (await run.result()).writes] == ["stands"]
    assert all(later - first >= per for first, later in zip(times, times[2:], strict=False))


async def test_the_window_slides_and_a_long_wait_has_a_short_history(ledger):
    job, pay = paying(ledger, daily(wait=True), once=lambda cents: cents, once_for=2 * DAY)
    clock = Clock()
    async with serve(job, clock=clock) as client:
        await result(client, job, 60)
        await clock.advance(DAY * 0.75)
        await result(client, job, 40)
        run = await client.start(job, {"cents": 50})
        await clock.advance(DAY * 0.24)
        assert ledger.entries == [60, 40]
        await clock.advance(DAY * 0.05)
        assert ledger.entries == [60, 40, 50] and (await client.quota("payouts")).used == 90
        assert len((await history(client, run)).events) < 400
        await clock.advance(DAY)
        assert [(await client.key(pay, n)).state for n in (60, 40)] == ["free", "done"]


async def test_workers_that_race_over_segments_agree_even_once_old_ones_are_deleted(monkeypatch):
    monkeypatch.setattr(segmented_log, "_SEGMENT_LENGTH", 6)
    temporal, id = (await open_throwaway()).temporal, f"surefoot-quota-{uuid.uuid4().hex}"
    workers, idle = (
        [QuotaLog(temporal, id, Isolation().now) for _ in range(3)],
        QuotaLog(temporal, id, Isolation().now),
    )

    async def spend(worker, n):
        if granted := not await worker.reserve(reservation(n)):
            await worker.settle(str(n), Decimal(1))
        return granted

    for n in range(4):
        await spend(idle, f"early-{n}")
    assert sum(await asyncio.gather(*(spend(workers[n % 3], n) for n in range(30)))) == 21
    # Temporal's retention would delete these.
    read, gone = Log.read, (f"{id}-1", f"{id}-2")

    async def read_what_is_left(log, **options):
        return None if log.id in gone else await read(log, **options)

    async def listed():
        query = f"WorkflowId STARTS_WITH '{id}' AND ExecutionStatus = 'Running'"
        return (await temporal.count_workflows(query)).count == 2

    monkeypatch.setattr(Log, "read", read_what_is_left)
    await until(listed)
    for late in (idle, QuotaLog(temporal, id, Isolation().now)):
        assert (await late.usage()).used == 25


@pytest.mark.parametrize("seed", range(4))
def test_no_window_holds_more_than_the_limit_wherever_in_a_call_its_effect_falls(seed):
    chance, per, start = (
        random.Random(seed),
        timedelta(seconds=10),
        datetime(2026, 1, 1, tzinfo=UTC),
    )
    agenda, window, effects, granted = [], Window(), [], {}
    for n in range(400):
        at = start + timedelta(seconds=chance.uniform(0, 200))
        length = timedelta(seconds=chance.uniform(0, 15))
        wanted = reservation(n, chance.randint(0, 9), 20, per, ends=at + timedelta(seconds=15))
        used = chance.choice([wanted.amount, wanted.amount, 0, None, "never heard of"])
        agenda += [(at, wanted.model_dump(mode="json"))]
        agenda += [(at + length, {"id": str(n), "used": used})] * (used != "never heard of")
        effects += [(str(n), at + length * chance.random(), wanted.amount)] * (used != 0)
    for at, entry in sorted(agenda, key=lambda each: each[0]):
        window.apply(entry, at)
        window = Window.model_validate_json(window.model_dump_json())
        granted.setdefault(entry["id"], entry["id"] in window.reserved)
    made = [(at, amount) for id, at, amount in effects if granted[id]]
    assert sum(amount for _, amount in made) > 100
    assert max(sum(a for t, a in made if at <= t < at + per) for at, _ in made) <= 20


def test_a_quota_that_makes_no_sense_is_refused(ledger):
    for make, said in [
        (lambda: Quota("", limit=1, per=DAY), "needs a name"),
        (lambda: Quota("q", limit=float("nan"), per=DAY), "must be a number"),
        (lambda: Quota("q", limit="5", per=DAY), "must be a number"),
        (lambda: Quota("q", limit=1, per=60), "positive timedelta"),
        (lambda: Quota("q", limit=1, per=DAY, amount="cents"), "are functions"),
        (lambda: paying(ledger, Quota("q", limit=1, per=DAY, key=lambda who: who)), "takes `who`"),
        (lambda: paying(ledger, [daily(), daily()]), "different names"),
        (lambda: paying(ledger, 5), "takes a Quota"),
    ]:
        with pytest.raises(UsageError, match=said):
            make()
