"""150 replies of real providers, served over HTTP.

What each should give is worked out by the openai package's stream decoder and accumulator, which
share nothing with Surefoot's reader. The errors, and the replies on which that package is no
guide, are listed by id (model-labelled).
"""

import gzip
import json
import re

import pytest

from surefoot.errors import ModelError
from surefoot.records.models import Model
from surefoot.testing.endpoint import HttpReply
from tests.support import DATA

SOURCE = DATA / "wire" / "replies.jsonl.gz"
if not SOURCE.exists():
    pytest.skip(f"The recordings are not at {SOURCE}.", allow_module_level=True)
with gzip.open(SOURCE) as lines:
    RECORDED = {reply["id"]: reply for reply in map(json.loads, lines)}

ERRORS = {
    "groq-71472034": ("not_found", "`non-existent` does not exist"),
    "not-an-llm-600d7b66": ("not_found", "OPENAI_BASE_URL"),
    "not-an-llm-6c4a7c18": ("not_found", "OPENAI_BASE_URL"),
    "openai-1f3e3891": ("bad_request", "Content blocks are expected"),
    "openai-79227739": ("bad_request", "web_search_options"),
    "openai-c50d45d4": ("not_found", "`gpt-5.2-proo` does not exist"),
    "openrouter-2a23ca22": ("bad_request", "Token limit reached"),
    "openrouter-913fd603": ("unavailable", "temporarily rate-limited upstream"),
}
MALFORMED = {
    "groq-3a8f2969": "did not call a tool",
    "groq-9c63b01d": "did not call a tool",
    "groq-eaa5cc11": "missing properties: 'name'",
}
# Gemini counts its reasoning only in the total.
OUTPUT_TOKENS = {"gemini-compat-1bc2a16a": 34, "gemini-compat-88edd352": 74}
REPLIES = sorted(RECORDED.keys() - ERRORS.keys() - MALFORMED.keys())


def served(name, *, piece=None):
    reply = RECORDED[name]
    body = reply["body"].encode()
    pieces = [body[at : at + piece] for at in range(0, len(body), piece)] if piece else body
    return HttpReply(reply["status"], pieces, content_type=reply["content_type"])


def text_of(content):
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def expected(reply):
    """The reply's message, finish reason and usage, as the openai package reads them."""
    from openai._streaming import SSEDecoder
    from openai.lib.streaming._deltas import accumulate_delta

    if "event-stream" not in reply["content_type"]:
        body = json.loads(reply["body"])
        return body["choices"][0]["message"], body["choices"][0]["finish_reason"], body["usage"]
    message, finish, usage = {}, None, None
    for event in SSEDecoder().iter_bytes(iter([reply["body"].encode()])):
        chunk = {"choices": []} if event.data == "[DONE]" else event.json()
        usage = chunk.get("usage") or chunk.get("x_groq", {}).get("usage") or usage
        for choice in chunk["choices"]:
            finish = choice.get("finish_reason") or finish
            delta = {"content": text_of(choice["delta"].get("content"))}
            if calls := choice["delta"].get("tool_calls"):
                delta["tool_calls"] = calls
            accumulate_delta(message, delta)
    return message, finish, usage


def test_all_the_recordings_are_there():
    assert (len(REPLIES), len(MALFORMED), len(ERRORS)) == (139, 3, 8)


@pytest.mark.parametrize("name", REPLIES)
async def test_a_reply_gives_its_text_calls_and_usage(dial, name):
    message, finish, usage = expected(RECORDED[name])
    text = re.sub(r"(?s)^<think>.*?(</think>\s*|\Z)", "", text_of(message.get("content")))
    calls = message.get("tool_calls") or []
    line = dial([served(name), served(name, piece=251)])

    completion = await line.ask(tools=["any"])

    assert completion.message.content == text == "".join(piece for _, piece in line.deltas)
    assert completion.finish == ("length" if finish == "length" else "stop")
    assert [(c.name, c.args, c.problem) for c in completion.message.tool_calls] == [
        (c["function"]["name"], json.loads(c["function"].get("arguments") or "{}"), None)
        for c in calls
    ]
    for got, given in zip(completion.message.tool_calls, calls, strict=True):
        assert got.id == given["id"] if given["id"] else got.id
    assert completion.usage.estimated == (usage is None)
    if usage:
        assert completion.usage.input_tokens == usage["prompt_tokens"]
        assert completion.usage.output_tokens == OUTPUT_TOKENS.get(name, usage["completion_tokens"])
        cached = re.findall(r'"(?:\w*cached|prompt_cache_hit)_tokens": (\d+)', json.dumps(usage))
        assert completion.usage.cached_tokens == max(map(int, cached), default=0)
        if reasoning := (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"):
            assert completion.usage.reasoning_tokens == min(reasoning, usage["completion_tokens"])
    assert completion.usage.input_tokens > 0 < completion.usage.output_tokens
    assert await line.ask(tools=["any"]) == completion, "it must not matter how the bytes are cut"


@pytest.mark.parametrize("name", MALFORMED)
async def test_a_call_that_the_endpoint_threw_away_is_the_models_mistake(dial, name):
    completion = await dial([served(name)]).ask(tools=["any"])

    assert (completion.finish, completion.message.tool_calls) == ("malformed", ())
    assert MALFORMED[name] in completion.message.content
    assert completion.usage.output_tokens > 0


@pytest.mark.parametrize("name", ERRORS)
async def test_an_error_is_of_the_right_kind_and_retried_only_if_transient(dial, name):
    kind, words = ERRORS[name]
    line = dial(lambda _: served(name))

    with pytest.raises(ModelError, match=re.escape(words)) as caught:
        await line.ask(model=Model("m", retries=1))

    assert caught.value.kind == kind
    assert len(line.requests) == (2 if kind == "unavailable" else 1)
