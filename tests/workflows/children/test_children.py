import asyncio
from datetime import timedelta

import pytest

from surefoot import Context, GaveUp, Limits, UsageError, flow
from surefoot.testing import replay, serve
from tests.support import deploys, history, request, stalled, until
from tests.workflows.children.payables import in_inbox, pay, replay_family, settle, unique


@flow
async def batch(ctx: Context, invoices: list[str], concurrency: int = 2) -> list[str]:
    results = await ctx.map(settle, invoices, concurrency=concurrency)
    return [r.output if r.status == "completed" else r.stop_reason for r in results]


@flow
async def single(ctx: Context, invoice: str, id: str | None = None) -> list:
    result = await (await ctx.start(settle, invoice, id=id)).result()
    return [result.run_id, result.output if result.status == "completed" else result.stop_reason]


async def test_a_child_is_a_run_of_its_own_and_the_two_name_each_other(
    bank, cluster, cli, monkeypatch
):
    id = f"settle-{unique()}"
    async with serve(single) as client:
        run = await client.start(single, {"invoice": "big wire", "id": id}, caller={"user": 1})
        (asked,) = await in_inbox(client)
        assert (asked.run_id, asked.caller) == (id, {"user": 1})
        assert [wait.text for wait in (await run.trajectory()).waits] == [f"the child run {id}"]
        await client.get(id).approve(asked.id, by="ana")
        assert (await run.result()).output == [id, "wired big wire"]
        (step,) = (trajectory := await run.trajectory()).children
        assert (step.run_id, step.tally.write_states) == (id, {"stands": 1})
        monkeypatch.setenv("SUREFOOT_TASK_QUEUE", client.task_queue)
        assert f"child run {id}  → 1 completed" in cli("show", run.id).stdout
        assert f"Parent    {run.id}" in cli("show", id).stdout
        assert id in cli("runs", "--parent", run.id).stdout

    @flow(name="single")
    async def changed(ctx: Context, invoice: str, id: str) -> None:
        await ctx.start(settle, "another", id=id)

    assert (await replay(single, trajectory)).output == trajectory.output
    with pytest.raises(AssertionError, match="gives settle a task that was not recorded"):
        await replay(changed, trajectory)
    assert bank.paid == ["big wire"]


async def test_a_map_keeps_its_order_and_its_concurrency_past_slow_and_failing_items(bank):
    invoices = ["slow 0", "down 1", "2", "3", "4", "slow 5", "6", "7"]
    async with serve(batch) as client:
        run = await client.start(batch, {"invoices": invoices})
        await until(lambda: "slow 5" in bank.paid)
        await asyncio.sleep(0.7)
        assert bank.paid == ["slow 0", "2", "3", "4", "slow 5"]
        bank.clears.set()
        expected = ["tool_error" if "down" in each else f"paid {each}" for each in invoices]
        assert (await run.result()).output == expected
        assert (await run.trajectory()).children[0].tally.statuses == {"completed": 7, "failed": 1}

        async def listed():
            return len(runs := await client.runs(state=("completed", "failed"))) >= 9 and runs

        assert sorted(r.parent or "" for r in await until(listed)) == ["", *[run.id] * 8]
        events = (await history(client, run)).events
        started = "child_workflow_execution_started_event_attributes"
        assert sum(event.HasField(started) for event in events) == 3
        await replay_family(client, run.id)


async def test_a_cancel_waits_for_a_childs_write_and_its_undo(bank):
    async with serve(batch) as client:
        run = await client.start(batch, {"invoices": ["down", "0", "slow", "wait", "never"]})
        await until(lambda: len(bank.paid) == 3)
        await run.cancel()
        await until(lambda: bank.released)
        assert not (await run.trajectory()).finished_at
        bank.clears.set()
        report = (await run.result()).report
        await replay_family(client, run.id)
    assert (sorted(bank.paid), bank.released) == (["0", "slow", "wait"], ["wait", "slow"])
    assert "Child runs: 2 cancelled, 1 completed, 1 failed." in report
    assert "failed (tool_error): The bank is down." in report
    stands, undone = report.partition("Effects that stand:")[2].split("Undone:")
    assert 'pay(invoice="0")' in stands and 'pay(invoice="slow")' in undone


async def test_a_parent_completes_after_its_children_and_a_checkpoint_loses_none(bank, monkeypatch):
    monkeypatch.setattr("surefoot.workflows.runtime.checkpoints._LONG_EVENTS", 0)
    id = unique()

    @flow
    async def leaf(ctx: Context) -> list:
        if ctx.restore(bool) is None:
            await ctx.checkpoint(True)
        info = ctx.scope.run.info
        return [info.ancestors, info.ancestor_names]

    @flow
    async def middle(ctx: Context) -> list:
        return (await ctx.map(leaf, [None]))[0].output

    @flow
    async def top(ctx: Context) -> list:
        if (found := ctx.restore(list)) is None:
            waiting = await ctx.start(settle, "wait 1")
            await ctx.checkpoint(["too early"])
            await waiting.cancel()
            assert (await waiting.result()).status == "cancelled"
            child = await ctx.start(middle, id=f"{id}-middle")
            await ctx.checkpoint((await child.result()).output)
        await ctx.start(settle, "wait 2", id=f"{id}-last")
        return found

    async with serve(top) as client:
        run = await client.start(top, id=id)
        await until(lambda: "wait 2" in bank.paid)
        assert not (await run.trajectory()).finished_at
        await client.notify(f"{id}-last", "settled")
        assert (await run.result()).output == [[id, f"{id}-middle"], ["top", "middle"]]
        assert len((await run.trajectory()).children) == 3


