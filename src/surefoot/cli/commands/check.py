"""`surefoot check`."""

from __future__ import annotations

import click

from surefoot.cli import NOT_COMPLETED
from surefoot.cli.app_loading import open_app
from surefoot.cli.options import json_option
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected


@click.command()
@click.argument("app")
@json_option
@async_command
async def check(app: str, as_json: bool) -> int:
    """Replay the open runs against the code of APP, and report those that would stall.

    Nothing is called and nothing changes. The exit status is 1 if any run would stall.
    """
    import sys
    from contextlib import redirect_stdout

    # A flow that prints does so again when it is replayed.
    with redirect_stdout(sys.stderr):
        loaded = open_app(app)

        from surefoot.cli.logs import log_briefly
        from surefoot.cli.render.check import show_findings
        from surefoot.cli.render.terminal import Screen
        from surefoot.workers.replay_check import check_app

        log_briefly(Screen(stderr=True).say)
        async with connected() as client:
            findings = await check_app(client.temporal, loaded.app, client.task_queue)
    if as_json:
        print_json(findings)
    else:
        show_findings(Screen(), findings)
    return NOT_COMPLETED if findings.stalls else 0
