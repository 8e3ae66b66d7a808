"""A run never completes on a reply that is no answer."""

import json

from pydantic import BaseModel

from surefoot import Agent, tool
from surefoot.records.models import Model, Setup, ToolSchema
from surefoot.testing import HttpReply, call, serve
from surefoot.workflows.llm.non_answers import why_no_answer

CALL = '{"name": "pay", "arguments": {"cents": 5}}'
NON_ANSWERS = [
    " \n",
    f"I will pay.\n<tool_call>\n{CALL}\n</tool_call>",
    f"```xml\n<tool_call>{CALL}</tool_call>\n```",
    "<tool_call>pay<arg_key>cents</arg_key>",
    '<function=pay>{"cents": 5}</function>',
    '<function_calls><invoke name="pay">',
    f"[TOOL_CALLS][{CALL}]",
    f"<|python_tag|>{CALL}",
    "<｜tool▁calls▁begin｜>",
    "<|tool_calls_section_begin|>",
    'commentary to=functions.pay {"cents": 5}',
    CALL,
    f'```json\n[{{"type": "function", "function": {CALL}}}]\n```',
]
ANSWERS = [
    "0",
    "Qwen puts its calls in <tool_call> tags.",
    f"It looks like `<tool_call>{CALL}</tool_call>`.",
    f"Like this:\n```\n<tool_call>{CALL}</tool_call>\n```",
    json.dumps({"log": f"<tool_call>{CALL}"}),
    '{"name": "pay", "cents": 5}',
    '{"name": "Ana", "id": 1}',
]


def test_a_call_in_any_markup_is_no_answer_but_an_answer_may_quote_one():
    setup = Setup(model=Model("m"), tools=[ToolSchema(name="pay", parameters={})])
    assert [text for text in NON_ANSWERS if not why_no_answer(text, setup)] == []
    assert [text for text in ANSWERS if why_no_answer(text, setup)] == []


class Found(BaseModel):
    total: int | None = None


async def test_the_model_is_told_and_tries_again_within_bounds(ledger):
    @tool(effect="write")
    def pay(cents: int) -> None:
        ledger.add(cents)

    payer, finder = Agent("payer", tools=[pay]), Agent("finder", output=Found)
    refusal = {"choices": [{"message": {"content": None, "refusal": "Not that."}}]}
    replies = [
        *(NON_ANSWERS[1], call("pay", cents=7), "", "Paid."),
        *(Found.model_json_schema(), {"properties": {"total": 3}}, Found(total=3)),
        *("", "<think>Hm.</think>", ""),
        HttpReply(body=refusal),
    ]
    told = []

    def script(messages):
        told.append(messages[-1].content)
        return replies[len(told) - 1]

    async with serve(payer, finder, model=script) as client:
        paid, found, silent, refused = [
            await (await client.start(agent, "Go")).result()
            for agent in (payer, finder, payer, payer)
        ]

    assert (paid.output, ledger.entries, found.output) == ("Paid.", [7], Found(total=3))
    assert "it was not run" in told[1] and "empty" in told[3] and "the schema itself" in told[5]
    assert silent.stop_reason == refused.stop_reason == "model_error"
    assert "in 3 tries. Your reply was empty" in silent.report and "Not that." in refused.report


async def test_an_overflow_in_a_providers_own_words_is_compacted_and_retried():
    @tool(effect="read")
    def look(n: int) -> str:
        return f"{n} " * 500

    agent = Agent("looker", model=Model("claude-opus-5", api="anthropic"), tools=[look])
    overflow = HttpReply(400, {"error": {"message": "Input token length too long"}})
    replies = [call("look", n=1), call("look", n=2), overflow, "A summary.", "Done."]

    async with serve(agent, model=replies) as client:
        assert (await (await client.start(agent, "Go")).result()).output == "Done."
