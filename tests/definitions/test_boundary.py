"""Values cross the tool boundary whole, or fail loudly. What is written for a model reaches it."""

import enum
import json
import sqlite3
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID
from xml.etree.ElementTree import Element

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, create_model
from typing_extensions import Doc, TypedDict

from surefoot import Agent, Context, InDoubt, Tool, ToolContext, ToolError, UsageError, flow, tool
from surefoot.activities.tool_results import outcome_of
from surefoot.records.base import checked_json
from surefoot.strategies import ReAct
from surefoot.testing import call, serve
from tests.support import approve_all, deploys

READ = tool(effect="read")


class Colour(enum.Enum):
    RED = "red"
    BLUE = 2


LEAVES = [
    (str, st.text(max_size=5) | st.sampled_from(["[1]", '{"a": 1}', "null", "NaN"])),
    (int, st.integers()),
    (float, st.floats(allow_nan=False)),
    (bool, st.booleans()),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    (date, st.dates()),
    (datetime, st.datetimes(timezones=st.none() | st.just(UTC))),
    (timedelta, st.timedeltas(timedelta(days=-9999), timedelta(days=9999))),
    (UUID, st.uuids()),
    (Colour, st.sampled_from(Colour)),
    (Literal["a", 1], st.sampled_from(["a", 1])),
    (frozenset[int], st.frozensets(st.integers(), max_size=3)),
]


def around(inner):
    """Annotations that hold `inner`, each with its values."""
    hint, one = inner
    some = st.lists(one, max_size=3)
    model, plain = create_model("Box", it=hint), make_dataclass("Crate", [("it", hint)])
    return st.sampled_from(
        [
            (list[hint], some),
            (Iterable[hint], some),
            (Sequence[hint], some),
            (deque[hint], some.map(deque)),
            (tuple[hint, int], st.tuples(one, st.integers())),
            (dict[int, hint], st.dictionaries(st.integers(), one, max_size=2)),
            (Mapping[str, hint], st.dictionaries(st.text(max_size=2), one, max_size=2)),
            (hint | None, one | st.none()),
            (Annotated[hint, "A note"], one),
            (TypedDict("Bag", {"it": hint}), one.map(lambda it: {"it": it})),
            (model, one.map(lambda it: model.model_construct(it=it))),
            (plain, one.map(plain)),
        ]
    )


ANNOTATIONS = st.recursive(st.sampled_from(LEAVES), lambda each: each.flatmap(around), max_leaves=3)


@settings(
    max_examples=200,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.data(), ANNOTATIONS)
@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
async def test_any_value_of_any_annotation_goes_in_and_comes_out_whole(data, annotation):
    hint, values = annotation
    value, received = data.draw(values), []

    async def echo(it):
        received.append(it)
        return iter(it) if type(it) is list else it

    echo.__annotations__ = {"it": hint, "return": hint}
    made = READ(echo).definition
    sent = json.loads(json.dumps(checked_json({"it": value}, "A call")))
    if isinstance(sent["it"], dict | list) and data.draw(st.booleans(), label="as a string"):
        sent = {"it": json.dumps(sent["it"])}
    arguments = made.signature.arguments.parse(sent)
    shown = made.signature.arguments.dump(arguments)
    outcome = outcome_of(await made.body(None, arguments), tool="echo", effect="read")
    assert received == [value] == [made.signature.arguments.parse(shown)["it"]]
    assert made.signature.returns.restore(json.loads(json.dumps(outcome.result))) == value


class Address(BaseModel):
    city: Annotated[str, "As on the map"]
    lines: Iterable[str] = ()


