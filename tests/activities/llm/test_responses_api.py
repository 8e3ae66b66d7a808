"""The replies here are checked against the openai package's types, and so are the requests."""

import json

import pytest
from pydantic import TypeAdapter

from surefoot.errors import ModelError
from surefoot.records.messages import Image, Message
from surefoot.records.models import Model, Price
from surefoot.testing.endpoint import HttpReply, Streamed

MODEL = Model("gpt-5", api="responses", price=Price(input=10, output=100, cached_input=1))
THOUGHTS = [
    {"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": f"sealed {n}"}
    for n in range(3)
]
SAID = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "phase": "commentary",
    "content": [{"type": "output_text", "text": "Looking.", "annotations": []}],
}
CALL = {"type": "function_call", "call_id": "call_1", "name": "git_log", "arguments": '{"n":1}'}
OUTPUT = [THOUGHTS[0], SAID, THOUGHTS[1], CALL | {"id": "fc_1"}, THOUGHTS[2]]


def response(output, **fields):
    from openai.types.responses import Response

    usage = {
        "input_tokens": 1_000,
        "input_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 0},
        "output_tokens": 50,
        "output_tokens_details": {"reasoning_tokens": 40},
        "total_tokens": 1_050,
    }
    body = {"id": "resp_1", "object": "response", "created_at": 0, "model": "gpt-5", "tools": []}
    body |= {"tool_choice": "auto", "parallel_tool_calls": True, "status": "completed"}
    body |= {"output": output, "usage": usage, **fields}
    Response.model_validate(body)
    return body


def stream(*events):
    body = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]
    return HttpReply(body=body, content_type="text/event-stream")


def streamed(output, *, repeated):
    return stream(
        {"type": "response.created", "response": response([], status="in_progress")},
        {"type": "response.reasoning_summary_text.delta", "delta": "Hidden."},
        *({"type": "response.output_text.delta", "delta": text} for text in ("Look", "ing.")),
        *({"type": "response.output_item.done", "item": item} for item in output),
        {"type": "response.completed", "response": response(output if repeated else [])},
    )


@pytest.mark.parametrize("form", ["whole", "streamed", "streamed with an empty last event"])
async def test_reasoning_items_are_carried_in_their_places(dial, form):
    first = HttpReply(body=response(OUTPUT))
    if form != "whole":
        first = streamed(OUTPUT, repeated=form == "streamed")
    line = dial([first, "Done.", "Done."])

    completion = await line.ask(model=MODEL, tools=["git.log"])
    (asked,) = completion.message.tool_calls
    stored = Message.model_validate_json(completion.message.model_dump_json())
    transcript = [Message.user("Hello"), stored, Message.result(asked, "5")]
    await line.ask(transcript, model=MODEL, tools=["git.log"])
    await line.ask(transcript, tools=["git.log"])

    assert (stored.content, asked.name, asked.args) == ("Looking.", "git.log", {"n": 1})
    assert "".join(text for _, text in line.deltas) == "Looking.Done.Done."
    assert (completion.usage.cached_tokens, completion.usage.reasoning_tokens) == (900, 40)
    assert completion.usage.cost_usd == pytest.approx((100 * 10 + 900 * 1 + 50 * 100) / 1e6)
    assert line.requests[1]["input"][1:] == [
        THOUGHTS[0],
        {"role": "assistant", "content": "Looking.", "phase": "commentary"},
        THOUGHTS[1],
        CALL,
        {"type": "function_call_output", "call_id": "call_1", "output": "5"},
    ]
    assert "sealed" not in str(line.requests[2])


async def test_a_request_is_one_that_the_api_defines(dial):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    line = dial([HttpReply(body=response(OUTPUT)), "{}"])
    extra = {"reasoning": {"summary": "auto"}}
    model = Model("gpt-5", api="responses", reasoning_effort="low", extra_body=extra)
    task = Message.user("What is it?", images=[Image(url="https://a.invalid/cat.png")])
    reply = (await line.ask([task], model=model)).message
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    transcript = [task, reply, Message.result(reply.tool_calls[0], "5")]

    await line.ask(transcript, model=model, tools=["f"], output_schema=schema, instructions="Go.")

    sent = line.requests[1]
    adapter = TypeAdapter(ResponseCreateParamsStreaming)
    # Iterables are checked only as they are read, which this does.
    assert json.loads(json.dumps(adapter.validate_python(sent), default=list)) == sent
    assert (sent["store"], sent["include"]) == (False, ["reasoning.encrypted_content"])
    assert sent["reasoning"] == {"effort": "low", "summary": "auto"}
    assert (sent["tools"][0]["strict"], sent["text"]["format"]["strict"]) == (False, True)
    assert line.received[1].path == "/v1/responses"


async def test_failed_and_broken_streams_are_retried(dial):
    failed = response([], status="failed", error={"code": "server_error", "message": "Oops"})
    script = [
        stream({"type": "response.failed", "response": failed}),
        stream({"type": "error", "code": "rate_limit_exceeded", "message": "Slow down"}),
        stream({"type": "response.output_item.done", "item": CALL}),
        Streamed("Half a reply", break_after=1),
        "Whole.",
    ]

    completion = await dial(script).ask(model=MODEL)

    assert (completion.message, completion.attempts) == (Message.assistant("Whole."), 5)


async def test_an_error_event_can_be_permanent(dial):
    error = {"type": "error", "error": {"code": "context_length_exceeded", "message": "Too long"}}

    with pytest.raises(ModelError) as caught:
        await dial([stream(error)]).ask(model=MODEL)

    assert caught.value.kind == "context_length"


async def test_a_reply_that_used_up_its_limit_was_cut_off_whatever_its_status(dial):
    completion = await dial([HttpReply(body=response([SAID]))]).ask(model=MODEL, limit=50)

    assert completion.finish == "length"


async def test_a_refusal_is_told_from_an_answer(dial):
    refusal = SAID | {"content": [{"type": "refusal", "refusal": "I cannot."}]}

    completion = await dial([HttpReply(body=response([refusal]))]).ask(model=MODEL)

    assert (completion.finish, completion.message.content) == ("refused", "I cannot.")


async def test_a_model_without_reasoning_is_not_asked_for_it_again(dial, raw):
    refusal = raw.error(400, "Encrypted content is not supported with this model.", param="include")
    line = dial(lambda _, body: refusal if "include" in body else "Yes.")

    assert [(await line.ask(model=MODEL)).attempts for _ in range(2)] == [2, 1]
