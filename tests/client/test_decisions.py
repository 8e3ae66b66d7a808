"""One handle that decides many requests reads each entry once, and misses nothing."""

import asyncio

import pytest

from surefoot import Approval, Context, DecisionError, flow, tool
from surefoot.history.decoder import HistoryDecoder
from surefoot.testing import serve
from surefoot.workflows.runtime import checkpoints
from tests.support import history, next_request, requests, reset


@pytest.fixture
def payments(ledger):
    @tool(effect="irreversible", approval=Approval(quorum=lambda cents: 1 + (cents > 100)))
    def pay(cents: int) -> None:
        ledger.add(str(cents))

    @flow
    async def payments(ctx: Context, count: int, rounds: int = 1) -> None:
        for done in range(ctx.restore(int) or 0, rounds):
            calls = [ctx.call(pay, cents=10 * done + n) for n in range(count)]
            await asyncio.gather(*calls, return_exceptions=True)
            await ctx.checkpoint(done + 1)

    return payments


async def test_twenty_decisions_read_the_history_once(payments, ledger, monkeypatch):
    taken, take = [], HistoryDecoder.take
    async with serve(payments) as client:
        asked = await requests(run := await client.start(payments, {"count": 20}), 20)
        monkeypatch.setattr(HistoryDecoder, "take", lambda *a: taken.append(a[1]) or take(*a))
        assert {await run.approve(each.id, by="ana") for each in asked} == {"applied"}
        read = len(taken)
        await run.result()
        assert 0 < read <= len((await history(client, run)).events)
    assert sorted(map(int, ledger.entries)) == list(range(20))


async def test_a_handle_sees_what_others_decided_since_its_last_decision(payments, ledger):
    async with serve(payments) as client:
        run = await client.start(payments, {"count": 5})
        first, refused, edited, *_ = sorted(await requests(run, 5), key=lambda r: r.args["cents"])
        await run.approve(first.id, by="ana")
        await client.get(run.id).reject(refused.id, by="ben")
        await client.get(run.id).approve(edited.id, by="ben", args={"cents": 500})
        assert await run.approve(edited.id, by="ana") == "applied"
        with pytest.raises(DecisionError, match="ben"):
            await run.approve(refused.id, by="ana")
        await ledger.has("500")
    assert sorted(ledger.entries) == ["0", "500"]


async def test_a_handle_decides_at_once_and_across_checkpoints(payments, ledger, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 0)
    async with serve(payments) as client:
        run, seen = await client.start(payments, {"count": 3, "rounds": 3}), []
        for _ in range(3):
            await next_request(run, *seen)
            first, *rest = asked = await requests(run, 3)
            await run.approve(first.id, by="ana")
            await asyncio.gather(*(run.approve(each.id, by="ana") for each in rest))
            seen += asked
        assert (await run.result()).status == "completed"
    assert sorted(map(int, ledger.entries)) == [0, 1, 2, 10, 11, 12, 20, 21, 22]


@pytest.mark.parametrize("ended", [False, True])
async def test_a_handle_follows_a_reset(ended):
    @flow
    async def survey(ctx: Context) -> list[int]:
        return list(await asyncio.gather(*(ctx.request(f"{n}?", output=int) for n in range(3))))

    async with serve(survey) as client:
        asked = await requests(run := await client.start(survey), 3)
        await run.answer(asked[0].id, 7, by="ana")
        if ended:
            await client.temporal.get_workflow_handle(run.id).terminate()
        await reset(client, run, 0)
        for each in await requests(run, 3):
            assert await run.answer(each.id, 8, by="ana") == "applied"
        assert (await run.result()).output == [8, 8, 8]
