"""An endpoint for your own chat UI, in the AG-UI protocol. Needs the `agui` extra."""

from __future__ import annotations

from collections.abc import Collection
from importlib.util import find_spec
from typing import TYPE_CHECKING

from surefoot.errors import UsageError, needs_extra

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from surefoot.agui.endpoint import CallerOf, DeciderOf
    from surefoot.client.client import Client
    from surefoot.definitions.agent import Target

__all__ = ["app"]


def app(
    client: Client,
    target: Target | str,
    *,
    caller: CallerOf,
    decide: DeciderOf | None = None,
    show_tools: Collection[str] | None = None,
    show_text: bool = True,
) -> Starlette:
    """An ASGI app that holds conversations with one agent or flow. It keeps no state of its own.

    Args:
        client: Starts the runs, on its task queue.
        target: An agent, a flow, or the name of one.
        caller: Takes the HTTP request, and returns the runs' `caller`, or `None` for a 401. A
            thread belongs to exactly this value. It may be async, like `decide`.
        decide: Takes the HTTP request, and returns the name that its sender approves under, or
            `None`. Without a name, the browser answers questions but decides no approvals.
        show_tools: The names of the only tools whose calls and results the browser gets.
        show_text: Whether the browser gets what the model writes on its way to the output.
    """
    if not (find_spec("ag_ui") and find_spec("starlette")):
        raise UsageError(needs_extra("surefoot.agui", "agui"))
    from starlette.applications import Starlette
    from starlette.routing import Route

    from surefoot.agui.endpoint import Endpoint

    endpoint = Endpoint(client, target, caller, decide, show_tools, show_text)
    return Starlette(routes=[Route("/", endpoint.post, methods=["POST"])])
