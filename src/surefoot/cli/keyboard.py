"""Reading from the person at the terminal, in a way that can be given up."""

from __future__ import annotations

import asyncio
import signal
import sys
from typing import TYPE_CHECKING

from surefoot.records.base import visible

if TYPE_CHECKING:
    from prompt_toolkit.history import History


class _CtrlC(Exception):
    """A KeyboardInterrupt in a task would stop the event loop, and with it the worker."""


def has_keyboard() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


async def read_line(prompt: str, *, default: str = "", history: History | None = None) -> str:
    """Raises `EOFError` at Ctrl-D. Ctrl-C is the signal that it is anywhere else."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output
    from prompt_toolkit.output.vt100 import Vt100_Output

    output = create_output(sys.__stderr__)
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False
    session = PromptSession[str](output=output, history=history, interrupt_exception=_CtrlC)
    try:
        return await session.prompt_async(
            [("bold", visible(prompt))],
            default=default,
            handle_sigint=False,
            set_exception_handler=False,
        )
    except _CtrlC:
        signal.raise_signal(signal.SIGINT)
        return await asyncio.Future[str]()


def discard_typeahead() -> None:
    """Drop what was typed ahead: a `y` that was meant for one request must not approve the next."""
    from prompt_toolkit.input import create_input
    from prompt_toolkit.input.typeahead import clear_typeahead

    clear_typeahead(create_input())
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
