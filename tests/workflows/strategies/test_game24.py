"""The searches on the Game of 24. `RECORDINGS=all pytest -s -n0 -m slow` plays all 100 puzzles."""

import pytest

from surefoot import Agent, tool
from surefoot.strategies import LATS, TreeOfThoughts, search_trees
from surefoot.testing import serve
from tests.support import needs_data
from tests.workflows.strategies import game24
from tests.workflows.strategies.game24 import is_correct, last_thought, makes_24, recordings
from tests.workflows.strategies.playing import EVERYTHING

pytestmark = [
    pytest.mark.slow,
    needs_data("game24"),
    pytest.mark.timeout(3600 if EVERYTHING else 240),
]


def recorded(puzzle, thoughts):
    """GPT-4's candidates after these thoughts. A state that it never saw raises."""
    level = recordings()[puzzle]["steps"][len(thoughts)]
    parent = level["states"].index("".join(f"{thought}\n" for thought in thoughts))
    return [candidate for candidate in level["candidates"] if candidate["parent"] == parent]


@tool(effect="read", local=True, retries=0)
async def gpt4_proposes(task: str, thoughts: list[str]) -> list[str]:
    return [candidate["thought"] for candidate in recorded(task, thoughts)]


@tool(effect="read", local=True, retries=0)
async def gpt4_values(task: str, thoughts: list[str]) -> float:
    return next(c["value"] for c in recorded(task, thoughts[:-1]) if c["thought"] == thoughts[-1])


async def solves(client, agent, puzzle):
    result = await (await client.start(agent, puzzle, id=f"{agent.name} {puzzle}")).result()
    assert result.stop_reason in (None, "check_failed", "search_exhausted"), result.report
    return result.status == "completed" and is_correct(puzzle, result.output)


async def test_a_beam_search_fed_gpt4s_recording_solves_what_that_search_solved():
    settings = {"propose": gpt4_proposes, "evaluate": gpt4_values, "answer": last_thought}
    settings |= {"max_depth": 4, "max_branches": 50, "max_evaluations": 200}
    first = Agent("first", strategy=TreeOfThoughts(**settings))
    either = Agent("any", strategy=TreeOfThoughts(**settings, check=makes_24))
    records = list(recordings().values())
    if not EVERYTHING:
        # One with each outcome, and one in which GPT-4 proposed a thought twice.
        outcomes = {(each["solved_top1"], each["solved_any"]): each for each in records[:12]}
        records = [*outcomes.values(), records[37]]
    by_first = by_any = 0
    async with serve(first, either) as client:
        for record in records:
            puzzle = record["puzzle"]
            solved = await solves(client, first, puzzle), await solves(client, either, puzzle)
            assert solved == (record["solved_top1"], record["solved_any"]), puzzle
            by_first, by_any = by_first + solved[0], by_any + solved[1]
            (tree,) = search_trees((await client.get(f"first {puzzle}").trajectory()).notes)
            kept = {n.text for depth, n in tree.walk() if depth == 4 and n.state != "pruned"}
            last = record["steps"][3]
            assert kept == {
                " ".join(last["candidates"][i]["thought"].split()) for i in last["selected"]
            }
    print(f"\nof {len(records)}: {by_any} by any final state, {by_first} by the first")
    assert (len(records), by_any, by_first) == ((100, 69, 62) if EVERYTHING else (4, 3, 1))


def test_the_recorded_answers_score_the_totals_that_the_docs_give():
    """The whole set without a server. The test above ties the strategy to these outcomes."""
    by_first = by_any = 0
    for puzzle, record in recordings().items():
        last = record["steps"][3]
        right = [is_correct(puzzle, last["candidates"][i]["thought"]) for i in last["selected"]]
        assert (right[0], any(right)) == (record["solved_top1"], record["solved_any"]), puzzle
        by_first, by_any = by_first + right[0], by_any + any(right)
    assert (len(recordings()), by_any, by_first) == (100, 69, 62)


async def test_dfs_and_lats_beat_a_greedy_search_with_the_same_noisy_evaluator():
    thinking = {"propose": game24.next_thoughts, "evaluate": game24.judge_thoughts}
    thinking |= {"answer": last_thought, "check": makes_24, "max_branches": 40}
    lats = LATS(
        propose=game24.next_actions,
        evaluate=game24.judge_actions,
        check=makes_24,
        max_branches=40,
        max_rollouts=8,
        exploration=0.2,
    )
    dfs = TreeOfThoughts(search="dfs", prune_below=0.5, max_evaluations=200, **thinking)
    agents = [
        Agent("greedy", strategy=TreeOfThoughts(width=1, **thinking)),
        Agent("dfs", strategy=dfs),
        Agent("lats", strategy=lats, tools=[game24.rewrite]),
    ]
    puzzles = game24.puzzles()[: 100 if EVERYTHING else 3]
    async with serve(*agents) as client:
        solved = {a.name: sum([await solves(client, a, p) for p in puzzles]) for a in agents}
    print(f"\nof {len(puzzles)}: {solved}")
    assert min(solved["dfs"], solved["lats"]) > solved["greedy"]
