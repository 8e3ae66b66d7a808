"""Child runs with pauses, keys, quotas, `on_finish`, the audit trail, files and the test clock."""

import json
from datetime import timedelta

import pytest

from surefoot import (
    Agent,
    AlreadyDone,
    Approval,
    Context,
    File,
    Quota,
    QuotaExceeded,
    Result,
    audit_rows,
    flow,
    tool,
)
from surefoot.testing import Clock, serve
from tests.support import until, waits_for
from tests.workflows.children.payables import in_inbox, settle, unique


@flow
async def department(ctx: Context, id: str) -> str:
    (result,) = await ctx.map(settle, ["big wire"], id=lambda _: id)
    return result.output


@flow
async def company(ctx: Context, id: str) -> str:
    return await ctx.call(department, id=id)


@pytest.mark.parametrize("paused", ["run", "company", "department"])
async def test_a_pause_of_the_parent_holds_a_childs_approved_write(paused, bank, monkeypatch):
    monkeypatch.setattr("surefoot.workflows.controls.wakeups._SHORTEST", timedelta(hours=1))
    async with serve(company) as client:
        run, child = await client.start(company, id := unique()), client.get(id)
        (asked,) = await in_inbox(client)
        await (run.pause(by="bo") if paused == "run" else client.pause(paused, by="bo"))
        await child.approve(asked.id, by="ana")
        assert "paused by bo" in (await waits_for(child, "pause")).text and not bank.paid

        async def listed():
            return any(each.waits for each in await client.runs("settle"))

        await until(listed)
        await (run.resume() if paused == "run" else client.resume(paused))
        assert (await run.result()).output == "wired big wire"


async def test_a_paused_parent_starts_no_child(bank):
    @flow
    async def parent(ctx: Context) -> None:
        await ctx.wait_for("go")
        await ctx.start(settle, "A")

    async with serve(parent) as client:
        run = await client.start(parent)
        await waits_for(run, "event")
        await run.pause()
        await run.notify("go")
        await waits_for(run, "pause")
        assert not (await run.trajectory()).children
        await run.resume()
        await run.result()
    assert bank.paid == ["A"]


async def test_siblings_share_a_key_and_a_quota(bank):
    own = unique()

    @tool(
        effect="irreversible",
        approval=Approval(when=lambda: False),
        once=lambda invoice: f"{own} {invoice}",
        quota=Quota(own, limit=3, per=timedelta(days=1)),
    )
    async def transfer(invoice: str) -> None:
        bank.paid.append(invoice)

    @flow
    async def child(ctx: Context, invoice: str) -> str:
        try:
            await ctx.call(transfer, invoice)
        except (AlreadyDone, QuotaExceeded) as error:
            return type(error).__name__
        return "paid"

    @flow
    async def parent(ctx: Context) -> list:
        return [sorted(r.output for r in await ctx.map(child, list(s))) for s in ("AAAA", "BCDE")]

    async with serve(parent) as client:
        same, different = (await (await client.start(parent)).result()).output
    assert same == ["AlreadyDone"] * 3 + ["paid"]
    assert different == ["QuotaExceeded"] * 2 + ["paid"] * 2
    assert len(bank.paid) == len(set(bank.paid)) == 3


async def test_each_child_calls_on_finish_once_and_its_rows_name_the_parent(
    bank, cluster, cli, monkeypatch
):
    archived = []

    @tool(effect="idempotent")
    async def archive(result: Result) -> None:
        archived.append((result.run_id, result.status, len(await audit_rows(result.run_id))))

    @flow(on_finish=archive)
    async def child(ctx: Context, invoice: str) -> str:
        return await ctx.call(settle, invoice=invoice)

    @flow(on_finish=archive)
    async def parent(ctx: Context) -> None:
        await ctx.map(child, ["A", "down", "wait"], id=lambda each: f"{ctx.run_id}-{each}")

    async with serve(parent) as client:
        run = await client.start(parent)
        await until(lambda: len(archived) == 2 and "wait" in bank.paid)
        await run.cancel()
        await run.result()
        monkeypatch.setenv("SUREFOOT_TASK_QUEUE", client.task_queue)
        rows = [json.loads(line) for line in cli("audit").stdout.splitlines()]
    id = run.id
    assert sorted(archived[:2]) == [(f"{id}-A", "completed", 1), (f"{id}-down", "failed", 0)]
    assert archived[2:] == [(f"{id}-wait", "cancelled", 1), (id, "cancelled", 0)]
    assert sorted((row["run_id"], row["parent"], row["outcome"]) for row in rows) == [
        (f"{id}-A", id, "stands"),
        (f"{id}-wait", id, "undone"),
    ]


async def test_a_file_reaches_a_child_agent_and_a_child_flow():
    reader = Agent("reader")

    @flow
    async def namer(ctx: Context, file: File) -> File:
        return file

    @flow
    async def parent(ctx: Context) -> list:
        files = [File.from_bytes(b"%PDF-1.7 " + b"x" * n, f"{n}.pdf") for n in (1, 200_000)]
        started = await ctx.start(reader, ["Read this", files[0]])
        read = [await started.result(), *await ctx.map(reader, [["Read", f] for f in files])]
        returned = [each.output for each in await ctx.map(namer, files)]
        return [*(each.output for each in read), returned == files]

    def model(messages):
        return " ".join(file.name for message in messages for file in message.files)

    async with serve(parent, model=model) as client:
        result = await (await client.start(parent)).result()
    assert result.output == ["1.pdf", "1.pdf", "200000.pdf", True]


async def test_the_clock_covers_children_that_start_after_time_was_skipped():
    @flow
    async def sleeper(ctx: Context) -> None:
        await ctx.sleep(timedelta(days=1))

    @flow
    async def parent(ctx: Context) -> int:
        began = ctx.now()
        await (await ctx.start(sleeper)).result()
        await ctx.map(sleeper, [None] * 4, concurrency=2)
        return (ctx.now() - began).days

    async with serve(parent, clock=(clock := Clock())) as client:
        assert (await clock.advance_to_end(await client.start(parent))).output == 3


async def test_time_passes_while_a_parent_waits_for_a_run_that_has_its_childs_id():
    @flow
    async def sleeper(ctx: Context) -> str:
        await ctx.sleep(timedelta(days=1))
        return "awake"

    @flow
    async def parent(ctx: Context, id: str) -> str:
        return (await (await ctx.start(sleeper, id=id)).result()).output

    async with serve(parent, clock=(clock := Clock())) as client:
        await client.start(sleeper, id=(id := unique()))
        assert (await clock.advance_to_end(await client.start(parent, id))).output == "awake"
