"""Properties of the gates and of prompt deltas."""

from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot import Message, Price, ToolCall, Usage
from surefoot.records.base import to_json, visible
from surefoot.records.deltas import Delta, DeltaWriter, long_texts
from surefoot.records.transcripts import closed, no_result
from surefoot.workflows.gates import budget
from surefoot.workflows.gates.loops import LoopGate, call_key

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@seeded
@given(
    st.integers(1, 20_000),
    st.none() | st.floats(0.0001, 0.1),
    st.lists(
        st.tuples(st.integers(1, 3000), st.integers(16, 4000), st.floats(0, 1), st.booleans())
    ),
)
def test_calls_in_any_overlap_stay_within_the_budget(max_tokens, max_cost, calls):
    price, budgets, flying = Price(input=2, output=8), [budget.Budget(max_tokens, max_cost)], []

    def land():
        reservation, prompt, share = flying.pop(0)
        reply = int(reservation.output_tokens * share)
        used = Usage(input_tokens=prompt, output_tokens=reply, cost_usd=price.cost(prompt, reply))
        budget.settle(budgets, reservation, used)

    for prompt, wanted, share, lands in calls:
        reservation = budget.reserve(budgets, prompt, wanted, lambda n, p=prompt: price.cost(p, n))
        if reservation:
            assert reservation.output_tokens == wanted or not flying
            flying.append((reservation, prompt, share))
        if flying and lands:
            land()
    while flying:
        land()
    assert budgets[0].spent.tokens <= max_tokens and not budgets[0].reserved
    assert max_cost is None or (budgets[0].spent.cost_usd or 0) <= max_cost + 1e-12


@seeded
@given(st.lists(st.sets(st.sampled_from("abc"))))
def test_a_streak_is_three_turns_in_a_row(turns):
    gate = LoopGate()
    for n, turn in enumerate(turns):
        thrice = set.intersection(*turns[n - 2 : n + 1]) if n >= 2 else set()
        assert gate.repeated(sorted(turn), 3) == min(thrice, default=None)


@seeded
@given(st.lists(st.tuples(st.sampled_from("abcdefg"), st.sampled_from("xy"))))
def test_a_cycle_of_reads_is_a_third_equal_result_within_twelve_calls(calls):
    gate = LoopGate()
    for n, seen in enumerate(calls):
        gate = LoopGate.model_validate(gate.model_dump())
        expected = calls[max(0, n - 11) : n + 1].count(seen) >= 3
        assert gate.no_progress(*seen, wrote=False, max_repeats=3) == expected


@seeded
@given(st.dictionaries(st.text(), st.integers()))
def test_key_order_does_not_matter(args):
    assert call_key("t", {"x": args}) == call_key("t", {"x": dict(reversed(args.items()))})


messages = st.sampled_from(["a", "b", "long " * 60, "长" * 300]).map(Message.user)


@seeded
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.lists(messages, max_size=3))))
def test_any_tree_of_prompts_is_rebuilt_from_its_deltas(turns):
    writer, exchanges, texts, stored = DeltaWriter(), {0: []}, {}, ""
    for step, (earlier, kept, more) in enumerate(turns, 1):
        prompt = [*exchanges[earlier % step][:kept], *more]
        delta = Delta.model_validate_json(written := writer.delta(prompt).model_dump_json())
        texts.update(long_texts(delta.new))
        assert [*exchanges[delta.continues or 0][: delta.kept], *delta.messages(texts)] == prompt
        assert not ("长" in written and "长" in stored)
        stored += written
        reply = Message.assistant(f"reply {step % 2}")
        writer.answered(step, prompt, delta, reply, tokens=step)
        exchanges[step] = [*prompt, reply]


@seeded
@given(st.lists(st.lists(st.tuples(st.sampled_from("12"), st.booleans()), max_size=3), max_size=4))
def test_a_closed_transcript_has_one_result_for_each_call(turns):
    transcript = []
    for turn in turns:
        calls = [ToolCall(id=id, name="t") for id, _ in turn]
        transcript.append(Message(role="assistant", tool_calls=calls))
        transcript += [
            Message.result(c, "r") for c, (_, has) in zip(calls, turn, strict=True) if has
        ]
    whole = closed(transcript, no_result)
    assert [m.role for m in whole] == [r for t in turns for r in ["assistant", *["tool"] * len(t)]]


@seeded
@given(st.text(st.characters()) | st.sampled_from(["\x1b[2J", "\u202eexe", "\ud800", "\r"]))
def test_any_text_can_be_stored_and_shown(text):
    to_json({text: [text]}).popitem()[1][0].encode()
    assert not set(visible(text)) & set("\x1b\u202e\r\x9b")
