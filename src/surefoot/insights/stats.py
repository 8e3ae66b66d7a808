"""How reliable runs are, from their trajectories. Pure."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Final, Literal

from surefoot.errors import UsageError
from surefoot.insights.advice import Advice, advise
from surefoot.insights.estimates import Chains, Estimate, Rate, Spread, clustered, pass_k
from surefoot.insights.outcomes import chain_length, failed, made_calls, succeeded
from surefoot.records.base import Record
from surefoot.records.trajectory import ToolStep, Trajectory

ENOUGH_RUNS: Final = 20
_MOST_BANDS = 8
_FEWEST_IN_A_BAND = 5


class ToolStats(Record):
    name: str
    failures: Rate
    """Calls that ended in an error or in doubt, of those that were made."""
    rejected: int
    """Calls that a person or a hook refused. They were not made."""
    retried: int
    """Calls that went through only on a later attempt."""


class Band(Record):
    """The runs whose chains have `shortest` to `longest` steps."""

    shortest: int
    longest: int
    steps: float
    """Their mean length."""
    observed: Rate
    predicted: float
    """The mean of p^n over these runs."""


class Stats(Record):
    names: tuple[str, ...]
    """The agents and flows whose runs these are."""
    runs: int
    """Those that count: all but the open ones, and the cancelled ones with no reward."""
    left_out: int
    enough: bool
    """Whether there are runs enough to go by. If not, there is no advice."""
    success_means: Literal["reward", "completed", "mixed"]
    """A reward of 1 or more; a run that completed; or the first wherever there is a reward."""
    success: Rate
    cases: int = 0
    """How many different cases the runs are trials of, if every run names its case."""
    success_by_case: Estimate | None = None
    """`success`, with an interval that allows for the trials of one case being alike."""
    pass_k: tuple[float, ...] = ()
    """pass^1, pass^2, ...: the chance that so many trials of a case all succeed."""
    turns: Spread | None = None
    steps: Spread | None = None
    tokens: Spread | None = None
    cost_usd: Spread | None = None
    """Of the runs whose cost is known."""
    stops: dict[str, int] = {}
    """How many runs ended for each `stop_reason`, commonest first."""
    tools: tuple[ToolStats, ...] = ()
    per_step: Estimate | None = None
    """The p for which p^n best fits the success of runs with n model and tool calls."""
    length_matters: bool = False
    """Whether p^n fits better than one rate for all lengths."""
    bands: tuple[Band, ...] = ()
    """Observed success beside p^n, shortest chains first."""
    advice: tuple[Advice, ...] = ()


def summarize(trajectories: Iterable[Trajectory], *, target: float = 0.9) -> Stats:
    """The figures of these runs, and advice on how to reach a success rate of `target`."""
    if not 0 < target < 1:
        raise UsageError("The target is a success rate between 0 and 1, such as 0.9.")
    given = list(trajectories)
    runs = [run for run in given if succeeded(run) is not None]
    rewarded = sum(run.reward is not None for run in runs)
    cases = _cases(runs)
    lengths = [(n, bool(succeeded(run))) for run in runs if (n := chain_length(run))]
    chains = Chains(lengths)
    per_step = chains.per_step() if lengths else None
    length_matters = per_step is not None and chains.explains(per_step.value)
    enough = len(runs) >= ENOUGH_RUNS
    return Stats(
        names=tuple(sorted({run.name for run in given})),
        runs=len(runs),
        left_out=len(given) - len(runs),
        enough=enough,
        success_means="completed" if not rewarded else "mixed" if runs[rewarded:] else "reward",
        success=Rate.among([bool(succeeded(run)) for run in runs]),
        cases=len(cases),
        success_by_case=clustered(cases) if 0 < len(cases) < len(runs) else None,
        pass_k=pass_k(cases),
        turns=Spread.among([run.usage.turns for run in runs]),
        steps=Spread.among([chain_length(run) for run in runs]),
        tokens=Spread.among([run.usage.tokens for run in runs if run.usage.tokens]),
        cost_usd=Spread.among([cost for run in runs if (cost := run.usage.cost_usd) is not None]),
        stops=dict(Counter(run.stop_reason for run in runs if run.stop_reason).most_common()),
        tools=_tools(runs),
        per_step=per_step,
        length_matters=length_matters,
        bands=_bands(lengths, per_step.value) if per_step else (),
        advice=advise(runs, per_step, target, length_matters=length_matters) if enough else (),
    )


def _cases(runs: Sequence[Trajectory]) -> list[list[bool]]:
    trials: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for run in runs:
        if run.case is None:
            return []
        trials[run.name, run.case].append(bool(succeeded(run)))
    return list(trials.values())


def _tools(runs: Sequence[Trajectory]) -> tuple[ToolStats, ...]:
    by_name: dict[str, list[ToolStep]] = defaultdict(list)
    for run in runs:
        for call in made_calls(run):
            by_name[call.tool].append(call)
    tools = [
        ToolStats(
            name=name,
            failures=Rate.among([failed(call) for call in calls if call.status != "rejected"]),
            rejected=sum(call.status == "rejected" for call in calls),
            retried=sum(call.status == "ok" and call.attempts > 1 for call in calls),
        )
        for name, calls in by_name.items()
    ]
    return tuple(sorted(tools, key=lambda t: (-t.failures.count, -t.failures.of, t.name)))


def _bands(lengths: Sequence[tuple[int, bool]], p: float) -> tuple[Band, ...]:
    """Bands of about equally many runs. Runs of one length stay together."""
    size = max(_FEWEST_IN_A_BAND, len(lengths) / _MOST_BANDS)
    bands: list[list[tuple[int, bool]]] = [[]]
    ordered = sorted(lengths)
    for index, run in enumerate(ordered):
        full = len(bands[-1]) >= size and len(ordered) - index >= size / 2
        if full and run[0] != bands[-1][-1][0]:
            bands.append([])
        bands[-1].append(run)
    return tuple(
        Band(
            shortest=band[0][0],
            longest=band[-1][0],
            steps=statistics.fmean(steps for steps, _ in band),
            observed=Rate.among([ok for _, ok in band]),
            predicted=statistics.fmean(p**steps for steps, _ in band),
        )
        for band in bands
    )
