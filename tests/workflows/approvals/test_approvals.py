"""Requests and decisions. Effects are counted in a ledger outside Temporal."""

import asyncio
import itertools
import uuid
from datetime import timedelta
from typing import Annotated

import pytest
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AfterValidator, BaseModel, Field

from surefoot import (
    Agent,
    Approval,
    Context,
    DecisionError,
    Message,
    Rejected,
    Request,
    ToolContext,
    ask_person,
    flow,
    tool,
)
from surefoot.testing import call, serve
from tests.support import approve_all, failed_tasks, history, request, requests, until


def payer(ledger, **options):
    @tool(effect="irreversible", **options)
    def pay(to: str, cents: Annotated[int, Field(gt=0)], memo: str = "none") -> str:
        ledger.add(to, cents)
        return f"paid {cents}"

    @flow
    async def paying(ctx: Context, cents: int) -> str:
        try:
            return await ctx.call(pay, to="bo", cents=cents)
        except Rejected as rejection:
            return f"rejected by {rejection.by}: {rejection.reason}"

    return pay, paying


async def signal(client, run, decision):
    await client.temporal.get_workflow_handle(run.id).signal("decide", decision)


def told(messages):
    return [message.content for message in messages if message.role == "tool"]


async def test_one_turn_with_a_read_and_two_gated_calls(ledger):
    pay, _ = payer(ledger)

    @tool(effect="read")
    def look() -> str:
        ledger.add("looked")
        return "seen"

    agent = Agent("a", tools=[look, pay])
    calls = (call("pay", to="al", cents="5"), call("look"), call("pay", to="bo", cents=7))
    script = [Message(role="assistant", content="Both are owed.", tool_calls=calls), "done"]
    async with serve(agent, model=script) as client:
        run = await client.start(agent, "go", caller={"tenant": "t"})
        al, bo = sorted(await requests(run, 2), key=lambda r: r.step)
        await ledger.has("looked")
        assert ledger.entries == ["looked"]
        assert al.id != bo.id and al.args == {"to": "al", "cents": 5, "memo": "none"}
        assert (al.kind, al.reason, al.caller) == ("approval", "Both are owed.", {"tenant": "t"})

        async def both_listed():
            return {r.id for r in await client.pending()} == {al.id, bo.id}

        await until(both_listed)
        assert await client.pending(caller={"tenant": "other"}) == []
        assert await run.approve(bo.id, by="ana") == "applied"
        await ledger.has(("bo", 7))
        await run.reject(al.id, by="ben", reason="Not owed")
        await run.result()
        rejected, seen, paid = told(await run.messages())
        steps = (await run.trajectory()).tool_calls
    assert "Rejected by ben: Not owed" in rejected and (seen, paid) == ("seen", "paid 7")
    assert ledger.entries == ["looked", ("bo", 7)]
    assert [(s.status, s.approved_by) for s in steps] == [
        ("rejected", ()),
        ("ok", ()),
        ("ok", ("ana",)),
    ]


async def test_an_edit_is_validated_runs_and_is_told_to_the_model(ledger):
    agent = Agent("a", tools=[payer(ledger)[0]])
    async with serve(agent, model=[call("pay", to="bo", cents=900), "done"]) as client:
        run = await client.start(agent, "go")
        asked = await request(run)
        with pytest.raises(DecisionError, match="greater than 0"):
            await run.approve(asked.id, by="ana", args={"cents": -1})
        await run.approve(asked.id, by="ana", args={"cents": "90"})
        await run.result()
        assert 'pay(to="bo", cents=90, memo="none")' in told(await run.messages())[0]
    assert ledger.entries == [("bo", 90)]


