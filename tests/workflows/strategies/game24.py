"""The Game of 24: reach 24 from four numbers with + - * /, using each once."""

import ast
import csv
import gzip
import json
import operator
import random
from fractions import Fraction
from functools import cache
from itertools import permutations

from surefoot import Verdict, tool
from surefoot.strategies import Action, Thought
from tests.support import DATA

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
NOISE = 0.2


def puzzles():
    """The hundred hard ones that the Tree of Thoughts paper uses."""
    with (DATA / "game24" / "puzzles.csv").open() as file:
        return [row["Puzzles"] for row in csv.DictReader(file)][900:1000]


@cache
def recordings():
    with gzip.open(DATA / "game24" / "tot_gpt4_bfs.jsonl.gz") as lines:
        return {record["puzzle"]: record for record in map(json.loads, lines)}


@cache
def value_of(expression):
    def walk(node):
        if isinstance(node, ast.BinOp):
            sign = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}[type(node.op)]
            return OPERATORS[sign](walk(node.left), walk(node.right))
        return Fraction(node.value)

    return walk(ast.parse(expression.strip(), mode="eval").body)


def is_correct(puzzle, answer):
    expression = answer.strip().rpartition("\n")[2].lower().removeprefix("answer: ").split("=")[0]
    used = "".join(c if c.isdigit() else " " for c in expression).split()
    try:
        return sorted(used) == sorted(puzzle.split()) and value_of(expression) == 24
    except (SyntaxError, ZeroDivisionError, KeyError, AttributeError):
        return False


def moves(terms):
    """The terms that are left after joining two of them, for each different outcome."""
    found = {}
    for a, b, *rest in permutations(terms) if len(terms) > 1 else ():
        for sign in OPERATORS:
            if sign != "/" or value_of(b):
                left = sorted([f"({a}{sign}{b})", *rest])
                found.setdefault(state_of(left), " ".join(left))
    return found


def state_of(terms):
    return " ".join(map(str, sorted(map(value_of, terms))))


@cache
def solvable(state):
    numbers = [Fraction(number) for number in state.split()]
    if len(numbers) == 1:
        return numbers[0] == 24
    return any(
        solvable(" ".join(map(str, sorted([apply(a, b), *rest]))))
        for a, b, *rest in permutations(numbers)
        for sign, apply in OPERATORS.items()
        if sign != "/" or b
    )


def noisy_value(terms):
    """0.7 if 24 can still be reached and 0.3 if not, plus noise that is fixed for each state."""
    state = state_of(terms.split())
    noise = random.Random(f"seed 1: {state}").gauss(0, NOISE)
    return min(1.0, max(0.0, (0.7 if solvable(state) else 0.3) + noise))


@tool(effect="read", local=True)
async def makes_24(output: str, task: str) -> Verdict:
    return Verdict(is_correct(task, output), "That does not make 24.")


@tool(effect="read", local=True)
async def next_thoughts(task: str, thoughts: list[str]) -> list[Thought]:
    terms = [task, *thoughts][-1].split()
    return [Thought(text=left, state=state) for state, left in moves(terms).items()]


@tool(effect="read", local=True)
async def judge_thoughts(thoughts: list[str]) -> float:
    return noisy_value(thoughts[-1])


@tool(effect="read", local=True)
async def last_thought(thoughts: list[str]) -> str:
    return thoughts[-1]


@tool(effect="read", local=True)
async def rewrite(terms: str) -> str:
    """Put these terms on the table."""
    return terms


@tool(effect="read", local=True)
async def next_actions(task: str, actions: list[Action]) -> list[Action]:
    terms = (actions[-1].observation if actions else task).split()
    lefts = moves(terms).values()
    if len(terms) == 2:
        return [Action(output=left) for left in lefts]
    return [Action(tool="rewrite", args={"terms": left}) for left in lefts]


@tool(effect="read", local=True)
async def judge_actions(actions: list[Action]) -> float:
    return noisy_value(actions[-1].observation or actions[-1].output)
