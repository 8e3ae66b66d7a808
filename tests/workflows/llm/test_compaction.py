"""Long transcripts stay short. `RECORDINGS=all` makes the long run 5,000 turns."""

from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot import Agent, Limits, Message, Model, ToolCall, tool
from surefoot.records.notes import Compaction
from surefoot.records.transcript_text import transcript_text
from surefoot.strategies import ReAct
from surefoot.testing import HttpReply, call, serve
from surefoot.workflows.llm.compaction import limit_of, older, task_of
from tests.workflows.strategies.playing import EVERYTHING, play

TOO_LONG = HttpReply(400, {"error": {"code": "context_length_exceeded", "message": "Too long."}})


@tool(effect="read", local=True)
async def page(n: int) -> str:
    return f"page {n} " + "words " * 100


def summarising(messages):
    return messages[0].content.startswith("Summarise")


def reader(pages, seen=None):
    numbers, summaries = count(1), count(1)

    def model(messages):
        if summarising(messages):
            return f"SUMMARY {next(summaries)}"
        if seen is not None:
            seen.append(messages)
        return call("page", n=n) if (n := next(numbers)) <= pages else "done"

    return model


@pytest.mark.timeout(3600 if EVERYTHING else 240)
async def test_a_long_run_keeps_a_flat_transcript_and_a_whole_trajectory():
    pages, seen = 5000 if EVERYTHING else 40, []
    limits = Limits(max_turns=2 * pages, max_tokens=10**9)
    model = Model("m", compact_at=2_000)
    agent = Agent("reader", model=model, instructions="Read.", tools=[page], limits=limits)
    async with serve(agent, model=reader(pages, seen)) as client:
        earlier = [Message.user("An old question."), Message.assistant("An old answer.")]
        run = await client.start(agent, "Read it all.", history=earlier)
        result, trajectory = await run.result(), await run.trajectory()
    compactions = Compaction.among(trajectory.notes)
    assert max(sum(len(m.content) for m in prompt) for prompt in seen) < 2_000 * 4
    assert 3 <= len(compactions) <= pages / 4
    assert all(each.tokens_after < each.tokens_before / 2 for each in compactions)
    system, task, summary, *newest = seen[-1]
    assert (system.content, task.content) == ("Read.", "Read it all.")
    assert summary.content.endswith(f"SUMMARY {len(compactions)}")
    assert [m.role for m in newest] == ["assistant", "tool"] * (len(newest) // 2)
    summaries = [s for s in trajectory.model_calls if s.path == ("compaction",)]
    assert "An old answer." in trajectory.prompt(summaries[0])[0].content
    assert "SUMMARY 1" in trajectory.prompt(summaries[1])[0].content
    assert len(trajectory.tool_calls) == pages
    assert result.usage.turns == pages + 1 + len(compactions)
    print(f"\n{pages} turns, {len(compactions)} summaries, {max(map(len, seen))} messages at most")


async def test_a_task_that_is_over_the_limit_by_itself_costs_no_summaries():
    task, limits = "long " * 160_000, Limits(max_tokens=10**8)
    played = await play(ReAct(), reader(5), task=task, tools=[page], limits=limits)
    assert (played.result.output, played.result.usage.turns) == ("done", 6)


@pytest.mark.parametrize("summary", ["SUMMARY", "", TOO_LONG], ids=["written", "empty", "refused"])
async def test_a_prompt_that_is_too_long_is_compacted_and_sent_again(summary):
    script = [*(call("page", n=n) for n in range(4)), TOO_LONG, summary, "done"]
    played = await play(ReAct(), script, tools=[page])
    assert played.result.output == "done"
    assert len(played.prompts[6]) < len(played.prompts[4]) / 2
    assert "page 3" in played.prompts[6] and "summarised:\n\n" in played.prompts[6]


@pytest.mark.parametrize(("pages", "after"), [(3, ["SUMMARY", TOO_LONG]), (0, [])])
async def test_it_is_sent_again_only_once_and_only_if_it_got_shorter(pages, after):
    script = [*(call("page", n=n) for n in range(pages)), TOO_LONG, *after]
    played = await play(ReAct(), script, tools=[page])
    assert (played.result.stop_reason, len(played.prompts)) == ("model_error", len(script))


def test_the_limit_follows_the_window():
    settings = [{}, {"context_window": 8_000}, {"context_window": 10**6}, {"compact_at": 9}]
    assert [limit_of(Model("m", **each)) for each in settings] == [64_000, 6_000, 64_000, 9]


def turn(kind, size):
    if isinstance(kind, str):
        return [Message(role=kind, content="x" * size)]
    calls = tuple(ToolCall(id=str(n), name="t") for n in range(kind))
    results = [m for c in calls for m in (Message.custom("note"), Message.result(c, "x" * size))]
    return [Message(role="assistant", tool_calls=calls), *results]


turns = st.builds(turn, st.sampled_from(["user", "system", "custom", 0, 1, 3]), st.integers(0, 300))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(turns, max_size=3), st.lists(turns, max_size=8), st.integers(0, 400))
def test_no_cut_parts_a_call_from_its_result_or_takes_the_task(before, after, room):
    history, task = [m for each in before for m in each], Message.user("the task")
    transcript = [*history, task, *(m for each in after for m in each)]
    going = older(transcript, task_of(transcript, len(history)), room)
    left = [message for index, message in enumerate(transcript) if index not in going]
    assert task in left and left[-1] is transcript[-1]
    assert all(transcript[index].role != "system" for index in going)
    calls = [c.id for message in left for c in message.tool_calls]
    assert calls == [message.tool_call_id for message in left if message.role == "tool"]


def test_a_retelling_cuts_the_longest_messages_first():
    told = transcript_text(
        [Message.user("a" * 50_000), Message.user("short"), Message.user("b" * 900)], 3_000
    )
    assert "short" in told and "b" * 900 in told and len(told) < 3_200
