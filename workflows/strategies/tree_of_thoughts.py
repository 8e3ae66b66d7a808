"""Tree of Thoughts (arXiv 2305.10601): propose next thoughts, evaluate them, follow the best."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Final, Literal

from pydantic import BaseModel

from surefoot.definitions.context import Context
from surefoot.definitions.tool import Tool
from surefoot.errors import GaveUp
from surefoot.records.base import Json, canonical
from surefoot.records.limits import Limits
from surefoot.records.messages import Message
from surefoot.records.notes import Draft
from surefoot.records.searches import Thought
from surefoot.workflows.runtime.gather import gather_or_cancel
from surefoot.workflows.strategies.checks import none_passed, note_draft, run_check
from surefoot.workflows.strategies.search_tree import (
    Node,
    Tree,
    as_moves,
    as_value,
    ask_value,
    root_of,
)
from surefoot.workflows.strategies.settings import (
    check_counts,
    check_numbers,
    check_reads,
    fitting,
    refusal,
    settle,
)
from surefoot.workflows.strategies.tool_loop import act_until_answer

_PROPOSE: Final = (
    "Propose different next thoughts, each one small step towards solving the task, the most "
    "promising first. If the thoughts so far already solve it, propose none."
)
_EVALUATE: Final = (
    "Judge how likely the thoughts so far are to lead to a correct solution: 0 if they cannot, "
    "1 if they surely do. Give your reason, then the value."
)
_ANSWER: Final = "Complete the task, following the thoughts so far."

Thinking = Node[tuple[str, ...]]


class Proposals(BaseModel):
    thoughts: list[str]


@dataclass(frozen=True, kw_only=True)
class TreeOfThoughts:
    """A path is finished at `max_depth`, or when nothing is proposed for it.

    `propose`, `evaluate` and `answer` are each a prompt, or a read tool that takes `thoughts`,
    the path so far, and `task` if it likes.

    Args:
        search: `"beam"` keeps the best `width` states of each level, and `"bfs"` all that are not
            pruned. `"dfs"` follows the best child first, and backtracks.
        propose: Gives the next thoughts, as strings or `Thought`s.
        evaluate: Gives a path's value, higher for better. A prompt's is from 0 to 1.
        answer: Turns a finished path into the output.
        check: Takes `output` and returns a `Verdict`. Finished paths are tried, best first, until
            one passes. Without it the best is taken.
        prune_below: States of a lower value are dropped. 0.1 unless the search is `"beam"`.
        samples: How many of a prompt's judgements are averaged into one value.
    """

    search: Literal["beam", "bfs", "dfs"] = "beam"
    propose: str | Tool[..., Any] = _PROPOSE
    evaluate: str | Tool[..., Any] = _EVALUATE
    answer: str | Tool[..., Any] = _ANSWER
    check: Tool[..., Any] | None = None
    width: int = 5
    max_depth: int = 3
    max_branches: int = 5
    max_evaluations: int = 100
    prune_below: float | None = None
    samples: int = 1

    async def solve(self, ctx: Context, task: str) -> Any:
        search = _Search(self, ctx, task)
        if await (search.depth_first() if self.search == "dfs" else search.level_by_level()):
            return search.output
        if search.progress.drafts:
            raise none_passed(search.progress.drafts)
        raise GaveUp(
            f"Every path was pruned, after {len(search.values)} evaluations. Lower prune_below, "
            "or raise max_branches.",
            reason="search_exhausted",
        )

    @property
    def default_limits(self) -> Limits:
        """Each state may be judged, expanded and answered from."""
        return Limits(max_turns=self.max_evaluations * (self.samples + 2) + Limits().max_turns)

    def __post_init__(self) -> None:
        if self.search not in ("beam", "bfs", "dfs"):
            raise refusal(self, "search", f'"beam", "bfs" or "dfs", not {self.search!r}')
        check_counts(self, width=1, max_depth=1, max_branches=1, max_evaluations=1, samples=1)
        for name in ("propose", "evaluate", "answer"):
            if not isinstance(getattr(self, name), str):
                check_reads(self, name, takes=["thoughts"], may_take=["task"])
        if self.check is not None:
            check_reads(self, "check", takes=["output"], may_take=["task"])
        if self.prune_below is not None:
            check_numbers(self, "prune_below")
        elif self.search != "beam":
            settle(self, prune_below=0.1)


@dataclass
class _Progress:
    search: str
    nodes: list[Thinking]
    values: dict[str, float] = field(default_factory=dict)
    depths: dict[str, int] = field(default_factory=dict)
    drafts: list[Draft] = field(default_factory=list)
    frontier: list[int] = field(default_factory=lambda: [0])
    """The nodes to expand: a level, or a stack."""
    finished: list[int] = field(default_factory=list)
    candidates: list[int] = field(default_factory=list)
    """The finished nodes to answer from now, best first."""


class _Search:
    def __init__(self, settings: TreeOfThoughts, ctx: Context, task: str) -> None:
        self.settings, self.ctx, self.task = settings, ctx, task
        self.progress = ctx.support.progress(_Progress(ctx.uuid().hex[:8], [root_of(task, ())]))
        self.tree = Tree(ctx, settings.search, self.progress.search, self.progress.nodes)
        self.values, self._depths = self.progress.values, self.progress.depths
        self.output: Any = None

    async def level_by_level(self) -> bool:
        progress = self.progress
        width = self.settings.width if self.settings.search == "beam" else None
        while not await self._accept_any():
            if not progress.frontier:
                return False
            await self.ctx.support.checkpoint()
            ended, kept = await self._expand(self._nodes(progress.frontier), width)
            progress.frontier = _ids(kept)
            progress.finished += _ids(ended)
            # With no check to ask, only the end of the search shows which path is the best.
            if self.settings.check or not kept:
                progress.candidates = _ids(_best_first(self._nodes(progress.finished)))
                progress.finished.clear()
        return True

    async def depth_first(self) -> bool:
        stack = self.progress.frontier
        while not await self._accept_any():
            if not stack:
                return False
            await self.ctx.support.checkpoint()
            ended, children = await self._expand(self._nodes([stack.pop()]), None)
            self.progress.candidates = _ids(ended)
            stack += reversed(_ids(children))
        return True

    async def _accept_any(self) -> bool:
        candidates = self.progress.candidates
        while candidates:
            await self.ctx.support.checkpoint()
            if await self._accept(self.tree.nodes[candidates[0]]):
                return True
            del candidates[0]
        return False

    def _nodes(self, ids: list[int]) -> list[Thinking]:
        return [self.tree.nodes[id] for id in ids]

    async def _expand(
        self, parents: list[Thinking], keep: int | None
    ) -> tuple[list[Thinking], list[Thinking]]:
        """The parents that are finished, and the children that are worth keeping, best first."""
        proposals = await gather_or_cancel(map(self._propose, parents))
        children: dict[str, Thinking] = {}
        fresh: dict[str, Thinking] = {}
        for parent, thoughts in zip(parents, proposals, strict=True):
            for thought in thoughts:
                path = (*parent.data, thought.text)
                state = canonical(thought.state or [" ".join(text.split()) for text in path])
                spent = len(self.values) + len(fresh) >= self.settings.max_evaluations
                if len(path) >= self._depths.get(state, len(path) + 1) or spent:
                    continue
                self._depths[state] = len(path)
                children[state] = self.tree.add(parent, thought.text, path)
                if state not in self.values:
                    fresh[state] = children[state]
        self.values |= zip(
            fresh, await gather_or_cancel(map(self._evaluate, fresh.values())), strict=True
        )
        for state, child in children.items():
            child.value, child.state = self.values[state], "pruned"
        floor = self.settings.prune_below
        kept = [
            c for c in _best_first(list(children.values())) if floor is None or _value(c) >= floor
        ][:keep]
        for child in kept:
            child.state = "open"
        self.tree.note([*parents, *children.values()])
        return [p for p, thoughts in zip(parents, proposals, strict=True) if not thoughts], kept

    async def _propose(self, node: Thinking) -> list[Thought]:
        """Nothing once the evaluations are spent, so that the paths in hand count as finished."""
        settings, ctx = self.settings, self.tree.at(node)
        if len(node.data) >= settings.max_depth or len(self.values) >= settings.max_evaluations:
            return []
        if isinstance(settings.propose, Tool):
            said = await self._call(ctx, settings.propose, node)
            thoughts = as_moves(said, _as_thought, settings.propose)
        else:
            request = self._request(
                node, f"{settings.propose} Give at most {settings.max_branches}."
            )
            reply = await ctx.turn([*self.ctx.transcript, Message.user(request)], output=Proposals)
            thoughts = [Thought(text=text) for text in reply.output.thoughts]
        return thoughts[: settings.max_branches]

    async def _evaluate(self, node: Thinking) -> float:
        evaluate, samples, ctx = self.settings.evaluate, self.settings.samples, self.tree.at(node)
        if isinstance(evaluate, Tool):
            return as_value(await self._call(ctx, evaluate, node), evaluate)
        request = self._request(node, evaluate)
        values = await gather_or_cancel(
            ask_value(ctx, self.ctx.transcript, request) for _ in range(samples)
        )
        return sum(values) / samples

    async def _accept(self, node: Thinking) -> bool:
        """Write the answer that a finished path leads to, and see whether it passes."""
        answer, check = self.settings.answer, self.settings.check
        # A path that a check may yet turn down must not change anything.
        tools = [tool for tool in self.ctx.agent.tools if not check or tool.effect == "read"]
        ctx = self.ctx.support.nest(self.tree.at(node, tools=tools, transcript=self.ctx.transcript))
        if not check:
            self.tree.choose(node)
        if isinstance(answer, Tool):
            self.output = await self._call(ctx, answer, node)
        else:
            if not ctx.support.resumed:
                ctx.transcript.append(Message.user(self._request(node, answer)))
            self.output = await act_until_answer(ctx)
        if not check:
            return True
        verdict = await run_check(ctx, check, self.output, task=self.task)
        drafts = self.progress.drafts
        drafts.append(note_draft(ctx, len(drafts) + 1, self.output, verdict))
        if verdict.passed:
            self.tree.choose(node)
        else:
            node.state = "failed"
            self.tree.note([node])
        return verdict.passed

    async def _call(self, ctx: Context, tool: Tool[..., Any], node: Thinking) -> Any:
        return await ctx.call(tool, **fitting(tool, task=self.task, thoughts=list(node.data)))

    def _request(self, node: Thinking, prompt: str) -> str:
        thoughts = "\n".join(node.data) or "(none)"
        return f"The task:\n{self.task}\n\nThe thoughts so far:\n{thoughts}\n\n{prompt}"


def _as_thought(said: Json) -> Thought:
    return Thought(text=said) if isinstance(said, str) else Thought.model_validate(said)


def _ids(nodes: list[Thinking]) -> list[int]:
    return [node.id for node in nodes]


def _value(node: Thinking) -> float:
    return node.value or 0.0


def _best_first(nodes: list[Thinking]) -> list[Thinking]:
    """Ties keep the order in which they were proposed."""
    return sorted(nodes, key=_value, reverse=True)
