"""Providers' errors and habits, in wordings from their docs and their users' reports."""

import json

import pytest

from surefoot import Message, Model, ModelError
from surefoot.activities.llm import address, failures
from surefoot.activities.llm.providers import PROVIDERS
from surefoot.records.models import ToolSchema
from surefoot.testing import HttpReply

OVERFLOWS = {
    "OpenAI": "Your input exceeds the context window of this model",
    "Anthropic": "prompt is too long: 213462 tokens > 200000 maximum",
    "Anthropic, with the limit": "input length and `max_tokens` exceed context limit: 9 + 9 > 10",
    "Bedrock": "Input is too long for requested model.",
    "Gemini": "The input token count (1196265) exceeds the maximum number of tokens allowed",
    "Groq": "Please reduce the length of the messages or completion",
    "xAI": "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
    "Mistral": "Prompt contains 5000 tokens; too large for model with 4096 maximum context length",
    "Moonshot": "Invalid request: Your request exceeded model token limit: 262144",
    "Moonshot, input alone": "Input token length too long",
    "Alibaba": "Range of input length should be [1, 98304]",
    "Z.ai": "Prompt exceeds max length",
    "vLLM": "The decoder prompt (length 9001) is longer than the maximum model length of 8192",
    "llama.cpp": "the request exceeds the available context size",
}
OTHERS = [
    (429, "Too many tokens, please wait before trying again", "unavailable"),
    (529, "Overloaded", "unavailable"),
    (400, "max_tokens: 40000 > 32000, which is the maximum allowed", "bad_request"),
    (400, "You have reached your specified API usage limits.", "quota"),
    (400, "Your credit balance is too low to access the Anthropic API.", "quota"),
    (403, "exceeded_current_quota_error", "quota"),
]


def test_errors_are_classified_by_their_wording():
    for status, words, kind in [(400, w, "context_length") for w in OVERFLOWS.values()] + OTHERS:
        body = json.dumps({"error": {"message": words, "type": "invalid_request_error"}})
        assert failures.from_response(status, body, {}).kind == kind, words


@pytest.mark.parametrize(
    ("status", "words", "lowered"),
    [
        (402, "You requested up to 16000 tokens, but can only afford 675.", 675),
        (400, "input length and `max_tokens` exceed context limit: 195000 + 16000 > 200000", 5_000),
        (400, "Your request exceeded model token limit: 262144 (requested: 274144)", 4_000),
    ],
)
async def test_a_limit_that_does_not_fit_is_lowered_for_that_call(
    dial, raw, status, words, lowered
):
    line = dial([raw.error(status, words), "Yes.", "Yes."])

    for _ in range(2):
        await line.ask(model=Model("m"))

    assert [request["max_completion_tokens"] for request in line.requests] == [
        16_000,
        lowered,
        16_000,
    ]


async def test_googles_wait_is_read_from_the_body(dial, caplog):
    def limited(wait):
        info = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": wait}
        error = {"code": 429, "message": "You exceeded your current quota", "details": [info]}
        return HttpReply(429, json.dumps([{"error": error}], indent=2))

    with pytest.raises(ModelError, match="asked for a wait of 90 s"):
        await dial([limited("0.1s"), limited("90s")]).ask()
    assert "Trying again in 0.1 s" in caplog.text


def said(text, phase):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def responded(items, stream):
    if not stream:
        return HttpReply(body={"output": items})
    events = []
    for item in items:
        events.append({"type": "response.output_item.added", "item": item | {"content": []}})
        events += [
            {"type": "response.output_text.delta", "delta": part["text"]}
            for part in item["content"]
            if "text" in part
        ]
    events.append({"type": "response.completed", "response": {"output": items}})
    return HttpReply(body="".join(f"data: {json.dumps(event)}\n\n" for event in events))


