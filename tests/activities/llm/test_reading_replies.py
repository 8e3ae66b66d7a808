"""Replies that the recordings lack."""

import json

import pytest

from surefoot.records.messages import Message
from surefoot.records.models import Model, Price
from surefoot.testing.endpoint import HttpReply, Streamed, call


def calls_of(completion):
    return [(each.name, each.args) for each in completion.message.tool_calls]


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("", {}),
        (" \n", {}),
        (None, {}),
        ("null", {}),
        ("[]", {}),
        ({"a": 1}, {"a": 1}),
        (json.dumps('{"a": 1}'), {"a": 1}),
        ('```json\n{"a": 1}\n```', {"a": 1}),
        ('```\n{"a": "```"}```', {"a": "```"}),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
        ('{"a": "\\ud83d", "b": "退款"}', {"a": "?", "b": "退款"}),
    ],
)
async def test_arguments_are_read_as_meant(dial, raw, given, meant):
    completion = await dial([raw.whole(tool_calls=[raw.call("f", given, id="1")])]).ask()

    assert calls_of(completion) == [("f", meant)]
    assert completion.message.tool_calls[0].problem is None


@pytest.mark.parametrize(
    "given",
    [
        '{"cents": 5',
        '{"cents": 5}{"cents": 6}',
        "[5]",
        "five",
        '{"cents": NaN}',
        '{"cents": [1e999]}',
        {"cents": float("inf")},
        pytest.param('{"a":' * 100 + "1" + "}" * 100, id="deep"),
        pytest.param("[" * 100_000, id="deeper than the stack"),
        pytest.param('{"cents": ' + "9" * 5000 + "}", id="huge number"),
    ],
)
async def test_unreadable_arguments_are_never_guessed_at(dial, raw, given):
    completion = await dial([raw.whole(tool_calls=[raw.call("f", given, id="1")])]).ask()

    assert calls_of(completion) == [("f", {})]
    assert "not one JSON object" in completion.message.tool_calls[0].problem
    assert len(completion.model_dump_json()) < 1_000


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("stream", [True, False])
async def test_only_the_call_that_the_limit_cut_off_has_a_problem(dial, api, stream):
    line = dial([[call("look", id=1), call("refund", note="x" * 500)]])

    completion = await line.ask(model=Model("m", api=api, stream=stream), limit=20)

    whole, cut = completion.message.tool_calls
    assert (completion.finish, whole.args, whole.problem) == ("length", {"id": 1}, None)
    assert cut.args == {} and "cut off" in cut.problem


@pytest.mark.parametrize("given", ["", '{"cents": 5}'])
async def test_a_cut_off_call_that_looks_whole_is_not_trusted(dial, raw, given):
    reply = raw.whole("length", tool_calls=[raw.call("refund", given, id="1")])

    assert "cut off" in (await dial([reply]).ask()).message.tool_calls[0].problem


async def test_empty_missing_and_repeated_ids_become_unique(dial, raw):
    ids = [{"id": ""}, {}, {"id": None}, {"id": "same"}, {"id": "same"}]
    reply = raw.whole(tool_calls=[raw.call("f", "{}", **each) for each in ids])

    calls = (await dial([reply]).ask()).message.tool_calls

    assert len({each.id for each in calls if each.id}) == 5


async def test_interleaved_calls_are_told_apart_by_index(dial, raw):
    pieces = [
        raw.call("f", '{"a"', id="x", index=0),
        raw.call("g", '{"b"', id="y", index=1),
        {"index": 0, "function": {"arguments": ":1}"}},
        {"index": 1, "function": {"arguments": ":2}"}},
    ]
    completion = await dial([raw.stream(*({"tool_calls": [p]} for p in pieces))]).ask()

    assert calls_of(completion) == [("f", {"a": 1}), ("g", {"b": 2})]


async def test_a_closing_chunk_that_names_the_call_again_does_not_double_it(dial, raw):
    pieces = [raw.call("pay", '{"a":1}', id="x", index=0), raw.call("pay", "", id="x", index=0)]
    completion = await dial([raw.stream(*({"tool_calls": [p]} for p in pieces))]).ask()

    assert calls_of(completion) == [("pay", {"a": 1})]


async def test_a_call_in_the_older_form_is_read(dial, raw):
    reply = raw.whole("function_call", function_call={"name": "f", "arguments": '{"a":1}'})

    assert calls_of(await dial([reply]).ask()) == [("f", {"a": 1})]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("<think>hm</think>\n\nYes.", "Yes."),
        ("\n<think></think><think>hm</think>Yes.", "Yes."),
        ("<think>never closed", ""),
        ("hm, let me see\n</think>\n\nYes.", "Yes."),
        ("Wrap it in <think> and\n</think>\ntags.", "Wrap it in <think> and\n</think>\ntags."),
        ("  <thin", "  <thin"),
        ("half \ud83d", "half ?"),
    ],
)
async def test_reasoning_in_tags_is_no_part_of_the_text(dial, raw, given, shown):
    assert (await dial([raw.whole(content=given)]).ask()).message.content == shown


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_text_is_handed_on_as_it_comes(dial, api):
    line = dial([Streamed("one two 三")])

    await line.ask(model=Model("m", api=api))

    assert line.deltas == [(1, "one "), (1, "two "), (1, "三")]


async def test_a_refusal_and_a_filtered_reply_carry_no_calls(dial, raw):
    filtered = raw.whole("content_filter", content="Ha", tool_calls=[raw.call("f", "{}", id="1")])
    line = dial([raw.stream({"refusal": "I can"}, {"refusal": "not."}), filtered])

    refused, stopped = await line.ask(), await line.ask()

    assert (refused.finish, refused.message.content) == ("refused", "I cannot.")
    assert (stopped.finish, stopped.message.tool_calls) == ("refused", ())


async def test_geminis_malformed_call_is_the_models_mistake(dial, raw):
    reply = raw.whole("function_call_filter: MALFORMED_FUNCTION_CALL")

    assert (await dial([reply]).ask()).finish == "malformed"


async def test_the_content_type_is_not_trusted(dial, raw):
    stream = HttpReply(body=raw.stream({"content": "a"}).body, content_type="text/plain")
    whole = HttpReply(body=raw.whole(content="b").body, content_type="text/event-stream")
    line = dial([stream, whole])

    assert [(await line.ask()).message.content for _ in "ab"] == ["a", "b"]


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": 0, "completion_tokens": 0}, "many"])
async def test_missing_usage_is_estimated_and_priced(dial, raw, usage):
    reply = raw.whole(usage=usage, content="x" * 300, reasoning_content="y" * 600)
    model = Model("m", price=Price(input=1, output=2))

    got = (await dial([reply]).ask([Message.user("z" * 3_000)], model=model)).usage

    assert (got.turns, got.input_tokens, got.output_tokens, got.estimated) == (1, 1004, 300, True)
    assert got.cost_usd == pytest.approx(1604e-6)
