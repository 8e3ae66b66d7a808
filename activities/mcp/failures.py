"""What a failed call proves."""

from __future__ import annotations


class NotRun(Exception):
    """The call never reached the tool."""


class Down(NotRun):
    """The call never reached the tool, because the server is down or busy. It may come back."""


class Expired(NotRun):
    """The call never reached the tool, because its session is gone. Another may serve."""


class Failed(Exception):
    """The result says that the tool failed, which it may have done after its effect."""


class Rejected(Exception):
    """The server found fault with the call, perhaps after running it. A retry would not help."""


class Unanswered(Exception):
    """The call may have reached the tool, and no usable answer came."""


def not_run(why: str, status: int) -> NotRun:
    """`status` is that of the last HTTP answer. Waiting mends no fault of the client's."""
    return NotRun(why) if 400 <= status < 500 and status not in (408, 429) else Down(why)


def reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    cause = f" ({error.__cause__})" if str(error.__cause__ or "") else ""
    return f"{error}{cause}".rstrip(".") or type(error).__name__
