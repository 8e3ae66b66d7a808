"""A run outlasts an outage of a tool or a model, and says that it is waiting."""

import asyncio
import random
from datetime import timedelta

import pytest

from surefoot import (
    Agent,
    Approval,
    Context,
    GaveUp,
    Limits,
    Model,
    ToolContext,
    ToolError,
    TryLater,
    UsageError,
    flow,
    tool,
)
from surefoot.testing import HttpReply, ScriptedEndpoint, call, replay, serve
from surefoot.workflows.runtime import checkpoints
from surefoot.workflows.runtime.outages import backoff
from tests.support import approve_all, deploys, history, next_request, request, until

MOMENT, HOUR = timedelta(milliseconds=50), timedelta(hours=1)
DOWN = HttpReply(status=503, headers={"Retry-After": "0"})


class Bank:
    def __init__(self, ledger):
        self.ledger, self.down, self.tries = ledger, True, []

    def tool(self, effect="irreversible", **options):
        @tool(effect=effect, **options)
        async def pay(ctx: ToolContext, cents: int) -> str:
            self.tries.append((ctx.attempt, ctx.idempotency_key))
            if self.down:
                raise TryLater("The bank is down.", after=MOMENT)
            self.ledger.add(cents)
            return "paid"

        return pay

    async def tried(self, times):
        await until(lambda: len(self.tries) >= times)


@pytest.fixture
def bank(ledger):
    return Bank(ledger)


def paying(pay):
    @flow(tools=[pay])
    async def job(ctx: Context) -> str:
        return await ctx.call(pay, cents=5)

    return job


async def waits(run):
    async def found():
        return (await run.trajectory()).waits

    return await until(found)


async def test_an_edited_payment_waits_through_a_deploy_with_one_approval_and_one_key(bank, ledger):
    async with deploys() as deploy:
        async with deploy(paying(bank.tool())) as client:
            run = await client.start("job")
            await run.approve((await request(run)).id, by="ana", args={"cents": 7})
            (wait,) = await waits(run)

            async def listed():
                return [each.waits for each in await client.runs()] == [(wait,)]

            await until(listed)
            await bank.tried(3)
        bank.down = False
        async with deploy(job := paying(bank.tool())):
            result = await run.result()
        trajectory = await run.trajectory()
        kinds = [event.type async for event in run.events(live=False)]
    assert (result.output, ledger.entries, trajectory.waits) == ("paid", [7], ())
    assert (wait.kind, wait.text) == ("outage", "the tool pay (The bank is down)")
    assert wait.until - wait.since == HOUR
    attempts, keys = zip(*bank.tries, strict=True)
    assert list(attempts) == list(range(1, len(attempts) + 1)) and len(set(keys)) == 1
    assert trajectory.tool_calls[0].attempts == len(attempts)
    assert [kinds.count(k) for k in ("approval_requested", "wait_started", "wait_ended")] == [1] * 3
    assert [(w.state, w.approved_by) for w in result.writes] == [("stands", ("ana",))]
    assert (await replay(job, trajectory)).output == "paid" and ledger.entries == [7]


@pytest.mark.parametrize("retry_for", [timedelta(), timedelta(milliseconds=400)])
@pytest.mark.parametrize("options", [{"effect": "write"}, {"effect": "read", "local": True}])
async def test_after_retry_for_it_is_an_ordinary_tool_error(bank, retry_for, options):
    pay = bank.tool(retry_for=retry_for, **options)

    @flow
    async def job(ctx: Context) -> str:
        try:
            return await ctx.call(pay, cents=5)
        except ToolError as error:
            return f"{type(error).__name__}: {error}"

    async with serve(job) as client:
        result = await (run := await client.start(job)).result()
        (step,) = (await run.trajectory()).tool_calls
    assert (result.output, result.writes) == ("ToolError: The bank is down.", ())
    assert (step.status, step.attempts) == ("error", len(bank.tries))
    assert (len(bank.tries) > 1) == bool(retry_for)


@pytest.mark.parametrize("how", ["cancel", "deadline", "terminate"])
async def test_a_wait_can_be_ended_and_nothing_is_in_doubt(ledger, how):
    @tool(effect="write")
    def pay(cents: int) -> str:
        ledger.add("tried")
        raise TryLater("The bank is down.", after=HOUR / 2)

    limits = Limits(deadline=timedelta(seconds=2) if how == "deadline" else None)
    async with serve(paying(pay)) as client:
        await waits(run := await client.start("job", limits=limits))
        if how != "deadline":
            await getattr(client.temporal.get_workflow_handle(run.id), how)()
        result = await run.result()
        assert (await run.trajectory()).waits == ()
    assert result.stop_reason.startswith(how) and (result.writes, ledger.entries) == ((), ["tried"])
    assert how == "terminate" or "waiting to be tried again: The bank is down" in result.report


