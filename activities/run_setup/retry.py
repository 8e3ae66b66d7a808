"""What a retry takes anew, where any other fork would reuse it."""

from __future__ import annotations

from collections.abc import Mapping

from surefoot.history.projection import Projection
from surefoot.records import events as ev
from surefoot.records.forks import Answer
from surefoot.records.identity import same


def failures_to_retry(
    run: Projection, began: Mapping[int, int], finished: Mapping[int, int]
) -> set[int]:
    """The step whose error ended the run, and those that failed beside it or after it.

    It need not be the last step: a `finally` or a parallel branch may have taken more. `began` and
    `finished` have the `seq` of each step's events.
    """
    errors = {n: turn.error for n, turn in run.models.items()}
    errors |= {n: call.error for n, call in run.tools.items() if not call.delegated}
    failed = {n: error.strip() for n, error in errors.items() if error and n in finished}
    why = run.ending.why if run.ending else ""
    cause = max((n for n, error in failed.items() if error and error in why), default=None)
    return {n for n in failed if cause and finished[n] >= began[cause]}


def doubts_taken_over(run: Projection) -> dict[int, Answer]:
    """By step: the writes in doubt that a retry took from its source, and now answers for."""
    doubts = [answer for answer in run.answers.values() if answer.doubt]
    if not doubts:
        return {}
    taken: dict[int, Answer] = {}
    started: dict[int, ev.ToolStarted] = {}
    for event in run.events:
        if isinstance(event, ev.ToolStarted):
            started[event.step] = event
        elif isinstance(event, ev.ToolInDoubt) and event.step not in taken:
            call = started.get(event.step)
            if call and (answer := next((a for a in doubts if _is_for(a, call)), None)):
                doubts.remove(answer)
                taken[event.step] = answer
    return taken


def _is_for(answer: Answer, call: ev.ToolStarted) -> bool:
    made = answer.call
    return bool(
        made and (made.path, made.tool) == (call.path, call.tool) and same(made.args, call.args)
    )
