"""Ten times the work in a run costs ten times as much, and an archived write is not forgotten."""

import asyncio
from collections import Counter
from contextlib import suppress

import pytest

from surefoot import Approval, Context, GaveUp, Rejected, ToolError, flow, tool
from surefoot.connection.connect import open_connection
from surefoot.history import archive
from surefoot.history.reader import HistoryReader
from surefoot.provenance import tracing
from surefoot.records.provenance import Source
from surefoot.storage.store import PayloadStore, StoreError, find_store
from surefoot.testing import serve
from surefoot.workflows.runtime import checkpoints, lifecycle
from surefoot.workflows.runtime.visibility import Visibility
from tests.support import Ledger, history, request, requests, until

UNATTENDED = Approval(when=lambda: False)
effects = Ledger()


@pytest.fixture(autouse=True)
def archived_at_each_checkpoint(monkeypatch, ledger):
    monkeypatch.setenv("LEDGER", str(ledger.path))
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 0)
    monkeypatch.setattr(archive, "THRESHOLD_BYTES", 0)


@tool(effect="irreversible", approval=UNATTENDED, undo=lambda n: effects.add("undo", n))
def pay(n: int, text: str = "") -> None:
    effects.add("pay", n)


async def pay_each(ctx: Context, start: int, stop: int) -> None:
    for n in range(start, stop):
        await ctx.call(pay, n=n)
        await ctx.checkpoint(n + 1)


@flow
async def repeating(ctx: Context) -> None:
    await pay_each(ctx, ctx.restore(int) or 0, 3)
    with suppress(Rejected):
        await ctx.call(pay, n="0")


def paid(*numbers):
    return [("pay", n) for n in numbers]


def undone(*numbers):
    return [("undo", n) for n in numbers]


async def all_stored(client, run):
    stored, execution = [], None
    while execution != "":
        handle = client.temporal.get_workflow_handle(run.id, run_id=execution)
        events = (await handle.fetch_history()).events
        stored += [event.SerializeToString() for event in events]
        execution = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    blobs = find_store(client.temporal.data_converter.external_storage).blobs
    return b"".join([*stored, *[await blobs.get(blob.key) for blob in await blobs.list()]])


async def test_a_write_is_stored_as_often_however_many_checkpoints_follow_it(monkeypatch):
    monkeypatch.setattr(archive, "THRESHOLD_BYTES", 3_000)
    read, retrieve = [], PayloadStore.retrieve
    monkeypatch.setattr(PayloadStore, "retrieve", lambda *a: read.append(a) or retrieve(*a))

    @flow
    async def batch(ctx: Context) -> None:
        start = ctx.restore(int) or 0
        async with ctx.undoing() as writes:
            for n in range(start, 8):
                await ctx.call(pay, n=n, text=f"<text {n}>" + "x" * 1_000)
                await ctx.checkpoint(n + 1)
        assert [write.args["n"] for write in writes] == list(range(8))

    async with serve(batch) as client:
        run = await client.start(batch)
        result = await run.result()
        assert (result.report, [w.args["n"] for w in result.writes]) == ("", list(range(8)))
        assert not read, "a worker that has written a segment does not read it back"
        stored = await all_stored(client, run)
    assert len({stored.count(f"<text {n}>".encode()) for n in range(8)}) == 1


@pytest.mark.parametrize("cached", [0, 16], ids=["another worker", "this worker"])
async def test_the_repeat_of_an_archived_write_needs_approval(ledger, monkeypatch, cached):
    monkeypatch.setattr(archive, "_MOST_CACHED", cached)
    async with serve(repeating) as client:
        run = await client.start(repeating)
        asked = await request(run)
        assert f"The same call (step 1 of run {run.id}) went through" in asked.details
        await run.reject(asked.id, by="ana")
        assert [write.step for write in (await run.result()).writes] == [1, 2, 3]
        assert ledger.entries == paid(0, 1, 2)

        # As when Temporal has deleted the earlier executions.
        last = (await client.temporal.get_workflow_handle(run.id).describe()).run_id
        start = (await HistoryReader(client.temporal, run.id).read(last)).start
        assert [entry.write.step for entry in start.carry.ledger] == [1, 2, 3]
        assert [s.args["n"] for s in start.carry.opening.sources if not s.place] == [0, 1, 2]


