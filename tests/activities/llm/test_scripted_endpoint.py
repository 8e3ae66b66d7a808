import asyncio
import threading

import pytest
from pydantic import BaseModel

from surefoot.errors import ModelError, UsageError
from surefoot.records.messages import Image, Message, ToolCall
from surefoot.records.models import Model
from surefoot.testing.endpoint import ScriptedEndpoint, call


class Verdict(BaseModel):
    word: str


def test_the_openai_package_can_talk_to_it():
    import openai

    async def script(messages):
        return Message(role="assistant", content="Looking.", tool_calls=(call("f", tool="x"),))

    with ScriptedEndpoint(script) as endpoint:
        strictly = {"_strict_response_validation": True, "max_retries": 0}
        with openai.OpenAI(base_url=endpoint.url, api_key="none", **strictly) as client:
            request = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
            whole = client.chat.completions.create(**request)
            with client.chat.completions.stream(**request) as stream:
                streamed = stream.get_final_completion()

    for reply in (whole, streamed):
        function = reply.choices[0].message.tool_calls[0].function
        assert (function.name, function.arguments) == ("f", '{"tool":"x"}')
        assert (reply.choices[0].message.content, reply.usage.completion_tokens) == ("Looking.", 6)


async def test_models_and_dicts_are_sent_as_json(dial):
    line = dial([Verdict(word="是"), {"n": 1}, ""])

    assert [(await line.ask()).message.content for _ in range(3)] == [
        '{"word":"是"}',
        '{"n":1}',
        "",
    ]


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_function_sees_the_transcript(dial, api):
    seen = []
    asked = ToolCall(id="c1", name="f", args={"a": 1})
    transcript = [
        Message.user("Look", images=[Image(url="https://a.invalid/cat.png")]),
        Message(role="assistant", content="Looking.", tool_calls=(asked,)),
        Message.result(asked, "5"),
    ]
    line = dial(lambda messages, reply="Yes.": seen.extend(messages) or reply)

    await line.ask(transcript, model=Model("m", api=api), instructions="Help.")

    assert seen == [Message(role="system", content="Help."), *transcript]


async def test_the_limit_on_length_is_honoured(dial):
    completion = await dial(["退" * 100]).ask(limit=10)

    assert (completion.finish, completion.usage.output_tokens) == ("length", 10)
    assert completion.message.content == "退" * 13


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ([], "ran out of replies: it has 0, and this is request 1"),
        (lambda _: 1 / 0, "raised ZeroDivisionError"),
        (lambda _: pytest.fail("Unexpected"), "raised Failed: Unexpected"),
        (lambda _: None, "None is not a reply"),
    ],
)
async def test_a_faulty_script_says_so_once(dial, script, words):
    line = dial(script)

    with pytest.raises(ModelError, match=words):
        await line.ask()

    assert len(line.requests) == 1


def test_a_bare_string_is_not_taken_for_a_script():
    with pytest.raises(UsageError, match="list of replies"):
        ScriptedEndpoint("Hello")


@pytest.mark.parametrize("stream", [True, False])
async def test_one_connection_serves_call_after_call(dial, stream):
    threads = set()
    line = dial(lambda _: threads.add(threading.current_thread()) or "Yes.")

    for _ in range(3):
        await line.ask(model=Model("m", stream=stream))

    assert len(threads) == 1


async def test_closing_cancels_a_script_that_is_waiting():
    began, cancelled = asyncio.Event(), asyncio.Event()

    async def script(_):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with ScriptedEndpoint(script) as endpoint:
        port = int(endpoint.url.split(":")[2].removesuffix("/v1"))
        _, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}")
        await began.wait()

    await cancelled.wait()
    writer.close()