async def test_a_models_arguments_arrive_as_it_meant_them(ledger):
    @tool(effect="irreversible")
    def ship(items: Iterable[str], to: Address | None, note: str | list[int], extra: Any) -> None:
        ledger.add(list(items), to.city, list(to.lines), note, extra)

    @flow
    async def label(ctx: Context, to: Address) -> str:
        return to.city

    nested = {"type": "object", "properties": {"ids": {"type": "array"}}}
    either = {"properties": {"where": {"anyOf": [nested, {"type": "null"}]}, "note": {}}}
    find = Tool.from_schema("find", "", either, lambda **args: args, effect="read")
    to = json.dumps({"city": "Oslo", "lines": '["a"]'})
    calls = [
        call("ship", items=["tea", "jam"], to={"city": "Rome", "lines": ["b"]}, note="", extra=1),
        call("ship", items='["tea"]', to=to, note="[1]", extra=to),
        call("label", to=to),
        call("find", where='{"ids": "[1]"}', note="[1]"),
        call("ship", items="tea", to='{"city": "Oslo"', note="", extra=1),
        call("ship", items=[1], to="{}", note="", extra=1),
    ]
    agent = Agent("a", tools=[ship, label, find])
    async with serve(agent, model=[calls, "ok"]) as client:
        await approve_all(run := await client.start(agent, "go"))
        steps = (await run.trajectory()).tool_calls
    assert sorted(ledger.entries) == [
        (["tea"], "Oslo", ["a"], "[1]", to),
        (["tea", "jam"], "Rome", ["b"], "", 1),
    ]
    assert steps[1].args["to"] == {"city": "Oslo", "lines": ["a"]}
    assert [step.result for step in steps[2:4]] == ["Oslo", {"where": {"ids": [1]}, "note": "[1]"}]
    assert "items: 'tea' is not of type 'array'; to: " in steps[4].error
    assert "items.0: Input should be a valid string; to.city: Field required" in steps[5].error


class Query:
    def __iter__(self):
        yield from (1, 2)


def breaking():
    yield 1
    raise OSError("The cursor is gone")


async def streaming():
    yield 1
    yield 2


async def sending():
    return "sent"


def rows():
    database = sqlite3.connect(":memory:")  # It works only in this thread.
    database.row_factory = sqlite3.Row
    return database.execute("select 1 as n")


async def test_a_result_is_whole_or_says_what_is_wrong(ledger):
    results = {
        "query": lambda: {"found": Query(), "keys": {"a": 1}.keys()},
        "rows": rows,
        "stream": streaming,
        "breaks": lambda: {"found": breaking()},
        "endless": lambda: iter(int, 1),
        "opaque": lambda: {"receipt": "r1", "lock": threading.Lock()},
        "tree": lambda: Element("a", cents="5"),
        "bytes": lambda: b"\xff",
    }

    def make(which: str):
        return results[which]()

    @tool(effect="write", undo=lambda: (ledger.add("undone") for _ in "1"))
    async def pay_each(names: list[str]) -> AsyncIterator[date]:
        for name in names:
            ledger.add(name)
            yield date(2030, 1, 1)

    @tool(effect="write")
    async def forgets_to_await():
        return sending()

    read = tool(effect="read", name="read", retries=0)(make)
    write = tool(effect="write", name="write")(make)

    @flow
    async def job(ctx: Context) -> dict:
        said = {"awaited": await ctx.call(forgets_to_await)}
        for each, which in [*((read, name) for name in results), (write, "opaque")]:
            try:
                said[f"{each.name} {which}"] = await ctx.call(each, which)
            except ToolError as error:
                said[f"{each.name} {which}"] = f"ToolError: {error}"
        with pytest.raises(InDoubt, match="The cursor is gone"):
            async with ctx.undoing():
                assert await ctx.call(pay_each, ["ana", "bo"]) == [date(2030, 1, 1)] * 2
                await ctx.call(write, "breaks")
        return said

    async with serve(job) as client:
        result = await (await client.start(job)).result()
    said = result.output
    assert said["read query"] == {"found": [1, 2], "keys": ["a"]}
    assert (said["read rows"], said["read stream"], said["awaited"]) == ([{"n": 1}], [1, 2], "sent")
    for which, words in {
        "breaks": "The cursor is gone",
        "endless": "more than 1,000,000 items",
        "opaque": "`_thread.lock` has no JSON form. Return",
        "tree": "Element` has no JSON form",
        "bytes": "`bytes` has no JSON form",
    }.items():
        assert said[f"read {which}"].startswith("ToolError") and words in said[f"read {which}"]
    assert said["write opaque"]["receipt"] == "r1"
    assert said["write opaque"]["lock"].startswith("[The call was made. The type `_thread.lock`")
    assert [write.state for write in result.writes] == ["stands", "stands", "undone", "unknown"]
    assert ledger.entries == ["ana", "bo", "undone"]


