"""How TreeOfThoughts and LATS search, on trees small enough to follow by eye."""

import asyncio
from itertools import cycle

import pytest

from surefoot import ToolError, UsageError, Verdict, tool
from surefoot.records.events import Note
from surefoot.strategies import LATS, Action, Lesson, Thought, TreeOfThoughts, search_trees
from surefoot.testing import call
from tests.workflows.strategies.playing import play

CHILDREN = {"": ["a", "b", "c", "d"], "a": ["a1", "a2"], "b": ["b1", "b2"], "c": ["c1"]}
VALUES = {
    "a": 0.9,
    "b": 0.5,
    "c": 0.5,
    "d": 0,
    "a1": 0.3,
    "a2": 0.05,
    "b1": 0.4,
    "b2": 0.6,
    "c1": 1,
}


@tool(effect="read", local=True)
async def propose(thoughts: list[str]) -> list[str]:
    return CHILDREN.get(["", *thoughts][-1], [])


@tool(effect="read", local=True)
async def evaluate(thoughts: list[str]) -> float:
    return VALUES[thoughts[-1]]


@tool(effect="read", local=True)
async def last(thoughts: list[str]) -> str:
    return thoughts[-1]


@tool(effect="read", local=True)
async def is_b1(output: str) -> Verdict:
    return Verdict(output == "b1", f"{output} will not do")


def thinking(**settings):
    return TreeOfThoughts(**{"propose": propose, "evaluate": evaluate, "answer": last} | settings)


def outline(played):
    (tree,) = search_trees(played.trajectory.notes)
    return [f"{'.' * depth}{node.text} {node.state}" for depth, node in tree.walk()][1:]


def given_to(name, played):
    return [args[0] for called, *args in played.calls if called == name]


@pytest.mark.parametrize(
    ("settings", "output", "evaluations"),
    [
        ({"width": 1}, "a1", 6),
        ({"width": 2}, "b2", 8),  # b and c tie, and b was proposed first.
        ({"search": "bfs"}, "c1", 9),
        ({"search": "dfs"}, "a1", 6),
        ({"max_branches": 2}, "b2", 6),
        ({"max_depth": 1}, "a", 4),
        ({"max_evaluations": 5}, "a1", 5),
    ],
)
async def test_each_search_keeps_to_its_bounds(settings, output, evaluations):
    played = await play(thinking(**settings))
    assert (played.result.output, len(given_to("evaluate", played))) == (output, evaluations)


async def test_dfs_prunes_and_backtracks_and_its_tree_is_on_record():
    played = await play(thinking(search="dfs", check=is_b1))
    assert given_to("is_b1", played) == ["a1", "b2", "b1"]
    assert outline(played) == [
        *(".a expanded", "..a1 failed", "..a2 pruned"),
        *(".b chosen", "..b1 chosen", "..b2 failed"),
        *(".c open", ".d pruned"),
    ]


@pytest.mark.parametrize(
    ("settings", "reason", "said"),
    [
        ({"width": 1, "check": is_b1}, "check_failed", "a1 will not do"),
        ({"prune_below": 0.95}, "search_exhausted", "Lower prune_below"),
    ],
)
async def test_a_search_that_finds_nothing_says_so(settings, reason, said):
    result = (await play(thinking(**settings))).result
    assert result.stop_reason == reason and said in result.report


async def test_equal_states_are_evaluated_once():
    @tool(effect="read", local=True)
    async def letters(thoughts: list[str]) -> list[Thought]:
        return [Thought(text=c, state="".join(sorted({*thoughts, c}))) for c in "aab"]

    played = await play(thinking(propose=letters))
    assert given_to("evaluate", played) == [["a"], ["b"], ["a", "b"]]


async def test_a_model_proposes_and_judges_a_level_at_once():
    everyone = asyncio.Barrier(4)
    values = {"x": cycle([1, 0]), "y": cycle([0.6, 0.6])}

    async def model(messages):
        thoughts, _, prompt = messages[-1].content.partition("so far:\n")[2].partition("\n\n")
        if prompt.startswith("Propose"):
            return {"thoughts": ["x", "y", " x"] if thoughts == "(none)" else []}
        if prompt == "Rate it.":
            await everyone.wait()
            return {"value": next(values[thoughts])}
        return f"by {thoughts}"

    played = await play(TreeOfThoughts(evaluate="Rate it.", samples=2), model)
    assert played.result.output == "by y"
    assert [node.value for node in search_trees(played.trajectory.notes)[0].nodes] == [
        None,
        0.5,
        0.6,
    ]


async def test_an_answer_that_a_check_may_turn_down_is_offered_only_reads(bank):
    strategy = thinking(width=1, answer="Answer.", check=is_b1)
    played = await play(strategy, [call("pay", to="a"), "a1"], tools=bank)
    assert "There is no tool pay" in played.prompts[1]
    assert played.requests == []


@pytest.fixture
def bank(ledger):
    @tool(effect="read")
    async def owed(to: str) -> int:
        ledger.add("owed", to)
        return {"a": 0, "b": 5}[to]

    @tool(effect="irreversible")
    async def pay(to: str) -> str:
        ledger.add("pay", to)
        return f"paid {to}"

    return [owed, pay]


