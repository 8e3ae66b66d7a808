"""`surefoot codec`."""

from __future__ import annotations

import os

import click

from surefoot import settings
from surefoot.cli.startup import async_command
from surefoot.errors import UsageError, needs_extra


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8401, show_default=True)
@click.option(
    "--ui-url",
    "origins",
    multiple=True,
    metavar="URL",
    help="A Temporal UI that may call it. May be repeated. "
    "Default: SUREFOOT_UI_URL, else the embedded server's.",
)
@click.option(
    "--trust-proxy",
    "proxies",
    multiple=True,
    metavar="ADDRESS",
    help="The address or range of a proxy that signs people in. May be repeated.",
)
@click.option(
    "--user-header",
    default="X-Forwarded-User",
    show_default=True,
    metavar="NAME",
    help="The header in which that proxy names the person.",
)
@async_command
async def codec(
    host: str, port: int, origins: tuple[str, ...], proxies: tuple[str, ...], user_header: str
) -> None:
    """Decode encrypted and stored payloads for Temporal's UI and command line.

    It prints an address with a new token in it. To choose the token, set SUREFOOT_CODEC_TOKEN.
    Whoever has the token can read every run.
    """
    import secrets

    from surefoot.cli.interrupts import interrupts
    from surefoot.storage.converter import with_storage

    try:
        from surefoot.console.server import listening
        from surefoot.storage.codec_server import Access, codec_app
    except ImportError as error:
        raise UsageError(needs_extra("`surefoot codec`", "console")) from error

    chosen = os.environ.get("SUREFOOT_CODEC_TOKEN", "").strip()
    made_up = "" if chosen or proxies else secrets.token_hex(24)
    access = Access(
        origins=origins or _default_origins(),
        token=chosen or made_up,
        proxies=proxies,
        user_header=user_header,
    )
    async with listening(codec_app(with_storage(), access), host, port, "codec endpoint") as url:
        with interrupts() as stop:
            # A token that lasts is kept out of logs.
            click.echo(f"Codec endpoint: {url}{'$SUREFOOT_CODEC_TOKEN' if chosen else made_up}")
            click.echo(f"For the Temporal UI at: {', '.join(access.origins)}")
            await stop.wait()


def _default_origins() -> list[str]:
    from surefoot.connection.embedded.folder import ServerFolder

    if url := settings.ui_url():
        return [url]
    embedded = ServerFolder(settings.home()).last_endpoint()
    port = embedded.ui_port if embedded else 8233
    return [f"http://127.0.0.1:{port}", f"http://localhost:{port}"]
