"""Endpoints that differ. Every request goes to the scripted endpoint, whatever `base_url` says."""

import re

import pytest

from surefoot.errors import ModelError
from surefoot.records.messages import Message, ToolCall
from surefoot.records.models import Model, ToolSchema

LOCAL = Model("qwen", base_url="http://models.invalid/v1")
DEEPSEEK = Model("deepseek-reasoner", base_url="https://api.deepseek.com")
GEMINI = Model("gemini-3-pro", base_url="https://generativelanguage.googleapis.com/v1beta/openai/")
MISTRAL = Model("mistral-large", base_url="https://api.mistral.ai/v1")
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
CALL = ToolCall(id="call_from_elsewhere", name="f")
AFTER_A_TOOL = [
    Message.user("Go"),
    Message(role="assistant", tool_calls=(CALL,)),
    Message.result(CALL, "5"),
    Message.user("Hurry"),
    Message.custom("lesson", content="Be brief"),
]


def limit(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


def mode(body):
    return body.get("response_format", {}).get("type")


def roles(body):
    return " ".join(message["role"] for message in body["messages"])


REFUSALS = {
    "only max_tokens": (
        lambda body: "max_completion_tokens" in body,
        "Unrecognized request argument supplied: max_completion_tokens",
    ),
    "OpenAI's limit": (
        lambda body: limit(body) != 4096,
        "max_tokens is too large: 16000. This model supports at most 4096 completion tokens",
    ),
    "DeepSeek's limit": (
        lambda body: limit(body) != 8192,
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
    ),
    "Groq's limit": (
        lambda body: limit(body) != 8192,
        "`max_completion_tokens` must be less than or equal to `8192`, the maximum value for "
        "`max_completion_tokens` is less than the `context_window` for this model",
    ),
    "Anthropic's limit": (
        lambda body: limit(body) != 8192,
        "max_tokens: 16000 > 8192, which is the maximum allowed for claude-3-5-haiku-20241022",
    ),
    "Gemini's limit": (
        lambda body: limit(body) != 8192,
        "maxOutputTokens of 16000, but the range is from 1 (inclusive) to 8193 (exclusive)",
    ),
    "an unstated limit": (lambda body: limit(body) > 4000, "max_tokens is too large"),
    "stream_options": (
        lambda body: "stream_options" in body,
        {"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]},
    ),
    "streams": (
        lambda body: body.get("stream"),
        "Your organization must be verified to stream this model.",
    ),
    "strict mode": (
        lambda body: body["response_format"]["json_schema"]["strict"],
        "Invalid schema for response_format 'output'",
    ),
    "json_schema": (
        lambda body: mode(body) != "json_object" or '"n"' not in body["messages"][0]["content"],
        "'response_format' of type 'json_schema' is not supported with this model.",
    ),
    "any format": (lambda body: mode(body), "This response_format type is unavailable now"),
    "a format with tools": (
        lambda body: mode(body),
        "json mode cannot be combined with tool/function calling",
    ),
    "long ids": (
        lambda body: not re.fullmatch("[A-Za-z0-9]{9}", body["messages"][3]["tool_call_id"]),
        "Tool call id was call_from_elsewhere but must be a-z, A-Z, 0-9, with a length of 9.",
    ),
    "a user after a tool": (
        lambda body: roles(body) != "system user assistant tool assistant user",
        "Unexpected role 'user' after role 'tool'",
    ),
    "the system role": (lambda body: "system" in roles(body), "System role not supported"),
    "no reasoning": (
        lambda body: "reasoning_content" not in body["messages"][2],
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    ),
    "no signature": (
        lambda body: "extra_content" not in body["messages"][2]["tool_calls"][0],
        "Function call is missing a thought_signature in functionCall parts.",
    ),
    "references": (lambda body: "$ref" in str(body["tools"]), 'Unknown name "$ref"'),
}


@pytest.mark.parametrize("refusal", REFUSALS)
async def test_a_refusal_is_learned_from_once(dial, raw, refusal):
    refuses, words = REFUSALS[refusal]
    line = dial(lambda _, body: raw.error(400, words) if refuses(body) else "Yes.")
    parameters = {"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": SCHEMA}}
    setup = {
        "model": Model("gpt-5", retries=0),
        "instructions": "Help.",
        "tools": [ToolSchema(name="f", parameters=parameters)],
        "output_schema": SCHEMA,
    }

    first, second = [await line.ask(AFTER_A_TOOL, **setup) for _ in range(2)]

    assert first.message.content == "Yes."
    assert 1 < first.attempts <= 4 and second.attempts == 1


async def test_a_gateway_may_want_max_completion_tokens(dial, raw):
    words = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    line = dial(lambda _, body: raw.error(400, words) if "max_tokens" in body else "Yes.")

    assert (await line.ask(model=LOCAL)).attempts == 2
    assert line.requests[-1]["max_completion_tokens"] == 16_000


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 4096 tokens. However, you requested {total} tokens "
        "({given} in the messages, {limit} in the completion).",
        "'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's maximum "
        "context length is 4096 tokens and your request has {given} input tokens.",
        "This model's maximum context length is 4096 tokens. However, you requested {limit} output "
        "tokens and your prompt contains at least {least} input tokens.",
        "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: {given} `inputs` tokens and "
        "{limit} `max_new_tokens`",
        "Request too large for model `m` on tokens per minute (TPM): Limit 4096, "
        "Requested {total}, please reduce your message size and try again.",
    ],
)
async def test_a_limit_that_counts_against_the_window_is_lowered_to_fit(dial, raw, words):
    def script(messages, body):
        given, asked = len(messages[0].content) // 4, limit(body)
        numbers = {"given": given, "limit": asked, "least": max(4097 - asked, 1)}
        refusal = raw.error(
            413 if "TPM" in words else 400, words.format(total=given + asked, **numbers)
        )
        return refusal if given + asked > 4096 else "Yes."

    line = dial(script)

    assert (await line.ask("x" * 400, model=LOCAL)).message.content == "Yes."
    assert (await line.ask("x" * 4_000, model=LOCAL)).attempts == 1
    assert (await line.ask("x" * 14_000, model=LOCAL)).message.content == "Yes."
    with pytest.raises(ModelError) as caught:
        await line.ask("x" * 20_000, model=LOCAL)
    assert caught.value.kind == "context_length"


