"""`surefoot chat`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import options
from surefoot.cli.app_loading import open_app
from surefoot.cli.startup import async_command

if TYPE_CHECKING:
    from surefoot.records.limits import Limits


@click.command()
@click.argument("app", metavar="APP[:NAME]")
@options.follows_option
@options.caller_option
@options.limit_options
@options.decider_options
@async_command
async def chat(
    app: str,
    follows: str | None,
    caller: dict[str, Any] | None,
    limits: Callable[[], Limits | None],
    decider: options.Decider,
) -> int:
    """Talk with an agent of APP. Each message is a run that follows the one before.

    Ctrl-C cancels a reply, and Ctrl-D leaves. From a pipe, each line is a message.
    """
    loaded = open_app(app)

    from surefoot.cli.chat_session import ChatSession

    return await ChatSession(loaded, follows, caller, limits(), decider).run()
