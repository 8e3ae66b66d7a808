"""What a run looks up once, at its start."""

from __future__ import annotations

from temporalio.client import Client
from temporalio.service import RPCError

from surefoot.activities.forking import forking
from surefoot.activities.history import History
from surefoot.activities.models import Models
from surefoot.definitions.agent import Agent
from surefoot.definitions.app import App
from surefoot.errors import ModelError, RunNotFound, UsageError
from surefoot.records.limits import layered
from surefoot.records.models import Model
from surefoot.records.wire import WAITING_ATTRIBUTE, Manifest, Opening, Start, model_key


async def is_searchable(client: Client) -> bool:
    """Asked with a query, since not every client may list a namespace's search attributes."""
    try:
        await client.count_workflows(f"{WAITING_ATTRIBUTE} = true AND WorkflowId = 'surefoot'")
    except RPCError:
        return False
    return True


async def open_run(
    client: Client, app: App, models: Models, name: str, start: Start, *, searchable: bool
) -> Opening:
    try:
        if name not in app.members:
            known = ", ".join(sorted(app.members))
            raise UsageError(
                f"The worker has no agent or flow named {name!r}. It has: {known}. Use one of "
                "those, or give each app a task queue of its own with SUREFOOT_TASK_QUEUE."
            )
        manifest = await describe(app, models, name)
        await _check_start(app, models, name, start, manifest)
        opening = Opening(manifest=manifest, searchable=searchable)
        if start.fork:
            return await forking(client, start.fork, opening)
        return await _following(client, start, opening) if start.follows else opening
    except (UsageError, ModelError, RunNotFound) as error:
        return Opening(manifest=Manifest(refusal=str(error)))


async def describe(app: App, models: Models, name: str) -> Manifest:
    members = app.reachable(name)
    resolved = {}
    for declared in (model for member in members for model in member.models):
        try:
            resolved[model_key(declared)] = await models.resolve(declared)
        except ModelError:
            continue  # It is reported if and when the model is needed.
    return Manifest(targets={m.spec.name: m.spec for m in members}, models=resolved)


def check_priced(model: Model) -> None:
    for each in (model, *model.fallback):
        if each.price is None:
            raise UsageError(
                f"max_cost_usd cannot be enforced, since the price of {each.name} is not known. "
                f"Give it with Model({each.name!r}, price=Price(input=..., output=...)), in "
                "dollars per million tokens."
            )


async def _check_start(
    app: App, models: Models, name: str, start: Start, manifest: Manifest
) -> None:
    target, spec = app.members[name].target, manifest.targets[name]
    if isinstance(target, Agent):
        if not isinstance(start.task, str):
            raise UsageError(f"The task of agent {name} must be a string.")
        if start.task == "" and not start.images:
            raise UsageError(f"The task of agent {name} is empty. Say what it should do.")
        model = (start.fork and start.fork.model) or target.model
        if target.strategy is None or model:
            models.endpoints.check(await models.resolve(model))
    else:
        target._arguments(start.task)
    if layered(spec.strategy_limits, spec.limits, start.limits).max_cost_usd is not None:
        for model in manifest.models.values():
            check_priced(model)


async def _following(client: Client, start: Start, opening: Opening) -> Opening:
    before = await History(client, start.follows or "").read()
    if not before.ending:
        raise UsageError(
            f"Run {start.follows} is still open. Steer it with send(), or wait for it."
        )
    caller = before.start.caller or before.opening.caller
    if start.caller is not None and start.caller != caller:
        raise UsageError(f"Run {start.follows} acted for another caller, so it cannot be followed.")
    inherited = {
        "caller": caller,
        "transcript": tuple(before.closed_transcript()),
        "earlier_writes": (*before.opening.earlier_writes, *before.writes),
    }
    return opening.model_copy(update=inherited)
