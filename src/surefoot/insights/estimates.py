"""The statistics behind `summarize`. Pure."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self

from surefoot.records.base import Record

_Z = statistics.NormalDist().inv_cdf(0.975)


class Estimate(Record):
    """A probability and its 95% interval."""

    value: float
    low: float
    high: float


class Rate(Estimate):
    """`count` of `of`, with Wilson's interval."""

    count: int
    of: int

    @classmethod
    def among(cls, outcomes: Sequence[bool]) -> Self:
        count, of = sum(outcomes), len(outcomes)
        low, high = _wilson(count / of, of) if of else (0.0, 1.0)
        return cls(value=count / of if of else 0.0, low=low, high=high, count=count, of=of)


class Spread(Record):
    mean: float
    median: float
    p90: float
    max: float
    total: float

    @classmethod
    def among(cls, values: Sequence[float]) -> Self | None:
        if not values:
            return None
        ordered = sorted(values)
        return cls(
            mean=statistics.fmean(ordered),
            median=statistics.median(ordered),
            p90=ordered[math.ceil(0.9 * len(ordered)) - 1],
            max=ordered[-1],
            total=math.fsum(ordered),
        )


def pass_k(cases: Sequence[Sequence[bool]]) -> tuple[float, ...]:
    """For k = 1, 2, ...: the chance that k trials of a case all pass (arXiv 2406.12045).

    It goes as far as every case has trials, so that each figure is about the same cases.
    """
    return tuple(
        statistics.fmean(math.comb(sum(case), k) / math.comb(len(case), k) for case in cases)
        for k in range(1, min(map(len, cases), default=0) + 1)
    )


def clustered(cases: Sequence[Sequence[bool]]) -> Estimate:
    """The success rate, allowing for trials of one case being alike: Wilson's, on fewer runs."""
    runs = sum(map(len, cases))
    rate = sum(map(sum, cases)) / runs
    scatter = sum((sum(case) - rate * len(case)) ** 2 for case in cases)
    worth: float = len(cases)
    if len(cases) > 1 and 0 < rate < 1:
        variance = len(cases) / (len(cases) - 1) * scatter / runs**2
        worth = min(runs, rate * (1 - rate) / variance) if variance else runs
    low, high = _wilson(rate, worth)
    return Estimate(value=rate, low=low, high=high)


class Chains:
    """Runs as (steps, succeeded), under the model that a run of n steps succeeds with p^n."""

    def __init__(self, runs: Sequence[tuple[int, bool]]) -> None:
        self._good_steps = sum(steps for steps, ok in runs if ok)
        self._failures = Counter(steps for steps, ok in runs if not ok)
        self._runs = len(runs)

    def per_step(self) -> Estimate:
        """The likeliest p, and those that a likelihood-ratio test at 95% does not reject."""
        best = _boundary(lambda p: self._slope(p) > 0, 0, 1)
        if not (self._failures and self._good_steps):
            best = 0.0 if self._failures else 1.0
        floor = self._log_likelihood(best) - _Z**2 / 2
        return Estimate(
            value=best,
            low=_boundary(lambda p: self._log_likelihood(p) < floor, 0, best),
            high=_boundary(lambda p: self._log_likelihood(p) >= floor, best, 1),
        )

    def explains(self, p: float) -> bool:
        """Whether p^n fits the runs better than one rate for every length does."""
        failed = self._failures.total()
        flat = sum(n * math.log(n / self._runs) for n in (failed, self._runs - failed) if n)
        return self._log_likelihood(p) > flat + 1e-9

    def _log_likelihood(self, p: float) -> float:
        good = self._good_steps * _log(p) if self._good_steps else 0.0
        return good + sum(count * _log(1 - p**n) for n, count in self._failures.items())

    def _slope(self, p: float) -> float:
        """Of the log-likelihood, against log p."""
        bad = (count * n * p**n / (1 - p**n) for n, count in self._failures.items())
        return self._good_steps - sum(bad)


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _boundary(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Where a condition that holds from `low` on stops holding."""
    top = high
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return top if high == top else low


def _wilson(rate: float, runs: float) -> tuple[float, float]:
    pull = _Z**2 / runs
    reach = _Z * math.sqrt(rate * (1 - rate) / runs + pull / (4 * runs))
    low, high = ((rate + pull / 2 + side) / (1 + pull) for side in (-reach, reach))
    return (low if rate else 0.0), (high if rate < 1 else 1.0)
