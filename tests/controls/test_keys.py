"""A tool takes effect at most once for each business key, whichever runs ask."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

from surefoot import (
    Agent,
    AlreadyDone,
    Approval,
    Context,
    DecisionError,
    GaveUp,
    ToolError,
    UsageError,
    flow,
    tool,
)
from surefoot.controls import keys
from surefoot.controls.key_state import Entry, Holder, KeyCall, KeyState
from surefoot.testing import call, replay, serve
from surefoot.workflows.controls import wakeups
from surefoot.workflows.runtime import checkpoints
from tests.support import approve_all, deploys, next_request, request, reset, until, waits_for

UNASKED = Approval(when=lambda: False)
BRIEF = timedelta(seconds=2)


class Receipt(BaseModel):
    ref: str


def paying(ledger, body=None, effect="irreversible", **options):
    options.setdefault("once", lambda invoice: invoice)

    @tool(effect=effect, **options)
    async def pay(invoice: str, cents: int = 5) -> Receipt:
        if body:
            await body()
        else:
            ledger.add(invoice)
        return Receipt(ref=f"R-{invoice}")

    @flow(tools=[pay])
    async def settle(ctx: Context, invoice: str) -> str:
        try:
            return (await ctx.call(pay, invoice=invoice)).ref
        except AlreadyDone as first:
            return f"{first.result and first.result.ref} for {first.args} by {first.run_id}"

    return settle, pay


async def outputs(*runs):
    return [(await run.result()).output for run in runs]


async def test_of_racing_runs_one_is_asked_about_and_the_others_learn_its_result(
    ledger, monkeypatch
):
    monkeypatch.setattr(wakeups, "_SHORTEST", timedelta(hours=1))
    settle, pay = paying(ledger)
    async with serve(settle) as client:
        runs = await asyncio.gather(*(client.start(settle, "A") for _ in range(4)))
        (asked,) = await until(client.pending)
        others = [run for run in runs if run.id != asked.run_id]
        for run in others:
            assert asked.run_id in (await waits_for(run, "key")).text
        assert (await client.key(pay, "A")).state == "pending"
        with pytest.raises(UsageError, match="still open"):
            await client.release(pay, "A", by="bo", reason="Why not")
        await client.get(asked.run_id).approve(asked.id, by="ana")
        told = f"R-A for {{'invoice': 'A', 'cents': 5}} by {asked.run_id}"
        assert await outputs(*others) == [told] * 3
        recorded = await others[0].trajectory()
        assert not recorded.decisions and recorded.tool_calls[0].error_kind == "already_done"
        # Temporal's retention would do this.
        await client.temporal.workflow_service.delete_workflow_execution(
            DeleteWorkflowExecutionRequest(
                namespace=client.temporal.namespace,
                workflow_execution=WorkflowExecution(workflow_id=asked.run_id),
            )
        )
        later = await client.start(settle, "A", follows=others[0].id)
        assert await outputs(later, await others[1].fork()) == [told] * 2
        status = await client.key("pay", "A")
        assert status.kept_until - status.called_at == timedelta(days=400)
    assert ledger.entries == ["A"]
    await replay(settle, recorded)


@pytest.mark.parametrize("how", ["reject", "cancel", "terminate", "edit", "fail"])
async def test_a_call_that_was_not_made_frees_its_key(ledger, how):
    failures = [ToolError("No funds.")] * (how == "fail")

    async def body():
        if failures:
            raise failures.pop()
        ledger.add("paid")

    settle, pay = paying(ledger, body)
    async with serve(settle) as client:
        first = await client.start(settle, "A")
        asked = await request(first)
        second = await client.start(settle, "A")
        await waits_for(second, "key")
        await {
            "reject": lambda: first.reject(asked.id, by="ana"),
            "cancel": first.cancel,
            "terminate": client.temporal.get_workflow_handle(first.id).terminate,
            "edit": lambda: first.approve(asked.id, by="ana", args={"invoice": "B"}),
            "fail": lambda: first.approve(asked.id, by="ana"),
        }[how]()
        await first.result()
        assert (await approve_all(second)).output == "R-A"
        assert (await client.key(pay, "B")).state == ("done" if how == "edit" else "free")
    assert len(ledger.entries) == 1 + (how == "edit")


async def test_an_edit_onto_a_key_that_is_done_pays_nothing(ledger):
    settle, pay = paying(ledger)
    async with serve(settle) as client:
        await approve_all(await client.start(settle, "A"))
        run = await client.start(settle, "B")
        await run.approve((await request(run)).id, by="ana", args={"invoice": "A"})
        assert (await run.result()).output.startswith("R-A for")
        assert (await client.key(pay, "B")).state == "free"
    assert ledger.entries == ["A"]


@pytest.mark.parametrize("happened", [True, False])
async def test_a_key_whose_holder_was_terminated_mid_call_goes_to_one_person(ledger, happened):
    async def body():
        ledger.add("began")
        if len(ledger.entries) == 1:
            await asyncio.sleep(60)

    settle, pay = paying(ledger, body, approval=UNASKED, timeout=2 * BRIEF)
    async with serve(settle) as client:
        first = await client.start(settle, "A")
        await ledger.has("began")
        await client.temporal.get_workflow_handle(first.id).terminate()
        assert (await client.key(pay, "A")).state == "in_doubt"
        second = await client.start(settle, "A")
        asked = await request(second)
        third = await client.start(settle, "A")
        await waits_for(third, "key")
        assert asked.kind == "in_doubt" and first.id in asked.reason and asked.may_land_until
        if not happened:
            await until(lambda: datetime.now(UTC) > asked.may_land_until)
        await second.resolve(
            asked.id, by="ana", happened=happened, result={"ref": "R-A"} if happened else None
        )
        payer = first if happened else second
        assert (await third.result()).output.endswith(payer.id)
    assert len(ledger.entries) == 2 - happened


async def test_a_write_in_doubt_keeps_its_key_until_a_retry_or_a_release_settles_it(ledger):
    broken = {"A", "B"}

    @tool(effect="write", once=lambda invoice: invoice, timeout=timedelta(milliseconds=500))
    async def post(invoice: str) -> str:
        if invoice in broken:
            raise ConnectionError
        ledger.add(invoice)
        return "posted"

    @flow
    async def job(ctx: Context, invoice: str) -> str:
        return await ctx.call(post, invoice=invoice)

    async with serve(job) as client:
        a, b = await client.start(job, "A"), await client.start(job, "B")
        assert [(await run.result()).stop_reason for run in (a, b)] == ["in_doubt"] * 2
        broken.clear()
        again = await a.retry()
        await again.resolve((await request(again)).id, by="ana", happened=True, result="posted")
        await again.result()
        assert (await (await client.start(job, "A")).result()).stop_reason == "already_done"

        async def released():
            try:
                return await client.release(post, "B", by="bo", reason="Not in the books")
            except UsageError as error:
                assert "may still take effect" in str(error)

        assert (await until(released)).state == "free"
        await (await client.start(job, "B")).result()
        status = await client.key(post, "B")
        assert status.state == "done"
        assert [(each.by, each.reason) for each in status.releases] == [("bo", "Not in the books")]
        with pytest.raises(UsageError, match="not in use"):
            await client.release(post, "C", by="bo", reason="Typo")
    assert ledger.entries == ["B"]


async def test_reconcile_marks_the_key_done_or_frees_it(ledger):
    async def body():
        raise ConnectionError

    found = lambda invoice: Receipt(ref="found") if invoice == "A" else None  # noqa: E731
    settle, pay = paying(ledger, body, "write", reconcile=found, timeout=timedelta(seconds=0.5))
    async with serve(settle) as client:
        for run in [await client.start(settle, invoice) for invoice in "AB"]:
            await run.result()
        assert (await client.key(pay, "A")).result == {"ref": "found"}
        assert (await client.key(pay, "B")).state == "free"


async def test_an_undo_after_a_checkpoint_frees_the_key_of_a_sub_agents_call(ledger, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 1)
    settle, pay = paying(ledger, effect="write", undo=lambda: ledger.add("undone"))
    clerk = Agent("clerk", tools=[pay])

    @flow
    async def job(ctx: Context) -> None:
        resumed = ctx.restore(bool)
        async with ctx.undoing():
            if not resumed:
                await ctx.run(clerk, "Pay A twice.")
                await ctx.checkpoint(True)
            raise GaveUp("No.")

    twins = [call("pay", invoice="A"), call("pay", invoice="A", cents=6)]
    async with serve(job, settle, model=[twins, "done"]) as client:
        run = await client.start(job)
        await run.result()
        calls = (await run.trajectory()).tool_calls[1:]
        assert sorted(each.status for each in calls) == ["error", "ok"]
        assert await outputs(await client.start(settle, "A")) == ["R-A"]
    assert ledger.entries == ["A", "undone", "A"]


async def test_a_reset_pays_no_key_again_whatever_people_say(ledger):
    settle, _ = paying(ledger, approval=UNASKED, timeout=timedelta(seconds=0.5))
    async with serve(settle) as client:
        run = await client.start(settle, "A")
        await run.result()
        await reset(client, run, 0)
        asked = await request(run)

        async def denied():
            try:
                return await run.resolve(asked.id, by="ana", happened=False)
            except DecisionError:
                return None

        await until(denied)
        assert (await run.result()).output.startswith("R-A for")
    assert ledger.entries == ["A"]


async def test_a_deploy_that_adds_once_covers_a_call_that_was_waiting(ledger):
    (old, _), (new, _) = paying(ledger, once=None), paying(ledger)
    async with deploys() as deploy:
        async with deploy(old) as client:
            waiting = await client.start(old, "A")
            asked = await request(waiting)
        async with deploy(new) as client:
            await approve_all(await client.start(new, "A"))
            await waiting.approve(asked.id, by="ana")
            assert (await waiting.result()).output.startswith("R-A for")
    assert ledger.entries == ["A"]


async def test_a_key_expires_and_a_claim_that_is_too_old_is_made_anew(ledger, monkeypatch):
    settle, pay = paying(ledger, once_for=timedelta(milliseconds=1))
    async with serve(settle) as client:
        await approve_all(await client.start(settle, "A"))
        run = await client.start(settle, "A")
        asked = await request(run)
        begin = keys.BusinessKey.begin

        async def begin_late(self, call):
            monkeypatch.undo()
            return await begin(self, call.model_copy(update={"ends": call.ends + timedelta(91)}))

        monkeypatch.setattr(keys.BusinessKey, "begin", begin_late)
        await run.approve(asked.id, by="ana")
        await run.approve((await next_request(run, asked)).id, by="ana")
        assert (await run.result()).output == "R-A"
        assert (await client.key(pay, "A")).state == "free"
    assert ledger.entries == ["A", "A"]


async def test_a_key_that_cannot_be_worked_out_pays_nothing_and_ids_hold_no_key(ledger):
    keyed = {"none": None, "blank": " ", "ana@example.com": ("acme", "ana@example.com")}
    settle, pay = paying(ledger, approval=UNASKED, once=lambda invoice: keyed[invoice])
    async with serve(settle) as client:
        for invoice, said in [("none", "gave None"), ("blank", "gave ' '"), ("x", "KeyError")]:
            assert said in (await (await client.start(settle, invoice)).result()).report
        await (await client.start(settle, "ana@example.com")).result()
        assert (await client.key(pay, '["acme","ana@example.com"]')).state == "done"
        listed = client.temporal.list_workflows("WorkflowId STARTS_WITH 'surefoot-key-'")
        assert not [each.id async for each in listed if "ana" in each.id]
    assert ledger.entries == ["ana@example.com"]
    for options, said in [
        ({"effect": "idempotent", "once": lambda: 1}, "may be repeated"),
        ({"once": "invoice"}, "takes a function"),
        ({"once": lambda number: number}, "takes `number`"),
        ({"once": None, "once_for": BRIEF}, "needs once="),
    ]:
        with pytest.raises(UsageError, match=said):
            paying(ledger, **options)


@pytest.mark.parametrize("seed", range(5))
def test_in_any_order_of_entries_a_second_call_begins_only_once_the_first_is_ruled_out(seed):
    chance, now = random.Random(seed), datetime.now(UTC)
    holders = [Holder(run_id=f"run-{n}", execution="", step=1) for n in range(3)]
    kinds = ["taken", "begun", "left", "done", "not_happened", "waiting"]
    for _ in range(300):
        state, possible = KeyState(now, BRIEF, holders[0]), set()
        for _ in range(12):
            holder, kind = chance.choice(holders), chance.choice(kinds)
            made = KeyCall(holder=holder, idempotency_key=holder.run_id, args={}, ends=now)
            entry = Entry(
                type=kind,
                holder=holder,
                previous=chance.choice([*holders, None]),
                call=made,
                unused=chance.random() < 0.3,
                idempotency_key=holder.run_id,
            )
            was_done = state.done and state.call
            state.apply(entry, now)
            if kind == "begun" and state.call is made:
                possible.add(holder)
            if kind == "not_happened" or (kind == "left" and entry.unused):
                possible.discard(holder)
            assert len(possible) <= 1
            assert not was_done or (state.done and state.call is was_done)
