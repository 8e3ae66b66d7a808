"""Printing. Whatever a model, a tool or a user wrote is shown as text, and never acted on."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from surefoot.cli.render.json_output import json_text
from surefoot.records.base import Json, count, one_line, visible
from surefoot.records.models import Usage

_PIPE_WIDTH = 160
_MAX_LINE = 400
_MIN_LAST_COLUMN = 20

STATE_STYLES = {
    "running": "cyan",
    "waiting": "yellow",
    "completed": "green",
    "stopped": "red",
    "failed": "red",
    "cancelled": "magenta",
    "paused": "yellow",
    "stalled": "red",
    "terminated": "red",
}


class Screen(Console):
    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)
        if not self.file.isatty():
            self.width = _PIPE_WIDTH

    def say(self, *parts: str | Text | tuple[str, str]) -> None:
        """Print all of it, and leave wrapping to the terminal, so that it can be copied."""
        self.print(text(*parts), soft_wrap=True)

    def row(self, *lines: Text) -> None:
        """Print each on one line, cut to fit."""
        for each in lines:
            self.print(each, no_wrap=True, overflow="ellipsis")

    def prose(self, words: str) -> None:
        """Print it wrapped at words on a terminal, and as it is anywhere else."""
        self.print(text(words), soft_wrap=not self.is_terminal)

    def quote(self, words: str) -> None:
        """Print it indented, and wrapped for reading."""
        for each in text(words).wrap(self, max(min(self.width, 100) - 2, 10)):
            each.rstrip()
            self.say("  ", each)

    def table(self, headings: Sequence[str], rows: Sequence[Sequence[Text]]) -> None:
        """Columns that do not fit are dropped from the right. The first two are never cut."""
        everything = [[Text(heading, "dim") for heading in headings], *rows]
        widths = [max(row[i].cell_len for row in everything) for i in range(len(headings) - 1)]
        while len(widths) > 2 and sum(widths) + 2 * len(widths) + _MIN_LAST_COLUMN > self.width:
            widths.pop()
        room = self.width - sum(widths) - 2 * len(widths)
        for *cells, last in everything:
            padded = (Text.assemble(c, " " * (w - c.cell_len + 2)) for c, w in zip(cells, widths))  # noqa: B905
            last = last.copy() if room > len(headings[-1]) else Text()
            last.truncate(max(room, 1), overflow="ellipsis")
            whole = Text.assemble(*padded, last)
            whole.rstrip()
            self.say(whole)


def text(*parts: str | Text | tuple[str, str]) -> Text:
    """Strings, and strings with a style, with every unseen character spelt out."""
    joined = Text()
    for part in parts:
        if isinstance(part, Text):
            joined.append_text(part)
        else:
            words, style = (part, None) if isinstance(part, str) else part
            joined.append(visible(words.replace("\r\n", "\n")), style)
    return joined


def brief(words: str, width: int = _MAX_LINE) -> str:
    return one_line(words, width)


def padded(words: str, width: int) -> str:
    return words + " " * (width - cell_len(words))


def readable(value: Json) -> str:
    """A string as it is, and all else as indented JSON."""
    return value if isinstance(value, str) else json_text(value)


def command(*words: str) -> str:
    """A command line to paste into a shell."""
    line = ["surefoot", *words]
    return subprocess.list2cmdline(line) if os.name == "nt" else shlex.join(line)


def format_duration(length: timedelta) -> str:
    seconds = max(length.total_seconds(), 0)
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def exact_duration(length: timedelta) -> str:
    """As it is typed on the command line."""
    seconds, units = length.total_seconds(), {"d": 86_400, "h": 3_600, "m": 60}
    unit = next((unit for unit, size in units.items() if not seconds % size), "s")
    return f"{seconds / units.get(unit, 1):.15g}{unit}"


def ago(moment: datetime) -> str:
    passed = datetime.now(UTC) - moment
    return "just now" if passed < timedelta(seconds=10) else f"{format_duration(passed)} ago"


def format_usage(usage: Usage) -> str:
    tokens = f"{'about ' if usage.estimated else ''}{count(usage.tokens, 'token')}"
    return f"{tokens} · ${usage.cost_usd:.4f}" if usage.cost_usd else tokens
