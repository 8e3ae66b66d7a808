"""What the two searches share: a tree that puts itself on record, and a model's score."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field, ValidationError

from surefoot.definitions.context import Context
from surefoot.definitions.tool import Tool
from surefoot.errors import UsageError
from surefoot.records.base import Json, one_line, to_json, to_text
from surefoot.records.messages import Message
from surefoot.records.searches import NodeState, SearchNode, SearchUpdate
from surefoot.records.validation_errors import explain

T = TypeVar("T")


@dataclass(eq=False)
class Node(Generic[T]):
    id: int
    parent_id: int | None
    text: str
    data: T
    value: float | None = None
    visits: int = 0
    state: NodeState = "open"

    def __post_init__(self) -> None:
        # These are no fields, so that a checkpoint can store a tree as the list of its nodes.
        self.parent: Node[T] | None = None
        self.children: list[Node[T]] = []

    def lineage(self) -> Iterator[Node[T]]:
        """This node, then each ancestor up to the root."""
        node: Node[T] | None = self
        while node:
            yield node
            node = node.parent

    @property
    def path(self) -> list[Node[T]]:
        """From below the root down to this node."""
        return list(self.lineage())[-2::-1]


def root_of(task: str, data: T) -> Node[T]:
    return Node(0, None, one_line(task, 200), data)


class Tree(Generic[T]):
    """Grows the list of nodes that it is given: a root, or all that a checkpoint stored."""

    def __init__(self, ctx: Context, method: str, id: str, nodes: list[Node[T]]) -> None:
        self.root = nodes[0]
        self.nodes = nodes
        self._ctx = ctx
        self._method = method
        self._id = id
        for node in nodes:
            self._link(node)
        self._noted = {node.id: _record(node) for node in nodes} if ctx.support.resumed else {}

    def add(self, parent: Node[T], text: str, data: T) -> Node[T]:
        child = Node(len(self.nodes), parent.id, text, data)
        self._link(child)
        parent.state = "expanded"
        self.nodes.append(child)
        return child

    def _link(self, node: Node[T]) -> None:
        if node.parent_id is not None:
            node.parent = self.nodes[node.parent_id]
            node.parent.children.append(node)

    def at(self, node: Node[T], **changes: Any) -> Context:
        """The context for work on a node, so that its calls can be told from the others'."""
        return self._ctx.derive(f"node {node.id}", **changes)

    def choose(self, leaf: Node[T]) -> None:
        for node in leaf.lineage():
            node.state = "chosen"
        self.note(leaf.lineage())

    def note(self, nodes: Iterable[Node[T]]) -> None:
        """Record those of the nodes that have changed."""
        records = {node.id: _record(node) for node in nodes}
        if changed := {id: new for id, new in records.items() if self._noted.get(id) != new}:
            self._noted |= changed
            update = SearchUpdate(
                search=self._id, method=self._method, nodes=tuple(changed.values())
            )
            self._ctx.note(SearchUpdate.kind, update.model_dump(mode="json", exclude_defaults=True))


def _record(node: Node[Any]) -> SearchNode:
    return SearchNode(
        id=node.id,
        parent=node.parent_id,
        text=one_line(node.text, 500),
        value=node.value,
        visits=node.visits,
        state=node.state,
    )


class Score(BaseModel):
    reason: str = ""
    value: float = Field(ge=0, le=1)


async def ask_value(ctx: Context, opening: Iterable[Message], request: str) -> float:
    reply = await ctx.turn([*opening, Message.user(request)], output=Score)
    return reply.output.value


def as_value(said: object, evaluator: Tool[..., Any]) -> float:
    if not isinstance(said, int | float) or not math.isfinite(said):
        raise UsageError(
            f"The evaluator {evaluator.name} returned {one_line(repr(said), 80)}. "
            "Return a finite number, higher for better."
        )
    return float(said)


def as_moves(said: object, read: Callable[[Json], T], proposer: Tool[..., Any]) -> list[T]:
    """What a proposer returned, as records."""
    moves = to_json(said)
    try:
        if isinstance(moves, list):
            return [read(move) for move in moves]
        fault = "it is not a list"
    except ValidationError as error:
        fault = explain(error)
    raise UsageError(
        f"The proposer {proposer.name} returned {one_line(to_text(moves), 80)}: {fault}. Return a "
        "list of strings or Thoughts for TreeOfThoughts, and of Actions for LATS."
    )
