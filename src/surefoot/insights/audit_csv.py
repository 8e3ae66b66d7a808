"""An audit trail as CSV that a spreadsheet takes for text."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable
from typing import TextIO

from surefoot.records.audit import AuditRow
from surefoot.records.base import Json, readable_json, visible

COLUMNS = tuple(AuditRow.model_fields)
JSON_COLUMNS = {"caller", "path", "args", "result", "approved_by", "decisions"}

# Where a spreadsheet would see a formula, a number, a date or a truth value. One that splits
# at semicolons, as in much of Europe, also begins a cell after each of those and each line break.
_NOT_TEXT = re.compile(
    r"^(?=[\W\d]|(true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\W\d]+)$)"
    r"|(?<=[;\t\n])(?=[\s\"]*[-=+@'])",
    re.IGNORECASE,
)


def csv_writer(file: TextIO) -> Callable[[AuditRow], object]:
    """Writes the header, and returns a function that writes a row."""
    file.write("\ufeff")  # Without it, Excel does not read the file as UTF-8.
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(COLUMNS)
    return lambda row: writer.writerow(csv_cells(row))


def csv_cells(row: AuditRow) -> list[str]:
    return [_cell(name, value) for name, value in row.model_dump(mode="json").items()]


def _cell(name: str, value: Json) -> str:
    if value is None:
        return ""
    if name in JSON_COLUMNS or not isinstance(value, str):
        return readable_json(value, indent=None).replace(";", r"\u003b")
    return value if name.endswith("_at") else _NOT_TEXT.sub("'", visible(value))
