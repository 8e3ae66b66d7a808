"""LATS (arXiv 2310.04406): Monte Carlo tree search over an agent's actions."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Final

from surefoot.definitions.context import Context
from surefoot.definitions.tool import Tool
from surefoot.errors import GaveUp
from surefoot.records.base import to_json
from surefoot.records.limits import Limits
from surefoot.records.messages import Message
from surefoot.records.notes import Draft, Lesson
from surefoot.records.searches import Action
from surefoot.records.transcript_text import transcript_text
from surefoot.workflows.runtime.gather import gather_or_cancel
from surefoot.workflows.strategies.checks import REFLECT_PROMPT, none_passed, note_draft, run_check
from surefoot.workflows.strategies.moves import (
    Move,
    actions,
    as_reply,
    carry_out,
    messages,
    try_out,
)
from surefoot.workflows.strategies.search_tree import (
    Node,
    Tree,
    as_moves,
    as_value,
    ask_value,
    root_of,
)
from surefoot.workflows.strategies.settings import check_counts, check_numbers, check_reads, fitting
from surefoot.workflows.strategies.tool_loop import act_until_answer

_EVALUATE: Final = (
    "Below is an attempt at a task, perhaps unfinished. Judge how likely it is to end in a correct "
    "result: 0 if it cannot, 1 if it surely does. Give your reason, then the value."
)


@dataclass(frozen=True, kw_only=True)
class LATS:
    """While it searches, only `read` tools run. Other calls wait until a path is chosen.

    The tools below take `actions`, the path so far as a list of `Action`, and `task` if they like.

    Args:
        propose: A tool that returns the next `Action`s, and may take `lessons`. Without it, the
            model is sampled `max_branches` times.
        evaluate: A prompt or a tool that gives a path's value, from 0 to 1.
        check: Takes `output` and returns a `Verdict`. The first answer that passes is chosen.
            Without it, the first of the value `good_enough` is, or at the end the best.
        simulate: A tool that plays `actions` on a copy of the environment, and returns what the
            last one observes. With it, the search makes no real call at all.
        exploration: The weight of UCT's bonus for nodes that were seldom visited.
        memory: How many of the latest lessons an expansion sees. 0 turns reflection off.
    """

    propose: Tool[..., Any] | None = None
    evaluate: str | Tool[..., Any] = _EVALUATE
    check: Tool[..., Any] | None = None
    simulate: Tool[..., Any] | None = None
    max_rollouts: int = 5
    max_branches: int = 3
    max_depth: int = 6
    exploration: float = 1.0
    good_enough: float = 0.9
    memory: int = 3
    reflect_prompt: str = REFLECT_PROMPT

    async def solve(self, ctx: Context, task: str) -> Any:
        search = _Search(self, ctx, task)
        if (chosen := search.progress.chosen) is None:
            leaf = await search.run()
            search.progress.chosen = leaf.id
            search.tree.choose(leaf)
            ctx.transcript.append(Message.user(task))
            output = await carry_out(ctx, _moves(leaf))
        else:  # The run has continued as new since the model took over from the path.
            leaf, output = search.tree.nodes[chosen], await act_until_answer(ctx)
        untried = output is not leaf.data.answer or not all(move.real for move in _moves(leaf))
        if self.check and untried:
            verdict = await run_check(ctx, self.check, output, task=task)
            if not verdict.passed:
                raise none_passed([note_draft(ctx, len(search.drafts) + 1, output, verdict)])
        return output

    @property
    def default_limits(self) -> Limits:
        """Each rollout may sample and judge every branch of every level, and then reflect."""
        searching = self.max_rollouts * (self.max_depth * self.max_branches * 2 + 1)
        return Limits(max_turns=searching + Limits().max_turns)

    def __post_init__(self) -> None:
        check_counts(self, max_rollouts=1, max_branches=1, max_depth=1, memory=0)
        check_numbers(self, "exploration", "good_enough")
        if self.propose is not None:
            check_reads(self, "propose", takes=["actions"], may_take=["task", "lessons"])
        if not isinstance(self.evaluate, str):
            check_reads(self, "evaluate", takes=["actions"], may_take=["task"])
        if self.simulate is not None:
            check_reads(self, "simulate", takes=["actions"], may_take=["task"])
        if self.check is not None:
            check_reads(self, "check", takes=["output"], may_take=["task"])


@dataclass
class _Progress:
    search: str
    nodes: list[Node[Move]]
    drafts: list[Draft] = field(default_factory=list)
    lessons: list[str] = field(default_factory=list)
    rollouts: int = 0
    loops: list[str] = field(default_factory=list)
    """For each rollout that the loop gate ended: the call."""
    chosen: int | None = None


class _Search:
    def __init__(self, settings: LATS, ctx: Context, task: str) -> None:
        self.settings, self.ctx, self.task = settings, ctx, task
        root = root_of(task, Move(as_reply(Action(), "")))
        self.progress = ctx.support.progress(_Progress(ctx.uuid().hex[:8], [root]))
        self.tree = Tree(ctx, "lats", self.progress.search, self.progress.nodes)
        self.drafts, self._lessons = self.progress.drafts, self.progress.lessons

    async def run(self) -> Node[Move]:
        """The leaf of the path to take."""
        root, progress = self.tree.root, self.progress
        while progress.rollouts < self.settings.max_rollouts:
            await self.ctx.support.checkpoint()
            progress.rollouts += 1
            node = self._select()
            while not self._ends(node) and (children := await self._expand(node)):
                for answer in sorted(children, key=_value, reverse=True):
                    if answer.data.final and await self._passes(answer):
                        return answer
                node = max(children, key=lambda child: (not child.data.looping, _value(child)))
            if node.data.looping:
                progress.loops.append(node.data.looping)
            self._back_propagate(node)
            if root.state == "failed":
                break
            if progress.rollouts < self.settings.max_rollouts:
                await self._reflect(node, progress.rollouts)
        if self.drafts:
            raise none_passed(self.drafts)
        if answers := [node for node in self.tree.nodes[1:] if node.data.final]:
            return max(answers, key=_value)
        if len(progress.loops) == progress.rollouts:
            self.ctx.support.stop_loop(
                "The model repeated a call in every rollout.", progress.loops[-1]
            )
        raise GaveUp(
            f"None of the {len(self.tree.nodes) - 1} actions that were tried led to an answer. "
            "Raise max_rollouts or max_depth.",
            reason="search_exhausted",
        )

    def _select(self) -> Node[Move]:
        """Descend by UCT, past the subtrees in which nothing is left to try."""
        node = self.tree.root
        while node.children:
            live = [child for child in node.children if child.state != "failed"]
            # A child's first value counts as a visit, so that none has to be tried blindly.
            total = sum(child.visits for child in node.children)
            bonus = self.settings.exploration * math.sqrt(math.log(total))
            node = max(live, key=lambda child: _value(child) + bonus / math.sqrt(child.visits))
        return node

    def _ends(self, node: Node[Move]) -> bool:
        return node.parent is not None and (
            node.data.final or bool(node.data.looping) or len(node.path) >= self.settings.max_depth
        )

    async def _expand(self, node: Node[Move]) -> list[Node[Move]]:
        distinct: dict[str, Move] = {}
        for move in await self._propose(node):
            distinct.setdefault(move.key, move)
        children = [self.tree.add(node, move.text, move) for move in distinct.values()]
        await gather_or_cancel(map(self._observe_and_evaluate, children))
        self.tree.note([node, *children])
        return children

    async def _propose(self, node: Node[Move]) -> list[Move]:
        settings, agent, ctx = self.settings, self.ctx.agent, self.tree.at(node)
        lessons = self._lessons[-settings.memory :]
        if settings.propose:
            said = await self._call(settings.propose, node, lessons=lessons)
            proposed = as_moves(said, Action.model_validate, settings.propose)
            return [Move(as_reply(a, f"call_{node.id}")) for a in proposed[: settings.max_branches]]
        learnt = "\n- ".join(["\n\nLessons from failed attempts:", *lessons]) if lessons else ""
        prompt = [*self.ctx.transcript, Message.user(self.task + learnt), *messages(_moves(node))]
        replies = await gather_or_cancel(
            ctx.turn(prompt, tools=agent.tools, output=agent.output)
            for _ in range(settings.max_branches)
        )
        return [Move(reply, sampled=True) for reply in replies]

    async def _observe_and_evaluate(self, node: Node[Move]) -> None:
        ctx, evaluate = self.tree.at(node), self.settings.evaluate
        if not self._loops(node):
            await try_out(ctx, self.task, _moves(node), self.settings.simulate)
        if node.data.looping or self._loops(node):
            node.value, node.data.feedback = 0.0, f"It kept repeating {node.data.looping}."
        elif isinstance(evaluate, Tool):
            node.value = as_value(await self._call(evaluate, node), evaluate)
        else:
            node.value = await ask_value(ctx, self.ctx.transcript, self._request(evaluate, node))
        node.visits = 1

    def _loops(self, node: Node[Move]) -> bool:
        """Whether the model goes round in circles on this path. A proposer in code may repeat."""
        if not self.settings.propose:
            node.data.looping = self.ctx.support.looping_call(
                [(m.reply, m.results) for m in _moves(node)]
            )
        return node.data.looping is not None

    async def _passes(self, node: Node[Move]) -> bool:
        """An answer that fails its check is worth what the check says, whatever the model said."""
        ctx, check = self.tree.at(node), self.settings.check
        if not check:
            return _value(node) >= self.settings.good_enough
        verdict = await run_check(ctx, check, node.data.answer, task=self.task)
        self.drafts.append(note_draft(ctx, len(self.drafts) + 1, node.data.answer, verdict))
        if not verdict.passed:
            node.value, node.data.feedback = verdict.score or 0.0, self.drafts[-1].feedback
        return verdict.passed

    def _back_propagate(self, leaf: Node[Move]) -> None:
        """A path that ends with no answer earns nothing."""
        reward = _value(leaf) if leaf.parent and leaf.data.final else 0.0
        leaf.state, touched = "failed", []
        for node in leaf.lineage():
            node.visits += 1
            node.value = _value(node) + (reward - _value(node)) / node.visits
            for child in node.children:
                if self._ends(child):
                    child.state = "failed"
            if all(child.state == "failed" for child in node.children):
                node.state = "failed"
            touched += [node, *node.children]
        self.tree.note(touched)

    async def _reflect(self, leaf: Node[Move], number: int) -> None:
        propose = self.settings.propose
        if not self.settings.memory or (propose and not fitting(propose, lessons=None)):
            return
        why = leaf.data.feedback or (
            f"It was judged {_value(leaf):.2f} of 1."
            if leaf.data.final
            else "It reached no answer."
        )
        request = f"{self._request(self.settings.reflect_prompt, leaf)}\n\nWhy it failed:\n{why}"
        reply = await self.tree.at(leaf).turn([*self.ctx.transcript, Message.user(request)])
        self._lessons.append(reply.text)
        self.ctx.note(Lesson.kind, Lesson(number=number, text=reply.text))

    async def _call(self, tool: Tool[..., Any], node: Node[Move], **more: Any) -> Any:
        offered = fitting(tool, task=self.task, actions=to_json(actions(_moves(node))), **more)
        return await self.tree.at(node).call(tool, **offered)

    def _request(self, prompt: str, node: Node[Move]) -> str:
        so_far = transcript_text(messages(_moves(node)), 40_000)
        return f"{prompt}\n\nThe task:\n{self.task}\n\n{so_far}"


def _moves(node: Node[Move]) -> list[Move]:
    return [step.data for step in node.path]


def _value(node: Node[Move]) -> float:
    return node.value or 0.0
