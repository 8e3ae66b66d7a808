import asyncio
import threading
import time

import httpx2
import pytest
from pydantic import BaseModel

from surefoot.errors import ModelError, UsageError
from surefoot.records.messages import Image, Message, ToolCall
from surefoot.records.models import Model
from surefoot.testing.endpoint import HttpReply, ScriptedEndpoint, call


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


def test_a_reply_goes_out_as_given_and_a_get_is_refused():
    replies = [HttpReply(429, ["a", b"b"], {"X-Why": "忙"}), HttpReply(body="a", broken=True)]

    with ScriptedEndpoint(replies) as endpoint, httpx2.Client(trust_env=False) as client:
        refused = client.get(endpoint.url)
        reply = client.post(f"{endpoint.url}/x?y=1", json={}, headers={"X-Key": "k"})
        with pytest.raises(httpx2.RemoteProtocolError):
            client.post(endpoint.url, json={})

    assert (refused.status_code, "only a POST" in refused.text) == (400, True)
    assert (reply.status_code, reply.text, reply.headers["x-why"]) == (429, "ab", "忙")
    assert set(reply.headers) == {"content-type", "x-why", "transfer-encoding"}
    assert (endpoint.received[0].path, endpoint.received[0].headers["x-key"]) == ("/v1/x?y=1", "k")


@pytest.mark.parametrize("lag", [0, 0.2])
async def test_closing_cancels_a_script_that_is_waiting(monkeypatch, lag):
    began, cancelled = asyncio.Event(), asyncio.Event()
    submit = asyncio.run_coroutine_threadsafe

    def submit_and_lag(*args):
        """As on a busy machine, where the script begins before the thread that sent it goes on."""
        future = submit(*args)
        time.sleep(lag)
        return future

    monkeypatch.setattr(asyncio, "run_coroutine_threadsafe", submit_and_lag)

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

    await asyncio.wait_for(cancelled.wait(), 30)
    writer.close()
