"""`surefoot console`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from surefoot.cli.startup import async_command, connected

F = TypeVar("F", bound=Callable[..., Any])


def _groups_option(name: str, may: str, otherwise: str) -> Callable[[F], F]:
    return click.option(
        f"--{name}",
        multiple=True,
        metavar="GROUP",
        envvar=f"SUREFOOT_CONSOLE_{name.upper()}",
        help=f"A group that may {may}. May be repeated.  [default: {otherwise}]",
    )


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8400, show_default=True)
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    envvar="SUREFOOT_CONSOLE_HOSTS",
    help="A name by which the console is reached, besides localhost. May be repeated.",
)
@click.option(
    "--trust-proxy",
    "proxies",
    multiple=True,
    metavar="ADDRESS",
    envvar="SUREFOOT_CONSOLE_PROXIES",
    help="The address or range of a proxy that signs people in. May be repeated.",
)
@click.option(
    "--user-header",
    default="X-Forwarded-User",
    show_default=True,
    metavar="NAME",
    envvar="SUREFOOT_CONSOLE_USER_HEADER",
    help="The header in which that proxy names the person.",
)
@click.option(
    "--groups-header",
    default="X-Forwarded-Groups",
    show_default=True,
    metavar="NAME",
    envvar="SUREFOOT_CONSOLE_GROUPS_HEADER",
    help="The header in which that proxy lists the person's groups.",
)
@_groups_option("viewers", "view", "everyone")
@_groups_option("deciders", "decide requests", "everyone")
@_groups_option("operators", "cancel, pause, resume, retry and send", "nobody")
@click.option(
    "--sign-out-url",
    metavar="URL",
    envvar="SUREFOOT_CONSOLE_SIGN_OUT_URL",
    help="The page of that proxy which signs a person out.",
)
@click.option("--operate", is_flag=True, help="Let the holder of the token operate runs too.")
@click.option(
    "--queue",
    "task_queues",
    multiple=True,
    metavar="NAME",
    envvar="SUREFOOT_CONSOLE_QUEUES",
    help="A task queue to show, in place of SUREFOOT_TASK_QUEUE. May be repeated.",
)
@async_command
async def console(**options: Any) -> None:
    """Serve the web page on which people decide requests, and find and operate runs.

    It prints a link with a new token in it. To choose the token, set SUREFOOT_CONSOLE_TOKEN.
    SUREFOOT_CONSOLE_VIEW_TOKEN and SUREFOOT_CONSOLE_OPERATE_TOKEN set tokens with those rights.
    """
    from surefoot.cli.interrupts import interrupts
    from surefoot.console import serving

    async with connected() as client, serving(client, **options) as url:
        with interrupts() as stop:
            click.echo(f"Console: {url}")
            await stop.wait()
