"""Servers that bend the standard, and results that say two things."""

import json
import sys

import pytest

from surefoot import Agent, Context, flow
from surefoot.mcp import MCPServer
from surefoot.testing import call, serve
from tests.support import APPS


@pytest.fixture
def shop():
    names = ["empty", "bare", "nulls", "words", "circle", "reply"]
    command = [sys.executable, "-S", APPS / "shop_server.py", "untidy"]
    return MCPServer("shop", command=command, tools=dict.fromkeys(names, "read"))


async def told(shop, calls):
    agent = Agent("a", tools=[shop])
    async with serve(agent, model=[calls, "ok"]) as client:
        await (run := await client.start(agent, "go")).result()
        return [message.content for message in await run.messages() if message.role == "tool"]


async def test_loose_schemas_work_and_a_bad_tool_spoils_no_other(shop, caplog):
    *fine, digits, wrong, extra, circle = await told(
        shop,
        [
            *(call(f"shop.{name}") for name in ("empty", "bare", "nulls")),
            call("shop.words", name="Åse", Øre=1),
            call("shop.words", name="R2"),
            call("shop.words", Øre="one"),
            call("shop.words", øre=1),
            call("shop.circle"),
        ],
    )
    assert fine == ["empty", "bare", "nulls", "words"]
    assert "does not match" in digits and "integer" in wrong and "øre" in extra
    assert "refers to itself" in circle
    assert "'bad' of MCP server shop is left out" in caplog.text


async def test_a_model_gets_text_that_the_structured_content_lacks(shop):
    replies = [
        {"texts": ["Only the first page."], "data": {"ids": [1]}},
        {"texts": ['{\n "ids": [1]\n}'], "data": {"ids": [1]}},
        {"texts": ["1", "tea"], "data": {"result": [1, "tea"]}},
    ]
    said = await told(shop, [call("shop.reply", **reply) for reply in replies])
    assert list(map(json.loads, said)) == [
        {"ids": [1], "_text": "Only the first page."},
        {"ids": [1]},
        {"result": [1, "tea"]},
    ]


async def test_a_flow_gets_the_structured_content_alone(shop):
    @flow
    async def job(ctx: Context) -> dict:
        return await ctx.call(shop["reply"], texts=["Only the first page."], data={"ids": [1]})

    async with serve(job) as client:
        assert (await (await client.start(job)).result()).output == {"ids": [1]}
