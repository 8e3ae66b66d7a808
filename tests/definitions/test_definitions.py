"""Defining tools, agents and flows: schemas, and a clear error for each mistake."""

import re
import subprocess
import sys
from datetime import timedelta
from functools import partial
from typing import Literal

import pytest
from pydantic import BaseModel, Field, SecretStr

import surefoot
from surefoot import Agent, Approval, Context, Limits, Tool, ToolContext, UsageError, flow, tool
from surefoot.strategies import ReAct
from tests.support import ROOT
from tests.support.type_check import mypy


def test_a_schema_comes_from_hints_and_the_docstring():
    class Seat(BaseModel):
        row: int

    @tool(effect="write")
    def book(
        ctx: ToolContext,
        seat: "Seat",
        schema: Literal["a", "b"] = "a",
        bags: int = Field(default=0, le=3),
    ) -> str:
        """Book a seat.

        Args:
            seat: Where to sit.
        """
        return f"{seat.row} for {ctx.caller}"

    assert (book.name, book.description, book.effect) == ("book", "Book a seat.", "write")
    assert book.parameters["required"] == ["seat"]
    assert book.parameters["properties"] == {
        "seat": {"$ref": "#/$defs/Seat", "description": "Where to sit."},
        "schema": {"default": "a", "enum": ["a", "b"], "type": "string"},
        "bags": {"default": 0, "maximum": 3, "type": "integer"},
    }
    assert book(ToolContext(caller={"user": 1}), Seat(row=3)) == "3 for {'user': 1}"


def query(sql: str, tenant: str, limit: int = 10) -> str:
    """Run a query."""


class Database:
    def query(self, sql: str, limit: int = 10) -> str:
        """Run a query."""

    def __call__(self, sql: str, limit: int = 10) -> str:
        """Run a query."""


@pytest.mark.parametrize(
    ("function", "name"),
    [(partial(query, tenant="acme"), None), (Database().query, None), (Database(), "query")],
)
def test_any_callable_is_a_tool_and_what_it_has_bound_is_hidden(function, name):
    made = tool(effect="read", name=name)(function)
    assert (made.name, made.description) == ("query", "Run a query.")
    assert list(made.parameters["properties"]) == ["sql", "limit"]


def pay(cents: int) -> None: ...
def log_in(password: SecretStr) -> None: ...
def download() -> list[bytes]: ...
def unhinted(cents): ...
def starred(*cents: int): ...
def opaque(connection: subprocess.Popen): ...
def not_async(ctx: Context): ...


READ = tool(effect="read")


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: tool(pay), '"read" .* "idempotent" .* "write" .* "irreversible"'),
        (lambda: tool()(pay), 'no effect.*"read" .* "idempotent" .* "write" .* "irreversible"'),
        (lambda: tool(effect="delete")(pay), "unknown effect 'delete'"),
        (lambda: READ(unhinted), "no type hint on `cents`"),
        (lambda: READ(starred), "a name of its own"),
        (lambda: READ(opaque), "no JSON form"),
        (lambda: READ(log_in), "read the secret inside a tool"),
        (lambda: READ(download), "Return text or a path"),
        (lambda: READ(Database.query), "instance.method"),
        (lambda: READ(Database()), r"tool\(name="),
        (lambda: Approval(timeout=timedelta.max), "100 years at most"),
        (lambda: tool(effect="write", retries=2)(pay), "never retried"),
        (lambda: tool(effect="write", local=True)(pay), "only read and idempotent"),
        (lambda: tool(effect="irreversible", approval=False)(pay), r"Approval\(when="),
        (lambda: tool(effect="read", timeout=30)(pay), "timedelta"),
        (lambda: tool(effect="read", timout=timedelta(1))(pay), "no option `timout`"),
        (lambda: tool(effect="write", undo=lambda amount: 0)(pay), "any of: cents, result"),
        (lambda: Approval(quorum=2, approvers=["ana"]), "at least 2 approvers"),
        (lambda: Approval(approvers="ana"), "a list of names"),
        (lambda: Approval(approvers={"ana": "hunter2"}), "ssh-keygen"),
        (lambda: Approval(on_request=READ(pay)), "`request: Request`"),
        (lambda: Tool.from_schema("t", "", {"type": 5}, pay, effect="read"), "not a JSON Schema"),
        (lambda: Agent("a", tools=[READ(pay), READ(pay)]), "2 tools named pay"),
        (lambda: Agent("a", tools=[pay]), r"Put @tool\(effect"),
        (lambda: Agent("a", tools=READ(pay)), "must be a list"),
        (lambda: Agent("a", strategy=ReAct), "with the parentheses"),
        (lambda: Agent("a", limits={"max_turns": 3}), r"Limits\("),
        (lambda: Agent("a", output=subprocess.Popen), "no JSON form"),
        (lambda: Agent("a\nb"), "cannot name an agent"),
        (lambda: Limits(max_turn=3), "The limits are max_turns"),
        (lambda: Limits(max_cost_usd=-1), "greater than 0"),
        (lambda: flow(not_async), "async def not_async"),
    ],
)
def test_a_mistake_names_its_fix(mistake, said):
    with pytest.raises(UsageError, match=said):
        mistake()


async def test_two_agents_of_one_name_cannot_be_served():
    with pytest.raises(UsageError, match="named a"):
        async with surefoot.testing.serve(Agent("a"), Agent("a")):
            pass


def test_type_checkers_see_the_names_that_exist():
    stub = (ROOT / "src" / "surefoot" / "__init__.pyi").read_text()
    assert sorted(re.findall(r" as (\w+)$", stub, re.MULTILINE)) == surefoot.__all__
    assert all(getattr(surefoot, name) for name in surefoot.__all__)


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, surefoot; print({'temporalio', 'openai', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


TYPED = """
from typing import assert_type
from surefoot import Agent, Client, Context, ToolContext, flow, tool

@tool(effect="read")
async def count(ctx: ToolContext, word: str) -> int: return 1

@tool(effect="write")
def shout(word: str) -> str: return word

judge = Agent("judge", output=bool)

@flow
async def job(ctx: Context, word: str) -> float:
    assert_type(await ctx.call(count, word=word), int)
    assert_type(await ctx.call(shout, word=word), str)
    assert_type(await ctx.ask(word), str)
    assert_type(await ctx.ask(word, output=list[int]), list[int])
    assert_type(await ctx.run(judge, word), bool)
    await ctx.call(count, word=1)  # wrong
    await ctx.call(shout, wrod=word)  # wrong
    return 1.0

async def main(client: Client) -> None:
    assert_type((await (await client.start(job, "x")).result()).output, float)
    assert_type((await (await client.start(Agent("a"), "x")).result()).output, str)
"""


def test_a_wrong_argument_is_a_type_error(tmp_path):
    (program := tmp_path / "typed.py").write_text(TYPED)
    said = mypy(tmp_path, program.name).stdout
    wrong = {n for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"typed.py:(\d+): error", said))) == wrong, said
