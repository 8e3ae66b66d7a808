"""Printing what `stats` and `eval` found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from surefoot.cli.render.terminal import Screen, brief, text
from surefoot.insights.estimates import Estimate, Spread
from surefoot.insights.stats import ENOUGH_RUNS, Stats, summarize
from surefoot.records.base import count

if TYPE_CHECKING:
    from surefoot.testing.results import Evaluation

_BAR = 20
_MAX_K = 8
_MAX_FAULTS = 3
_MEANINGS = {
    "reward": "a reward of 1",
    "completed": "that the run completed, which says nothing of whether it was right",
    "mixed": "a reward of 1, or for a run with no reward, that it completed",
}


def show_stats(screen: Screen, stats: Stats) -> None:
    left_out = f"; {stats.left_out} more are open or were cancelled" if stats.left_out else ""
    if not stats.runs:
        screen.say(f"There are no ended runs to measure{left_out}.")
        return
    screen.say((f"{count(stats.runs, 'run')} of {brief(', '.join(stats.names))}", "bold"), left_out)
    screen.say((f"Success means {_MEANINGS[stats.success_means]}.", "dim"))
    screen.line()
    _show_success(screen, stats)
    _show_spread(screen, "turns", stats.turns, lambda n: f"{round(n, 1):,g}")
    _show_spread(screen, "tokens", stats.tokens, lambda n: f"{n:,.0f}")
    _show_spread(screen, "cost", stats.cost_usd, lambda n: f"${n:,.4f}")
    _fact(screen, "stops", ", ".join(f"{why} {n}" for why, n in stats.stops.items()) or "none")
    if stats.tools:
        screen.line()
        rows = [
            (t.name, t.failures.of, t.failures.count, t.retried, t.rejected, _rate(t.failures))
            for t in stats.tools
        ]
        _table(screen, ["tool", "calls", "failed", "retried", "rejected", "failure rate"], rows)
    if stats.enough:
        _show_chains(screen, stats)
    screen.line()
    if not stats.enough:
        screen.say((f"Too few runs to go by. Advice takes {ENOUGH_RUNS} or more.", "yellow"))
    elif not stats.advice:
        screen.say("No advice: nothing recurs or fails often enough to act on.")
    for advice in stats.advice:
        screen.say(("• " + advice.text, "bold"))
        example = f" See {advice.examples[0]}." if advice.examples else ""
        screen.quote(advice.evidence + example)


def _show_success(screen: Screen, stats: Stats) -> None:
    success = stats.success
    _fact(screen, "success", f"{success.count} of {success.of}: {_rate(success)} at 95% confidence")
    if wider := stats.success_by_case:
        cases = count(stats.cases, "case")
        _fact(screen, "", f"{wider.low:.1%} to {wider.high:.1%} as trials of only {cases}")
    if len(stats.pass_k) > 1:
        chances = enumerate(stats.pass_k[:_MAX_K], 1)
        _fact(screen, "pass^k", "  ".join(f"pass^{k} {chance:.1%}" for k, chance in chances))


def _show_chains(screen: Screen, stats: Stats) -> None:
    if not stats.per_step:
        return
    screen.line()
    _fact(screen, "per step", f"p = {_rate(stats.per_step)}; a step is a model or a tool call")
    rows = [
        (
            band.shortest if band.shortest == band.longest else f"{band.shortest}-{band.longest}",
            band.observed.of,
            f"{band.predicted:.0%}",
            f"{band.observed.value:4.0%} {'█' * round(_BAR * band.observed.value)}",
        )
        for band in stats.bands
    ]
    _table(screen, ["steps", "runs", "p^n", "observed success"], rows)
    if not stats.length_matters and 0 < stats.success.value < 1:
        screen.say(("Length does not explain success here: one rate fits as well as p^n.", "dim"))


def show_evaluation(screen: Screen, found: Evaluation) -> None:
    rows = []
    for name, trials in found.cases.items():
        passed, usages = sum(t.passed for t in trials), [t.trajectory.usage for t in trials]
        costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
        color = "green" if passed == len(trials) else "yellow" if passed else "red"
        cells = (
            brief(name, 60),
            (f"{passed}/{len(trials)}", color),
            f"{fmean(usage.turns for usage in usages):.1f}",
            f"${fmean(costs):.4f}" if costs else "-",
            f"{fmean(trial.seconds for trial in trials):.1f} s",
        )
        rows.append([text(cell) for cell in cells])
    screen.table(["case", "passed", "turns", "cost", "time"], rows)
    for name, trials in found.cases.items():
        if faults := Counter(fault for trial in trials for fault in trial.faults):
            screen.say("\n", (brief(name), "bold red"))
            for fault, times in faults.most_common(_MAX_FAULTS):
                screen.quote(f"{times}× {fault}")
            if len(faults) > _MAX_FAULTS:
                screen.quote(f"and {len(faults) - _MAX_FAULTS} more, which --json has")
    screen.line()
    _show_success(screen, summarize(trial.trajectory for trial in found.trials))


def _fact(screen: Screen, name: str, said: str) -> None:
    screen.say((f"{name:10}", "dim"), said)


def _show_spread(
    screen: Screen, name: str, spread: Spread | None, show: Callable[[float], str]
) -> None:
    if spread:
        _fact(screen, name, "  ".join(f"{what} {show(value)}" for what, value in spread))


def _table(screen: Screen, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    screen.table(headings, [[text(brief(str(cell), 60)) for cell in row] for row in rows])


def _rate(rate: Estimate) -> str:
    return f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%})"
