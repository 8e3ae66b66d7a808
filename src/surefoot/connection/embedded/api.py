"""The two things asked of a dev server that is starting, over its HTTP API: that needs no SDK."""

from __future__ import annotations

import contextlib
import http.client
import json
from datetime import timedelta

HOST = "127.0.0.1"
RETENTION = timedelta(days=3650)

_NAMESPACE = "/api/v1/namespaces/default"


def is_serving(port: int, *, seconds: float) -> bool:
    """Whether it can say that a run does not exist, for which its history must have loaded."""
    status, body = _request(port, "GET", f"{_NAMESPACE}/workflows/is-serving", None, seconds)
    return status == 200 or (status == 404 and b"is-serving" in body)


def lengthen_retention(port: int) -> bool:
    """The dev server forgets a run a day after it ends, and would then start its id again."""
    update = {"config": {"workflowExecutionRetentionTtl": f"{RETENTION.total_seconds():.0f}s"}}
    status, _ = _request(port, "POST", f"{_NAMESPACE}/update", json.dumps(update), 30)
    return status == 200


def _request(
    port: int, method: str, path: str, body: str | None, seconds: float
) -> tuple[int | None, bytes]:
    try:
        with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=seconds)) as server:
            server.request(method, path, body, {"Content-Type": "application/json"})
            response = server.getresponse()
            return response.status, response.read()
    except (OSError, http.client.HTTPException):
        return None, b""
