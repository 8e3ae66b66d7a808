"""Reading from its sentences what 0.2.0 and earlier stored in no field.

Nothing else parses Surefoot's own text. These patterns must not follow changes in wording.
"""

from __future__ import annotations

import re

_WHY = re.compile(r"^Why: (.*?)^Done: ", re.DOTALL | re.MULTILINE)
_DOUBT = re.compile(r".* is unknown\. (.*)\. It may have taken effect", re.DOTALL)


def why(report: str) -> str:
    return found[1].strip() if (found := _WHY.search(report)) else ""


def without_advice(report: str) -> str:
    """A report's last line says what to do next, as things stood when the run ended."""
    return report.rpartition("\nNext: ")[0] or report


def doubt_reason(error: str) -> str:
    return found[1] if (found := _DOUBT.match(error)) else error


def error_kind(error: str) -> str | None:
    return "invalid_arguments" if error.startswith("Invalid arguments") else None
