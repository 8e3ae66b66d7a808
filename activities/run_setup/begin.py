"""What a run looks up once, at its start."""

from __future__ import annotations

from temporalio.client import Client
from temporalio.service import RPCError

from surefoot.activities.llm.activity import Models
from surefoot.activities.llm.quota import with_quota_key
from surefoot.activities.run_setup.follows import inherited
from surefoot.activities.run_setup.fork import forking
from surefoot.definitions.agent import Agent
from surefoot.definitions.app import App
from surefoot.definitions.flow import flow_arguments
from surefoot.errors import ModelError, RunNotFound, UsageError
from surefoot.provenance.sources import room_for
from surefoot.records.base import JsonObject, checked_json
from surefoot.records.limits import layered
from surefoot.records.models import Model
from surefoot.records.wire import WAITING_ATTRIBUTE, Manifest, RunSetup, Start, model_key


async def is_searchable(client: Client) -> bool:
    """Asked with a query, since not every client may list a namespace's search attributes."""
    try:
        await client.count_workflows(f"{WAITING_ATTRIBUTE} = true AND WorkflowId = 'surefoot'")
    except RPCError:
        return False
    return True


async def set_up_run(
    client: Client, app: App, models: Models, name: str, start: Start, *, searchable: bool
) -> RunSetup:
    run_setup = RunSetup(manifest=Manifest())
    try:
        # First, so that a run that is refused still passes the conversation on.
        run_setup = await inherited(client, start, room_for(app)) if start.follows else run_setup
        if name not in app.members:
            known = ", ".join(sorted(app.members))
            raise UsageError(
                f"The worker has no agent or flow named {name!r}. It has: {known}. Use one of "
                "those, or give each app a task queue of its own with SUREFOOT_TASK_QUEUE."
            )
        manifest = await describe(app, models, name, start.caller or run_setup.caller)
        if not start.batch:
            await _check_start(app, models, name, start, manifest)
        begun = run_setup.model_copy(update={"manifest": manifest, "searchable": searchable})
        begun = await forking(client, start.fork, begun) if start.fork else begun
        if start.inherited:
            return begun.model_copy(update={"conversation": start.inherited.conversation})
        return begun
    except (UsageError, ModelError, RunNotFound) as error:
        return run_setup.model_copy(update={"manifest": Manifest(refusal=str(error))})


async def describe(app: App, models: Models, name: str, caller: JsonObject | None) -> Manifest:
    members = app.reachable(name)
    resolved = {}
    for declared in (model for member in members for model in member.models):
        try:
            model = await models.resolve(declared)
        except ModelError:
            continue  # It is reported if and when the model is needed.
        resolved[model_key(declared)] = await with_quota_key(model, declared, caller)
    return Manifest(targets={m.spec.name: m.spec for m in members}, models=resolved)


def check_priced(model: Model, limit: str = "max_cost_usd") -> None:
    for each in (model, *model.fallback):
        if each.price is None:
            raise UsageError(
                f"{limit} cannot be enforced, since the price of {each.name} is not known. "
                f"Give it with Model({each.name!r}, price=Price(input=..., output=...)), in "
                "dollars per million tokens."
            )


async def _check_sub_agents(app: App, models: Models, name: str) -> None:
    """Later, the lack of a model would be a failed call, which the calling model talks past."""
    for owner in app.reachable(name):
        for helper in (app.members[tool.name] for tool in owner.spec.tools if tool.delegated):
            if helper.needs_default_model:
                try:
                    await models.resolve(None)
                except ModelError as error:
                    about = f"Sub-agent {helper.spec.name} does not get {owner.spec.name}'s model."
                    raise UsageError(f"{about} {error}") from None


async def _check_start(
    app: App, models: Models, name: str, start: Start, manifest: Manifest
) -> None:
    target, spec = app.members[name].target, manifest.targets[name]
    if refusal := next(filter(None, (each.refusal for each in app.reachable(name))), None):
        raise UsageError(refusal)
    checked_json(start.task, "The task")
    if isinstance(target, Agent):
        if not isinstance(start.task, str):
            raise UsageError(f"The task of agent {name} must be a string.")
        if start.task == "" and not start.attachments:
            raise UsageError(f"The task of agent {name} is empty. Say what it should do.")
        model = (start.fork and start.fork.model) or target.model
        if target.strategy is None or model:
            models.endpoints.check(await models.resolve(model))
    else:
        flow_arguments(target, start.task)
    if not (start.fork and start.fork.model):
        await _check_sub_agents(app, models, name)
    if layered(spec.strategy_limits, spec.limits, start.limits).max_cost_usd is not None:
        for model in manifest.models.values():
            check_priced(model)