@pytest.mark.parametrize(
    ("effect", "retry_for", "ends"),
    [
        ("read", HOUR, "ok"),
        ("idempotent", HOUR, "ok"),
        ("read", None, "error"),
        ("read", MOMENT, "error"),
        ("idempotent", MOMENT, "unknown"),
        ("write", HOUR, "unknown"),
    ],
)
async def test_retry_for_covers_other_exceptions_only_where_a_repeat_is_safe(
    ledger, effect, retry_for, ends
):
    @tool(effect=effect, retries=0, retry_for=retry_for)
    def pay(ctx: ToolContext, cents: int) -> str:
        ledger.add("tried")
        if ctx.attempt == 1 or retry_for == MOMENT:
            raise ConnectionError("reset")
        return "paid"

    async with serve(paying(pay)) as client:
        result = await (run := await client.start("job")).result()
        (step,) = (await run.trajectory()).tool_calls
    assert step.status == ends and (len(ledger.entries) == 1) == (
        effect == "write" or not retry_for
    )
    states = {"ok": ["stands"], "unknown": ["unknown"]}[ends] if effect != "read" else []
    assert [write.state for write in result.writes] == states


async def test_try_later_does_not_hide_an_attempt_that_broke_off():
    @tool(effect="idempotent", retry_for=timedelta(milliseconds=200))
    def pay(ctx: ToolContext, cents: int) -> str:
        raise ConnectionError() if ctx.attempt == 1 else TryLater("Down.", after=MOMENT)

    async with serve(paying(pay)) as client:
        result = await (await client.start("job")).result()
    assert (result.stop_reason, [w.state for w in result.writes]) == ("in_doubt", ["unknown"])


async def test_a_payment_that_was_made_during_the_wait_is_not_made_again_unasked(ledger):
    @tool(effect="irreversible", approval=Approval(when=lambda: False))
    def pay(ctx: ToolContext, cents: int) -> str:
        if ctx.run_id.endswith("slow"):
            raise TryLater("Down.", after=MOMENT)
        ledger.add(cents)
        return "paid"

    def clerk(messages):
        return call("pay", cents=5) if messages[-1].content == "pay" else "ok"

    async with serve(agent := Agent("a", tools=[pay]), model=clerk) as client:
        await (first := await client.start(agent, "hello")).result()
        await waits(
            slow := await client.start(agent, "pay", follows=first.id, id=f"{first.id}-slow")
        )
        asked = await request(other := await client.start(agent, "pay", follows=first.id))
        assert "is also waiting" in asked.details or "is still running" in asked.details
        await approve_all(other)
        assert f"of run {other.id}" in (await request(slow)).details
    assert ledger.entries == [5]


async def test_a_repeat_that_was_approved_is_not_asked_about_at_each_try(bank, ledger):
    pay, bank.down = bank.tool(approval=Approval(when=lambda: False)), False

    @flow
    async def job(ctx: Context) -> None:
        for _ in range(2):
            await ctx.call(pay, cents=5)

    async with serve(job) as client:
        asked = await request(run := await client.start(job))
        bank.down = True
        await run.approve(asked.id, by="ana")
        await bank.tried(4)
        bank.down = False
        assert (await run.result()).status == "completed"
    assert ledger.entries == [5, 5]


async def test_a_deploy_that_changes_a_waiting_call_has_it_approved_again(bank, ledger):
    @tool(effect="irreversible", name="pay")
    def with_fee(cents: int, fee: int = 1) -> str:
        ledger.add(cents, fee)
        return "paid"

    async with deploys() as deploy:
        async with deploy(paying(bank.tool())) as client:
            asked = await request(run := await client.start("job"))
            await run.approve(asked.id, by="ana")
            await waits(run)
        async with deploy(paying(with_fee)):
            assert (await next_request(run, asked)).args == {"cents": 5, "fee": 1}
    assert ledger.entries == []


async def test_an_undo_waits_too(ledger):
    def release(ctx: ToolContext) -> None:
        ledger.add("tried")
        if len(ledger.entries) < 3:
            raise TryLater("Down.", after=MOMENT)

    @tool(effect="write", undo=release)
    def hold() -> None: ...

    @flow
    async def job(ctx: Context) -> None:
        async with ctx.undoing():
            await ctx.call(hold)
            raise GaveUp("No.")

    async with serve(job) as client:
        (write,) = (await (await client.start(job)).result()).writes
    assert (write.state, len(ledger.entries)) == ("undone", 3)


