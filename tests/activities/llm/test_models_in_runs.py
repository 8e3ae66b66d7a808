"""What an endpoint does, as a run's user sees it."""

import surefoot
from surefoot import Agent, Model, Price, tool
from surefoot.connection.connect import open_throwaway
from surefoot.testing import ScriptedEndpoint, Streamed, call, serve
from tests.support import history


def refund_desk(ledger, model):
    @tool(effect="idempotent")
    def refund(cents: int, note: str = "") -> str:
        """Send money back."""
        ledger.append(cents)
        return "sent"

    return Agent("desk", model=model, tools=[refund])


async def result_of(agent, script):
    async with serve(agent, model=script) as client:
        return await (await client.start(agent, "Refund 5 cents")).result()


async def test_a_refused_key_ends_the_run_with_the_fix(raw):
    asked = []
    agent = refund_desk([], Model("gpt-5", api_key_env="DESK_KEY"))

    result = await result_of(agent, lambda _: asked.append(1) or raw.error(401, "Incorrect key"))

    assert (result.status, len(asked)) == ("failed", 1)
    assert "Incorrect key" in result.report and "DESK_KEY" in result.report


async def test_a_fallback_finishes_the_run_at_its_own_price(raw):
    spare = Model("spare", price=Price(input=0, output=1_000))
    agent = refund_desk(
        [], Model("main", retries=1, price=Price(input=0, output=0), fallback=spare)
    )

    result = await result_of(agent, [raw.error(503), Streamed("Half of it", break_after=1), "Done"])

    assert (result.output, result.usage.turns, result.usage.cost_usd) == ("Done", 1, 0.001)


async def test_the_model_is_told_of_a_thrown_away_call_and_of_a_cut_off_one(raw):
    ledger, told = [], []
    thrown_away = raw.error(400, "missing properties: 'cents'", code="tool_use_failed")
    replies = [
        thrown_away,
        call("refund", cents=500, note="x" * 999),
        call("refund", cents=5),
        "Done",
    ]

    def script(messages):
        told.append(messages[-1])
        return replies.pop(0)

    result = await result_of(refund_desk(ledger, Model("m", max_output_tokens=100)), script)

    assert (result.output, ledger) == ("Done", [5])
    assert told[1].role == "user" and "missing properties: 'cents'" in told[1].content
    assert told[2].role == "tool" and "cut off" in told[2].content


async def test_no_key_or_header_value_enters_the_history(raw, monkeypatch):
    server = (await open_throwaway()).temporal.service_client.config.target_host
    monkeypatch.setenv("TEMPORAL_ADDRESS", server)
    monkeypatch.setenv("DESK_KEY", "sk-hunter2")
    script = [call("refund", cents=5), raw.error(401, "Neither sk-hunter2 nor gw-hunter2 is valid")]

    with ScriptedEndpoint(script) as endpoint:
        headers = {"X-Gateway": "gw-hunter2"}
        model = Model("m", base_url=endpoint.url, api_key_env="DESK_KEY", extra_headers=headers)
        agent = refund_desk([], model)
        async with surefoot.serve(agent, task_queue="secrets") as client:
            run = await client.start(agent, "Refund 5 cents")
            result = await run.result()
            stored = b"".join(e.SerializeToString() for e in (await history(client, run)).events)

    sent = endpoint.received[0].headers
    assert (sent["authorization"], sent["x-gateway"]) == ("Bearer sk-hunter2", "gw-hunter2")
    assert "Neither [hidden] nor [hidden] is valid" in result.report
    assert b"DESK_KEY" in stored and b"hunter2" not in stored
