"""What was approved is what runs, whatever a deploy or an edit does in between."""

from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from surefoot import Agent, Approval, Context, DecisionError, GaveUp, Hooks, Tool, flow, tool
from surefoot.strategies import ReWOO
from surefoot.testing import HttpReply, call, serve
from tests.support import approve_all, deploys, next_request, request


def splitting(split):
    @flow(tools=[split])
    async def job(ctx: Context) -> None:
        await ctx.call(split, accounts=["b", "a"])

    return job


@pytest.mark.parametrize("change", ["validator", "parameter", "wording"])
async def test_a_call_that_a_deploy_would_change_is_asked_about_again(ledger, change):
    @tool(effect="irreversible", name="split")
    def before(accounts: list[str]) -> None:
        ledger.add({"accounts": accounts})

    def validator(accounts: Annotated[list[str], AfterValidator(sorted)]) -> None:
        ledger.add({"accounts": accounts})

    def parameter(accounts: list[str], fee: int = 500) -> None:
        ledger.add({"accounts": accounts, "fee": fee})

    def wording(accounts: list[str]) -> None:
        """Now with a description."""
        ledger.add({"accounts": accounts})

    after = tool(effect="irreversible", name="split")(locals()[change])
    async with deploys() as deploy:
        async with deploy(splitting(before)) as client:
            asked = await request(run := await client.start("job"))
        async with deploy(splitting(after)):
            await run.approve(asked.id, by="ana")
            if change != "wording":
                asked = await next_request(run, asked)
                assert "approved before" in asked.details and ledger.entries == []
                assert asked.args != {"accounts": ["b", "a"]}
                await run.approve(asked.id, by="ana")
            (write,) = (await run.result()).writes
    assert ledger.entries == [asked.args] == [write.args]


async def test_an_undo_gets_no_argument_that_the_call_did_not_have(ledger):
    def version(body):
        hold = tool(
            effect="write",
            name="hold",
            approval=Approval(when=lambda: False),
            undo=lambda **args: ledger.add(args),
        )(body)

        @flow(tools=[hold])
        async def job(ctx: Context) -> None:
            async with ctx.undoing():
                await ctx.call(hold, cents=5)
                await ctx.request("Go on?")
                raise GaveUp("No.")

        return job

    def before(cents: int) -> None: ...
    def after(cents: int, fee: int = 500) -> None: ...

    async with deploys() as deploy:
        async with deploy(version(before)) as client:
            await request(run := await client.start("job"))
        async with deploy(version(after)):
            await approve_all(run)
    assert ledger.entries == [{"cents": 5, "result": None}]


async def test_votes_count_by_todays_quorum_and_approvers(ledger):
    def version(**terms):
        @tool(effect="irreversible", approval=Approval(**terms))
        def split(accounts: list[str]) -> None:
            ledger.add("paid")

        return splitting(split)

    async with deploys() as deploy:
        async with deploy(version(quorum=2, approvers=["ana", "ben"])) as client:
            asked = await request(run := await client.start("job"))
            await run.approve(asked.id, by="ana")
        async with deploy(version(quorum=3, approvers=["ben", "cy", "di"])):
            for by in "ben", "cy":
                await run.approve(asked.id, by=by)
            assert (await request(run)).approved_by == ("ben", "cy") and ledger.entries == []
            await run.approve(asked.id, by="di")
            assert (await run.result()).writes[0].approved_by == ("ben", "cy", "di")


@pytest.fixture
def pay(ledger):
    @tool(effect="irreversible", approval=Approval(when=lambda cents: cents > 500))
    def pay(to: str, cents: int) -> str:
        ledger.add(to, cents)
        return "paid"

    return pay


async def test_an_edit_passes_before_tool_again(pay, ledger):
    hooks = Hooks(before_tool=lambda ctx, call: "Not to eve." if call.args["to"] == "eve" else None)
    agent = Agent("a", tools=[pay], hooks=hooks)
    async with serve(agent, model=[call("pay", to="bo", cents=600), "done"]) as client:
        run = await client.start(agent, "go")
        await run.approve((await request(run)).id, by="ana", args={"to": "eve", "cents": 90_000})
        await run.result()
        (step,) = (await run.trajectory()).tool_calls
    assert (step.status, ledger.entries) == ("rejected", []) and "Not to eve." in step.error