async def test_many_calls_take_turns_at_trying_and_all_go_on_at_once(bank, ledger):
    pay = bank.tool("write")

    @flow
    async def job(ctx: Context) -> None:
        await asyncio.gather(*(ctx.call(pay, cents=n) for n in range(40)))

    async with serve(job) as client:
        run = await client.start(job)
        await bank.tried(48)
        bank.down = False
        await run.result()
        timers = most = 0
        for event in (await history(client, run)).events:
            timers += event.HasField("timer_started_event_attributes")
            timers -= event.HasField("timer_fired_event_attributes")
            most = max(most, timers)
    assert sorted(ledger.entries) == list(range(40)) and most == 8


async def test_a_sub_agents_model_is_waited_for_across_checkpoints_at_no_cost_in_turns(
    ledger, monkeypatch
):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 1)
    model = Model("m", retries=1, retry_for=HOUR)
    helper = Agent("helper", model=model, limits=Limits(max_turns=1))

    @flow
    async def job(ctx: Context) -> list[str]:
        said = ctx.restore(list[str]) or []
        while len(said) < 2:
            said.append(await ctx.run(helper, "go"))
            await ctx.checkpoint(said)
        return said

    async with serve(job, model=[DOWN, DOWN, DOWN, "one", DOWN, DOWN, "two"]) as client:
        result = await (run := await client.start(job)).result()
        started = [e async for e in run.events(live=False) if e.type == "wait_started"]
        steps = (await run.trajectory()).model_calls
        assert (await (await run.fork()).result()).output == ["one", "two"]
    assert (result.output, result.usage.turns) == (["one", "two"], 2)
    assert [(step.reply.content, step.error) for step in steps] == [("one", None), ("two", None)]
    assert [event.path for event in started] == [("helper",)] * 2
    assert started[0].wait.text.startswith("the model m (") and "503" in started[0].wait.text


@pytest.mark.parametrize(
    ("settings", "replied", "ends"),
    [
        ({}, True, "completed"),
        ({}, False, "failed"),
        ({"retries": 1}, True, "failed"),
        ({"retry_for": timedelta()}, True, "failed"),
        ({"retry_for": HOUR}, False, "completed"),
    ],
)
async def test_by_default_a_model_is_waited_for_once_it_has_replied(
    bank, settings, replied, ends, monkeypatch
):
    bank.down, failures = False, [DOWN] * (1 + settings.get("retries", 4))
    with ScriptedEndpoint([call("pay", cents=1)] * replied + [*failures, "ok"]) as endpoint:
        model = Model("m", base_url=endpoint.url, **settings)
        async with deploys() as deploy:
            agent = Agent("a", model=model, tools=[bank.tool("read")])
            async with deploy(agent, endpoint=None) as client:
                result = await (await client.start(agent, "go")).result()
    assert result.status == ends and (ends == "completed" or result.stop_reason == "model_error")


async def test_a_model_that_stays_down_fails_the_run_in_the_end():
    agent = Agent("a", model=Model("m", retries=0, retry_for=timedelta(milliseconds=300)))
    async with serve(agent, model=lambda _: DOWN) as client:
        result = await (run := await client.start(agent, "go")).result()
        (step,) = (await run.trajectory()).model_calls
    assert (result.stop_reason, step.error_kind) == ("model_error", "unavailable")
    assert step.finished_at - step.started_at >= timedelta(milliseconds=300)


def test_delays_respect_after_are_spread_and_are_few_however_long_the_outage():
    chance = random.Random(1)
    for _ in range(200):
        retry_for = timedelta(seconds=10 ** chance.uniform(0, 8))
        after = chance.choice([None, timedelta(), timedelta(seconds=10 ** chance.uniform(-4, 4))])
        waited, tries = timedelta(), 0
        while waited < retry_for:
            delay = backoff(tries, retry_for, after, chance.random())
            assert delay >= (after or timedelta()) and delay > timedelta()
            waited, tries = waited + delay, tries + 1
        assert tries <= 120
        assert backoff(tries, retry_for, after, 0.1) != backoff(tries, retry_for, after, 0.9)


def test_bad_durations_name_the_fix():
    with pytest.raises(UsageError, match="retry_for= of f takes a positive timedelta"):
        tool(effect="read", name="f", retry_for=60)(lambda: None)
    with pytest.raises(UsageError, match="takes a timedelta"):
        TryLater("Down.", after=30)
    with pytest.raises(UsageError, match="retry_for"):
        Model("m", retry_for=-HOUR)
