"""What to change, and the evidence for it. Pure."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Literal

from surefoot.insights.estimates import Estimate
from surefoot.insights.outcomes import chain_length, failed, made_calls, succeeded
from surefoot.provenance.values import leaves, mentions
from surefoot.records.base import Record, to_text
from surefoot.records.trajectory import ModelStep, ToolStep, Trajectory

_FEWEST_RUNS = 3
_SMALLEST_SHARE = 0.05
_LONGEST_SEQUENCE = 6
_MOST_OF_A_KIND = 5
# A sequence is not worth naming if a longer one that holds it covers this share of its runs.
_COVERED = 0.8


class Advice(Record):
    kind: Literal["flow", "parallel", "retry", "shorten"]
    text: str
    evidence: str
    tools: tuple[str, ...] = ()
    runs: int = 0
    """How many runs show it."""
    examples: tuple[str, ...] = ()
    """The ids of a few of them."""


def advise(
    runs: Sequence[Trajectory], per_step: Estimate | None, target: float, *, length_matters: bool
) -> tuple[Advice, ...]:
    stretches = [(run, stretch) for run in runs for stretch in _stretches(run)]
    fewest = max(_FEWEST_RUNS, math.ceil(_SMALLEST_SHARE * len(runs)))
    return (
        *_flows(stretches, len(runs), fewest)[:_MOST_OF_A_KIND],
        *_parallel(stretches, fewest)[:_MOST_OF_A_KIND],
        *_retries(runs)[:_MOST_OF_A_KIND],
        *(_shorten(runs, per_step, target, length_matters) if per_step else ()),
    )


Stretch = list[list[ToolStep]]
"""The calls of one model's consecutive turns, by turn, with no word from a person between."""


@dataclass
class _Seen:
    times: int = 0
    runs: dict[str, None] = field(default_factory=dict)

    def add(self, run: Trajectory, times: int = 1) -> None:
        self.times += times
        self.runs[run.run_id] = None

    def advice(
        self, kind: Literal["flow", "parallel", "retry"], tools: Iterable[str], **said: str
    ) -> Advice:
        examples = tuple(self.runs)[:3]
        return Advice(kind=kind, tools=tuple(tools), runs=len(self.runs), examples=examples, **said)


def _stretches(run: Trajectory) -> Iterator[Stretch]:
    """Calls that code made are left out: they are a flow or a plan already."""
    current: dict[tuple[str, ...], Stretch] = defaultdict(list)
    asked: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for step in run.steps:
        if isinstance(step, ModelStep):
            calls = step.reply.tool_calls if step.reply else ()
            spoken_to = bool(step.new_messages) and step.new_messages[-1].role == "user"
            if spoken_to or not calls:
                yield current.pop(step.path, [])
            asked[step.path] = Counter(call.name for call in calls)
            current[step.path] += [[]] if calls else []
        elif asked[step.path][step.tool] > 0:
            asked[step.path][step.tool] -= 1
            current[step.path][-1].append(step)
    yield from current.values()


def _flows(stretches: Sequence[tuple[Trajectory, Stretch]], runs: int, fewest: int) -> list[Advice]:
    seen: dict[tuple[str, ...], _Seen] = defaultdict(_Seen)
    saved: Counter[tuple[str, ...]] = Counter()
    for run, stretch in stretches:
        calls = [(call.tool, turn) for turn, made in enumerate(stretch) for call in made]
        # A loop over a list is one part of a sequence, however long the list.
        parts = [(tool, [t for _, t in same]) for tool, same in groupby(calls, key=lambda c: c[0])]
        counted_to: dict[tuple[str, ...], int] = {}
        for start in range(len(parts)):
            for end in range(start + 2, min(start + _LONGEST_SEQUENCE, len(parts)) + 1):
                tools = tuple(tool for tool, _ in parts[start:end])
                turns = parts[end - 1][1][-1] - parts[start][1][0]
                if turns and counted_to.get(tools, 0) <= start:
                    counted_to[tools] = end
                    seen[tools].add(run)
                    saved[tools] += turns
    common = {tools: found for tools, found in seen.items() if len(found.runs) >= fewest}
    covered = {
        part
        for tools, found in common.items()
        for part in (tools[1:], tools[:-1])
        if part in common and len(found.runs) >= _COVERED * len(common[part].runs)
    }
    return [
        common[tools].advice(
            "flow",
            tools,
            text=f"Make one flow of {' → '.join(tools)}.",
            evidence=f"It occurs {common[tools].times} times, in {len(common[tools].runs)} of "
            f"{runs} runs. As one call it would have saved up to {saved[tools]} turns.",
        )
        for tools in sorted(common.keys() - covered, key=lambda tools: (-saved[tools], tools))
    ]


