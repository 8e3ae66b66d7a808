"""`surefoot worker` and `surefoot dev`."""

from __future__ import annotations

import click

from surefoot.cli.app_loading import open_app
from surefoot.cli.startup import async_command
from surefoot.errors import UsageError

_PORT = click.IntRange(0, 65535)
_log_level = click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
    envvar="SUREFOOT_LOG_LEVEL",
)


@click.command()
@click.argument("app")
@click.option(
    "--tool-queue",
    metavar="QUEUE",
    envvar="SUREFOOT_TOOL_QUEUE",
    help="Serve only the tools with this task_queue=. It needs no model keys.",
)
@click.option("--health-port", type=_PORT, metavar="N", help="Answer /healthz and /readyz here.")
@click.option("--health-host", default="0.0.0.0", show_default=True, metavar="ADDRESS")
@click.option(
    "--deployment",
    metavar="NAME",
    envvar="SUREFOOT_DEPLOYMENT",
    help="Use Temporal's worker versioning: a run stays on the build that began it.",
)
@click.option("--build-id", metavar="ID", envvar="SUREFOOT_BUILD_ID", help="This build's id.")
@_log_level
@click.option("--log-json", is_flag=True, envvar="SUREFOOT_LOG_JSON", help="Log lines of JSON.")
@async_command
async def worker(
    app: str,
    tool_queue: str | None,
    health_port: int | None,
    health_host: str,
    deployment: str | None,
    build_id: str | None,
    log_level: str,
    log_json: bool,
) -> None:
    """Serve the agents and flows of APP, a file or a module.

    SIGTERM or Ctrl-C drains the worker: it takes no more work, and finishes its writes.
    """
    if bool(deployment) != bool(build_id):
        raise UsageError("--deployment and --build-id go together. Give both, or neither.")
    loaded = open_app(app)
    if tool_queue is not None:
        loaded.app.check_tool_queue(tool_queue)

    from surefoot.cli import logs, worker_process

    logs.log_as_worker(log_level, as_json=log_json)
    health = None if health_port is None else (health_host, health_port)
    version = (deployment, build_id) if deployment and build_id else None
    await worker_process.run_worker(
        loaded.app, tool_queue=tool_queue, health_at=health, version=version
    )


@click.command()
@click.argument("app")
@click.option("--port", type=_PORT, metavar="N", help="The console's.  [default: 8400 if free]")
@_log_level
@async_command
async def dev(app: str, port: int | None, log_level: str) -> None:
    """Serve APP, with Temporal, its UI and the console, until Ctrl-C."""
    loaded = open_app(app)

    from surefoot.cli import logs, worker_process

    logs.log_as_worker(log_level)
    await worker_process.run_worker(
        loaded.app, alongside=lambda client: worker_process.dev_console(client, loaded.app, port)
    )