def test_a_generator_is_described_as_a_list():
    @READ
    def count() -> Iterator[int]:
        yield 1

    assert count.definition.signature.returns.schema["items"] == {"type": "integer"}


@dataclass
class Span:
    days: Annotated[int, "At most 14"]


def test_notes_in_annotations_reach_the_model():
    @READ
    def weather(
        city: Annotated[str, "Where to look"],
        unit: Annotated[str, Doc("C or F")] | None,
        near: list[Annotated[Address, "A place"]],
        span: Annotated[Span, Field(description="How long.")],
    ) -> str:
        """Get a forecast.

        Args:
            span: From today.
        """

    described = {
        name: each["description"] for name, each in weather.parameters["properties"].items()
    }
    assert described == {
        "city": "Where to look",
        "unit": "C or F",
        "near": "A place",
        "span": "How long.\nFrom today.",
    }
    parts = weather.parameters["$defs"]
    assert parts["Address"]["properties"]["city"]["description"] == "As on the map"
    assert parts["Span"]["properties"]["days"]["description"] == "At most 14"


@pytest.mark.parametrize(
    ("arguments", "rest"),
    [
        (
            "Args:\n    ctx: Hidden.\n    city (str): Where\n        to look.\n\n",
            "Returns:\n    Degrees.\n\nRaises:\n    ToolError: No such city.\n\n"
            "Examples:\n    weather('Oslo')\n\nNotes:\n    Slow.\n\nNever guess.",
        ),
        (
            "Parameters\n----------\ncity : str\n    Where\n    to look.\n\n",
            "Returns\n-------\nint\n    Degrees.\n\nNotes\n-----\nSlow.",
        ),
        (
            ":param city: Where\n    to look.\n:type city: str\n",
            ":returns: Degrees.\n\nNever guess.",
        ),
        ("Args:\n    city: Where\n        to look.\n    town: Misspelt.\n", "town: Misspelt."),
        ("", "Args:\n    The city, in English."),
    ],
)
def test_all_of_a_docstring_reaches_the_model_once(arguments, rest):
    def weather(ctx: ToolContext, city: str) -> int: ...

    weather.__doc__ = f"Get a forecast.\n\n{arguments}{'' if 'town' in rest else rest}"
    made = READ(weather)
    assert made.description == f"Get a forecast.\n\n{rest}"
    said = made.parameters["properties"]["city"].get("description")
    assert said == ("Where\nto look." if arguments else None)


@pytest.mark.parametrize("strategy", [None, ReAct()])
async def test_a_sub_agent_without_a_model_is_refused_before_anything_runs(strategy):
    boss = Agent("boss", model="big", tools=[Agent("clerk", strategy=strategy)])
    script = [call("clerk", task="add"), "ok"]
    async with deploys(script) as deploy, deploy(boss, default_model=None) as client:
        result = await (await client.start(boss, "go")).result()
    assert result.status == "failed"
    assert "clerk" in str(result.report) and "SUREFOOT_MODEL" in str(result.report)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are deferred from Python 3.14")
def test_deferred_annotations_work_or_name_the_fix():
    def known(ctx: ToolContext, cents: int) -> None: ...
    def unknown(invoice: Invoice) -> None: ...  # noqa: F821
    def undo(ctx: ToolContext, result: Receipt) -> None: ...  # noqa: F821
    async def settle(ctx: Context, invoice: Invoice) -> None: ...  # noqa: F821

    assert tool(effect="write", undo=undo)(known).parameters["required"] == ["cents"]
    for define in (lambda: READ(unknown), lambda: flow(settle)):
        with pytest.raises(UsageError, match=r"Invoice.*Define or import"):
            define()
