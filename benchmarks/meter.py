"""Calls to Temporal and billable actions, as the server itself counts them."""

from __future__ import annotations

import asyncio
import re
import socket
import urllib.request
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from temporalio.client import Client

from surefoot.connection.embedded import DevServer

_HOST = "127.0.0.1"
_COUNTER = re.compile(r"^(service_requests|action)(?:_total)?\{(.*)\} (\S+)$", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="([^"]*)"')
# The server counts a change of the memo as an action. Temporal Cloud's rules do not list it.
_NOT_BILLED = ("command_ModifyWorkflowProperties",)
# The server publishes its counters once a second.
_PUBLISHED_WITHIN = 1.2


@dataclass(frozen=True)
class Counts:
    calls: Counter[str] = field(default_factory=Counter)
    """By method of Temporal's API, long polls included."""
    actions: Counter[str] = field(default_factory=Counter)

    @property
    def heartbeats(self) -> int:
        return self.calls["RecordActivityTaskHeartbeat"]

    def __sub__(self, earlier: Counts) -> Counts:
        return Counts(self.calls - earlier.calls, self.actions - earlier.actions)


class Meter:
    def __init__(self) -> None:
        with socket.create_server((_HOST, 0)) as probe:
            self.port: int = probe.getsockname()[1]

    async def read(self) -> Counts:
        """All that has been counted in the default namespace up to now."""
        await asyncio.sleep(_PUBLISHED_WITHIN)
        counts = Counts()
        for metric, labelled, value in _COUNTER.findall(await asyncio.to_thread(self._scrape)):
            labels = dict(_LABEL.findall(labelled))
            if (labels.get("service_name"), labels.get("namespace")) != ("frontend", "default"):
                continue
            if metric == "service_requests":
                counts.calls[labels["operation"]] += int(float(value))
            elif labels["action_type"] not in _NOT_BILLED:
                counts.actions[labels["action_type"]] += int(float(value))
        return counts

    def _scrape(self) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{_HOST}:{self.port}/metrics", timeout=30) as response:
            return str(response.read().decode())


async def workflow_task_heartbeats(client: Client, run_id: str) -> int:
    """Each is billed, and the server does not count them. Long local activities cause them."""
    events = (await client.get_workflow_handle(run_id).fetch_history()).events
    kinds = (str(event.WhichOneof("attributes")) for event in events)
    return sum(
        before.startswith(("workflow_task_completed", "marker_recorded"))
        and kind.startswith("workflow_task_scheduled")
        for before, kind in pairwise(kinds)
    )


class MeteredServer(DevServer):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.meter = Meter()

    def _command(self) -> list[str]:
        return [*super()._command(), "--metrics-port", str(self.meter.port)]
