"""What a parent finds out before it starts children, and when a child's id is taken."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from surefoot.activities.claims import claim_made
from surefoot.definitions.app import App
from surefoot.errors import RunNotFound, UsageError
from surefoot.history import memos
from surefoot.history.forks import later_forks
from surefoot.history.projection import Projection
from surefoot.history.reader import HistoryReader
from surefoot.history.retries import check_retriable, plan_retry, retry_among
from surefoot.records.children import Caution, ChildPlan, EarlierChildren, Outcome, Tally
from surefoot.records.forks import origin_of
from surefoot.records.identity import same
from surefoot.records.limits import layered
from surefoot.records.results import Write
from surefoot.records.wire import STILL_OPEN, Found, LookUp, Prepared


async def prepare(
    client: Client,
    app: App,
    name: str,
    *,
    step: int,
    fresh: ChildPlan,
    earlier: EarlierChildren | None,
    ids: Sequence[str],
    execution: str,
    conversation: str,
    unclaimed: Sequence[Write],
) -> Prepared:
    """`execution` is the one in which the run may write. After a reset it is not the current."""
    if name not in app.members:
        return Prepared(
            refusal=f"The worker does not serve {name}, so it cannot be a child run. Define it "
            "outside the flow, and add it to @flow(tools=[...])."
        )
    await claim_made(client, conversation, unclaimed)
    info, plan, why = activity.info(), earlier.plan if earlier else fresh, []
    run_id, since = info.workflow_id or "", earlier.at if earlier else None
    if earlier and datetime.now(UTC) - earlier.at > await _retention(client):
        why.append(
            f"Temporal may no longer keep the child runs of step {earlier.step} of run "
            f"{earlier.run_id}, and one of them may have made this call."
        )
    if info.workflow_run_id != execution:
        why.append(f"Run {run_id} was reset, and a child run may have made this call before that.")
        since = since or (await HistoryReader(client, run_id).read()).events[0].at
        plan = plan.model_copy(update={"carries_on": True})
    followed: tuple[str, ...] = ()
    if since and plan.carries_on:
        found, own = await memos.followers(client, info.task_queue, since), set(ids)
        followed = tuple(own & {id for each in found.by_run for id in (each, origin_of(each))})
    cautions = (*plan.cautions, *(Caution(run_id=run_id, step=step, text=text) for text in why))
    return Prepared(plan=plan.model_copy(update={"cautions": cautions, "followed": followed}))


async def _retention(client: Client) -> timedelta:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    described = await client.workflow_service.describe_namespace(request)
    return described.config.workflow_execution_retention_ttl.ToTimedelta()


async def look_up(client: Client, asked: LookUp) -> Found:
    """What came of the run that has the id, or of its last retry. Fails while that is open."""
    try:
        run = await HistoryReader(client, asked.id).read()
    except RunNotFound:
        return Found()
    if differs := _difference(run, asked):
        why = f"Run {asked.id} exists with another {differs}, so none was started. Use a new id."
        outcome = Outcome.without_run(asked.id, "failed", "conflict", why)
        return Found(outcome=outcome, tally=Tally.of(outcome))
    is_own = run.start.inherited is not None and run.start.inherited.stem == asked.plan.stem
    carries_on = is_own and asked.plan.carries_on and asked.id not in asked.plan.followed
    while True:
        if not (ending := run.ending):
            raise _still_open(run)
        if ending.status == "completed":
            break
        others, number = await later_forks(client, run)
        if retry := retry_among(others, run.run_id):
            run = retry
        elif carries_on and (found := await _retry(client, run, others, number, asked)):
            return found
        else:
            break
    outcome = ending.outcome(run.run_id)
    if is_own:
        return Found(outcome=outcome, tally=Tally.with_writes(outcome, ending.children))
    # It may repeat its task, which whoever started it may have trusted more than this parent does.
    return Found(outcome=outcome.model_copy(update={"trusted": ()}), tally=Tally.of(outcome))


def _difference(run: Projection, asked: LookUp) -> str:
    theirs, ours = run.start, asked.start
    differences = {
        "agent or flow": run.name != asked.name,
        "task": not same(theirs.task, ours.task)
        or (not theirs.carry and theirs.attachments != ours.attachments),
        "caller": (theirs.caller or run.run_setup.caller) != ours.caller,
    }
    return " and ".join(what for what, differs in differences.items() if differs)


async def _retry(
    client: Client, run: Projection, forks: Sequence[Projection], number: int, asked: LookUp
) -> Found | None:
    """`None` if the run cannot be retried, or a person has decided that it should end."""
    assert run.ending
    reason, ours = run.ending.stop_reason, asked.start
    if reason in ("rejected", "terminated") or (reason == "cancelled" and not run.cancelled_by):
        return None
    if still_open := next((fork for fork in forks if not fork.ending), None):
        raise _still_open(still_open)
    try:
        await check_retriable(client, run)
        id, start, _ = await plan_retry(client, run, number, layered(ours.limits))
    except UsageError:
        return None
    parentage = {"ancestors", "ancestor_names", "inherited", "traceparent"}
    return Found(next=(id, start.model_copy(update={k: getattr(ours, k) for k in parentage})))


def _still_open(run: Projection) -> ApplicationError:
    benign = ApplicationErrorCategory.BENIGN
    return ApplicationError(
        f"Run {run.run_id} is still open", run.run_id, type=STILL_OPEN, category=benign
    )
