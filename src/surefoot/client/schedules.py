"""Starting runs on a schedule, with Temporal Schedules."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import get_args

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionExecutionStartWorkflow,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleDescription,
    ScheduleIntervalSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
)
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from surefoot.definitions.approval import check_duration
from surefoot.errors import Unavailable, UsageError
from surefoot.history.decoder import decode
from surefoot.records import wire
from surefoot.records.base import one_line, visible
from surefoot.records.markdown import plain
from surefoot.records.payloads import pack, read_start, unpack_json
from surefoot.records.schedules import Overlap, ScheduleSummary

# A run's id is the schedule's and the time, and has at most 200 characters.
_LONGEST_ID = 200 - len("-2027-01-01T06:00:00Z")
_DESCRIBED_AT_ONCE = 8
_CRON_NAMES = ("@yearly", "@monthly", "@weekly", "@daily", "@hourly")
_CRON_HELP = "Give the minute, hour, day of the month, month and day of the week, as in '0 6 1 * *'"


def make_spec(cron: str | None, every: timedelta | None, timezone: str) -> ScheduleSpec:
    if (cron is None) == (every is None):
        raise UsageError("A schedule takes either cron, such as '0 6 1 * *', or every.")
    if not (isinstance(timezone, str) and timezone) or timezone == "Local":
        raise UsageError(f"{timezone!r} is not a time zone. Use a name such as 'Europe/Oslo'.")
    if every is not None:
        check_duration(every, "every=")
        if every.microseconds:
            raise UsageError("every takes a whole number of seconds, and at least one.")
        if timezone != "UTC":
            raise UsageError("An interval has no time zone. For a local time of day, use cron.")
        return ScheduleSpec(intervals=[ScheduleIntervalSpec(every)])
    fields = cron.split() if isinstance(cron, str) else []
    text = " ".join(fields)
    # Temporal would take a sixth field for the year, and the end of `MON#2` for a comment.
    if not (len(fields) == 5 or text in _CRON_NAMES) or "#" in text:
        raise UsageError(f"{cron!r} is not a cron expression that Temporal has. {_CRON_HELP}.")
    # Temporal keeps only what it has parsed, and the comment.
    return ScheduleSpec(cron_expressions=[f"{text} # {text}"], time_zone_name=timezone)


class Schedules:
    """Those that start Surefoot's runs on one task queue."""

    def __init__(self, client: Client, task_queue: str) -> None:
        self._client, self._queue = client, task_queue

    async def create(
        self,
        id: str,
        name: str,
        start: wire.Start,
        spec: ScheduleSpec,
        overlap: Overlap,
        *,
        replace: bool,
    ) -> ScheduleSummary:
        _check_id(id)
        if overlap not in get_args(Overlap):
            raise UsageError(f"overlap is one of {', '.join(get_args(Overlap))}, not {overlap!r}.")
        memo = wire.Memo.of(start, start.caller)
        action = ScheduleActionStartWorkflow(
            name,
            pack(start),
            id=id,
            task_queue=self._queue,
            memo={wire.MEMO_KEY: pack(memo)},
            static_summary=None if start.task is None else plain(one_line(memo.task, 90)),
        )
        policy = SchedulePolicy(overlap=ScheduleOverlapPolicy[overlap.upper()])
        schedule, handle = Schedule(action, spec, policy), self._client.get_schedule_handle(id)
        with _explaining(f"create the schedule {id}"):
            before = None
            try:
                await self._client.create_schedule(id, schedule)
            except ScheduleAlreadyRunningError:
                before = await self._own(id)
                if not (differing := await self._differences(before, schedule, start)):
                    return await self._summary(before)
                if not replace:
                    raise UsageError(
                        f"Schedule {id} exists with another {' and '.join(differing)}. Use a new "
                        "id, or change it with replace=True (--replace)."
                    ) from None
                # In place, so that it stays paused if it is, and knows which of its runs is open.
                await self._update(id, dataclasses.replace(schedule, state=before.schedule.state))
            made = await handle.describe()
            if spec.cron_expressions and not made.info.next_action_times:
                await (self._update(id, before.schedule) if before else handle.delete())
                raise UsageError(f"No date fits the cron expression of {id}. {_CRON_HELP}.")
        return await self._summary(made)

    async def list(self) -> list[ScheduleSummary]:
        slots = asyncio.Semaphore(_DESCRIBED_AT_ONCE)

        async def summary(id: str) -> ScheduleSummary | None:
            async with slots:
                found = await self._describe(id)
                return await self._summary(found) if found and self._is_own(found) else None

        with _explaining("list the schedules"):
            ids = sorted([each.id async for each in await self._client.list_schedules()])
            return [each for each in await asyncio.gather(*map(summary, ids)) if each]

    async def delete(self, id: str) -> None:
        _check_id(id)
        with _explaining(f"delete the schedule {id}"):
            await self._own(id)
            await self._client.get_schedule_handle(id).delete()

    async def _update(self, id: str, schedule: Schedule) -> None:
        await self._client.get_schedule_handle(id).update(lambda _: ScheduleUpdate(schedule))

    async def _describe(self, id: str) -> ScheduleDescription | None:
        try:
            return await self._client.get_schedule_handle(id).describe()
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return None
            raise

    async def _own(self, id: str) -> ScheduleDescription:
        if not (found := await self._describe(id)):
            raise UsageError(f"There is no schedule {id!r}. `surefoot schedules` lists them.")
        if not self._is_own(found):
            raise UsageError(
                f"Schedule {id} does not start Surefoot runs on the task queue {self._queue!r}. "
                "A namespace's task queues share their schedule ids, so use another id or queue."
            )
        return found

    def _is_own(self, found: ScheduleDescription) -> bool:
        action = found.raw_description.schedule.action.start_workflow
        return action.task_queue.name == self._queue and wire.MEMO_KEY in action.memo.fields

    async def _start(self, found: ScheduleDescription) -> wire.Start:
        action = found.raw_description.schedule.action.start_workflow
        context = WorkflowSerializationContext(
            namespace=self._client.namespace, workflow_id=action.workflow_id
        )
        raws = await decode(self._client, action.input.payloads, context)
        return read_start(unpack_json(raws[0]) if raws else None)

    async def _differences(
        self, found: ScheduleDescription, wanted: Schedule, start: wire.Start
    ) -> tuple[str, ...]:
        assert isinstance(wanted.action, ScheduleActionStartWorkflow)
        earlier, was = await self._start(found), found.schedule
        name = found.raw_description.schedule.action.start_workflow.workflow_type.name
        differences = {
            "agent or flow": name != wanted.action.workflow,
            "task": (earlier.task, earlier.attachments) != (start.task, start.attachments),
            "caller": earlier.caller != start.caller,
            "set of limits": earlier.limits != start.limits,
            "time": _times(was.spec) != _times(wanted.spec),
            "overlap policy": was.policy.overlap != wanted.policy.overlap,
        }
        return tuple(what for what, differs in differences.items() if differs)

    async def _summary(self, found: ScheduleDescription) -> ScheduleSummary:
        start, schedule, info = await self._start(found), found.schedule, found.info
        cron, every, timezone = _times(schedule.spec)
        last = info.recent_actions[-1].action if info.recent_actions else None
        return ScheduleSummary(
            id=found.id,
            name=found.raw_description.schedule.action.start_workflow.workflow_type.name,
            task=start.task,
            caller=start.caller,
            cron=cron,
            every=every,
            timezone=timezone,
            overlap=schedule.policy.overlap.name.lower(),
            paused=schedule.state.paused,
            next_at=None if schedule.state.paused else next(iter(info.next_action_times), None),
            last_run_id=last.workflow_id
            if isinstance(last, ScheduleActionExecutionStartWorkflow)
            else None,
            skipped=info.num_actions_skipped_overlap,
        )


def _times(spec: ScheduleSpec) -> tuple[str | None, timedelta | None, str]:
    crons = [each.partition(" # ")[0] for each in spec.cron_expressions]
    crons += [each.comment or "" for each in spec.calendars]
    cron = crons[0] if len(crons) == 1 else None
    every = spec.intervals[0].every if len(spec.intervals) == 1 else None
    return cron or None, every, spec.time_zone_name or "UTC"


def _check_id(id: object) -> None:
    if not (isinstance(id, str) and id.strip() and len(id) <= _LONGEST_ID and visible(id) == id):
        raise UsageError(
            f"{id!r} cannot be the id of a schedule. Use 1 to {_LONGEST_ID} printable characters."
        )


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        said = f"Temporal did not {what}: {error.message.rstrip('.')}."
        if error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise Unavailable(said) from None
        raise UsageError(
            f"{said} A cron expression is like '0 6 1 * *', and a time zone like 'Europe/Oslo'."
        ) from None
