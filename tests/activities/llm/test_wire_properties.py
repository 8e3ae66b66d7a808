import json
import re
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot.activities.llm import failures, negotiation
from surefoot.activities.llm.names import ToolNames
from surefoot.activities.llm.profiles import Profile
from surefoot.activities.llm.prompt import Prompt
from surefoot.activities.llm.providers.chat import ChatCompletions
from surefoot.activities.llm.providers.chat_reply import ChatReply
from surefoot.activities.llm.providers.responses import ResponsesReply
from surefoot.activities.llm.stream import StreamReader
from surefoot.records.messages import Message, ToolCall
from surefoot.records.models import Model, Setup, ToolSchema

quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)
SETUP = Setup(model=Model("m"), tools=[ToolSchema(name="f", parameters={})])


def prompt(messages=(), **profile):
    return Prompt(SETUP, messages, SETUP.model, "me", Profile(**profile), 1_000)


def read(chunks, reply=ChatReply, on_text=None):
    reader = StreamReader(reply(prompt(), on_text))
    for chunk in chunks:
        reader.feed(chunk)
    reader.close()
    return reader.builder.completion(1)


def cut(whole, random):
    ends = sorted(random.randint(0, len(whole)) for _ in range(random.randint(0, 6)))
    return [whole[a:b] for a, b in zip([0, *ends], [*ends, len(whole)], strict=True)]


def stream(deltas, gap="\n\n", **dumps):
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": "stop"}]
    events = [json.dumps({"choices": [choice]}, **dumps) for choice in choices]
    return "".join(f"data: {event}{gap}" for event in [*events, "[DONE]"]).encode()


texts = st.text('ab <>/{}"\\\n\r\u2028\x85é退😀', max_size=20)
randoms = st.randoms(use_true_random=True)
arguments = st.dictionaries(texts, texts | st.integers(), max_size=2)


@quick
@given(
    calls=st.lists(st.tuples(st.sampled_from("fg"), arguments), max_size=4),
    index=st.sampled_from(["counted", "constant", "missing"]),
    ids=st.sampled_from(["unique", "same", "empty", "missing"]),
    repeats=st.booleans(),
    gap=st.sampled_from(["\n\n", "\r\n\r\n", "\r\r", "\n", "\n\n: waiting\n\n"]),
    random=randoms,
)
def test_streamed_calls_are_read_however_they_are_marked(calls, index, ids, repeats, gap, random):
    deltas = []
    for position, (name, args) in enumerate(calls):
        marks = {"counted": {"index": position}, "constant": {"index": 0}, "missing": {}}[index]
        call_id = {"unique": f"c{position}", "same": "c", "empty": "", "missing": None}[ids]
        pieces = filter(None, cut(json.dumps(args, ensure_ascii=False), random))
        for number, piece in enumerate(pieces):
            call = {**marks, "function": {"arguments": piece}}
            if number == 0 or repeats:
                call["id"], call["function"]["name"] = call_id, name
            deltas.append({"tool_calls": [call]})

    got = read(cut(stream(deltas, gap, ensure_ascii=False), random)).message.tool_calls

    assert [(each.name, each.args) for each in got] == calls
    assert len({each.id for each in got}) == len(calls)


@quick
@given(thought=st.none() | texts, text=texts, random=randoms)
def test_what_is_streamed_is_the_text_wherever_it_is_cut(thought, text, random):
    whole = text if thought is None else f"<think>{thought}</think>{text}"
    units = re.findall(b"..", whole.encode("utf-16-le"), re.DOTALL)
    pieces = [b"".join(p).decode("utf-16-le", "surrogatepass") for p in cut(units, random)]
    shown = []

    completion = read(cut(stream({"content": p} for p in pieces), random), on_text=shown.append)

    assert completion.message.content == "".join(shown)
    assert completion.message.content == (text if thought is None else text.lstrip())


