"""Checks and evals."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal
from xml.etree import ElementTree

import pytest

from surefoot import Agent, Approval, Context, Request, ToolError, UsageError, flow, tool
from surefoot.testing import ScriptedEndpoint, call, evaluate, expect, serve
from surefoot.testing.cases import read_cases
from tests.apps import store
from tests.support import approve_all


def refunding(messages):
    order_id = next(m.content for m in messages if m.role == "user").split()[-1]
    told = [m.content for m in messages if m.role == "tool"]
    calls = [call("get_order", order_id=order_id), call("refund", order_id=order_id, cents=5)]
    return calls[len(told)] if len(told) < 2 else f"Said: {told[-1]}"


async def test_checks_pass_and_fail_for_the_right_reasons():
    async with serve(store.desk, model=refunding) as client:
        run = await client.start(store.desk, "Refund 17")
        await approve_all(run)
        trajectory = await run.trajectory()
    expect(
        trajectory,
        output='Said: {"id":"r-17","cents":5}',
        output_contains="SAID",
        output_excludes=["sorry"],
        output_matches=r"r-\d+",
        calls=["get_order", call("refund", cents=5)],
        order="exact",
        forbidden=["email", call("refund", cents=6)],
        max_turns=3,
        max_cost_usd=0,
    )
    expect(trajectory, calls=["refund", "get_order"], order="any")
    for checks, said in [
        ({"status": "stopped"}, "is completed, not stopped"),
        ({"stop_reason": "loop"}, "not loop"),
        ({"output": None}, "not null"),
        ({"output_fields": {"id": 1}}, "lacks"),
        ({"output_contains": "sorry"}, "lacks 'sorry'"),
        ({"output_excludes": "said"}, "has 'said'"),
        ({"output_matches": "^r"}, "does not match"),
        ({"calls": ["refund", "get_order"]}, "get_order came too early"),
        ({"calls": ["refund", "refund"], "order": "any"}, "No call of refund"),
        ({"calls": [call("refund", cents=6)]}, r"No call of refund\(cents=6\)"),
        ({"calls": ["refund"], "order": "exact"}, "2 calls, not 1"),
        ({"forbidden": ["refund"]}, "Step 4 is a forbidden call"),
        ({"max_turns": 2}, "3 turns"),
    ]:
        with pytest.raises(AssertionError, match=said):
            expect(trajectory, **checks)
    for checks, said in [
        ({"forbidden": ["refnud"]}, "no tool 'refnud'"),
        ({"forbidden": [call("refund", amount=5)]}, "no 'amount' among"),
        ({"forbidden": [call("refund", order_id=17)]}, "Put it in quotes"),
        ({"forbiden": ["refund"]}, "no key 'forbiden'"),
    ]:
        with pytest.raises(UsageError, match=said):
            expect(trajectory, **checks)


async def test_a_number_in_a_check_matches_a_decimal():
    @tool(effect="write")
    def charge(amount: Decimal) -> None: ...

    case = {"task": "x", "expect": {"forbidden": call("charge", amount=12.5)}}
    replies = [call("charge", amount="12.50"), "Done."]
    found = await evaluate(Agent("till", tools=[charge]), [case], model=replies)
    assert "forbidden call" in found.trials[0].faults[0]


async def test_nothing_that_writes_is_run_unless_it_is_named():
    ran = []

    @tool(effect="read")
    def notify(request: Request) -> None:
        ran.append("notify")

    @tool(
        effect="irreversible",
        approval=Approval(quorum=2, approvers=["ana", "bo"], on_request=notify),
        undo=lambda: ran.append("undo"),
        reconcile=lambda: ran.append("reconcile"),
        task_queue="payments",
    )
    def pay(cents: int) -> store.Receipt:
        ran.append("pay")
        return store.Receipt(id="real", cents=cents)

    @tool(effect="idempotent")
    def unlisted() -> None:
        ran.append("unlisted")

    picked = {unlisted}

    @flow(on_request=notify)
    async def saga(ctx: Context) -> str:
        await ctx.call(next(iter(picked)))
        try:
            async with ctx.undoing():
                receipt = await ctx.call(pay, cents=await ctx.request("How much?", output=int))
                await ctx.call(store.get_order, order_id="404")
        except ToolError:
            pass
        return f"{receipt.id} {receipt.cents}"

    found = await evaluate(saga, [{"answers": [7], "expect": {"output": "ok 7"}}], model=[])
    found.require()
    assert (ran, found.stood_in) == ([], ("notify", "pay", "unlisted"))
    assert found.trials[0].trajectory.writes[-1].state == "undone"
    cases = [{"answers": [7], "expect": {"output": "real 7"}}]
    (await evaluate(saga, cases, model=[], real=["pay"])).require()
    assert ran == ["pay", "undo"]


async def test_each_case_has_its_own_results_and_decisions_and_pass_k_is_counted(made):
    flips = iter([True, False, True])

    def model(messages):
        return "No." if messages[-1].content == "Flip 1" and next(flips) else refunding(messages)

    receipt = {"returns": {"id": "mine", "cents": 1}}
    cases = [
        {"task": "Refund 1", "tools": {"refund": receipt}, "expect": {"output_contains": "mine"}},
        {
            "task": "Refund 2",
            "tools": {"refund": {"fails": "shut"}},
            "expect": {"output": "Said: Error: shut"},
        },
        {
            "task": "Refund 3",
            "reject": "refund",
            "expect": {"calls": {"tool": "refund", "status": "rejected"}},
        },
        {"name": "flaky", "task": "Flip 1", "expect": {"forbidden": "refund"}},
    ]
    found = await evaluate(store.desk, cases, trials=3, model=model)
    assert [sum(t.passed for t in trials) for trials in found.cases.values()] == [3, 3, 3, 2]
    assert found.pass_k == pytest.approx([11 / 12, (3 + 1 / 3) / 4, 3 / 4])
    with pytest.raises(AssertionError, match=r"flaky, trial \d: Step 4 is a forbidden call"):
        found.require(0.95)
    assert made == []


async def test_a_trial_that_hangs_fails_and_a_missing_model_is_one_error():
    async def never(messages):
        await asyncio.Event().wait()

    found = await evaluate(store.desk, [{"task": "x"}], model=never, timeout=timedelta(seconds=0.3))
    assert found.trials[0].faults == ("The run took more than 0.3 s.",)
    with pytest.raises(UsageError, match="No model is named"):
        await evaluate(Agent("bare"), [{"task": "x"}], trials=2)


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ({"task": 17}, "must be a string"),
        ({"task": "x", "tools": {"refnud": {"returns": 1}}}, "no tool 'refnud'"),
        ({"task": "x", "tools": {"refund": {"returns": 1}}}, "refund cannot return that"),
        ({"task": "x", "tools": {"refund": {}}}, "either `returns` or `fails`"),
        (
            {"task": "x", "expect": {"forbidden": {"tool": "ship", "args": {"on": "31/01/2024"}}}},
            "written like 2000-01-01",
        ),
        ({"task": "x", "reject": "email"}, "never waits for approval"),
        ({"task": "x", "expect": {"calls": {"tool": "email", "args": {"tone": "x"}}}}, "one of"),
    ],
)
async def test_a_case_that_cannot_work_is_refused_before_any_run(case, said):
    with pytest.raises(UsageError, match=rf"cases\[0\].*{said}"):
        await evaluate(store.desk, [case], model=[])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2024-05-20", "2024-05-20"),
        ("12:30", "12:30"),
        ("'007'", "007"),
        ("-1.5", -1.5),
        ("True", True),
        ("Order 17 # why", "Order 17"),
        ("{no: 1, 2: x}", {"no": 1, "2": "x"}),
        ("{<<: &a {x: 1, y: 1}, y: 2}", {"x": 1, "y": 2}),
        ("{<<: [{x: 1}, {x: 2, y: 2}]}", {"x": 1, "y": 2}),
        ("[~, NULL, <<, =, 1:30]", [None, None, "<<", "=", "1:30"]),
    ],
)
def test_yaml_is_read_as_it_is_meant(tmp_path, written, meant):
    (tmp_path / "c.yaml").write_text(f"# Cases\r\n- task: {written}\r\n", "utf-16", newline="")
    ((_, case),) = read_cases(tmp_path / "c.yaml")
    assert (case.task, type(case.task)) == (meant, type(meant))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        *((f"task: {w}", "is ambiguous") for w in ("no", "Yes", "on", "1e3", "007", "1_0", "0x1F")),
        ("task: Refund order #17", "begins a comment"),
        ("task: !important x", "begins a tag"),
        ("task: &a !!binary eA==", "begins a tag"),
        ("task: {<<: 1}", "takes a mapping"),
        ("task: “x”", "curly quotes"),
        ("task: {a: one, two}", "has no value"),
        ("{task: a, task: b}", "given twice"),
        ("{task: a, expected: {}}", "no key 'expected'"),
        ("{task: a, expect: {forbidden: null}}", "forbidden has no value"),
        ("{task: a, expect: {output_contains: 1.10}}", "output_contains"),
        ("{task: a, expect: {max_turns: true}}", "max_turns"),
        ("{name: first}", "has the name 'first' too"),
        ("task: a: b", "is not YAML"),
    ],
)
def test_yaml_that_could_be_misread_is_refused_with_its_line(tmp_path, written, said):
    (tmp_path / "c.yaml").write_text(f"- name: first\n- {written}\n", "utf-8")
    with pytest.raises(UsageError, match=f"c.yaml, line 2.*{said}"):
        read_cases(tmp_path / "c.yaml")


def test_the_command_reports_in_every_form_and_sets_its_status(cli, tmp_path, monkeypatch):
    cases = [
        {"name": "pays <&>\x1b", "task": "Refund 17", "expect": {"calls": ["refund"]}},
        {"name": "wrong", "task": "Refund 18", "expect": {"max_turns": 1}},
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    words = ["eval", f"{store.__file__}:desk", "cases.jsonl", "-k", 2]
    with ScriptedEndpoint(refunding) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("SUREFOOT_MODEL", "scripted")
        done = cli(*words, "--junit", "out/junit.xml", "--save", "runs.jsonl")
        lenient = cli(*words, "--json", "--min-pass-rate", 0.5)
    assert (done.exit_code, lenient.exit_code) == (1, 0), done.stderr
    assert "2× The run took 3 turns" in done.stdout
    assert "\x1b" not in done.stdout
    assert "placeholder: refund" in done.stderr
    assert json.loads(lenient.stdout)["pass_k"] == [0.5, 0.5]
    (suite,) = ElementTree.parse(tmp_path / "out" / "junit.xml").getroot()
    assert (suite.get("tests"), len(suite.findall("*/failure"))) == ("4", 2)
    assert json.loads(cli("stats", "runs.jsonl", "--json").stdout)["pass_k"] == [0.5, 0.5]
    assert cli(*words, "--save", "cases.jsonl").exit_code == 2
