import asyncio
import socket
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest

from surefoot.activities.llm import Endpoints
from surefoot.activities.llm import client as llm_client
from surefoot.errors import ModelError
from surefoot.records.messages import Message
from surefoot.records.models import Model, Price, Setup
from surefoot.testing.endpoint import HttpReply, Streamed

SSE = "text/event-stream"


@pytest.fixture
def waits(monkeypatch):
    """The seconds waited between attempts, which pass at once."""
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(llm_client, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    return waited


@pytest.mark.parametrize(
    "failure",
    [
        *(HttpReply(status) for status in (408, 429, 500, 502, 503, 504, 529)),
        HttpReply(502, "<html><h1>Bad gateway</h1></html>", content_type="text/html"),
        HttpReply(503, ["Overloa"], broken=True),
        HttpReply(429, '[{"error": {"message": "You exceeded your current quota"}}]'),
        HttpReply(body={"error": {"message": "Overloaded", "code": 502}}),
        HttpReply(body={"error": "upstream timed out"}),
        HttpReply(body={"id": "1", "choices": []}),
        HttpReply(body={"choices": None}),
        HttpReply(body={"choices": [{"message": {"content": "Ha"}, "finish_reason": "error"}]}),
        HttpReply(body=""),
        HttpReply(body='{"choices": [{"message": {"content": "Ha'),
        HttpReply(body="no gzip", headers={"Content-Encoding": "gzip"}),
        HttpReply(body="data: [DONE]\n\n", content_type=SSE),
        HttpReply(body='data: {"choices":[{"delta":{"content":"Ha"}}]}\n\n', content_type=SSE),
        HttpReply(body="data: {oops\n\ndata: [DONE]\n\n", content_type=SSE),
        HttpReply(body='error: {"code": 500, "message": "out of memory"}\n\n', content_type=SSE),
        Streamed("Half a reply", break_after=2),
    ],
)
async def test_a_transient_failure_is_retried_and_half_a_reply_is_never_used(dial, failure):
    line = dial([failure, "Whole."])

    completion = await line.ask()

    assert (completion.message.content, completion.attempts) == ("Whole.", 2)
    assert line.deltas[-1] == (2, "Whole.")


async def test_a_stream_that_breaks_after_its_finish_is_whole(dial, raw):
    reply = HttpReply(body=raw.stream({"content": "Whole."}).body[:-1], broken=True)

    completion = await dial([reply]).ask()

    assert (completion.message.content, completion.usage.estimated) == ("Whole.", True)


async def test_a_stream_that_stays_open_after_its_end_is_not_waited_for(dial, raw):
    events = ["".join(raw.stream({"content": "Whole."}).body), *[": still here\n\n"] * 100_000]
    line = dial([HttpReply(body=events, pause=timedelta(milliseconds=20))])

    assert (await line.ask()).message.content == "Whole."


@pytest.mark.parametrize(
    ("status", "error", "kind", "fix"),
    [
        (401, {}, "auth", "set OPENAI_API_KEY"),
        (403, {}, "auth", "OPENAI_API_KEY"),
        (400, {"message": "API key not valid."}, "auth", "OPENAI_API_KEY"),
        (404, {}, "not_found", "model's name, and OPENAI_BASE_URL"),
        (308, {}, "not_found", "OPENAI_BASE_URL"),
        (400, {"message": "Invalid model: mistral-huge"}, "not_found", "model's name"),
        (429, {"code": "insufficient_quota"}, "quota", "Add credit"),
        (402, {}, "quota", "Add credit"),
        (200, {"code": "insufficient_quota"}, "quota", "Add credit"),
        (200, {"code": 401}, "auth", "OPENAI_API_KEY"),
        (400, {"code": "context_length_exceeded"}, "context_length", "context_window="),
        (400, {"type": "exceed_context_size_error"}, "context_length", "context_window="),
        (413, {}, "context_length", "Shorten"),
        (400, {"code": "content_filter"}, "refused", "content_filter"),
        (400, {"message": "Unsupported value: 'temperature'"}, "bad_request", "temperature="),
    ],
)
async def test_a_permanent_failure_is_not_retried_and_names_the_fix(
    dial, raw, status, error, kind, fix
):
    line = dial(lambda _: raw.error(status, **error))

    with pytest.raises(ModelError, match=fix) as caught:
        await line.ask(model=Model("gpt-5", temperature=0))

    assert (caught.value.kind, len(line.requests)) == (kind, 1)
    assert f"'gpt-5' at {line.url}" in str(caught.value)


async def test_retries_back_off_and_are_bounded(dial, waits):
    line = dial(lambda _: HttpReply(503), override=False)

    with pytest.raises(ModelError, match=r"HTTP 503 \(attempt 5 of 5\).*fallback="):
        await line.ask()

    assert len(line.requests) == 5
    assert all(low <= wait <= low * 1.25 for wait, low in zip(waits, [0.5, 1, 2, 4], strict=True))


async def test_retry_after_is_heeded_in_each_of_its_forms(dial, waits):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=55), usegmt=True)
    forms = [{"Retry-After": "7"}, {"retry-after-ms": "1500"}, {"Retry-After": date}]
    forms.append({"Retry-After": "nan"})

    await dial([*(HttpReply(429, headers=form) for form in forms), "Yes."]).ask()

    assert 7 <= waits[0] <= 8.75 and 1.5 <= waits[1] <= 1.875 and waits[2] > 20 and waits[3] < 1


