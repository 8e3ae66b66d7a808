"""A run, one of its steps and a list of runs, laid out for reading."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.text import Text

from surefoot.cli.diagnostics import stall_message
from surefoot.cli.render import lines
from surefoot.cli.render.children import children_line, show_children
from surefoot.cli.render.graphs import plan_graph, search_tree
from surefoot.cli.render.requests import provenance_table, show_commands, show_request
from surefoot.cli.render.terminal import (
    STATE_STYLES,
    Screen,
    ago,
    brief,
    format_duration,
    format_usage,
    readable,
    text,
)
from surefoot.client.run import Run
from surefoot.errors import UsageError
from surefoot.records import events as ev
from surefoot.records.base import call_text, count, to_text
from surefoot.records.messages import Message
from surefoot.records.plan_versions import plan_versions
from surefoot.records.results import RunSummary
from surefoot.records.searches import SearchUpdate, search_trees
from surefoot.records.states import DisplayState, display_state
from surefoot.records.trajectory import ModelStep, Step, Trajectory


def show_runs(screen: Screen, runs: Sequence[RunSummary]) -> None:
    nested = any(run.parent for run in runs)
    rows = [
        [
            text(run.id),
            _state(display_state(run)),
            text(ago(run.started_at)),
            text(run.name),
            *([text(run.parent or "")] if nested else []),
            text(format_usage(run.usage) if run.usage else ""),
            text("" if run.task == "null" else brief(run.task)),
        ]
        for run in runs
    ]
    screen.table(["RUN", "STATE", "STARTED", "NAME", *["PARENT"] * nested, "SPENT", "TASK"], rows)


def _state(state: DisplayState) -> Text:
    detail = f" ({brief(state.detail, 30)})" if state.detail else ""
    check = f", {count(state.unsettled_writes, 'write')} to check" if state.unsettled_writes else ""
    return text((state.name + detail + check, _style(state)), (", retried" * state.retried, "dim"))


def _style(state: DisplayState) -> str:
    is_in_doubt = state.name == "completed" and state.unsettled_writes
    return "yellow" if is_in_doubt else STATE_STYLES[state.name]


def show_run(
    screen: Screen, run: Trajectory, url: str | None, problem: str | None, retry: str | None = None
) -> None:
    screen.say((run.run_id, "bold"), "  ", _state(display_state(run, retry)))
    facts = {
        "Name": run.name,
        "Task": brief(to_text(run.task), 1000) if run.task is not None else None,
        "Caller": run.caller and to_text(run.caller),
        "Parent": run.parent,
        "Follows": run.follows,
        "Retry of": run.retry_of,
        "Fork of": run.forked_from != run.retry_of
        and f"{run.forked_from}, from its step {run.forked_at}",
        "Retry": retry,
        "Started": f"{run.started_at.astimezone():%Y-%m-%d %H:%M:%S %Z} ({ago(run.started_at)})",
        "Used": summary(run),
        "Missing": run.missing_steps
        and f"steps 1 to {run.missing_steps}, which Temporal no longer keeps",
        "Temporal": url,
    }
    for name, fact in facts.items():
        if fact:
            screen.say((f"{name:10}", "dim"), str(fact))
    for plan in plan_versions(run):
        _heading(screen, "Plan", plan.path)
        screen.row(*plan_graph(plan.steps, plan.states))
    for tree in search_trees(run.notes):
        _heading(screen, f"Search ({brief(tree.method)})", tree.path)
        screen.row(*search_tree(tree))
    if timeline := sorted(_timeline(run), key=lambda entry: entry[0]):
        _heading(screen, "Steps")
        screen.row(*(row for _, row in timeline))
    if run.children:
        _heading(screen, "Child runs")
        show_children(screen, run)
    if run.waits:
        screen.line()
    for wait in run.waits:
        screen.say((f"Step {wait.step}: {brief(wait.describe(), 400)}.", "yellow"))
    for request in run.pending:
        screen.line()
        show_request(screen, request)
        show_commands(screen, request)
    if run.report:
        _heading(screen, "Report")
        screen.say(run.report)
    if run.state == "completed" and run.output is not None:
        _heading(screen, "Output")
        show_output(screen, run)
    if problem := stall_message(run) if run.stalled else problem:
        screen.line()
        screen.say((problem, "yellow"))


def _heading(screen: Screen, title: str, path: Sequence[str] = ()) -> None:
    screen.line()
    screen.say(lines.path_prefix(path), (title, "bold"))


def _timeline(run: Trajectory) -> Iterator[tuple[datetime, Text]]:
    width = len(str(max((step.number for step in (*run.steps[-1:], *run.children)), default=0))) + 2
    for step in run.steps:
        reused = ("reused " if step.reused else "", "blue")
        yield step.started_at, text((f"{step.number:{width}} ", "dim"), reused, _step_line(step))
    for each in run.children:
        yield each.started_at, text((f"{each.number:{width}} ", "dim"), children_line(each))
    for event in (*run.decisions, *run.notes):
        is_drawn = isinstance(
            event, ev.PlanProgress | ev.ChildrenStarted | ev.ChildrenEnded
        ) or SearchUpdate.of(event)
        if not is_drawn and (line := lines.event_line(event)):
            yield event.at, text(" " * (width + 1), line)


def _step_line(step: Step) -> Text:
    took = step.finished_at - step.started_at if step.finished_at else None
    if isinstance(step, ModelStep):
        state = "error" if step.error else "ok" if step.finished_at else "running"
        reply = _message_text(step.reply) if step.reply else ""
        return lines.model_line(
            state, step.path, step.model, step.usage, took=took, reply=reply, error=step.error
        )
    marks = [
        *([f"{step.attempts} attempts"] if step.attempts > 1 else []),
        *(["undone"] if step.undone else []),
    ]
    return lines.tool_line(
        step.status,
        step.path,
        step.tool,
        step.args,
        took=took,
        remark=", ".join(marks),
        result=step.result,
        error=step.error,
    )


def _message_text(message: Message) -> str:
    calls = [call_text(call.name, call.args, 100_000) for call in message.tool_calls]
    attached = ["(image)"] * len(message.images) + [f"({file.name})" for file in message.files]
    return "\n".join(filter(None, [message.content, *calls, *attached]))


def step_of(run: Trajectory, number: int) -> Step:
    if found := next((step for step in run.steps if step.number == number), None):
        return found
    raise UsageError(f"Run {run.run_id} has no step {number}. Leave out --step to list them.")


def show_step(screen: Screen, run: Trajectory, step: Step) -> None:
    if isinstance(step, ModelStep):
        parts = [
            ("instructions", run.setups[step.setup].instructions),
            *((message.role, _message_text(message)) for message in run.prompt(step)),
            ("reply", _message_text(step.reply) if step.reply else ""),
        ]
    else:
        parts = [
            ("arguments", readable(step.args)),
            ("approved by", ", ".join(step.approved_by)),
            ("result", "" if step.result is None else readable(step.result)),
        ]
    screen.row(_step_line(step))
    for title, content in [*parts, ("error", step.error or "")]:
        if content:
            _heading(screen, title.capitalize())
            screen.say("  ", content.replace("\n", "\n  "))
    if not isinstance(step, ModelStep) and step.provenance:
        _heading(screen, "Where the values came from")
        screen.print(provenance_table(step.provenance))


def show_heading(screen: Screen, run: Run[Any]) -> None:
    screen.say(("Run ", "dim"), (run.id, "bold"))
    if run.url:
        screen.say((run.url, "dim underline"))
    screen.line()


def show_ending(screen: Screen, trajectory: Trajectory) -> None:
    """How the run ended, without its output."""
    state = display_state(trajectory)
    heading = _state(state.model_copy(update={"detail": None})).plain.capitalize()
    screen.line()
    screen.say((heading, f"bold {_style(state)}"), (f"  {summary(trajectory)}", "dim"))
    if trajectory.report:
        screen.say(trajectory.report)


def show_output(screen: Screen, trajectory: Trajectory) -> None:
    if isinstance(output := trajectory.output, str):
        screen.prose(output)
    elif output is not None:
        screen.say(readable(output))


def summary(trajectory: Trajectory) -> str:
    finished = trajectory.finished_at
    return " · ".join(
        [
            *([format_duration(finished - trajectory.started_at)] if finished else []),
            count(trajectory.usage.turns, "model call"),
            count(len(trajectory.tool_calls), "tool call"),
            format_usage(trajectory.usage),
        ]
    )