def test_no_beginning_of_a_stream_gives_half_a_reply():
    call = {"tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]}
    whole = stream([{"content": "a"}, {"content": "b"}, call])
    accepted = 0
    for end in range(len(whole)):
        try:
            completion = read([whole[:end]])
        except failures.Failure as failure:
            assert failure.kind == "unavailable", whole[:end]
        else:
            assert completion == read([whole])
            accepted += 1
    assert accepted == len(b"\n\ndata: [DONE]\n\n")


CHAT = {
    "choices": [
        {
            "index": 0,
            "finish_reason": "stop",
            "error": None,
            "delta": {
                "content": [{"type": "text", "text": "a"}],
                "refusal": None,
                "reasoning_content": "r",
                "reasoning_details": [{"type": "t", "text": "r"}, {"type": "t", "text": "s"}],
                "extra_content": {"google": {}},
                "tool_calls": [{"index": 0, "id": "1", "function": {"name": "f", "arguments": ""}}],
            },
        }
    ],
    "error": None,
    "usage": {"prompt_tokens": 1, "completion_tokens": 1, "prompt_tokens_details": {}},
}
RESPONSES = {
    "type": "response.completed",
    "response": {
        "status": "completed",
        "incomplete_details": None,
        "usage": {"input_tokens": 1, "output_tokens_details": {"reasoning_tokens": 1}},
        "output": [
            {"type": "reasoning", "id": "r", "encrypted_content": "e", "summary": []},
            {"type": "message", "phase": "p", "content": [{"text": "a", "refusal": None}]},
            {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
        ],
    },
}
ODD = [None, True, -1, 1e400, 10**30, "", "\udc00", [], [[]], [None], {}, {"\udc00": float("nan")}]


def spoiled(value):
    """The value with each one of its parts replaced by each odd thing."""
    yield from ODD
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: other} for other in spoiled(item))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], other, *value[at + 1 :]] for other in spoiled(item))


def test_any_shape_of_reply_gives_a_storable_completion_or_a_failure():
    completed = 0
    for reply, sample in [(ChatReply, CHAT), (ResponsesReply, RESPONSES)]:
        for event in spoiled(sample):
            with suppress(failures.Failure):
                completion = read([f"data: {json.dumps(event)}\n\n".encode()], reply)
                assert (
                    type(completion).model_validate_json(completion.model_dump_json()) == completion
                )
                assert completion.usage.input_tokens > 0 < completion.usage.output_tokens
                completed += 1
    assert completed > 400


def test_any_shape_of_error_gives_a_storable_failure():
    sample = {"error": {"message": "max_tokens > 5", "code": "c", "metadata": {"raw": "r"}}}
    for body in spoiled(sample):
        failure = failures.from_response(400, json.dumps(body), {"retry-after": str(body)})
        assert failure.kind == "bad_request"
        assert failure.detail == failure.detail.encode().decode()
        assert all(other.limit > 0 for other in negotiation.corrected(prompt(), failure))


@quick
@given(
    st.lists(st.text("a._-1退 ", max_size=4) | st.text("ab", min_size=63, max_size=70), unique=True)
)
def test_tool_names_map_both_ways_without_collision(names):
    mapping = ToolNames(names)

    aliases = [mapping.outward(name) for name in names]

    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", alias, re.ASCII) for alias in aliases)
    assert [mapping.inward(alias) for alias in aliases] == names


call_ids = st.sampled_from(["", "a", "b", "abcDEF123", "functions.f:0", "x" * 60])
messages = st.one_of(
    st.builds(Message.user, texts),
    st.builds(Message.custom, st.just("plan"), content=texts),
    st.builds(Message, role=st.just("system"), content=texts),
    st.builds(Message, role=st.just("tool"), tool_call_id=call_ids),
    st.builds(
        Message,
        role=st.just("assistant"),
        tool_calls=st.lists(st.builds(ToolCall, id=call_ids, name=st.just("f")), max_size=3),
    ),
)


@quick
@given(transcript=st.lists(messages, max_size=10), mistral=st.booleans())
def test_any_transcript_is_sent_paired_and_with_a_stable_beginning(transcript, mistral):
    def sent(some):
        asked = prompt(some, short_call_ids=mistral, alternates=mistral)
        return ChatCompletions().build_request(asked)["messages"]

    ids, unanswered, last = [], set(), "system"
    for message in sent(transcript):
        if message["role"] == "tool":
            unanswered.remove(message["tool_call_id"])
        else:
            assert not unanswered
            unanswered = {each["id"] for each in message.get("tool_calls", ())}
            ids += [each["id"] for each in message.get("tool_calls", ())]
        if mistral:
            after = {"system": "system user", "user": "assistant", "assistant": "user tool"}
            assert message["role"] in after.get(last, "tool assistant")
        last = message["role"]
    assert not unanswered and len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[A-Za-z0-9]{9}" if mistral else r"[\w-]{1,40}", i) for i in ids)
    for turn, message in enumerate(transcript):
        if message.role == "assistant":
            before = sent(transcript[:turn])
            assert sent(transcript)[: len(before)] == before
