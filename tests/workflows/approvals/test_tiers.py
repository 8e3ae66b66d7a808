"""Quorums that depend on the arguments, restricted edits, escalation and reminders."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from surefoot import (
    Approval,
    Context,
    DecisionError,
    Escalation,
    Request,
    UsageError,
    flow,
    tool,
)
from surefoot.testing import serve
from surefoot.workflows.approvals import inbox
from tests.support import deploys, failed_tasks, history, request, requests, until
from tests.workflows.approvals.test_approvals import make_key, payer, signal

MOMENT, HOUR = timedelta(milliseconds=50), timedelta(hours=1)


def teller(ledger):
    @tool(effect="idempotent")
    def tell(request: Request) -> None:
        ledger.add(request.run_id, request.reminder, request.escalated)

    return tell


async def test_an_edit_is_judged_anew_by_the_quorum_and_what_is_editable(ledger):
    policy = Approval(quorum=lambda cents: 2 if cents > 100 else 1, editable=["cents"])
    _, paying = payer(ledger, approval=policy)
    async with serve(paying) as client:
        raised, lowered = await client.start(paying, 5), await client.start(paying, 900)
        small, large = await request(raised), await request(lowered)
        assert (small.quorum, large.quorum, small.editable) == (1, 2, ("cents",))
        with pytest.raises(DecisionError, match=r"to may not be edited\. Only cents may"):
            await raised.approve(small.id, by="ana", args={"to": "me", "cents": 6})
        await raised.approve(small.id, by="ana", args={"to": "bo", "cents": 500})
        edited = await request(raised)
        assert (edited.quorum, edited.approved_by, ledger.entries) == (2, ("ana",), [])
        await raised.approve(small.id, by="ben")
        await raised.result()
        await lowered.approve(large.id, by="ana")
        await lowered.approve(large.id, by="ben", args={"cents": 7})
        assert (await lowered.result()).writes[0].approved_by == ("ben",)
    assert ledger.entries == [("bo", 500), ("bo", 7)]


async def test_a_policy_that_fails_lets_nothing_through_and_the_caller_may_not_approve(ledger):
    quorums = [ConnectionError("down")]

    def quorum():
        if isinstance(quorums[-1], Exception):
            raise quorums[-1]
        return quorums[-1]

    def others(ctx):
        return {"ana", "ben", "cy"} - {ctx.caller["user"]}

    _, paying = payer(ledger, approval=Approval(quorum=quorum, approvers=others, editable=False))
    async with serve(paying) as client:
        run, other = [await client.start(paying, n, caller={"user": "ana"}) for n in (1, 2)]
        id = (await request(run)).id
        await other.reject((await request(other)).id, by="ben")
        for given, said in ((quorums[0], "down"), (0, "1 or more"), (None, "1 or"), (3, "least 3")):
            quorums.append(given)
            with pytest.raises(DecisionError, match=said):
                await run.approve(id, by="ben")
        quorums.append(2)
        with pytest.raises(DecisionError, match=r"ana is not an approver\. Ask ben, cy"):
            await run.approve(id, by="ana")
        with pytest.raises(DecisionError, match="No argument may"):
            await run.approve(id, by="ben", args={"cents": 3})
        await run.approve(id, by="ben")
        assert ledger.entries == []
        await run.approve(id, by="cy")
        await run.result()
    assert ledger.entries == [("bo", 1)]


async def test_with_no_worker_up_escalation_goes_by_when_temporal_took_the_decision(
    ledger, tmp_path, monkeypatch
):
    monkeypatch.setattr("surefoot.client.decisions._A_MOMENT", 0)
    keys = {name: make_key(tmp_path / name) for name in ("ana", "cfo")}
    policy = Approval(
        approvers={"ana": keys["ana"]},
        escalate=Escalation(timedelta(seconds=6), {"cfo": keys["cfo"]}),
        on_request=teller(ledger),
    )
    _, paying = payer(ledger, approval=policy)
    async with deploys() as deploy:
        # With no cache, one run may evict the other mid-task, which costs it ten seconds.
        async with deploy(paying, max_cached_workflows=10) as client:
            early, late = await client.start(paying, 1), await client.start(paying, 2)
            first, second = await request(early), await request(late)
        assert (first.approvers, first.escalates_to) == (("ana",), ("cfo",))
        await early.approve(first.id, by="cfo", key=tmp_path / "cfo")
        assert datetime.now(UTC) < first.escalates_at
        await asyncio.sleep((second.escalates_at - datetime.now(UTC)).total_seconds() + 0.1)
        await signal(client, late, {"id": second.id, "by": "cfo", "approved": True})
        await late.approve(second.id, by="cfo", key=tmp_path / "cfo")
        async with deploy(paying):
            assert (await late.result()).output == "paid 2"
            assert "needs the signature" in (await late.trajectory()).decisions[0].reason
            await ledger.has((early.id, 0, True))
            (ignored,) = (await early.trajectory()).decisions
            assert "not an approver until the request escalates" in ignored.reason
            assert (await request(early)).approvers == ("ana", "cfo")
            assert ("bo", 1) not in ledger.entries
            await early.approve(first.id, by="ana", key=tmp_path / "ana")
            assert (await early.result()).output == "paid 1"
            assert not await failed_tasks(client, early)


async def test_reminders_are_numbered_and_bounded(ledger, monkeypatch):
    monkeypatch.setattr(inbox, "_MOST_REMINDERS", 3)
    pay, paying = payer(ledger, approval=Approval(remind=MOMENT, on_request=teller(ledger)))

    @flow
    async def many(ctx: Context) -> None:
        await asyncio.gather(*(ctx.call(pay, to="bo", cents=n) for n in (1, 2, 3)))

    async def timers(run):
        """How many have been started, once all have fired."""
        kinds = [event.WhichOneof("attributes") for event in (await history(client, run)).events]
        started = kinds.count("timer_started_event_attributes")
        return started == kinds.count("timer_fired_event_attributes") and started

    async with serve(paying, many) as client:
        run = await client.start(paying, 5)
        await until(lambda: len(ledger.entries) == 4)
        assert sorted(ledger.entries) == [(run.id, n, False) for n in range(4)]
        assert await timers(run) == 3 and (await request(run)).reminder == 0
        await run.cancel()
        await run.result()

        monkeypatch.setattr(inbox, "_LONG_EVENTS", 1)
        long = await client.start(many)
        await requests(long, 3)
        await until(lambda: timers(long))
        await long.cancel()
        await long.result()
        assert await timers(long) == 3
    assert {entry for entry in ledger.entries if entry[0] == long.id} == {(long.id, 0, False)}


KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (lambda: Approval(editable="cents"), "True, False or names"),
        (lambda: Approval(editable=["cent"]), "no argument `cent`"),
        (lambda: Approval(quorum=lambda euros: 1), "takes `euros`"),
        (lambda: Approval(escalate=["cfo"]), "takes an Escalation"),
        (lambda: Approval(escalate=Escalation(4, ["cfo"])), "positive timedelta"),
        (lambda: Approval(escalate=Escalation(HOUR, "cfo")), "list of names"),
        (lambda: Approval(escalate=Escalation(HOUR, [])), "use remind="),
        (lambda: Approval(remind=HOUR, timeout=HOUR), "would expire first"),
        (lambda: Approval(escalate=Escalation(HOUR, {"cfo": KEY})), "or of neither"),
        (lambda: Approval(approvers={"a": KEY}, escalate=Escalation(HOUR, ["b"])), "or of neither"),
        (lambda: Approval(approvers={"a": KEY}, escalate=Escalation(HOUR, {"b": KEY})), "same key"),
    ],
)
def test_a_wrong_policy_names_its_fix(policy, said):
    with pytest.raises(UsageError, match=said):
        payer(None, approval=policy())
