"""`connect`: a client, in a process that serves nothing."""

from __future__ import annotations

from temporalio.converter import DataConverter

from surefoot import settings
from surefoot.client.client import Client
from surefoot.connection.connect import Connection, open_connection


async def connect(
    *, task_queue: str | None = None, data_converter: DataConverter | None = None
) -> Client:
    """A client for runs whose workers are elsewhere."""
    return client_on(await open_connection(data_converter=data_converter), task_queue)


def client_on(connection: Connection, task_queue: str | None) -> Client:
    client = Client(
        connection.temporal, task_queue or settings.task_queue(), ui_url=connection.ui_url
    )
    client.session.connection = connection
    return client