def _parallel(stretches: Sequence[tuple[Trajectory, Stretch]], fewest: int) -> list[Advice]:
    free: dict[tuple[str, str], _Seen] = defaultdict(_Seen)
    serial: Counter[tuple[str, str]] = Counter()
    unsure = set()
    for run, stretch in stretches:
        for before, after in pairwise(stretch):
            if before and after:
                pair = before[-1].tool, after[0].tool
                serial[pair] += 1
                if _independent(before, after[0]):
                    free[pair].add(run)
                    unsure |= set() if run.targets else {pair}
    return [
        found.advice(
            "parallel",
            pair,
            text=f"Make the calls of {' and '.join(dict.fromkeys(pair))} in one turn"
            + (", if they only read." if pair in unsure else "."),
            evidence=f"{pair[1]} took a turn of its own after {pair[0]} {serial[pair]} times. In "
            f"{found.times} of those, none of its arguments came from the turn before.",
        )
        for pair, found in sorted(free.items(), key=lambda item: (-item[1].times, item[0]))
        if len(found.runs) >= fewest and found.times >= 0.75 * serial[pair]
    ]


def _independent(before: Sequence[ToolStep], call: ToolStep) -> bool:
    if any(each.effect != "read" or each.status != "ok" for each in (*before, call)):
        return False
    # The same call again waits for something to change.
    if any((each.tool, each.args) == (call.tool, call.args) for each in before):
        return False
    known = " ".join(to_text(each.args) for each in before)
    learned = " ".join(to_text(each.result) for each in before)
    values = [to_text(value) for _, value in leaves(call.args)]
    # Prose may draw on a result without quoting it.
    return not any(
        len(value.split()) > 3 or (mentions(learned, value) and not mentions(known, value))
        for value in values
    )


def _retries(runs: Sequence[Trajectory]) -> list[Advice]:
    failures: dict[str, _Seen] = defaultdict(_Seen)
    mended: dict[str, Counter[str]] = defaultdict(Counter)
    once: set[str] = set()
    for run in runs:
        calls = made_calls(run)
        for index, call in enumerate(calls):
            if failed(call):
                failures[call.tool].add(run)
                once |= {call.tool} if call.effect in ("write", "irreversible") else set()
                again = next((c for c in calls[index + 1 :] if c.tool == call.tool), None)
                if again and again.status == "ok":
                    mended[call.tool]["same" if again.args == call.args else "changed"] += 1
    advice = []
    for tool, found in sorted(failures.items(), key=lambda item: (-item[1].times, item[0])):
        same, changed = mended[tool]["same"], mended[tool]["changed"]
        if len(found.runs) < _FEWEST_RUNS:
            continue
        if same > changed and tool in once:
            text = f"Make {tool} idempotent, so that it can be retried with no turn."
        elif same > changed:
            text = f"Let {tool} be retried with no turn: raise retries=, and keep ToolError for "
            text += "failures that last."
        elif changed:
            text = f"Compute or check the arguments of {tool} in code: a retry pays only when "
            text += "they change."
        else:
            text = f"Mend {tool} or what leads to it: no retry was seen to pay."
        lost = sum(not succeeded(run) for run in runs if run.run_id in found.runs)
        evidence = (
            f"It failed {found.times} times in {len(found.runs)} runs, of which {lost} did not "
            f"succeed. The next call of it went through {same} times with the same arguments, and "
            f"{changed} times with others."
        )
        advice.append(found.advice("retry", [tool], text=text, evidence=evidence))
    return advice


def _shorten(
    runs: Sequence[Trajectory], p: Estimate, target: float, length_matters: bool
) -> Iterator[Advice]:
    lengths = [length for run in runs if (length := chain_length(run))]
    median = statistics.median(lengths)
    if not 0 < p.value < 1 or p.value**median >= target:
        return
    allowed = math.floor(math.log(target) / math.log(p.value))
    needed = f"each step must succeed {target ** (1 / median):.2%} of the time"
    goal = f"For {100 * target:g}% success"
    yield Advice(
        kind="shorten",
        text=f"{goal}, keep a run to {allowed} step{'s' * (allowed > 1)}; at {median:g}, {needed}."
        if allowed
        else f"{goal}, no run is short enough; at {median:g} steps, {needed}.",
        evidence=f"A step succeeds {p.value:.1%} of the time, and the median run has {median:g}."
        + " One rate for all lengths fits these runs as well as p^n, so take this as a rough guide."
        * (not length_matters),
        runs=sum(length > allowed for length in lengths),
    )
