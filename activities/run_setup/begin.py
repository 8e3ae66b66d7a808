"""What a run looks up once, at its start."""

from __future__ import annotations

from collections.abc import Iterable

from temporalio.client import Client
from temporalio.service import RPCError

from surefoot.activities.llm.activity import Models
from surefoot.activities.llm.quota import with_quota_key
from surefoot.activities.run_setup.follows import inherited
from surefoot.activities.run_setup.fork import forking
from surefoot.activities.run_setup.prepare import prepared
from surefoot.definitions.agent import Agent
from surefoot.definitions.app import App
from surefoot.definitions.flow import flow_arguments
from surefoot.errors import ModelError, RunNotFound, UsageError
from surefoot.provenance.sources import room_for
from surefoot.records.base import JsonObject, checked_json
from surefoot.records.headers import chain, with_headers_of
from surefoot.records.limits import layered
from surefoot.records.models import Model
from surefoot.records.specs import TargetSpec
from surefoot.records.wire import WAITING_ATTRIBUTE, Manifest, RunSetup, Start, model_key


async def is_searchable(client: Client) -> bool:
    """Asked with a query, since not every client may list a namespace's search attributes."""
    try:
        await client.count_workflows(f"{WAITING_ATTRIBUTE} = true AND WorkflowId = 'surefoot'")
    except RPCError:
        return False
    return True


async def set_up_run(
    client: Client,
    app: App,
    models: Models,
    name: str,
    start: Start,
    *,
    searchable: bool,
    dry_run: bool = False,
) -> RunSetup:
    """A `dry_run` only looks for a refusal, and calls no `prepare`."""
    run_setup = RunSetup(manifest=Manifest())
    try:
        # First, so that a run that is refused still passes the conversation on.
        run_setup = (
            await inherited(client, name, start, room_for(app)) if start.follows else run_setup
        )
        if name not in app.members:
            known = ", ".join(sorted(app.members))
            raise UsageError(
                f"The worker has no agent or flow named {name!r}. It has: {known}. Use one of "
                "those, or give each app a task queue of its own with SUREFOOT_TASK_QUEUE."
            )
        names = dict.fromkeys([name, *_guards_above(app, start)])
        caller = start.caller or run_setup.caller
        manifest = await describe(app, models, names, caller)
        if not start.batch:
            for spec in [manifest.targets[each] for each in names]:
                if spec.unprepared and not dry_run:
                    manifest = manifest.including(*await prepare_agent(app, models, spec, caller))
            await _check_start(app, models, name, start, manifest)
        begun = run_setup.model_copy(update={"manifest": manifest, "searchable": searchable})
        begun = await forking(client, start.fork, begun) if start.fork else begun
        begun = _with_handoffs_left(begun, name)
        if start.inherited:
            return begun.model_copy(update={"conversation": start.inherited.conversation})
        return begun
    except (UsageError, ModelError, RunNotFound) as error:
        return run_setup.model_copy(update={"manifest": Manifest(refusal=str(error))})


def _with_handoffs_left(setup: RunSetup, name: str) -> RunSetup:
    """A conversation goes back to its first agent if a deploy has cut off the one that had it."""
    within_reach = [name]
    for each in within_reach:
        within_reach += set(setup.manifest.targets[each].handoffs) - set(within_reach)
    left = [each for each in setup.handoffs if each in within_reach]
    is_cut_off = not left or left[-1] != setup.handoffs[-1]
    return setup.model_copy(update={"handoffs": () if is_cut_off else tuple(left)})


def _guards_above(app: App, start: Start) -> tuple[str, ...]:
    names = start.inherited.guarded_by if start.inherited else ()
    if lacking := next((name for name in names if name not in app.members), None):
        raise UsageError(
            f"The run is under the guardrails of {lacking}, which this worker does not serve. "
            "Deploy an app that has it."
        )
    return names


async def describe(
    app: App, models: Models, names: Iterable[str], caller: JsonObject | None
) -> Manifest:
    members = [member for name in names for member in app.reachable(name)]
    resolved = {}
    for declared in (model for member in members for model in member.models):
        try:
            model = await models.resolve(declared)
        except ModelError:
            continue  # It is reported if and when the model is needed.
        resolved[model_key(declared)] = await with_quota_key(model, declared, caller)
    return Manifest(targets={m.spec.name: m.spec for m in members}, models=resolved)


async def prepare_agent(
    app: App, models: Models, spec: TargetSpec, caller: JsonObject | None
) -> tuple[TargetSpec, dict[str, Model]]:
    """The agent for this caller, and its model for the manifest. Raises `UsageError`."""
    declared, spec = spec.model, await prepared(app, spec, caller, models.api_keys)
    if not (chosen := spec.model) or chosen == declared:
        return spec, {}
    model = await with_quota_key(await models.resolve(chosen), chosen, caller)
    # A worker that lacks headers which the manifest names would send the declared ones instead.
    unnamed = [each.model_copy(update={"header_digest": None}) for each in chain(model)]
    return spec, {model_key(chosen): with_headers_of(model, unnamed)}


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
        sub_agents = (tool.name for tool in owner.spec.tools if tool.delegated)
        for helper in (app.members[each] for each in (*sub_agents, *owner.spec.handoffs)):
            if helper.needs_default_model:
                try:
                    await models.resolve(None)
                except ModelError as error:
                    kind = "Agent" if helper.spec.name in owner.spec.handoffs else "Sub-agent"
                    about = f"{kind} {helper.spec.name} does not get {owner.spec.name}'s model."
                    raise UsageError(f"{about} {error}") from None


async def _check_start(
    app: App, models: Models, name: str, start: Start, manifest: Manifest
) -> None:
    target, spec = app.members[name].target, manifest.targets[name]
    if refusal := next(filter(None, (each.refusal for each in app.reachable(name))), None):
        raise UsageError(refusal)
    for member in app.reachable(name):
        member.check_keys(member.models)
    checked_json(start.task, "The task")
    if isinstance(target, Agent):
        if not isinstance(start.task, str):
            raise UsageError(f"The task of agent {name} must be a string.")
        if start.task == "" and not start.attachments:
            raise UsageError(f"The task of agent {name} is empty. Say what it should do.")
        model = (start.fork and start.fork.model) or spec.model
        if (target.strategy is None or model) and not spec.unprepared:
            models.endpoints.check(await models.resolve(model))
    else:
        flow_arguments(target, start.task)
    if not (start.fork and start.fork.model):
        await _check_sub_agents(app, models, name)
    if layered(spec.strategy_limits, spec.limits, start.limits).max_cost_usd is not None:
        for model in manifest.models.values():
            check_priced(model)