def payer():
    """Is drawn to `a`, pays whomever it has looked at, and answers with that one's name."""
    first = cycle("ab")

    def model(messages):
        prompt = messages[0].content
        if prompt.startswith("Below is a failed"):
            return "a is owed nothing"
        if prompt.startswith("Below is an attempt"):
            return {"value": 0.8 if '"a"' in prompt else 0.6}
        made = [c for message in messages for c in message.tool_calls]
        if not made:
            return call("owed", to=next(first))
        return call("pay", **made[0].args) if len(made) == 1 else f"{made[0].args['to']}1"

    return model


async def test_lats_learns_from_a_failed_path_and_pays_only_on_the_chosen_one(bank, ledger):
    played = await play(LATS(check=is_b1, max_branches=2), payer(), tools=bank)
    assert played.result.output == "b1"
    assert sorted(ledger.entries) == [("owed", "a"), ("owed", "b"), ("pay", "b")]
    assert [request.args for request in played.requests] == [{"to": "b"}]
    assert sorted(outline(played)) == [
        *("...answer: a1 failed", "...answer: b1 chosen"),
        *('..pay(to="a") failed', '..pay(to="b") chosen'),
        *('.owed(to="a") failed', '.owed(to="b") chosen'),
    ]
    assert [lesson.text for lesson in Lesson.among(played.trajectory.notes)] == [
        "a is owed nothing"
    ]
    assert any("a1 will not do" in prompt for prompt in played.prompts)
    assert any("- a is owed nothing\n\n5" in prompt for prompt in played.prompts)
    assert "paid b" in played.prompts[-1] and "put off" not in played.prompts[-1]


async def test_lats_changes_nothing_if_no_path_passes(bank, ledger):
    played = await play(LATS(check=is_b1, max_branches=2, max_rollouts=1), payer(), tools=bank)
    assert played.result.stop_reason == "check_failed"
    assert played.requests == [] and "pay" not in dict(ledger.entries)


@tool(effect="read", local=True)
async def pay_both(actions: list[Action]) -> list[Action]:
    if len(actions) == 2:
        return [Action(output="b1")]
    return [Action(tool="pay", args={"to": to}) for to in "zab"]


@tool(effect="read", local=True)
async def a_then_b(actions: list[Action]) -> float:
    seen = [action.observation for action in actions[:2]]
    return float(seen == ["paid a", "paid b"][: len(seen)])


@tool(effect="read", local=True)
async def copy_of_the_bank(actions: list[Action]) -> str:
    if actions[-1].args["to"] == "z":
        raise ToolError("Nobody is called z.")
    return f"paid {actions[-1].args['to']}"


simulated = LATS(propose=pay_both, evaluate=a_then_b, simulate=copy_of_the_bank)


async def test_lats_searches_a_copy_and_then_makes_the_path_for_real(bank, ledger):
    played = await play(simulated, tools=bank)
    assert (played.result.output, played.result.usage.turns) == ("b1", 0)
    assert ledger.entries == [("pay", "a"), ("pay", "b")]
    assert len(played.requests) == 2


async def test_lats_leaves_its_path_where_the_world_differs_from_the_copy(bank, ledger):
    def reject(run, request):
        return run.reject(request.id, by="ana", reason="not today")

    played = await play(simulated, ["Nothing was paid."], tools=bank, decide=reject)
    assert (played.result.output, ledger.entries) == ("Nothing was paid.", [])
    assert "not today" in played.prompts[0] and 'pay({"to":"b"})' in played.prompts[0]


@pytest.mark.parametrize(("exploration", "tried"), [(0, "aaaa"), (5, "abab")])
async def test_uct_weighs_value_against_visits(exploration, tried):
    @tool(effect="read", local=True)
    async def go(to: str) -> str:
        return to

    @tool(effect="read", local=True)
    async def onward(actions: list[Action]) -> list[Action]:
        if len(actions) == 2:
            return [Action(output=actions[0].observation)]
        return [Action(tool="go", args={"to": to}) for to in ("1234" if actions else "ab")]

    @tool(effect="read", local=True)
    async def rate(actions: list[Action]) -> float:
        return 0.8 if actions[0].observation == "a" else 0.6

    @tool(effect="read", local=True)
    async def nearly(output: str) -> Verdict:
        return Verdict(False, score=0.8 if output == "a" else 0.6)

    settings = {"max_branches": 4, "max_rollouts": 4, "exploration": exploration}
    played = await play(LATS(propose=onward, evaluate=rate, check=nearly, **settings), tools=[go])
    assert "".join(given_to("nearly", played)) == tried
    assert search_trees(played.trajectory.notes)[0].nodes[0].visits == 4


async def test_a_proposer_of_the_wrong_kind_ends_the_run_with_the_fix():
    @tool(effect="read")
    async def prose(thoughts: list[str]) -> str:
        return "a, b"

    assert "Return a list of strings" in (await play(thinking(propose=prose))).result.report


def test_a_search_refuses_helpers_that_could_change_something():
    @tool(effect="write")
    async def keen(thoughts: list[str]) -> float: ...

    with pytest.raises(UsageError, match="abandoned paths"):
        TreeOfThoughts(evaluate=keen)
    with pytest.raises(UsageError, match="takes `actions`"):
        LATS(propose=propose)
    with pytest.raises(UsageError, match='"beam", "bfs" or "dfs"'):
        TreeOfThoughts(search="best")


def test_a_users_note_of_the_same_kind_is_no_search():
    assert search_trees([Note(kind="search", data="for shoes")]) == []