@pytest.mark.parametrize("edit", [None, {"cents": 4}])
async def test_the_tool_gets_exactly_what_was_shown(ledger, edit):
    @tool(effect="irreversible")
    def pay(
        cents: Annotated[int, AfterValidator(lambda n: n * 100)],
        reference: Annotated[str, Field(max_length=40)] = "r",
    ) -> None:
        ledger.add(cents)

    @tool(effect="irreversible")
    def ship(label: str = Field(default_factory=lambda: uuid.uuid4().hex)) -> None:
        ledger.add(label)

    @flow
    async def both(ctx: Context) -> None:
        await ctx.call(pay, cents=5)
        await ctx.call(ship)

    async with serve(both) as client:
        run = await client.start(both)
        first = await request(run)
        assert first.args["cents"] == 500
        await run.approve(first.id, by="ana", args=edit)
        second = await request(run)
        await run.approve(second.id, by="ana")
        assert (await run.result()).status == "completed"
    assert ledger.entries == [400 if edit else 500, second.args["label"]]


async def test_bad_signals_change_nothing_and_the_first_valid_decision_stands(ledger):
    _, paying = payer(ledger)
    async with serve(paying) as client:
        run = await client.start(paying, 5)
        id = (await request(run)).id
        bad = [
            None,
            "yes",
            b"\xff\x00",
            [1],
            {"id": id},
            {"id": id, "by": "x"},
            {"id": id, "by": " ", "approved": True},
            {"id": id, "by": "x", "approved": "false"},
            {"id": id, "by": "x", "approved": True, "arg": {"cents": 1}},
            {"id": id, "by": "x", "happened": True},
            {"id": "req-unknown", "by": "\ud800", "approved": True},
        ]
        for decision in bad:
            await signal(client, run, decision)
        with pytest.raises(DecisionError, match="no request req-nope"):
            await run.approve("req-nope", by="ana")
        fates = await asyncio.gather(
            run.approve(id, by="ana"), run.reject(id, by="ben"), return_exceptions=True
        )
        output = (await run.result()).output
        with pytest.raises(DecisionError, match="already"):
            await run.approve(id, by="cy")
        decisions = (await run.trajectory()).decisions
        assert not await failed_tasks(client, run)
    assert [d.type for d in decisions[: len(bad)]] == ["decision_ignored"] * len(bad)
    assert sorted(type(fate).__name__ for fate in fates) == ["DecisionError", "str"]
    approved = fates[0] == "applied"
    assert (output, ledger.entries) == (
        ("paid 5", [("bo", 5)]) if approved else ("rejected by ben: ", [])
    )


async def test_when_lets_some_calls_pass_but_not_if_it_raises_and_not_twice(ledger):
    async def large(ctx: ToolContext, cents):
        return cents > {"t": 100}[ctx.caller["tenant"]]

    pay, paying = payer(ledger, approval=Approval(when=large))

    @flow
    async def twice(ctx: Context) -> None:
        await asyncio.gather(*(ctx.call(pay, to="cy", cents=1) for _ in range(2)))

    async with serve(paying, twice) as client:
        small = await client.start(paying, 5, caller={"tenant": "t"})
        assert (await small.result()).output == "paid 5"
        await request(await client.start(paying, 500, caller={"tenant": "t"}))
        await request(await client.start(paying, 6, caller={"tenant": "unknown"}))
        again = await request(await client.start(twice, caller={"tenant": "t"}))
        await ledger.has(("cy", 1))
    assert "The same call" in again.details
    assert ledger.entries == [("bo", 5), ("cy", 1)]


async def test_a_timeout_rejects(ledger):
    _, paying = payer(ledger, approval=Approval(timeout=timedelta(seconds=0.3)))
    async with serve(paying) as client:
        run = await client.start(paying, 5)
        assert (await run.result()).output == "rejected by None: expired"
        (decided,) = (await run.trajectory()).decisions
        with pytest.raises(DecisionError, match="expire"):
            await run.approve(decided.request.id, by="ana")
    assert ledger.entries == []


