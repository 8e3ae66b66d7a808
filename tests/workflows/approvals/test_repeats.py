"""The same payment again goes to a person, who is shown the first: in a run, and across runs."""

import asyncio
from contextlib import suppress
from datetime import UTC, timedelta
from decimal import Decimal

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from surefoot import Agent, Approval, Context, Limits, ToolContext, ToolError, flow, tool
from surefoot.testing import call, serve
from surefoot.workflows.runtime import checkpoints
from tests.support import approve_all, deploys, history, next_request, request, requests, until

UNASKED = Approval(when=lambda: False)


@pytest.fixture
def pay(ledger):
    @tool(effect="irreversible", approval=UNASKED)
    def pay(ctx: ToolContext, cents: int) -> str:
        if ctx.run_id.endswith("declined"):
            raise ToolError("Declined.")
        ledger.add(cents)
        return "paid"

    return pay


def clerk(messages):
    return call("pay", cents=5) if messages[-1].content == "pay" else "ok"


async def ended(client, *args, **options):
    run = await client.start(*args, **options)
    await run.result()
    return run


@pytest.mark.parametrize("how", ["bad input", "unknown agent", "terminated"])
async def test_a_run_that_never_began_passes_the_conversation_on(pay, ledger, how):
    agent = Agent("a", tools=[pay])
    async with serve(agent, model=clerk) as client:
        first = await ended(client, agent, "pay", caller={"user": 1})
        if how == "terminated":
            nowhere = type(client)(client.temporal, "nowhere")
            second = await nowhere.start("a", "hello", follows=first.id)
            await client.temporal.get_workflow_handle(second.id).terminate()
        else:
            name, task = ("a", "") if how == "bad input" else ("nobody", "hello")
            second = await ended(client, name, task, follows=first.id)
        third = await client.start(agent, "pay", follows=second.id)
        asked = await request(third)
        said = [message.content for message in await third.messages() if message.role == "user"]
    assert first.id in asked.details and asked.caller == {"user": 1} and ledger.entries == [5]
    assert said == (["pay", "pay"] if how == "bad input" else ["pay", "hello", "pay"])


async def test_a_refused_run_is_no_way_into_another_callers_conversation(pay):
    async with serve(agent := Agent("a", tools=[pay]), model=clerk) as client:
        run = await ended(client, agent, "a secret", caller={"user": 1})
        for caller in {"user": 2}, {"user": 2}, None:
            run = await ended(client, agent, "hello", follows=run.id, caller=caller)
            assert "another caller" in (await run.result()).report
            assert "secret" not in str(await run.messages())


async def test_of_runs_that_race_after_one_run_only_one_pays_unasked(pay, ledger):
    async with serve(agent := Agent("a", tools=[pay]), model=clerk) as client:
        root = await ended(client, agent, "hello")
        nephew = await ended(client, agent, "hello", follows=root.id)
        runs = await asyncio.gather(
            *(client.start(agent, "pay", follows=each.id) for each in (root, root, nephew, nephew))
        )

        async def settled():
            found = [await run.trajectory() for run in runs]
            return all(each.pending or each.finished_at for each in found) and found

        found = await until(settled)
        (paid,) = [each for each in found if each.finished_at]
        assert all(paid.run_id in each.pending[0].details for each in found if each is not paid)
        assert ledger.entries == [5]
        stranger = await ended(client, agent, "hello")
        await ended(client, agent, "pay", follows=stranger.id)
    assert ledger.entries == [5, 5]


async def test_a_call_that_changed_nothing_holds_up_no_other_run(pay, ledger):
    async with serve(agent := Agent("a", tools=[pay]), model=clerk) as client:
        root = await ended(client, agent, "hello")
        await ended(client, agent, "pay", follows=root.id, id=f"{root.id}-declined")
        await ended(client, agent, "pay", follows=root.id)
    assert ledger.entries == [5]


async def test_a_fork_knows_of_a_run_that_follows_its_source(pay, ledger):
    async with serve(agent := Agent("a", tools=[pay]), model=clerk) as client:
        source = await ended(client, agent, "pay", limits=Limits(max_tokens=1))
        follower = await ended(client, agent, "pay", follows=source.id)
        fork = await source.fork(limits=Limits(max_tokens=99_999))
        asked = await request(fork)
        assert f"of run {follower.id}) went through" in asked.details and ledger.entries == [5]
        await approve_all(fork)
    assert ledger.entries == [5, 5]


async def test_a_repeat_is_known_after_a_deploy_has_added_a_default(pay, ledger):
    @tool(effect="irreversible", approval=UNASKED, name="pay")
    def with_fee(cents: int, fee: int = 1) -> None:
        ledger.add(cents)

    async with deploys(clerk) as deploy:
        async with deploy(Agent("a", tools=[pay])) as client:
            first = await ended(client, "a", "pay")
        async with deploy(Agent("a", tools=[with_fee])) as client:
            asked = await request(await client.start("a", "pay", follows=first.id))
    assert asked.details.startswith("pay(cents=5) (step 2") and ledger.entries == [5]


@tool(effect="irreversible")
def wire(cents: int) -> None: ...


