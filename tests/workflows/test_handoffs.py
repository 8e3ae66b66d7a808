"""Handoffs: one conversation, one budget, and one agent at a time."""

from datetime import timedelta

import pytest
from pydantic import BaseModel

from surefoot import (
    Agent,
    Context,
    Guardrails,
    Hooks,
    Limits,
    NextTurn,
    Request,
    Setup,
    UsageError,
    flow,
    tool,
)
from surefoot.definitions.app import App
from surefoot.strategies import ReWOO, Single
from surefoot.testing import Streamed, call, replay, serve
from tests.support import approve_all, deploys, history, request, result_of, waits_for

made = []
TO_BILLING, TO_TRIAGE = call("transfer_to_billing"), call("transfer_to_triage")


@pytest.fixture(autouse=True)
def nothing_made():
    made.clear()


@tool(effect="write", undo=lambda n: made.append(-n))
async def book(n: int) -> str:
    made.append(n)
    return "booked"


@tool(effect="irreversible")
async def refund(cents: int) -> str:
    made.append(cents)
    return "refunded"


@tool(effect="idempotent")
async def tell(request: Request) -> None:
    made.append("told")


def desk(billing=None, **triage):
    options = {"tools": [book, refund], "handoffs": ["triage"]} | (billing or {})
    receiver = Agent("billing", instructions="Bill.", description="Refunds.", **options)
    return Agent("triage", instructions="Sort.", tools=[book], handoffs=[receiver], **triage)


def offered(body):
    return [each["function"]["name"] for each in body["tools"]]


def scripted(*replies):
    """A model that gives these replies, and the requests that it got."""
    bodies = []
    return lambda _, body: bodies.append(body) or replies[len(bodies) - 1], bodies


async def test_the_receiver_reads_the_same_transcript_answers_and_keeps_the_conversation():
    triage = desk(on_request=tell)
    first = [call("book", n=1), TO_BILLING, call("transfer_to_billing", why="twice")]
    model, bodies = scripted(
        first, call("refund", cents=5), "Done.", "Yes.", TO_TRIAGE, "Hi.", "Bye."
    )
    async with serve(triage, model=model) as client:
        run = await client.start(triage, "Refund me.")
        result = await approve_all(run)
        assert (result.output, result.agent, result.usage.turns) == ("Done.", "billing", 3)
        assert sorted(made, key=str) == [1, 5, "told"]
        events = [(e.source, e.target) async for e in run.events() if e.type == "handoff"]
        assert events == [("triage", "billing")]
        trajectory = await run.trajectory()
        for text, agent in [("Sure?", "billing"), ("Else.", "triage"), ("Thanks.", "triage")]:
            result = await result_of(client, triage, text, follows=result.run_id)
            assert result.agent == agent
    assert "Refunds." in bodies[0]["tools"][1]["function"]["description"]
    assert offered(bodies[1]) == ["book", "refund", "transfer_to_triage"]
    assert [message["content"] or "" for message in bodies[1]["messages"]] == [
        *("Bill.", "Refund me.", "", "booked", "The conversation is now with billing."),
        "Error: Only the first handoff of a turn is made.",
    ]
    systems = [body["messages"][0]["content"] for body in bodies]
    assert systems == ["Sort.", *["Bill."] * 4, "Sort.", "Sort."]
    assert bodies[3]["messages"][-1]["content"] == "Sure?"
    assert (await replay(triage, trajectory)).agent == "billing"


async def test_the_gates_count_across_handoffs_and_a_stop_undoes_both_agents_writes():
    def bouncing(messages, body):
        return call(offered(body)[-1])

    def booking(messages, body):
        task, turn = messages[1].content, sum(m.role == "assistant" for m in messages)
        return (
            bouncing(messages, body) if task == "Bounce." or turn == 1 else call("book", n=turn + 1)
        )

    triage = desk({"limits": Limits(max_turns=50)}, undo_on_stop=True)
    async with serve(triage, model=booking) as client:
        looped = await result_of(client, triage, "Bounce.")
        assert (looped.stop_reason, looped.usage.turns) == ("loop", 5)
        capped = await result_of(client, triage, "Book.", limits=Limits(max_turns=3))
        assert (capped.stop_reason, capped.agent, made) == ("max_turns", "billing", [1, 3, -3, -1])
        room = Limits(max_tokens=capped.usage.tokens + 150)
        poor = await result_of(client, triage, "Book.", limits=room)
        assert (poor.stop_reason, poor.agent) == ("budget", "billing")


async def test_guardrails_of_every_agent_that_has_had_the_conversation_hold():
    triage = desk(
        {
            "guardrails": Guardrails(
                input=lambda ctx, task: "not for billing" if "secret" in task else None,
                tool=lambda ctx, asked: "no booking" if asked.name == "book" else None,
            )
        },
        guardrails=Guardrails(
            output=lambda ctx, reply: "a card number" if "4111" in reply else None,
            tool=lambda ctx, asked: "no such desk" if asked.args.get("vip") else None,
        ),
    )
    script = [call("transfer_to_billing", vip=True), "Stayed.", TO_BILLING]
    script += [TO_BILLING, TO_TRIAGE, call("book", n=1), TO_BILLING, "Card 4111.", "4111 again."]
    async with serve(triage, model=script) as client:
        assert (await result_of(client, triage, "Hi.")).agent == "triage"
        assert "not for billing" in (await result_of(client, triage, "A secret.")).report
        result = await result_of(client, triage, "Hi.")
        assert "a card number" in result.report and made == []
        result = await result_of(client, triage, "Again.", follows=result.run_id)
        assert (result.stop_reason, result.agent) == ("guardrail", "billing")