async def test_a_quorum_takes_distinct_people_and_an_edit_resets_it(ledger):
    _, paying = payer(ledger, approval=Approval(quorum=2, approvers=["ana", "ben", "cy"]))
    async with serve(paying) as client:
        run = await client.start(paying, 500)
        asked = await request(run)
        await run.approve(asked.id, by="ana")
        with pytest.raises(DecisionError, match="already approved"):
            await run.approve(asked.id, by="ana")
        with pytest.raises(DecisionError, match="not an approver"):
            await run.reject(asked.id, by="mallory")
        await run.approve(asked.id, by="ben", args={"cents": 50})
        edited = await request(run)
        assert (edited.approved_by, edited.args["cents"], ledger.entries) == (("ben",), 50, [])
        with pytest.raises(DecisionError, match="edited"):
            await run.approve(asked.id, by="cy", revision=asked.revision)
        await run.approve(asked.id, by="ana")
        result = await run.result()
    assert (ledger.entries, result.writes[0].approved_by) == ([("bo", 50)], ("ben", "ana"))


async def test_an_edit_cannot_escape_the_approvers_of_its_new_arguments(ledger):
    policy = Approval(approvers=lambda cents: ["cfo"] if cents > 100 else ["ana", "cfo"])
    _, paying = payer(ledger, approval=policy)
    async with serve(paying) as client:
        run = await client.start(paying, 5)
        with pytest.raises(DecisionError, match="Ask cfo"):
            await run.approve((await request(run)).id, by="ana", args={"cents": 9999})
    assert ledger.entries == []


def make_key(path):
    key = Ed25519PrivateKey.generate()
    path.write_bytes(
        key.private_bytes(ser.Encoding.PEM, ser.PrivateFormat.OpenSSH, ser.NoEncryption())
    )
    return key.public_key().public_bytes(ser.Encoding.OpenSSH, ser.PublicFormat.OpenSSH).decode()


async def test_with_keys_the_right_to_signal_is_not_the_right_to_approve(ledger, tmp_path):
    keys = {name: make_key(tmp_path / name) for name in ("ana", "ben")}
    _, paying = payer(ledger, approval=Approval(approvers=keys))
    async with serve(paying) as client:
        first, second = await client.start(paying, 5), await client.start(paying, 5)
        id = (await request(first)).id
        with pytest.raises(DecisionError, match="--key"):
            await first.approve(id, by="ana")
        with pytest.raises(DecisionError, match="not that of ana"):
            await first.approve(id, by="ana", key=tmp_path / "ben")
        await first.approve(id, by="ana", key=tmp_path / "ana")
        await first.result()

        sent = [
            e.workflow_execution_signaled_event_attributes
            for e in (await history(client, first)).events
        ]
        (genuine,) = await client.temporal.data_converter.decode(
            [each for each in sent if each.signal_name][-1].input.payloads
        )
        other = await request(second)
        await signal(client, second, genuine | {"id": other.id})
        await second.reject(other.id, by="ben", key=tmp_path / "ben")
        await second.result()
        replayed, _ = (await second.trajectory()).decisions
    assert "not that of ana" in replayed.reason
    assert ledger.entries == [("bo", 5)]


async def test_a_signature_covers_every_part_of_a_decision():
    from surefoot.approvals.signatures import statement
    from surefoot.records.requests import Decision

    asked = Request(
        id="r", run_id="a", kind="approval", title="", tool="t", args={"n": 1}, requested_at=0
    )
    decision = Decision(id="r", by="ana", approved=True)
    changes = {"id": "s", "run_id": "b", "tool": "u", "args": {"n": 2}, "revision": 1}
    verdicts = {"approved": False, "by": "ben", "args": {"n": 3}, "happened": True, "result": 1}
    statements = [
        statement("default", asked, decision),
        statement("other", asked, decision),
        *(
            statement("default", asked.model_copy(update=dict([c])), decision)
            for c in changes.items()
        ),
        *(
            statement("default", asked, decision.model_copy(update=dict([v])))
            for v in verdicts.items()
        ),
    ]
    assert all(a != b for a, b in itertools.combinations(statements, 2))


async def test_on_request_tells_people_and_its_failure_blocks_nothing(ledger):
    @tool(effect="idempotent", retries=0)
    def notify(request: Request) -> None:
        ledger.add("told", request.id)
        raise ConnectionError("the chat service is down")

    _, paying = payer(ledger, approval=Approval(on_request=notify))
    async with serve(paying) as client:
        run = await client.start(paying, 5)
        await ledger.has(("told", (await request(run)).id))
        assert (await approve_all(run)).output == "paid 5"