async def test_twins_name_each_other_and_each_needs_one_approval():
    script = [[call("wire", cents=5), call("wire", cents=6), call("wire", cents="5")], "done"]
    async with serve(agent := Agent("a", tools=[wire]), model=script) as client:
        run = await client.start(agent, "go")
        first, other, second = sorted(await requests(run, 3), key=lambda each: each.step)
        assert f"(step {second.step} of" in first.details and "also waiting" in first.details
        assert f"(step {first.step} of" in second.details and other.details == ""
        assert len((await approve_all(run)).writes) == len((await run.trajectory()).decisions) == 3


async def test_an_approval_is_asked_for_again_if_a_later_twin_was_made_meanwhile():
    @flow
    async def later(ctx: Context) -> None:
        await ctx.request("Go on?")
        await ctx.call(wire, cents=5)

    @flow
    async def job(ctx: Context) -> None:
        await asyncio.gather(ctx.call(wire, cents=5), ctx.run(later))

    async with serve(job) as client:
        run = await client.start(job)
        first, question = sorted(await requests(run, 2), key=lambda each: each.kind)
        await run.approve(question.id, by="ana")
        second = await next_request(run, first, question)
        await run.approve(second.id, by="ana")
        await run.approve(first.id, by="ben")
        again = await next_request(run, first, second)
    assert first.details == "" and f"(step {second.step} of" in again.details


async def forget(client, run, execution):
    """As retention does."""
    gone = WorkflowExecution(workflow_id=run.id, run_id=execution)
    await client.temporal.workflow_service.delete_workflow_execution(
        DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=gone)
    )
    with suppress(RPCError):
        while await client.temporal.get_workflow_handle(run.id, run_id=execution).describe():
            await asyncio.sleep(0.1)


async def test_a_run_whose_start_is_gone_keeps_its_writes_and_says_so(pay, ledger, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 0)

    @flow
    async def long(ctx: Context) -> None:
        if not ctx.restore(bool):
            await ctx.ask("hello")
            await ctx.call(pay, cents=5)
            await ctx.checkpoint(True)
        await ctx.request("Go on?")

    async with serve(long, agent := Agent("a", tools=[pay]), model=clerk) as client:
        await request(run := await client.start(long))
        await client.temporal.get_workflow_handle(run.id).terminate()
        whole = [event async for event in run.events(live=False)]
        started = (await history(client, run)).events[0].workflow_execution_started_event_attributes
        await forget(client, run, started.continued_execution_run_id)
        asked = await request(await client.start(agent, "pay", follows=run.id))
        rest, trajectory = (
            [e async for e in run.events(after=1, live=False)],
            await run.trajectory(),
        )
    assert run.id in asked.details and ledger.entries == [5]
    assert [(e.seq, e.type) for e in rest] == [(e.seq, e.type) for e in whole[-2:]]
    assert (trajectory.missing_steps, trajectory.usage.turns, len(trajectory.writes)) == (2, 1, 1)


@pytest.mark.parametrize(
    ("one", "other", "repeats"),
    [
        ("5.0", "5.00", True),
        (500, "5E+2", True),
        ("0.50", 0.5, True),
        ("50", "5.0", False),
        ("-5", "5", False),
        ("1." + "0" * 40 + "1", "1", False),
    ],
)
async def test_an_amount_is_the_same_however_it_is_spelled(ledger, one, other, repeats):
    @tool(effect="irreversible", approval=UNASKED)
    def pay(amount: Decimal) -> None:
        ledger.add(str(amount))

    model = [call("pay", amount=one), "ok", call("pay", amount=other), "ok"]
    async with serve(agent := Agent("a", tools=[pay]), model=model) as client:
        run = await client.start(agent, "pay", follows=(await ended(client, agent, "pay")).id)
        await (request(run) if repeats else run.result())
    assert len(ledger.entries) == (1 if repeats else 2)


async def test_an_edited_payment_is_known_after_a_deploy_has_added_a_default(ledger):
    def before(cents: int, memo: str = "") -> None:
        ledger.add(cents)

    def after(cents: int, memo: str = "", fee: int = 1) -> None:
        ledger.add(cents)

    def agent(body):
        large = Approval(when=lambda cents: cents > 100)
        return Agent("a", tools=[tool(effect="irreversible", name="pay", approval=large)(body)])

    async with deploys([call("pay", cents=500), "ok", call("pay", cents="50")]) as deploy:
        async with deploy(agent(before)) as client:
            first = await client.start("a", "pay")
            await first.approve((await request(first)).id, by="ana", args={"cents": 50})
            await first.result()
        async with deploy(agent(after)) as client:
            asked = await request(await client.start("a", "pay", follows=first.id))
    assert "went through" in asked.details and ledger.entries == [50]


async def test_a_claim_is_kept_for_more_than_a_year(pay, ledger):
    async with serve(agent := Agent("a", tools=[pay]), model=clerk) as client:
        first = await ended(client, agent, "hello")
        paid = await ended(client, agent, "pay", follows=first.id)

        async def claims():
            listed = client.temporal.list_workflows("WorkflowId STARTS_WITH 'surefoot-claim-'")
            return [each async for each in listed]

        for claim in await until(claims):
            described = await client.temporal.get_workflow_handle(claim.id).describe()
            ends = described.raw_description.workflow_extended_info.execution_expiration_time
            assert ends.ToDatetime(UTC) - described.start_time > timedelta(days=366)
        await asyncio.sleep(2)
        asked = await request(await client.start(agent, "pay", follows=first.id))
    assert paid.id in asked.details and ledger.entries == [5]
