"""Searches: their moves, the notes that they leave, and the trees that those add up to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from surefoot.records.base import Json, JsonObject, Record
from surefoot.records.events import Note
from surefoot.records.notes import Noted

NodeState = Literal["open", "expanded", "pruned", "failed", "chosen"]
"""`failed` is a finished path that did not pass. `chosen` marks each node on the path taken."""


class Thought(Record):
    """What a `TreeOfThoughts` proposer may return in place of a string."""

    text: str
    state: str | None = None
    """Where the thought leads. Paths that reach the same state are evaluated and followed once."""


class Action(Record):
    """One move of a `LATS` search: a call of `tool`, or with no tool, the final `output`."""

    tool: str | None = None
    args: JsonObject = {}
    output: Json = None
    observation: str | None = None
    """What the call returned, as a model would read it. `None` until it has been tried."""


class SearchNode(Record):
    id: int
    """Counts from 0, the root, in the order in which nodes were proposed."""
    parent: int | None = None
    text: str = ""
    """The thought or the action that leads here from the parent."""
    value: float | None = None
    visits: int = 0
    """How many rollouts passed through, in a search that has them."""
    state: NodeState = "open"


class SearchUpdate(Noted):
    """Nodes that are new, or that replace those of the same id."""

    kind = "search"

    search: str
    """Tells this search from others in the run."""
    method: str
    nodes: tuple[SearchNode, ...]


@dataclass(frozen=True)
class SearchTree:
    method: str
    """`beam`, `bfs`, `dfs` or `lats`."""
    path: tuple[str, ...]
    nodes: tuple[SearchNode, ...]

    def children(self, node: SearchNode) -> list[SearchNode]:
        return [child for child in self.nodes if child.parent == node.id]

    def walk(self) -> Iterator[tuple[int, SearchNode]]:
        """Each node with its depth, a parent before its children: the order of an outline."""
        below: dict[int | None, list[SearchNode]] = {}
        for node in reversed(self.nodes):
            below.setdefault(node.parent, []).append(node)
        stack = [(0, root) for root in below.get(None, ())]
        while stack:
            depth, node = stack.pop()
            yield depth, node
            stack += [(depth + 1, child) for child in below.get(node.id, ())]


def search_trees(events: Iterable[object]) -> list[SearchTree]:
    """The searches in a run's events or a trajectory's `notes`, as far as each has got."""
    found: dict[tuple[str, str, tuple[str, ...]], dict[int, SearchNode]] = {}
    for event in events:
        if isinstance(event, Note) and (update := SearchUpdate.of(event)):
            nodes = found.setdefault((update.search, update.method, event.path), {})
            nodes.update((node.id, node) for node in update.nodes)
    return [
        SearchTree(method, path, tuple(nodes[id] for id in sorted(nodes)))
        for (_, method, path), nodes in found.items()
    ]