async def test_an_edit_into_a_payment_that_was_made_is_asked_about_again(pay, ledger):
    @flow
    async def job(ctx: Context) -> None:
        await ctx.call(pay, to="al", cents=90)
        await ctx.call(pay, to="bo", cents=600)

    async with serve(job) as client:
        asked = await request(run := await client.start(job))
        await run.approve(asked.id, by="ana", args={"to": "al", "cents": 90})
        again = await next_request(run, asked)
        assert "The same call (step 1" in again.details and ledger.entries == [("al", 90)]
        assert (again.args, again.revision) == ({"to": "al", "cents": 90}, 1)
        await run.approve(again.id, by="ana")
        await run.result()
        assert (await (await run.fork()).result()).status == "completed"
    assert ledger.entries == [("al", 90)] * 2


async def test_an_edit_from_1_to_true_is_an_edit(ledger):
    schema = {"type": "object", "properties": {"all": {}}}
    wipe = Tool.from_schema("wipe", "", schema, lambda all: ledger.add(all), effect="irreversible")
    async with serve(
        agent := Agent("a", tools=[wipe]), model=[call("wipe", all=1), "ok"]
    ) as client:
        run = await client.start(agent, "go")
        await run.approve((await request(run)).id, by="ana", args={"all": True})
        await run.result()
    assert ledger.entries[0] is True


LONG = "12345678901234567.89"


def raw_call(arguments):
    function = {"name": "pay", "arguments": arguments}
    message = {"role": "assistant", "tool_calls": [{"id": "c", "function": function}]}
    return HttpReply(body={"choices": [{"message": message, "finish_reason": "tool_calls"}]})


@pytest.mark.parametrize("way", ["call", "plan", "edit"])
async def test_every_digit_of_a_decimal_reaches_the_approver_and_the_tool(ledger, way):
    @tool(effect="irreversible")
    def pay(amount: Decimal, rate: float) -> None:
        ledger.add(str(amount), rate)

    args = f'{{"amount": {1 if way == "edit" else LONG}, "rate": 0.12345678901234567890123}}'
    plan = f'{{"steps": [{{"id": "a", "tool": "pay", "args": {args}}}]}}'
    agent = Agent("a", tools=[pay], strategy=ReWOO() if way == "plan" else None)
    async with serve(agent, model=[plan if way == "plan" else raw_call(args), "ok"]) as client:
        asked = await request(run := await client.start(agent, "go"))
        assert asked.args["amount"] == ("1" if way == "edit" else LONG)
        edit = f', "args": {{"amount": {LONG}}}' if way == "edit" else ""
        decision = f'{{"id": "{asked.id}", "by": "ana", "approved": true{edit}}}'
        await client.temporal.get_workflow_handle(run.id).signal("decide", decision)
        await run.result()
    assert ledger.entries == [(LONG, 0.12345678901234568)]


async def test_a_long_number_is_exact_in_an_output_and_a_number_for_a_json_schema(ledger):
    class Quote(BaseModel):
        amount: Decimal

    schema = {"type": "object", "properties": {"amount": {"type": "number"}}}
    pay = Tool.from_schema("pay", "", schema, lambda amount: ledger.add(amount), effect="read")
    agent, said = Agent("a", tools=[pay], output=Quote), f'{{"amount": {LONG}}}'
    async with serve(agent, model=[raw_call(said), said]) as client:
        assert (await (await client.start(agent, "go")).result()).output.amount == Decimal(LONG)
    assert ledger.entries == [float(LONG)]


async def test_an_edit_cannot_approve_an_argument_that_a_deploy_added(ledger):
    @tool(effect="irreversible", name="split")
    def before(accounts: list[str]) -> None: ...

    @tool(effect="irreversible", name="split")
    def after(accounts: list[str], currency: str = "USD") -> None:
        ledger.add(accounts, currency)

    async with deploys() as deploy:
        async with deploy(splitting(before)) as client:
            asked = await request(run := await client.start("job"))
        async with deploy(splitting(after)):
            with pytest.raises(
                DecisionError, match=r'would now get currency="USD".* into the edit'
            ):
                await run.approve(asked.id, by="ana", args={"accounts": ["c"]})
            assert ledger.entries == []
            await run.approve(asked.id, by="ana", args={"accounts": ["c"], "currency": "EUR"})
            await run.result()
    assert ledger.entries == [(["c"], "EUR")]
