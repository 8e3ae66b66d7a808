"""One line for each thing that happens in a run."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from rich.text import Text

from surefoot.cli.render.terminal import brief, format_duration, format_usage, text
from surefoot.records import events as ev
from surefoot.records.base import Json, JsonObject, call_text, count, to_text
from surefoot.records.models import Usage
from surefoot.records.notes import Compaction, Draft, Lesson
from surefoot.records.searches import SearchUpdate

MARKS = {
    "ok": ("✓", "green"),
    "error": ("✗", "red"),
    "rejected": ("✗", "red"),
    "unknown": ("?", "yellow"),
    "cancelled": ("-", "dim"),
    "waiting": ("…", "yellow"),
    "running": ("…", "cyan"),
    "note": ("·", "dim"),
}
_OUTCOMES = {
    "approved": ("ok", "Approved"),
    "rejected": ("rejected", "Rejected"),
    "expired": ("rejected", "Nobody decided in time"),
    "withdrawn": ("cancelled", "No longer needed"),
    "answered": ("ok", "Answered"),
    "happened": ("ok", "Found to have happened"),
    "not_happened": ("ok", "Found not to have happened"),
}
_WAIT_OUTCOMES = {
    "ok": ("ok", "Consumed"),
    "timed_out": ("error", "Timed out waiting for"),
    "cancelled": ("cancelled", "Stopped waiting for"),
}


def line(state: str, path: Sequence[str], *parts: str | Text | tuple[str, str]) -> Text:
    return text(MARKS[state], " ", path_prefix(path), *parts)


def path_prefix(path: Sequence[str]) -> Text:
    return text(*((f"{brief(name, 40)} › ", "cyan") for name in path))


def tool_line(
    state: str,
    path: Sequence[str],
    tool: str,
    args: JsonObject,
    *,
    took: timedelta | None = None,
    remark: str = "",
    result: Json = None,
    error: str | None = None,
) -> Text:
    name, bracket, rest = call_text(tool, args, 80).partition("(")
    said = line(state, path, (name, "bold"), bracket + rest, _took(took))
    said.append(remark and f" · {remark}", "yellow")
    return _with_outcome(said, "" if result is None else to_text(result), error)


def model_line(
    state: str,
    path: Sequence[str],
    model: str,
    usage: Usage,
    *,
    took: timedelta | None = None,
    reply: str = "",
    error: str | None = None,
) -> Text:
    cost = (f" · {format_usage(usage)}" if usage.tokens else "", "dim")
    return _with_outcome(
        line(state, path, (brief(model), "magenta"), _took(took), cost), reply, error
    )


def _took(took: timedelta | None) -> tuple[str, str]:
    return ("" if took is None else f"  {format_duration(took)}", "dim")


def _with_outcome(said: Text, result: str, error: str | None) -> Text:
    if error:
        return text(said, (f"  {brief(error)}", "red"))
    return text(said, (f"  → {brief(result)}", "dim")) if result else said


def event_line(event: ev.Event) -> Text | None:
    """The line for an event that is not a call's beginning or end, if it deserves one."""
    path = event.path
    match event:
        case ev.ApprovalDecided(request=request, outcome=outcome, by=by, reason=reason):
            state, verdict = _OUTCOMES[outcome]
            who = f" by {brief(by)}" if by else ""
            edited = " with an edit" if request.revision and outcome == "approved" else ""
            why = f" ({brief(reason)})" if reason else ""
            about = (f"  {brief(request.title)}", "dim")
            return line(state, request.path, (verdict + who + edited, "bold"), why, about)
        case ev.DecisionCounted(request=request, by=by):
            tally = f"{len(request.approved_by)} of {request.quorum}"
            return line(
                "waiting", path, f"Approved by {brief(by)} ({tally})  {brief(request.title)}"
            )
        case ev.ApprovalEscalated(request=request):
            to = f" to {brief(', '.join(request.escalates_to))}" if request.escalates_to else ""
            return line("waiting", path, f"Escalated{to}", (f"  {brief(request.title)}", "dim"))
        case ev.OnFinishCalled(tool=tool, error=error):
            said = line("error" if error else "ok", path, (brief(tool), "bold"), " (on_finish)")
            return _with_outcome(said, "", error)
        case ev.DecisionIgnored(reason=reason):
            return line("note", path, (f"A decision changed nothing: {brief(reason)}", "yellow"))
        case ev.ToolInDoubt(tool=tool, reason=reason):
            return line("unknown", path, (brief(tool), "bold"), f" is in doubt: {brief(reason)}")
        case ev.ToolUndone(tool=tool, step=step, error=None):
            return line("ok", path, f"Undid {brief(tool)} (step {step})")
        case ev.ToolUndone(tool=tool, step=step, error=str(error)):
            return line(
                "error", path, f"Could not undo {brief(tool)} (step {step}): {brief(error)}"
            )
        case ev.PlanProgress(id=id, state="failed" | "skipped" as state):
            return line("note", path, (f"Plan step {brief(id)}: {state}", "dim"))
        case ev.WaitStarted(wait=wait):
            hint = "  Any requests are in `surefoot inbox`." if wait.kind == "child" else ""
            return line("waiting", path, (brief(wait.describe(), 400), "yellow"), (hint, "dim"))
        case ev.EventReceived(data=data):
            said = line("note", path, "Received ", _event_name(event))
            return _with_outcome(said, "" if data is None else to_text(data), None)
        case ev.EventIgnored(reason=reason):
            problem = (f": {brief(reason, 300)}", "yellow")
            return line("note", path, "Ignored ", _event_name(event), problem)
        case ev.WaitForFinished(step=step, name=name, status=status, reused=reused):
            state, how = _WAIT_OUTCOMES[status]
            remark = (f"  step {step}{' · reused' if reused else ''}", "dim")
            return line(state, path, f"{how} the event ", (brief(name), "bold"), remark)
        case ev.ChildrenEnded(step=step, tally=tally):
            state = "error" if tally.failed else "ok"
            return line(state, path, f"Child runs: {tally.describe()}", (f"  step {step}", "dim"))
        case ev.StatusSet(text=status):
            return line("note", path, brief(status))
        case ev.MessageReceived(text=message):
            return line("note", path, ("Message: ", "bold"), brief(message))
        case ev.HandedOff(source=source, target=target):
            return line("note", path, ("Handoff: ", "bold"), brief(f"{source} to {target}"))
        case ev.Note():
            return line("note", path, brief(_note_text(event)))
    return None


def _event_name(event: ev.EventReceived | ev.EventIgnored) -> Text:
    name = text("the event ", (brief(event.name), "bold")) if event.name else text("an event")
    return text(name, f" ({brief(event.id, 40)})" if event.id else "")


def _note_text(note: ev.Note) -> str:
    if draft := Draft.of(note):
        verdict = "passed" if draft.passed else "did not pass"
        return f"Draft {draft.number} {verdict}" + (f": {draft.feedback}" if draft.feedback else "")
    if lesson := Lesson.of(note):
        return f"Lesson {lesson.number}: {lesson.text}"
    if summary := Compaction.of(note):
        sizes = f"about {summary.tokens_before:,} to {summary.tokens_after:,} tokens"
        return f"Summarised {count(summary.messages, 'message')}, from {sizes}"
    if search := SearchUpdate.of(note):
        valued = [node for node in search.nodes if node.value is not None and node.text]
        best = max(valued, key=lambda node: node.value or 0, default=None)
        about = f", the best at {best.value:g}: {best.text}" if best else ""
        return f"Search ({search.method}): {count(len(search.nodes), 'node')}{about}"
    return note.kind if note.data is None else f"{note.kind}: {to_text(note.data)}"
