"""Figures and targets, printed as Markdown."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Target(NamedTuple):
    what: str
    measured: float
    limit: float
    unit: str = "×"
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.measured >= self.limit if self.at_least else self.measured <= self.limit


def spread(seconds: Sequence[float]) -> str:
    """The median, and the least and the most."""
    return f"{statistics.median(seconds):.3f} ({min(seconds):.3f} to {max(seconds):.3f})"


def table(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(heads), *([str(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"\n### {title}\n")
    for first, *rest in cells:
        padded = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print(f"| {' | '.join(padded)} |", flush=True)


def verdicts(targets: Iterable[Target]) -> None:
    rows = [
        (
            target.what,
            f"{'≥' if target.at_least else '≤'} {target.limit:g} {target.unit}",
            f"{target.measured:.3g} {target.unit}",
            "yes" if target.met else "NO",
        )
        for target in targets
    ]
    table("Targets", ("", "target", "measured", "met"), rows)
