"""A quarterly report. The steps are known, so they are code, and the model is asked once.

    export SUREFOOT_MODEL=gpt-5-mini OPENAI_API_KEY=...
    surefoot run examples/quarterly.py 2026-Q3      # asks you before it publishes
    python examples/quarterly.py 2026-Q3            # prints the command that approves

The figures in quarterly_data/ are made up. Publishing writes reports/QUARTER.md.
"""

import asyncio
import csv
import json
import sys
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

import surefoot
from surefoot import Context, ToolError, flow, tool

DATA = Path(__file__).with_name("quarterly_data")
SOURCES = ["sales", "finance", "customers", "support", "reliability"]

Quarter = Annotated[str, Field(pattern=r"^\d{4}-Q[1-4]$")]


class Report(BaseModel):
    headline: str
    summary: str
    risks: list[str]


@tool(effect="read")
def fetch(source: str, quarter: Quarter) -> list[dict[str, str]]:
    """A source's figures for the quarter and for the one before."""
    with (DATA / f"{source}.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["quarter"] <= quarter]
    if not rows or rows[-1]["quarter"] != quarter:
        raise ToolError(f"There are no {source} figures for {quarter}.")
    return rows[-2:]


@tool(effect="irreversible")
def publish(quarter: Quarter, report: Report) -> str:
    """Put the report where the board reads it."""
    risks = "".join(f"- {risk}\n" for risk in report.risks)
    page = Path("reports", f"{quarter}.md")
    page.parent.mkdir(exist_ok=True)
    page.write_text(f"# {report.headline}\n\n{report.summary}\n\n## Risks\n\n{risks}", "utf-8")
    return str(page)


@flow
async def quarterly(ctx: Context, quarter: Quarter) -> Report:
    """Fetch five sources at once, have the report written, and publish it if a person agrees."""
    figures = await asyncio.gather(*(ctx.call(fetch, source=s, quarter=quarter) for s in SOURCES))
    by_source = json.dumps(dict(zip(SOURCES, figures, strict=True)))
    prompt = f"Write the board's report on {quarter}. Use these figures and no others: {by_source}"
    report = await ctx.ask(prompt, output=Report)
    await ctx.call(publish, quarter=quarter, report=report)
    return report


if __name__ == "__main__":
    try:
        result = surefoot.run_sync(quarterly, sys.argv[1] if sys.argv[1:] else "2026-Q3")
        print(result.output.model_dump_json(indent=2))
    except surefoot.SurefootError as error:
        sys.exit(str(error))