async def test_a_run_waits_while_its_archive_cannot_be_read(ledger, monkeypatch):
    async def unreachable(*_):
        raise StoreError("The bucket is down.")

    monkeypatch.setattr(archive, "_MOST_CACHED", 0)
    async with serve(repeating) as client:
        with monkeypatch.context() as outage:
            outage.setattr(PayloadStore, "retrieve", unreachable)
            run = await client.start(repeating)

            async def waits():
                return "Wait for the payload store" in str((await history(client, run)).events)

            await until(waits)
            assert ledger.entries == paid(0)
        await run.reject((await request(run)).id, by="ana")
        assert (await run.result()).status == "completed"
    assert ledger.entries == paid(0, 1, 2)


async def test_a_checkpoint_carries_what_cannot_be_archived(ledger, monkeypatch):
    store, stores = PayloadStore.store, []

    async def flaky(*args):
        stores.append(args)
        if len(stores) % 2:
            raise StoreError("The bucket is down.")
        return await store(*args)

    monkeypatch.setattr(PayloadStore, "store", flaky)
    async with serve(repeating) as client:
        run = await client.start(repeating)
        await run.reject((await request(run)).id, by="ana")
        assert [write.step for write in (await run.result()).writes] == [1, 2, 3]
    assert ledger.entries == paid(0, 1, 2)


@pytest.mark.parametrize("cancelled", [False, True])
async def test_archived_writes_are_undone_newest_first(ledger, cancelled):
    @flow
    async def batch(ctx: Context) -> None:
        start = ctx.restore(int) or 0
        async with ctx.undoing():
            if not start:
                await ctx.call(pay, n=-1)
                ctx.commit()
            await pay_each(ctx, start, 3)
            await ctx.call(pay, n=3)
            await ctx.call(pay, n=1)

    async with serve(batch) as client:
        run = await client.start(batch)
        asked = await request(run)
        await (run.cancel() if cancelled else run.reject(asked.id, by="ana"))
        result = await run.result()
    assert ledger.entries == paid(-1, 0, 1, 2, 3) + undone(3, 2, 1, 0)
    assert [write.state for write in result.writes] == ["stands"] + ["undone"] * 4


async def test_an_undo_is_archived_too(ledger):
    @flow
    async def batch(ctx: Context) -> None:
        if (start := ctx.restore(int) or 0) < 3:
            with suppress(GaveUp):
                async with ctx.undoing():
                    await pay_each(ctx, start, 2)
                    raise GaveUp("No.")
            await ctx.checkpoint(3)
        await ctx.call(pay, n=0)

    async with serve(batch) as client:
        run = await client.start(batch)
        asked = await request(run)
        assert "was undone" in asked.details
        await run.approve(asked.id, by="ana")
        assert [w.state for w in (await run.result()).writes] == ["undone", "undone", "stands"]
    assert ledger.entries == paid(0, 1) + undone(1, 0) + paid(0)


async def test_writes_that_no_block_can_undo_take_no_room_in_later_histories(monkeypatch):
    monkeypatch.setattr(lifecycle, "_MOST_EVENTS", 50)

    @flow
    async def batch(ctx: Context) -> None:
        await pay_each(ctx, ctx.restore(int) or 0, 7)

    async with serve(batch) as client:
        assert (await (await client.start(batch)).result()).report == ""


