"""Anthropic's Messages API, in the cases that no recording has."""

import json

import anthropic
import pytest
from pydantic import BaseModel

from surefoot import Agent, Message, Model, ModelError, Price, tool
from surefoot.activities.llm import client
from surefoot.testing import HttpReply, Streamed, call, serve

CLAUDE = Model("claude-sonnet-4-5", api="anthropic")
THOUGHT = {"type": "thinking", "thinking": "Look first.", "signature": "c2lnbmVk"}
CACHE = {"type": "ephemeral"}


def claude(**settings):
    return Model("claude-sonnet-4-5", api="anthropic", **settings)


def reply(*content, stop="end_turn", **fields):
    usage = {"input_tokens": 10, "output_tokens": 5}
    return HttpReply(body={"content": content, "stop_reason": stop, "usage": usage} | fields)


def use(id, name="look", **args):
    return {"type": "tool_use", "id": id, "name": name, "input": args}


def error(status, kind, message):
    return HttpReply(status, {"type": "error", "error": {"type": kind, "message": message}})


class Verdict(BaseModel):
    paid: bool


async def test_a_run_falls_back_from_claude_and_returns_to_it_mid_conversation(raw, ledger):
    @tool(effect="write")
    def look(n: int) -> str:
        ledger.add(n)
        return f"saw {n}"

    thinking = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    model = claude(retries=0, fallback="gpt-5", extra_body=thinking)
    agent = Agent("clerk", model=model, instructions="Be brief.", tools=[look], output=Verdict)
    theirs = raw.call("look", '{"n": 2}', id="functions.look:0")
    replies = [
        reply(THOUGHT, use("toolu_1", n=1), stop="tool_use"),
        error(529, "overloaded_error", "Overloaded"),
        raw.whole(tool_calls=[theirs], reasoning_content="Private."),
        error(400, "invalid_request_error", "Expected `thinking` or `redacted_thinking`, but"),
        call("look", n=3),
        Verdict(paid=True),
    ]
    sent = []

    def script(_, body):
        sent.append(body)
        return replies[len(sent) - 1]

    async with serve(agent, model=script) as client:
        result = await (await client.start(agent, "Paid?")).result()

    assert (result.output, ledger.entries) == (Verdict(paid=True), [1, 2, 3])
    fallen, back, unthinking, last = sent[2:]
    assert [m["role"] for m in fallen["messages"]] == ["system", "user", "assistant", "tool"]
    assert THOUGHT["signature"] not in json.dumps(fallen) and "Private" not in json.dumps(back)
    assert back["messages"][1]["content"] == [THOUGHT, use("toolu_1", n=1)]
    (asked,), (answered,) = (m["content"] for m in back["messages"][3:])
    assert asked["id"] == answered["tool_use_id"] and asked["id"].isalnum()
    assert unthinking["thinking"] == {"type": "disabled"}
    assert last["thinking"] == thinking["thinking"] and last["messages"][:5] == back["messages"]
    assert last["output_config"]["format"]["schema"]["additionalProperties"] is False


async def test_the_conversation_and_what_runs_share_are_marked_for_the_cache(dial):
    unknown = error(400, "invalid_request_error", "cache_control: Extra inputs are not permitted")
    line = dial(["a", "b", "c", "d", unknown, "e"])
    hour = CACHE | {"ttl": "1h"}

    await line.ask(model=CLAUDE, instructions="Be brief.", tools=["look"])
    await line.ask(model=CLAUDE, tools=["look"])
    for cache in (hour, None):
        await line.ask(model=claude(extra_body={"cache_control": cache}), instructions="Be brief.")
    await line.ask(model=CLAUDE, instructions="Be brief.")

    instructed, bare, lasting, off, _, gateway = line.requests
    assert instructed["cache_control"] == instructed["system"][0]["cache_control"] == CACHE
    assert bare["tools"][0]["cache_control"] == CACHE
    assert lasting["cache_control"] == lasting["system"][0]["cache_control"] == hour
    assert "ephemeral" not in json.dumps([off, gateway])


async def test_cache_reads_and_both_kinds_of_write_have_their_own_rates(dial):
    usage = {
        "input_tokens": 1,
        "cache_read_input_tokens": 10,
        "cache_creation_input_tokens": 1_100,
        "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 1_000},
        "output_tokens": 7,
        "output_tokens_details": {"thinking_tokens": 4},
    }
    price = Price(input=3, output=15, cached_input=0.3, cache_write=3.75)

    used = (await dial([reply(usage=usage)]).ask(model=claude(price=price))).usage

    assert (used.input_tokens, used.cached_tokens, used.reasoning_tokens) == (1_111, 10, 4)
    assert used.cost_usd == pytest.approx((3 + 3 + 375 + 6_000 + 105) / 1e6)