@pytest.mark.parametrize("guarded", [False, True])
async def test_a_watcher_sees_no_text_under_the_receivers_output_guardrail(guarded):
    triage = desk({"guardrails": Guardrails(output=lambda ctx, reply: None)} if guarded else {})
    reply = Streamed("word " * 20, pause=timedelta(milliseconds=100))
    async with serve(triage, model=[TO_BILLING, reply]) as client:
        run = await client.start(triage, "Hi.")
        texts = [getattr(event, "text", "") async for event in run.events()]
    assert any(texts) != guarded


async def test_a_prepared_agents_instructions_are_trusted_and_a_handoff_launders_nothing():
    @tool(effect="write", grounded=["account"])
    async def transfer(account: str) -> None:
        made.append(account)

    def prepare(caller):
        return Setup(instructions="Refunds go to NO11111111.")

    triage = desk({"tools": [transfer], "prepare": prepare})
    transfers = [call("transfer", account=each) for each in ("NO22222222", "NO11111111")]
    script = [call("transfer_to_billing", account="NO22222222"), transfers, "Done."]
    script += [transfers, "Done again."]
    async with serve(triage, model=script) as client:
        first = await result_of(client, triage, "Refund me.")
        await result_of(client, triage, "Again.", follows=first.run_id)
    assert made == ["NO11111111"] * 2


async def test_a_handoff_survives_continue_as_new_and_a_deploy(monkeypatch):
    monkeypatch.setattr("surefoot.workflows.runtime.checkpoints._LONG_EVENTS", 20)
    prepared = []

    def version(words):
        def prepare(caller):
            prepared.append(words)
            return Setup(instructions=f"{words} {caller['tenant']}", tools=[book, refund])

        hooks = Hooks(prepare_next_turn=lambda ctx, _: NextTurn(tools=[book, refund]))
        return desk({"prepare": prepare, "hooks": hooks})

    books = (call("book", n=n) for n in (1, 2, 3))
    model, bodies = scripted(
        TO_BILLING, *books, call("refund", cents=9), call("book", n=4), "Done."
    )
    async with deploys(model) as deploy:
        async with deploy(version("Old"), max_cached_workflows=10) as client:
            run = await client.start("triage", "Go.", caller={"tenant": "acme"})
            await request(run)
        async with deploy(version("New"), max_cached_workflows=10):
            result = await approve_all(run)
        started = (await history(client, run)).events[0]
    assert started.workflow_execution_started_event_attributes.continued_execution_run_id
    assert (result.agent, made, prepared) == ("billing", [1, 2, 3, 9, 4], ["Old"])
    for body in bodies[1:]:
        assert (
            body["messages"][0]["content"] == "Old acme"
            and offered(body)[-1] == "transfer_to_triage"
        )
        assert [m["content"] for m in body["messages"] if m["role"] == "user"] == ["Go."]


async def test_a_fork_and_a_retry_go_on_with_the_receiver_and_repeat_no_write():
    triage = desk()
    script = [TO_BILLING, call("book", n=1), "One.", "Forked.", call("refund", cents=2), "Retried."]
    async with serve(triage, model=script) as client:
        run = await client.start(triage, "Go.")
        await run.result()
        forked = await (await run.fork(at=5)).result()
        assert (forked.output, forked.agent, made) == ("Forked.", "billing", [1])
        later = await client.start(triage, "More.", follows=forked.run_id)
        await request(later)
        await later.cancel()
        assert (await later.result()).agent == "billing"
        retried = await approve_all(await later.retry())
    assert (retried.output, retried.agent, made) == ("Retried.", "billing", [1, 2])


async def test_a_sub_agent_or_a_child_run_hands_off_also_to_another_strategy():
    class Answer(BaseModel):
        text: str

    triage = desk({"strategy": Single(), "handoffs": [], "output": Answer}, output=Answer)

    @flow
    async def front(ctx: Context) -> list[str | None]:
        child = await (await ctx.start(triage, "Go.")).result()
        return [child.agent, child.output.text, (await ctx.run(triage, "Go.")).text]

    async with serve(front, model=[TO_BILLING, {"text": "a"}, TO_BILLING, {"text": "b"}]) as client:
        result = await result_of(client, front)
    assert (result.output, result.agent) == (["billing", "a", "b"], None)


async def test_a_conversation_returns_to_its_first_agent_if_a_deploy_drops_the_handoff():
    async with deploys([TO_BILLING, "One.", "Two."]) as deploy:
        async with deploy(desk(), max_cached_workflows=10) as client:
            first = await result_of(client, "triage", "Go.")
        async with deploy(Agent("triage"), max_cached_workflows=10) as client:
            assert (
                await result_of(client, "triage", "More.", follows=first.run_id)
            ).agent == "triage"


async def test_a_pause_of_the_receiver_holds_its_sub_agents():
    triage = desk({"tools": [Agent("clerk", tools=[book])]})
    script = [TO_BILLING, call("clerk", task="Book."), call("book", n=1), "Booked.", "Done."]
    async with serve(triage, model=script) as client:
        await client.pause("billing", by="ana")
        run = await client.start(triage, "Go.")
        await waits_for(run, "pause")
        assert made == []
        await client.resume("billing", by="ana")
        assert ((await run.result()).output, made) == ("Done.", [1])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"handoffs": ["biling"]}, "no agent of that name"),
        ({"handoffs": "billing"}, "must be a list"),
        ({"handoffs": ["a"]}, "to itself"),
        ({"handoffs": [Agent("b", output=int)]}, "the same output="),
        ({"handoffs": [Agent("b")], "strategy": ReWOO()}, "ReAct"),
    ],
)
def test_a_wrong_handoff_is_refused_before_any_run(options, said):
    with pytest.raises(UsageError, match=said):
        App([Agent("a", **options)])
