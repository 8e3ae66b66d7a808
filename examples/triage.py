"""Triage of an incident. What to read next depends on what was just read, so this is a loop.

    export SUREFOOT_MODEL=gpt-5-mini OPENAI_API_KEY=...
    python examples/triage.py
    surefoot run examples/triage.py "Checkout has been failing since about 14:05."

The logs and metrics in triage_data/ are made up. Set INCIDENT_DIR to use your own.
"""

import csv
import os
import sys
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

import surefoot
from surefoot import Agent, Limits, ToolError, tool

DATA = Path(os.environ.get("INCIDENT_DIR") or Path(__file__).with_name("triage_data"))
MOST_LINES = 40


class Finding(BaseModel):
    severity: Literal["low", "medium", "high"]
    service: str = Field(description="Where the fault began, which may not be where it shows.")
    cause: str
    evidence: list[str] = Field(description="Log lines and metric values, quoted.")
    next_step: str


def files(kind: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((DATA / kind).glob("*.*"))}


def lines_of(kind: str, name: str) -> list[str]:
    # The model picks from a list, so no path of its own making is ever opened.
    if name not in (known := files(kind)):
        raise ToolError(f"There is no {name!r} among the {kind}: {', '.join(known)}.")
    return known[name].read_text(encoding="utf-8-sig", errors="replace").splitlines()


@tool(effect="read")
def list_sources() -> dict[str, list[str]]:
    """The names of the logs and of the metrics."""
    return {kind: list(files(kind)) for kind in ("logs", "metrics")}


@tool(effect="read")
def search_log(name: str, text: str = "") -> list[str]:
    """The first lines of a log that hold the text, in any case.

    Args:
        name: One of the logs.
        text: Such as "error" or "14:0". Leave it out to read from the top.
    """
    found = [line for line in lines_of("logs", name) if text.casefold() in line.casefold()]
    more = [f"({len(found) - MOST_LINES} more lines)"] if len(found) > MOST_LINES else []
    return found[:MOST_LINES] + more


@tool(effect="read")
def read_metric(name: str, since: str = "") -> list[dict[str, str]]:
    """A metric's values over time.

    Args:
        name: One of the metrics.
        since: The earliest time wanted, written as the metric writes its times.
    """
    rows = csv.DictReader(lines_of("metrics", name))
    return [row for row in rows if row["time"] >= since][:MOST_LINES]


triage = Agent(
    "triage",
    instructions="You are on call. Follow the alert to its first cause. Quote what you find.",
    tools=[list_sources, search_log, read_metric],
    output=Finding,
    limits=Limits(max_turns=12),
)

if __name__ == "__main__":
    alert = " ".join(sys.argv[1:]) or "Checkout has been failing since about 14:05."
    try:
        print(surefoot.run_sync(triage, alert).output.model_dump_json(indent=2))
    except surefoot.SurefootError as error:
        sys.exit(str(error))