async def test_stop_reasons(dial):
    refusal = {"type": "refusal", "explanation": "Not that."}
    line = dial(
        [
            reply(use("a", n=1), use("b", n=2), stop="max_tokens"),
            reply(use("a"), stop="refusal", stop_details=refusal),
            reply(use("a"), stop="schema_enforcement_failed"),
            reply(stop="model_context_window_exceeded"),
            reply({"type": "text", "text": "Searching"}, stop="pause_turn"),
        ]
    )
    cut, refused, unfit, full = [await line.ask(model=CLAUDE) for _ in range(4)]

    assert [bool(each.problem) for each in cut.message.tool_calls] == [False, True]
    assert (refused.finish, refused.message.content) == ("refused", "Not that.")
    assert (unfit.finish, full.finish) == ("malformed", "length")
    assert not refused.message.tool_calls + unfit.message.tool_calls
    with pytest.raises(ModelError, match="paused its turn"):
        await line.ask(model=CLAUDE)


async def test_a_stream_that_fails_or_breaks_off_is_asked_for_again(dial):
    failed = 'event: error\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n'
    broken = Streamed("one two three", break_after=2)
    cut = HttpReply(529, ["Overloa"], broken=True)
    line = dial([HttpReply(body=failed), broken, cut, Streamed("four five")])

    completion = await line.ask(model=CLAUDE)

    assert completion.message.content == "four five"
    assert line.deltas == [(2, "one "), (2, "two "), (4, "four "), (4, "five")]


async def test_thinking_that_is_refused_or_no_longer_fits_is_left_out_of_that_request(dial):
    stale = error(400, "invalid_request_error", "Invalid `signature` in `thinking` block")
    small = error(400, "invalid_request_error", "must be greater than `thinking.budget_tokens`")
    line = dial([reply(THOUGHT, use("a")), stale, "Yes.", small, "Yes.", small])
    said = (await line.ask(model=CLAUDE)).message

    await line.ask([Message.user("Go"), said], model=CLAUDE)
    await line.ask(model=claude(reasoning_effort="low"), limit=500)
    with pytest.raises(ModelError, match="budget_tokens"):
        await line.ask(model=CLAUDE)

    assert line.requests[2]["messages"][1]["content"] == [use("a")]
    assert line.requests[3]["output_config"] == {"effort": "low"}
    assert [r["thinking"]["type"] for r in line.requests[3:5]] == ["adaptive", "disabled"]


async def test_any_transcript_is_sent_with_the_user_last_and_no_blank_text(dial):
    line = dial(["Yes."])
    late = Message(role="system", content="Hurry.")
    asked = Message(role="assistant", content=" ", tool_calls=[{"id": "a", "name": "look"}])
    result = Message.result(asked.tool_calls[0], "")

    await line.ask([asked, late, result, Message.user(""), Message.assistant("")], model=CLAUDE)

    sent = line.requests[0]["messages"]
    assert [m["role"] for m in sent] == ["assistant", "user"] * 2
    assert sent[0]["content"] == [use("a")]
    assert sent[1]["content"] == [
        {"type": "tool_result", "tool_use_id": "a"},
        {"type": "text", "text": "Hurry."},
    ]


async def test_only_the_models_own_key_is_sent(dial, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Api-Key: private\nX-Team: ambient")
    monkeypatch.setenv("OWN_KEY", "own-key")
    line = dial(lambda _: "Yes.", override=False)

    await line.ask(model=CLAUDE)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "usual-key")
    await line.ask(model=CLAUDE)
    await line.ask(model=claude(base_url=line.url.removesuffix("/v1"), api_key_env="OWN_KEY"))

    none, usual, own = (str(each.headers) for each in line.received)
    assert {each.path for each in line.received} == {"/v1/messages"}
    assert "private" not in none + usual + own and "authorization" not in none
    assert "usual-key" in usual and "ambient" in usual
    assert "own-key" in own and "usual-key" not in own and "ambient" not in own
    assert all("anthropic-version" in each for each in (none, usual, own))


def test_a_missing_key_package_or_api_is_named(monkeypatch):
    check = client.Endpoints().check
    with pytest.raises(ModelError, match="Set ANTHROPIC_API_KEY"):
        check(CLAUDE)
    with pytest.raises(ModelError, match='api="anthropic"'):
        check(Model(CLAUDE.name))
    monkeypatch.setattr(client, "find_spec", lambda _: None)
    with pytest.raises(ModelError, match=r"pip install 'surefoot\[anthropic\]'"):
        check(CLAUDE)


async def test_the_anthropic_package_can_read_the_scripted_endpoint(dial):
    said = Message(role="assistant", content="One two.", tool_calls=(call("look", n=1),))
    url = dial(lambda _: said).url.removesuffix("/v1")
    asked = {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}

    async with anthropic.AsyncAnthropic(api_key="none", base_url=url) as theirs:
        whole = await theirs.messages.create(**asked)
        async with theirs.messages.stream(**asked) as stream:
            streamed = await stream.get_final_message()

    for each in (whole, streamed):
        text, used = each.content
        assert (text.text, used.input, each.stop_reason) == ("One two.", {"n": 1}, "tool_use")
