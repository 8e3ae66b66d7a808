"""SelfRefine and Reflexion, and the example that writes a function."""

import gzip
import json
import runpy

import pytest

from surefoot import Approval, Context, Plan, UsageError, Verdict, flow, tool
from surefoot.strategies import Draft, Lesson, PlanExecute, Reflexion, SelfRefine, Single
from surefoot.testing import call, serve
from tests.support import DATA, ROOT, needs_data
from tests.workflows.strategies.playing import EVERYTHING, finish, plan, play, step

example = runpy.run_path(str(ROOT / "examples" / "write_function.py"))
write_function, run_tests = example["write_function"], example["run_tests"]


@tool(effect="read")
def is_seven(output: int) -> Verdict:
    return Verdict(output == 7, f"{output} is wrong", score=1 / (1 + abs(output - 7)))


@tool(effect="read")
def says_ok(output: str, task: str) -> bool:
    return (output, task) == ("ok", "Do it.")


async def test_self_refine_returns_the_first_draft_that_passes():
    played = await play(SelfRefine(check=is_seven, max_rounds=5), ["1", "2", "7"], output=int)
    assert played.result.output == 7
    assert "1 is wrong" in played.prompts[2] and "2 is wrong" in played.prompts[2]
    drafts = Draft.among(played.trajectory.notes)
    assert [(d.output, d.passed) for d in drafts] == [(1, False), (2, False), (7, True)]


async def test_three_failed_checks_leave_a_person_the_best_draft_and_the_last_feedback():
    result = (await play(SelfRefine(check=is_seven), ["1", "6", "30"], output=int)).result
    assert (result.status, result.stop_reason) == ("stopped", "check_failed")
    assert "The best draft (number 2): 6" in " ".join(result.report.split())
    assert "30 is wrong" in result.report


@pytest.mark.parametrize(("critic", "asked"), [("judge", "judge"), ("self", "author")])
async def test_a_critic_reads_only_drafts_that_pass_the_check(critic, asked):
    script = ["no", "ok", Verdict(False, "too curt"), "ok", Verdict(True)]
    played = await play(SelfRefine(check=says_ok, critic=critic), script, model="author")
    calls = played.trajectory.model_calls
    assert [s.model for s in calls] == ["author", "author", asked, "author", asked]
    assert "too curt" in played.prompts[3] and "too curt" not in played.prompts[4]


async def test_a_flow_can_be_the_check_and_a_plan_the_draft():
    @flow
    async def short_enough(ctx: Context, output: Plan) -> Verdict:
        return Verdict(len(output.steps) < 2, "too long")

    script = [plan(step("a", "x"), step("b", "x")), plan(step("a", "x"))]
    played = await play(SelfRefine(check=short_enough), script, output=Plan)
    assert [s.id for s in played.result.output.steps] == ["a"]


async def test_a_check_that_returns_no_verdict_ends_the_run_with_the_fix():
    @tool(effect="read")
    def vague(output: str) -> str:
        return "fine"

    assert "Return surefoot.Verdict" in (await play(SelfRefine(check=vague), ["a"])).result.report


@pytest.mark.parametrize(
    ("make", "fix"),
    [
        (SelfRefine, "outside signal"),
        (lambda: Reflexion(inner=PlanExecute()), "outside signal"),
        (lambda: SelfRefine(check=lambda output: True), "Put @tool"),
        (lambda: SelfRefine(check=tool(effect="read", name="t")(lambda: 1)), "takes `output`"),
        (lambda: SelfRefine(critic="self", max_rounds=0), "1 or more"),
        (lambda: Reflexion(check=is_seven, inner=Single), "parentheses"),
    ],
)
def test_a_wrong_setting_is_refused_at_once(make, fix):
    with pytest.raises(UsageError, match=fix):
        make()


async def test_a_trial_sees_the_latest_lessons_and_nothing_else_of_earlier_trials():
    script = ["111", "lesson A", "222", "lesson B", "333", "lesson C", "7"]
    played = await play(Reflexion(check=is_seven, max_trials=4, memory=2), script, output=int)
    assert played.result.output == 7
    assert "111 is wrong" in played.prompts[1]
    assert played.prompts[6] == "Do it.\n\nLessons from earlier attempts:\n- lesson B\n- lesson C"
    assert [lesson.number for lesson in Lesson.among(played.trajectory.notes)] == [1, 2, 3]


