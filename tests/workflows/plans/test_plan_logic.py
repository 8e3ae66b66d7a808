"""References and the checks on a plan, which need no server."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot import Plan, PlanStep
from surefoot.workflows.plans.references import BadReference, resolve
from surefoot.workflows.plans.validation import MAX_STEPS, BadPlan, check_plan, parse_plan

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
keys = st.from_regex(r"[a-z_][a-z0-9_-]{0,5}", fullmatch=True)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.just("{{a}}"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)
RESULTS = {
    "a": {"items": [{"id": 7}, {"id": 8}], "first name": "Ana", "none": None},
    "b": "plain",
    "c": '```json\n{"cents": 500}\n```',
}


def checked(*steps, finished=(), tasks=True):
    plan = parse_plan(json.dumps({"steps": steps}))
    done = {step["id"]: PlanStep(**step) for step in finished}
    return check_plan(plan, tools=["get"], tasks=tasks, finished=done)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("{{a.items.0.id}}", 7),
        ("{{ a.items[1].id }}", 8),
        ("{{a.items.-1}}", {"id": 8}),
        ("{{a.first name}}", "Ana"),
        ("{{a.none}}", None),
        ("{{a.items.0.id}}{{a.items.1.id}}", "78"),
        ("{{b}} and {{a.items.0}}", 'plain and {"id":7}'),
        ({"x": ["{{b}}", {"y": "{{a.items.0.id}}"}], "n": 1}, {"x": ["plain", {"y": 7}], "n": 1}),
        ("{{c.cents}}", 500),
        ("Dear {{!name}}", "Dear {{name}}"),
        ('{"id":{{a.items.0.id}}}', '{"id":7}'),
    ],
)
def test_a_reference_resolves(written, meant):
    assert resolve(written, RESULTS) == meant


@pytest.mark.parametrize(
    ("written", "hint"),
    [
        ("{{a.item}}", "a has the fields items, first name, none"),
        ("{{a.items.2}}", "a.items is a list of 2"),
        ("{{a.items.id}}", "a.items is a list of 2"),
        ("{{b.length}}", "b is 'plain'"),
        ("{{a.__class__}}", "leads nowhere"),
        ("{{z}}", "names no finished step"),
    ],
)
def test_a_reference_that_leads_nowhere_says_what_is_there(written, hint):
    with pytest.raises(BadReference, match=hint):
        resolve(written, RESULTS)


@seeded
@given(values, st.data())
def test_every_path_into_a_result_gives_that_part_untouched(result, data):
    part, path = result, ["a"]
    while isinstance(part, list | dict) and part and data.draw(st.booleans()):
        key = data.draw(st.sampled_from(list(part) if isinstance(part, dict) else range(len(part))))
        part, path = part[key], [*path, str(key)]
    assert resolve(["{{" + ".".join(path) + "}}"], {"a": result}) == [part]


@pytest.mark.parametrize(
    "text",
    [
        '{"steps": [{"id": "1", "tool": "get"}]}',
        'Use {a} like so:\n```json\n{ "steps": [{"id": "1", "tool": "get"}]}\n```\nDone {}.',
        '{"why": "because", "steps": [{"id": 1, "tool": "get", "args": null, "task": ""}]}',
        '```json\n[{"id": "1", "tool": "get", "after": null}]\n```',
    ],
)
def test_a_plan_is_read_as_meant(text):
    assert parse_plan(text) == Plan(steps=(PlanStep(id="1", tool="get"),))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("I will look it up.", "no JSON"),
        ('{"steps": [{"id": "a", "tool": "get"}, {"id": "b", "to', "not valid"),
        ('{"steps": "a"}', "list of objects"),
        ('{"steps": [{"id": "a", "tool": "get", "depends_on": ["b"]}]}', "no field 'depends_on'"),
        ('{"steps": [{"tool": "get"}]}', "id"),
        (json.dumps({"steps": [{"id": "a"}] * (MAX_STEPS + 1)}), "at most 200 steps"),
        ('{"steps": [{"id": "a", "args": {"x": ' + "[" * 99 + "]" * 99 + "}}]}", "32 deep"),
        ('{"steps": ' + "[" * 99_000, "not valid"),
        (" " * 300_000, "200,000 characters"),
    ],
    ids=range(9),
)
def test_what_is_no_plan_is_refused(text, reason):
    with pytest.raises(BadPlan, match=reason):
        parse_plan(text)


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([{"id": "a", "tool": "got"}], "no tool got. The tools are get"),
        ([{"id": "a"}], "either"),
        ([{"id": "a", "tool": "get", "task": "x"}], "either"),
        ([{"id": "a.b", "tool": "get"}], "an id has"),
        ([{"id": "a", "tool": "get"}] * 2, "2 steps have the id a"),
        ([{"id": "a", "task": "x", "after": "z"}], "names z"),
        ([{"id": "a", "tool": "get", "args": {"x": [{"y": "{{z.id}}"}]}}], "refers to z"),
        ([{"id": "a", "task": "x"}, {"id": "b", "task": "{{a.n * 2}}"}], "computes nothing"),
        ([{"id": "a", "task": "{{a}}"}], "a -> a"),
        ([{"id": "a", "task": "{{b}}"}, {"id": "b", "task": "x", "after": ["a"]}], "each other"),
    ],
)
def test_a_plan_that_cannot_run_is_refused(steps, reason):
    with pytest.raises(BadPlan, match=reason):
        checked(*steps)


def test_a_finished_step_may_be_listed_again_but_not_redefined():
    done = {"id": "a", "tool": "get", "args": {"n": 1}}
    plan = checked(done, {"id": "b", "task": "{{a}}"}, finished=[done])
    assert [(step.id, step.after) for step in plan.steps] == [("b", ("a",))]
    with pytest.raises(BadPlan, match="new id"):
        checked({**done, "args": {"n": 2}}, finished=[done])


@seeded
@given(st.lists(st.lists(st.integers(0, 4), max_size=2), min_size=5, max_size=5))
def test_a_graph_passes_exactly_when_all_its_steps_can_become_ready(inputs):
    steps = [
        {"id": f"s{n}", "task": "x" + "".join(f"{{{{s{i}}}}}" for i in needs[:1])}
        | {"after": [f"s{i}" for i in needs[1:]]}
        for n, needs in enumerate(inputs)
    ]
    ready = set()
    for _ in inputs:
        ready |= {n for n, needs in enumerate(inputs) if ready.issuperset(needs)}
    if len(ready) < len(inputs):
        with pytest.raises(BadPlan, match="each other"):
            checked(*steps)
    else:
        after = [sorted(step.after) for step in checked(*steps).steps]
        assert after == [sorted({f"s{i}" for i in needs}) for needs in inputs]


@seeded
@given(st.lists(st.dictionaries(st.sampled_from(list(PlanStep.model_fields)), values), max_size=3))
def test_any_json_is_a_plan_or_has_reasons(steps):
    try:
        assert len(checked(*steps).steps) == len(steps)
    except BadPlan as error:
        assert str(error).startswith("- ")
