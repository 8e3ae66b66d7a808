"""Checking what a fork is to be started with."""

from __future__ import annotations

from temporalio.client import Client as TemporalClient

from surefoot.definitions.target import check_limits
from surefoot.errors import UsageError
from surefoot.history.forks import check_ended, first_new_step, fork_of, later_forks
from surefoot.history.projection import Projection
from surefoot.records.forks import Fork
from surefoot.records.headers import chain
from surefoot.records.limits import Limits
from surefoot.records.models import Model
from surefoot.records.wire import Start


async def make_fork(
    temporal: TemporalClient,
    source: Projection,
    at: int | None,
    model: str | Model | None,
    instructions: str | None,
    limits: Limits | None,
) -> tuple[Fork, Start]:
    check_limits(limits, "a fork")
    at = first_new_step(source, at)
    if not isinstance(instructions, str | None):
        raise UsageError("The instructions of a fork must be a string.")
    if instructions is not None and source.run_setup.manifest.targets[source.name].kind == "flow":
        raise UsageError(
            f"{source.name} is a flow, which has no instructions. Change its code, then fork."
        )
    for each in chain(model) if isinstance(model, Model) else ():
        if each.key_function and "<" in each.key_function.name:
            raise UsageError(
                "A worker finds a fork's api_key= function by its name. Pass one that the app "
                "defines with `def` at its top level, and that the agent or flow uses."
            )
    others, number = await later_forks(temporal, source)
    check_ended(others)
    return fork_of(source, at, number, model, instructions, limits)