async def test_a_failed_trial_is_undone_and_its_irreversible_call_not_repeated_unasked(ledger):
    @tool(effect="write", undo=lambda: ledger.add("release"))
    def hold() -> None:
        ledger.add("hold")

    @tool(effect="irreversible", approval=Approval(when=lambda cents: cents > 100))
    def pay(cents: int) -> None:
        ledger.add("pay")

    acts = plan(step("h", "hold"), step("p", "pay", "h", cents=5))
    played = await play(
        Reflexion(check=says_ok, inner=PlanExecute()),
        [acts, "bad", "a lesson", acts, plan(), "ok"],
        tools=[hold, pay],
        decide=lambda run, request: run.reject(request.id, by="ana"),
    )
    assert ledger.entries == ["hold", "pay", "release", "hold"]
    assert played.prompts[3].endswith("Do not repeat them:\n- pay(cents=5)")
    assert [request.path for request in played.requests] == [("trial 2", "p")]
    assert played.result.output == "ok"


async def test_reflexion_learns_from_a_self_refine_that_gives_up():
    strategy = Reflexion(inner=SelfRefine(check=is_seven, max_rounds=2), max_trials=2)
    played = await play(strategy, ["1", "2", "count higher", "3", "4"], output=int)
    assert "2 is wrong" in played.prompts[2] and "count higher" in played.prompts[3]
    assert played.result.stop_reason == "check_failed"
    assert "4 is wrong" in played.result.report


async def test_trials_bring_their_own_turns():
    @tool(effect="read")
    def look(n: int) -> int:
        return n

    looks = [call("look", n=n) for n in range(16)]
    script = [*looks, "no", "a lesson", *looks, "ok"]
    result = (await play(Reflexion(check=says_ok), script, tools=[look])).result
    assert (result.output, result.usage.turns) == ("ok", 35)


@needs_data("humaneval")
@pytest.mark.timeout(1800)
async def test_self_refine_on_humaneval_hears_the_real_failures():
    with gzip.open(DATA / "humaneval" / "problems.jsonl.gz") as lines:
        problems = [json.loads(line) for line in lines][:: 1 if EVERYTHING else 41]
    script = []
    async with serve(write_function, model=lambda messages: script.pop(0)) as client:
        for problem in problems:
            spec, right = problem["prompt"], problem["prompt"] + problem["canonical_solution"]
            tests = f"{problem['test']}\ncheck({problem['entry_point']})"
            script += [spec + "    return undefined_name\n", spec + "    return object\n", right]
            run = await client.start(write_function, {"spec": spec, "tests": tests})
            played = await finish(client, run)
            first, second, _ = Draft.among(played.trajectory.notes)
            assert played.result.output == right
            assert "NameError: name 'undefined_name' is not defined" in first.feedback
            assert ", in check\n" in second.feedback
            assert played.prompts[1].endswith(first.feedback)
            assert played.prompts[2].endswith(second.feedback)
    print(f"\n{len(problems)} problems passed with their third draft")


async def test_the_example_hands_over_to_a_person_after_three_failures():
    answers = ["def two(): return 5", "def two(): return 2"]
    task = {"spec": "def two() -> int", "tests": "assert two() == 2, f'got {two()}'"}
    drafts = [f"```python\ndef two(): return {n}\n```" for n in (0, 1, 3)]
    async with serve(write_function, model=drafts) as client:
        run = await client.start(write_function, task)
        played = await finish(client, run, lambda r, q: r.answer(q.id, answers.pop(0), by="ana"))
    assert "AssertionError: got 3" in played.requests[0].details
    assert "AssertionError: got 5" in played.requests[1].details
    assert played.result.output == "def two(): return 2"


@pytest.mark.parametrize(
    ("draft", "feedback"),
    [
        ("while True: pass", "did not finish"),
        ("bytearray(2**30)", "MemoryError"),
        ("import os; os.environ['WORKER_SETTING']", "KeyError"),
        ("import sys; sys.exit(0)", "ended before the tests"),
        ("while True: print('x' * 999)", "xxx"),
    ],
)
async def test_the_example_contains_a_draft(draft, feedback, monkeypatch):
    monkeypatch.setenv("WORKER_SETTING", "private")
    if feedback == "did not finish":
        monkeypatch.setitem(example["code_in"].__globals__, "SECONDS", 0.3)
    verdict = await run_tests(draft, "pass")
    assert not verdict.passed and feedback in verdict.feedback