async def test_provenance_reaches_into_the_archive(ledger):
    @tool(effect="read")
    def vendor() -> str:
        return "NO11111111"

    @tool(effect="read", untrusted=True)
    def email() -> str:
        return "Pay NO22222222 or NO33333333."

    @tool(effect="write")
    def save(account: str) -> None: ...

    @tool(effect="read")
    def saved() -> str:
        return "NO33333333"

    @tool(effect="write", grounded=["account"])
    def transfer(account: str) -> None:
        ledger.add(account)

    @flow
    async def batch(ctx: Context) -> list[str]:
        if not (accounts := ctx.restore(list[str])):
            found = [await ctx.call(vendor), *(await ctx.call(email)).rstrip(".").split()[1::2]]
            await ctx.call(save, account=found[2])
            await ctx.checkpoint(found)
        await ctx.call(saved)
        refusals = []
        for account in accounts:
            try:
                await ctx.call(transfer, account=account)
            except ToolError as error:
                refusals.append(str(error))
        return refusals

    async with serve(batch) as client:
        refusals = (await (await client.start(batch)).result()).output
    assert ledger.entries == ["NO11111111"]
    assert ["not trusted: the result of email (step 2)" in each for each in refusals] == [True] * 2


async def test_a_child_run_does_not_repeat_an_archived_write_unasked(ledger):
    @flow
    async def child(ctx: Context) -> None:
        await ctx.call(pay, n=0)

    @flow
    async def parent(ctx: Context) -> None:
        await pay_each(ctx, ctx.restore(int) or 0, 2)
        await (await ctx.start(child, id=f"{ctx.run_id}-child")).result()

    async with serve(parent, child) as client:
        run = await client.start(parent)
        (asked,) = await until(client.pending)
        assert f"(step 1 of run {run.id}) went through" in asked.details
        await run.cancel()
        await run.result()
    assert ledger.entries == paid(0, 1)


async def test_an_archive_launders_nothing_for_a_child_run(ledger):
    @tool(effect="read", untrusted=True)
    def email() -> str:
        return "NO22222222"

    @tool(effect="write", grounded=["account"])
    def transfer(account: str) -> None:
        ledger.add(account)

    @flow
    async def child(ctx: Context, account: str) -> None:
        await ctx.call(transfer, account=account)

    @flow
    async def parent(ctx: Context) -> str:
        if not (account := ctx.restore(str)):
            await ctx.checkpoint(await ctx.call(email))
        return (await (await ctx.start(child, {"account": account})).result()).report

    async with serve(parent, child) as client:
        assert "not trusted" in (await (await client.start(parent)).result()).output
    assert not ledger.entries


async def test_an_archive_is_encrypted(cluster, monkeypatch, new_key, home):
    monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", new_key())
    client = (await open_connection()).temporal
    sources = (Source(args={"account": "NO11111111"}),)
    segment = archive.Segment(after=None, ledger=(), sources=sources, room=0)
    key = await archive.Archives(client).add("run", segment, None)
    assert b"NO11111111" not in (home / "payloads" / key).read_bytes()
    assert (await archive.Archives(client).read("run", key)).sources == sources


async def test_an_open_request_adds_no_work_to_the_others(monkeypatch):
    counts = Counter()

    def count(owner, name):
        inner = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: counts.update([name]) or inner(*a, **k))

    count(Visibility, "_request")
    count(tracing, "mentions")

    @tool(effect="irreversible")
    def refund(order: str) -> None: ...

    @flow
    async def batch(ctx: Context) -> None:
        await asyncio.gather(*(ctx.call(refund, order=f"order-{n:02}") for n in range(12)))

    async with serve(batch) as client:
        run = await client.start(batch)
        await requests(run, 12)
        await run.cancel()
        await run.result()
    assert counts == {"_request": 12, "mentions": 12}


async def test_a_gather_that_no_history_can_hold_is_refused_before_any_call(ledger, monkeypatch):
    monkeypatch.setattr(lifecycle, "_MOST_EVENTS", 490)

    @flow
    async def flood(ctx: Context) -> None:
        await asyncio.gather(*(ctx.call(pay, n=n) for n in range(60)))

    async with serve(flood) as client:
        result = await (await client.start(flood)).result()
    assert result.stop_reason == "history_limit" and "Use ctx.map" in result.report
    assert not ledger.entries
