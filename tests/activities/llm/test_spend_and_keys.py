"""Replies that break off are paid for, and each key and prompt goes where it was meant to."""

import asyncio
from datetime import timedelta

import pytest

from surefoot import Agent, Context, Limits, Model, ModelError, ask_person, flow
from surefoot.activities.llm import Endpoints
from surefoot.activities.llm import activity as llm_activity
from surefoot.records import models as records
from surefoot.testing import ScriptedEndpoint, Streamed, call, serve
from tests.support import deploys, request

BREAKS_LATE = Streamed("word " * 600, break_after=590, pause=timedelta(0))


@pytest.mark.parametrize("at_once", [1, 4])
async def test_replies_that_break_off_count_against_the_budget(at_once):
    paid, model = [], Model("m", max_output_tokens=1100, retries=7)

    @flow(limits=Limits(max_tokens=10_000))
    async def job(ctx: Context) -> None:
        for n in range(9):
            asks = (ctx.ask(f"{n} {m}", model=model) for m in range(at_once))
            await asyncio.gather(*asks, return_exceptions=True)

    async with serve(job, model=lambda _: paid.append(1) or BREAKS_LATE) as client:
        result = await (run := await client.start(job)).result()
        steps = (await run.trajectory()).model_calls
    assert result.stop_reason == "budget" and result.usage.estimated and len(paid) <= 10
    assert 8_000 < result.usage.tokens == sum(step.usage.tokens for step in steps)


async def test_retries_and_fallbacks_go_on_across_reservations():
    model = Model("first", retries=1, fallback=Model("second", retries=1))
    async with serve(agent := Agent("a", model=model), model=[*[BREAKS_LATE] * 3, "ok"]) as client:
        result = await (run := await client.start(agent, "go")).result()
        (step,) = (await run.trajectory()).model_calls
    assert (result.output, step.model, step.attempts, step.usage.turns) == ("ok", "second", 4, 1)
    assert step.usage == result.usage and step.usage.output_tokens > 2_500


@pytest.mark.parametrize("rotated", ["", "-rotated"])
async def test_each_agent_keeps_its_own_headers_whatever_the_order_of_definition(
    monkeypatch, rotated
):
    monkeypatch.setattr(llm_activity, "shared", lambda key: None)

    def model(messages):
        return call("ask_person", question="Well?") if len(messages) == 1 else "ok"

    def app(names, suffix=""):
        monkeypatch.setattr(records, "_header_values", {})  # As in a new process.
        keyed = (
            Model("m", base_url=endpoint.url, extra_headers={"x-key": n + suffix}) for n in names
        )
        return [Agent(n, model=m, tools=[ask_person]) for n, m in zip(names, keyed, strict=True)]

    with ScriptedEndpoint(model) as endpoint:
        async with deploys() as deploy:
            async with deploy(*app(["acme", "bolt"]), endpoint=None) as client:
                asked = await request(run := await client.start("acme", "go"))
            async with deploy(*app(["bolt", "acme"], rotated), endpoint=None):
                await run.answer(asked.id, "Yes.", by="ana")
                assert (await run.result()).output == "ok"
    assert [each.headers["x-key"] for each in endpoint.received] == ["acme", f"acme{rotated}"]


@pytest.mark.parametrize("blank", ["", " "])
def test_an_empty_address_is_an_error_and_not_openai(monkeypatch, blank):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    with pytest.raises(ModelError, match="base_url= is set but empty"):
        Endpoints().check(Model("m", base_url=blank))
    monkeypatch.setenv("OPENAI_BASE_URL", blank)
    with pytest.raises(ModelError, match="OPENAI_BASE_URL is set but empty"):
        Endpoints().check(Model("m"))
