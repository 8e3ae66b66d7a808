"""The one tree of exceptions."""

from __future__ import annotations

from datetime import timedelta
from typing import Any


class SurefootError(Exception):
    """Base of every error that Surefoot raises."""


class UsageError(SurefootError, ValueError):
    """A definition, an argument or a setting is wrong. The message names the fix."""


class Unavailable(SurefootError):
    """Temporal, a worker or a store cannot be reached."""


class ToolError(SurefootError):
    """A tool call failed and nothing happened. Raise it in a tool to say so; it is not retried."""


class TryLater(ToolError):
    """Nothing happened, and the call should be made again, no sooner than `after`.

    It keeps its idempotency key and its approval, and is tried until the tool's `retry_for` has
    passed. Then the caller gets an ordinary `ToolError`.
    """

    def __init__(self, message: str, *, after: timedelta | None = None) -> None:
        super().__init__(message)
        if not isinstance(after, timedelta | None):
            raise UsageError("TryLater(after=) takes a timedelta, such as timedelta(seconds=30).")
        self.after = after


class AlreadyDone(ToolError):
    """The tool has already taken effect for this call's `once` key, so nothing happened now.

    `run_id`, `args` and `result` are those of the call that did.
    """

    # This hides the tuple that every exception has. `str()` does not go by it.
    args: Any = None

    def __init__(
        self,
        message: str,
        *,
        run_id: str = "",
        args: dict[str, Any] | None = None,
        result: Any = None,
    ) -> None:
        super().__init__(message)
        self.run_id, self.args, self.result = run_id, args or {}, result


class QuotaExceeded(ToolError):
    """The call does not fit in a `Quota`. Nothing happened."""


class Rejected(SurefootError):
    """A request was refused or expired, or a hook blocked the call. Nothing happened."""

    def __init__(self, message: str, *, by: str | None = None, reason: str = "") -> None:
        super().__init__(message)
        self.by = by
        self.reason = reason


class InDoubt(SurefootError):
    """A write began, and nobody knows whether it took effect."""


class ModelError(SurefootError):
    """The model gave no usable reply, after retries and fallbacks.

    `kind` is `"auth"`, `"not_found"`, `"quota"`, `"bad_request"`, `"context_length"`,
    `"unavailable"`, `"refused"` or `"invalid_output"`.
    """

    def __init__(self, message: str, *, kind: str = "unavailable") -> None:
        super().__init__(message)
        self.kind = kind


class GaveUp(SurefootError):
    """A strategy or flow cannot finish. Left uncaught, it stops the run with this `reason`.

    The message goes into the report, so it should hold what a person needs to take over.
    """

    def __init__(self, message: str, *, reason: str = "gave_up") -> None:
        super().__init__(message)
        self.reason = reason


class RunError(SurefootError):
    """The output of a run that did not complete was read. The message is the report."""

    def __init__(self, report: str) -> None:
        super().__init__(report)
        self.report = report


class RunConflict(SurefootError):
    """The id belongs to a run with another target, task or caller."""


class RunNotFound(SurefootError, LookupError):
    """No run has this id."""


class DecisionError(SurefootError):
    """A decision changed nothing: its request is unknown or settled, or it is not valid."""


def needs_extra(what: str, extra: str) -> str:
    """Surefoot is not on PyPI, so its name alone would install nothing, or a stranger's package."""
    return (
        f"{what} needs the `{extra}` extra. Install it from Surefoot's folder or git URL: "
        f'pip install "path/to/surefoot[{extra}]" or pip install "surefoot[{extra}] @ git+URL".'
    )