async def test_a_guess_that_did_not_help_is_bounded_and_forgotten(dial, raw):
    everything = "max_tokens too large; stream_options; response_format; must alternate"
    line = dial(lambda m: raw.error(400, everything) if m[-1].content == "Bad" else "Yes.")
    await line.ask(output_schema=SCHEMA)

    with pytest.raises(ModelError, match="must alternate"):
        await line.ask("Bad", output_schema=SCHEMA)
    await line.ask(output_schema=SCHEMA)

    assert len(line.requests) <= 15 and line.requests[-1] == line.requests[0]


async def test_known_endpoints_need_no_negotiation(dial):
    line = dial(lambda _: "Yes.")
    for model in (MISTRAL, DEEPSEEK, GEMINI):
        await line.ask(AFTER_A_TOOL, model=model, tools=["f"])
    await line.ask(model=DEEPSEEK, output_schema=SCHEMA)
    mistral, deepseek, gemini, typed = line.requests

    assert "stream_options" not in mistral and mistral["max_tokens"] == 16_000
    assert roles(mistral) == "user assistant tool assistant user"
    assert mistral["messages"][-1]["content"] == "Hurry\n\nBe brief"
    assert len(mistral["messages"][2]["tool_call_id"]) == 9
    assert deepseek["messages"][1]["reasoning_content"] == ""
    assert "skip_thought_signature_validator" in str(gemini["messages"][1]["tool_calls"][0])
    assert mode(typed) == "json_object" and "JSON" in typed["messages"][0]["content"]


async def test_a_format_that_could_rule_out_tool_calls_is_asked_for_in_the_prompt(dial):
    line = dial(lambda _: "Yes.")

    await line.ask(model=LOCAL, tools=["f"], output_schema=SCHEMA, instructions="Help.")
    await line.ask(model=LOCAL, output_schema=SCHEMA)
    await line.ask(tools=["f"], output_schema=SCHEMA, instructions="Help.")
    with_tools, without, openai = line.requests

    assert [mode(body) for body in line.requests] == [None, "json_schema", "json_schema"]
    assert re.fullmatch(r'(?s)Help\..*"required":\["n"]}', with_tools["messages"][0]["content"])
    assert '"required":["n"]' in without["messages"][0]["content"]
    assert openai["messages"][0]["content"] == "Help."


async def next_turn(line, model, then=None):
    """The reply to a first turn, as it is sent back on the second."""
    reply = (await line.ask(model=model, tools=["f"])).message
    assert reply.content == "" and not line.deltas
    stored = Message.model_validate_json(reply.model_dump_json())
    transcript = [Message.user("Hello"), stored, Message.result(reply.tool_calls[0], "5")]
    await line.ask(transcript, model=then or model, tools=["f"])
    return line.requests[-1]["messages"][1]


@pytest.fixture
def thoughtful(raw):
    signed = raw.call("f", "{}", id="functions.f:0", extra_content={"google": {"sig": "abc"}})
    block = {"type": "reasoning.text", "index": 0}
    return raw.stream(
        {"reasoning_content": "Let me ", "reasoning_details": [block | {"text": "Let me "}]},
        {"reasoning_content": "look.", "reasoning_details": [block | {"text": "look."}]},
        {"reasoning_details": [block | {"signature": "xyz"}, {"type": "sealed", "data": "123"}]},
        {"tool_calls": [signed]},
    )


async def test_reasoning_signatures_and_ids_go_back_to_the_model_that_gave_them(dial, thoughtful):
    sent = await next_turn(dial([thoughtful, "Yes."]), LOCAL)

    assert sent["reasoning_content"] == "Let me look."
    assert sent["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Let me look.", "signature": "xyz"},
        {"type": "sealed", "data": "123"},
    ]
    assert sent["tool_calls"][0]["extra_content"] == {"google": {"sig": "abc"}}
    assert sent["tool_calls"][0]["id"] == "functions.f:0"


async def test_they_are_withheld_from_any_other_model(dial, thoughtful):
    sent = await next_turn(dial([thoughtful, "Yes."]), LOCAL, then=Model("qwen"))

    assert sent.keys() == {"role", "content", "tool_calls"}
    assert sent["tool_calls"][0].keys() == {"id", "type", "function"}
    assert sent["tool_calls"][0]["id"].isalnum()


async def test_they_are_withheld_from_a_model_that_refuses_them(dial, raw, thoughtful):
    refusal = raw.error(400, "property 'reasoning_content' is unsupported")

    sent = await next_turn(dial([thoughtful, refusal, "Yes."]), LOCAL)

    assert sent.keys() == {"role", "content", "tool_calls"}


async def test_one_stale_signature_does_not_end_the_carrying_of_others(dial, raw, thoughtful):
    stale = raw.error(400, "Corrupted thought signature.")
    line = dial([thoughtful, stale, "Yes.", thoughtful, "Yes."])

    assert "skip_thought_signature_validator" in str(await next_turn(line, GEMINI))
    line.deltas.clear()
    assert "abc" in str(await next_turn(line, GEMINI))