async def test_an_id_that_is_taken_is_not_started_cancelled_or_retried_by_another_parent(bank):
    id = unique()
    task = {"invoice": "wait", "id": id}
    async with serve(single) as client:
        owner = await client.start(single, task)
        await until(lambda: bank.paid)
        cancelled, patient = [await client.start(single, task) for _ in range(2)]
        other_task = await client.start(single, task | {"invoice": "other"})
        other_caller = await client.start(single, task, caller={"tenant": 2})
        for run in other_task, other_caller:
            assert (await run.result()).output == [id, "conflict"]
        await cancelled.cancel()
        assert (await cancelled.result()).status == "cancelled"
        await client.notify(id, "settled")
        for run in owner, patient:
            assert (await run.result()).output == [id, "paid wait"]
        assert not (await patient.trajectory()).children[0].tally.write_states
        for _ in range(2):
            run = await client.start(single, {"invoice": "down", "id": f"{id}-2"})
            assert (await run.result()).output == [f"{id}-2", "tool_error"]
            bank.down = False
    assert (bank.paid, bank.released) == (["wait"], [])


@pytest.mark.parametrize("how", ["start", "map"])
async def test_a_deploy_that_changes_a_childs_task_stalls_the_parent(how, bank):
    id = unique()

    def version(invoice):
        @flow
        async def parent(ctx: Context) -> str:
            if how == "map":
                (result,) = await ctx.map(settle, [invoice], id=lambda _: id)
            else:
                result = await (await ctx.start(settle, invoice, id=id)).result()
            await ctx.request("Done?")
            return result.output

        return parent

    async with deploys() as deploy:
        # With no cache, runs that work side by side evict each other in the middle of a task.
        async with deploy(version("A"), max_cached_workflows=10) as client:
            run = await client.start("parent")
            asked = await request(run)
        async with deploy(version("B")):
            await run.send("wake")
            assert "ondeterminism" in await stalled(run)
        assert asked.run_id == run.id and bank.paid == ["A"]
        await client.temporal.get_workflow_handle(run.id).terminate()


async def test_the_parents_deadline_is_the_childs(bank):
    @flow
    async def child(ctx: Context) -> str:
        return ctx.scope.run.lifecycle.deadline.isoformat()

    @flow(limits=Limits(deadline=timedelta(hours=1)))
    async def parent(ctx: Context) -> bool:
        (result,) = await ctx.map(child, [None], limits=Limits(deadline=timedelta(days=1)))
        return result.output == ctx.scope.run.lifecycle.deadline.isoformat()

    async with serve(parent) as client:
        assert (await (await client.start(parent)).result()).output


async def test_what_cannot_be_started_is_refused_with_its_fix(bank, monkeypatch):
    monkeypatch.setattr("surefoot.workflows.children.step.MAX_NESTING", 2)
    monkeypatch.setattr("surefoot.workflows.children.step.MAX_MAP_RESULT_BYTES", 2_000)

    @flow
    async def deep(ctx: Context) -> None:
        raise GaveUp((await (await ctx.start(deep)).result()).report)

    @flow
    async def wordy(ctx: Context) -> str:
        return "x" * 2_000

    @flow
    async def careless(ctx: Context) -> None:
        @flow
        async def unserved(ctx: Context) -> None: ...

        for message, attempt in {
            "Use ctx.call": lambda: ctx.start(pay, "A"),
            "does not serve unserved": lambda: ctx.start(unserved),
            "the task does not fit": lambda: ctx.start(settle, 5),
            "cannot be the id": lambda: ctx.start(settle, "A", id=""),
            "not a set": lambda: ctx.map(settle, {"A"}),
            "at most 10,000 items": lambda: ctx.map(settle, range(10**9)),
            "over 16,000,000 bytes": lambda: ctx.map(settle, ["x" * 9_000_000] * 2),
            "concurrency must be": lambda: ctx.map(settle, ["A"], concurrency=0),
            "2 items have the id 'A'": lambda: ctx.map(settle, ["A", "A"], id=str),
            "takes a function": lambda: ctx.map(settle, ["A"], id="A"),
            "results of 1 child run of wordy": lambda: ctx.map(wordy, [None]),
        }.items():
            with pytest.raises(UsageError, match=message):
                await attempt()
        assert await ctx.map(settle, []) == []
        assert (await ctx.map(settle, [5]))[0].stop_reason == "refused"

    async with serve(careless, deep) as client:
        assert (await (await client.start(careless)).result()).report == ""
        assert "nest more than 2 deep" in (await (await client.start(deep)).result()).report
    assert not bank.paid
