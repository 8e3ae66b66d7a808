"""A model call as a local activity, of which Temporal records only the result."""

from __future__ import annotations

from collections.abc import Awaitable
from datetime import UTC, datetime

from temporalio import activity

from surefoot.records.wire import LocalTurn, ModelInput, ModelOutcome


async def recorded(asked: ModelInput, call: Awaitable[ModelOutcome]) -> ModelOutcome:
    """The call's outcome, with its input and its times if the history would lack them."""
    if not activity.info().is_local:
        return await call
    started_at = datetime.now(UTC)
    outcome = await call
    turn = LocalTurn(asked=asked, started_at=started_at, finished_at=datetime.now(UTC))
    return outcome.model_copy(update={"local": turn})