@pytest.mark.parametrize("stream", [False, True])
async def test_commentary_is_sent_back_and_is_never_the_answer(dial, stream):
    items = [said("Let me see.", "commentary"), said("Paid.", "final_answer")]
    line = dial([responded(items, stream), responded(items[:1], stream)])
    model = Model("gpt-5", api="responses")

    first = (await line.ask(model=model)).message
    second = (await line.ask([Message.user("Paid?"), first], model=model)).message

    assert (first.content, second.content, line.deltas) == ("Paid.", "", [(1, "Paid.")])
    back = [(item["content"], item["phase"]) for item in line.requests[1]["input"][1:]]
    assert back == [("Let me see.", "commentary"), ("Paid.", "final_answer")]


async def test_bedrocks_reasoning_tags_are_not_the_answer(dial, raw):
    pieces = ["<reasoning>One</reasoning>", "<reas", "oning>two</reason", "ing>Paid."]
    line = dial([raw.stream(*({"content": piece} for piece in pieces))])

    assert (await line.ask()).message.content == "Paid."
    assert line.deltas == [(1, "Paid.")]


async def test_a_refusal_keeps_its_words_in_every_form(dial, raw):
    part = {"type": "refusal", "refusal": "Not that."}
    chat = [
        raw.whole(content=None, refusal="Not that."),
        raw.whole(content=[part]),
        raw.stream({"refusal": "Not "}, {"refusal": "that."}),
    ]
    responses = [responded([{"type": "message", "content": [part]}], s) for s in (False, True)]
    line = dial(chat + responses)

    for api in ["chat"] * 3 + ["responses"] * 2:
        completion = await line.ask(model=Model("m", api=api))
        assert (completion.finish, completion.message.content) == ("refused", "Not that.")


async def test_reasoning_goes_back_in_the_form_that_it_came_in(dial, raw):
    calls = [raw.call("look", "{}", id="a")]
    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]
    unwanted = raw.error(400, "'messages.1' : property 'reasoning' is unsupported")
    mistral, ollama = (
        raw.whole(content=thought, tool_calls=calls),
        raw.whole(reasoning="Hm.", tool_calls=calls),
    )
    line = dial([mistral, "Yes.", ollama, unwanted, "Yes."])

    for _ in range(2):
        first = (await line.ask(tools=["look"])).message
        await line.ask([Message.user("Go"), first], tools=["look"])

    assert line.requests[1]["messages"][1]["content"] == thought
    assert [r["messages"][1].get("reasoning") for r in line.requests[3:]] == ["Hm.", None]


async def test_ollama_gets_no_references_and_a_prompt_that_it_cut_is_an_overflow(dial, raw):
    counted = [{"prompt_tokens": n, "completion_tokens": 1} for n in (20_000, 4_096)]
    line = dial([raw.whole(content="Yes.", usage=usage) for usage in counted])
    model = Model("qwen3", base_url="http://localhost:11434/v1")
    schema = {"properties": {"to": {"$ref": "#/$defs/To"}}, "$defs": {"To": {"type": "string"}}}

    await line.ask("word " * 20_000, model=model, tools=[ToolSchema(name="pay", parameters=schema)])
    with pytest.raises(ModelError, match=r"read only 4,096.*OLLAMA_CONTEXT_LENGTH") as raised:
        await line.ask("word " * 20_000, model=model)

    assert "$ref" not in json.dumps(line.requests[0]) and raised.value.kind == "context_length"


async def test_a_model_that_takes_tools_only_through_responses_names_that_api(dial, raw):
    words = (
        "Function tools with reasoning_effort are not supported for gpt-5.4 in "
        "/v1/chat/completions. Please use /v1/responses instead."
    )
    with pytest.raises(ModelError, match=r"Use Model\('gpt-5', api=\"responses\"\)"):
        await dial(lambda _: raw.error(400, words)).ask(tools=["look"])


def test_azure_has_responses_beside_its_deployments(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    host, provider = "https://x.openai.azure.com", PROVIDERS["responses"]
    for given, path in [
        ("", "/openai/v1/responses"),
        ("/openai/deployments/d?api-version=2025", "/openai/responses?api-version=2025"),
    ]:
        model = Model("d", base_url=host + given, api="responses")
        assert address.address_of(model, provider.service, provider.path).url == host + path