async def test_a_long_retry_after_is_not_waited_for(dial, waits):
    line = dial([HttpReply(429, headers={"Retry-After": "86400"})])

    with pytest.raises(ModelError, match="asked for a wait of 86400 s"):
        await line.ask()

    assert not waits


async def test_fallbacks_follow_in_order_with_their_own_limit_and_price(dial, raw):
    last = Model("last", max_output_tokens=50, price=Price(input=0, output=1e6))
    gone = Model("gone", fallback=last)
    model = Model("first", retries=1, price=Price(input=9, output=9), fallback=gone)
    line = dial([HttpReply(500), HttpReply(500), raw.error(404), "four"])

    completion = await line.ask(model=model)

    assert [request["model"] for request in line.requests] == ["first", "first", "gone", "last"]
    assert line.requests[-1]["max_completion_tokens"] == 50
    assert (completion.model, completion.attempts, completion.usage.cost_usd) == ("last", 4, 1)


async def test_when_all_fail_the_error_tells_of_each(dial, raw):
    line = dial([raw.error(401, "Bad key"), raw.error(404, "Unknown")])

    with pytest.raises(ModelError, match=r"(?s)'a'.*Bad key.*Fallback: .*'b'.*Unknown") as caught:
        await line.ask(model=Model("a", fallback="b"))

    assert caught.value.kind == "auth"


async def test_a_filtered_prompt_is_not_taken_to_another_model(dial, raw):
    line = dial([raw.error(400, code="content_filter"), "Sure."])

    with pytest.raises(ModelError, match="content_filter"):
        await line.ask(model=Model("a", fallback="b"))


async def test_a_reply_that_trickles_for_ever_times_out(dial):
    line = dial([Streamed("word " * 10_000, pause=timedelta(milliseconds=20))])

    with pytest.raises(ModelError, match=r"no whole reply in 0\.2 s\. Raise the Model's timeout="):
        await line.ask(model=Model("m", retries=0, timeout=timedelta(seconds=0.2)))


async def test_an_endpoint_that_is_down_is_named():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}/v1"
        endpoints = Endpoints(override=url)
        setup = Setup(model=Model("m", retries=0))

        with pytest.raises(ModelError, match=f"{url} could not be reached.*OPENAI_BASE_URL"):
            await endpoints.complete(setup, [Message.user("Hello")], max_output_tokens=1)
        await endpoints.aclose()


async def test_a_bad_proxy_setting_is_named(dial, monkeypatch):
    monkeypatch.setenv("all_proxy", "gopher://127.0.0.1")
    line = dial([], override=False)
    await line.endpoints.warm_up()

    with pytest.raises(ModelError, match="ALL_PROXY"):
        await line.ask()


async def test_no_secret_reaches_an_error_or_a_log(dial, raw, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-first-secret")
    quoted = "Bad key sk-first-secret (sk-fir********cret) for Token second-secret"
    line = dial([raw.error(500, quoted), raw.error(401, quoted)] * 2, override=False)
    headers = {"X-Gateway": "Token second-secret"}
    model = Model("a", extra_headers=headers, fallback=Model("b", extra_headers=headers))
    caplog.set_level("INFO")

    with pytest.raises(ModelError, match="Bad key") as caught:
        await line.ask(model=model)

    told = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert "cret" not in told.replace("test_no_secret", "") and "Falling back" in told


async def test_each_model_has_its_own_cap_on_concurrent_calls(dial):
    active, most, release = [], [], asyncio.Event()

    async def script(_, body):
        if body["model"] == "capped":
            active.append(body)
            most.append(len(active))
            await release.wait()
            active.pop()
        return "Yes."

    line = dial(script)
    capped = asyncio.gather(*(line.ask(model=Model("capped", max_concurrency=3)) for _ in range(9)))
    while len(active) < 3:
        await asyncio.sleep(0.005)

    await line.ask(model=Model("other", max_concurrency=3))
    assert len(line.requests) == 4
    release.set()
    await capped

    assert (len(most), max(most)) == (9, 3)


async def test_a_cancelled_call_frees_its_slot(dial):
    line = dial([Streamed("word " * 10_000, pause=timedelta(milliseconds=20)), "Next."])
    model = Model("m", max_concurrency=1)
    slow = asyncio.create_task(line.ask(model=model))
    while not line.deltas:
        await asyncio.sleep(0.005)

    slow.cancel()

    assert (await line.ask(model=model)).message.content == "Next."
    assert slow.cancelled()