class Address(BaseModel):
    city: str


async def test_questions_have_typed_answers():
    @flow
    async def asking(ctx: Context) -> list[str]:
        sure = await ctx.request("Go on?")
        address = await ctx.request("Where to?", "We ship anywhere.", output=Address)
        try:
            await ctx.request("Why?", output=str)
        except Rejected as declined:
            return [str(sure), address.city, declined.reason]
        return []

    async with serve(asking) as client:
        run = await client.start(asking)
        await run.reject((await request(run)).id, by="ana")
        where = await request(run)
        with pytest.raises(DecisionError, match="city: Field required"):
            await run.answer(where.id, {}, by="ana")
        with pytest.raises(DecisionError, match="use answer"):
            await run.approve(where.id, by="ana")
        await run.answer(where.id, {"city": "Oslo"}, by="ana")
        await run.reject((await request(run)).id, by="ana", reason="private")
        assert (await run.result()).output == ["False", "Oslo", "private"]


async def test_a_sub_agents_requests_are_the_roots(ledger):
    clerk = Agent("clerk", instructions="clerk", tools=[payer(ledger)[0], ask_person])
    boss = Agent("boss", instructions="boss", tools=[clerk])

    def model(messages):
        results = told(messages)
        if messages[0].content == "boss":
            return results[0] if results else call("clerk", task="Pay someone.")
        if not results:
            return call("ask_person", question="Whom?")
        return results[1] if results[1:] else call("pay", to=results[0], cents=3)

    async with serve(boss, model=model) as client:
        run = await client.start(boss, "go")
        await run.answer((await request(run)).id, "di", by="ana")
        asked = await request(run)
        await run.approve(asked.id, by="ana")
        result = await run.result()
    assert (asked.run_id, asked.path) == (run.id, ("clerk",))
    assert (result.output, result.usage.turns, ledger.entries) == ("paid 3", 5, [("di", 3)])


async def test_the_inbox_holds_more_requests_than_the_memo(ledger):
    pay, _ = payer(ledger)

    @flow
    async def many(ctx: Context) -> None:
        await asyncio.gather(*(ctx.call(pay, to=f"p{n}", cents=1) for n in range(30)))

    async with serve(many) as client:
        run = await client.start(many)

        async def all_listed():
            return len(await client.pending()) == 30

        await until(all_listed)
        waiting = f"SurefootWaiting = true AND WorkflowId = '{run.id}'"
        assert (await client.temporal.count_workflows(waiting)).count == 1
        await run.cancel()
        assert (await run.result()).status == "cancelled"
        assert await run.pending() == []
    assert ledger.entries == []


async def test_an_edit_changes_only_the_arguments_that_it_names(ledger):
    @tool(effect="irreversible", approval=Approval(quorum=2))
    def pay(cents: Annotated[int, AfterValidator(lambda n: n * 100)], memo: str) -> None:
        ledger.add(cents, memo)

    @flow
    async def paying(ctx: Context) -> None:
        await ctx.call(pay, cents=5, memo="rent")

    async with serve(paying) as client:
        run = await client.start(paying)
        id = (await request(run)).id
        await run.approve(id, by="ana", args={"memo": "May"})
        assert (await request(run)).args == {"cents": 500, "memo": "May"}
        await run.approve(id, by="ben", args={"cents": 4})
        await run.approve(id, by="ana", args={"memo": "June"})
        await run.approve(id, by="ben")
        await run.result()
    assert ledger.entries == [(400, "June")]


async def test_a_when_that_returns_nothing_lets_nothing_pass():
    @tool(effect="irreversible", approval=Approval(when=lambda: None))
    def pay() -> None: ...

    agent = Agent("a", tools=[pay])
    async with serve(agent, model=[call("pay"), "Paid."]) as client:
        assert (await request(await client.start(agent, "go"))).tool == "pay"
