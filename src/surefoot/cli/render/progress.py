"""A run's events on the screen, as they come."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from surefoot.cli.logs import log_briefly
from surefoot.cli.render import lines
from surefoot.cli.render.graphs import has_new_steps, plan_graph
from surefoot.cli.render.terminal import Screen, brief, format_duration, text
from surefoot.records import events as ev
from surefoot.records.base import call_text
from surefoot.records.plans import Plan

_MAX_IN_FLIGHT = 8
# Behind this, a model's words cannot pass for ours.
_RULE = "  │ "


@dataclass
class _ActiveCall:
    started: ev.ModelStarted | ev.ToolStarted
    said: str = ""
    attempt: int = 0

    @property
    def name(self) -> str:
        call = self.started
        return brief(
            call.model if call.type == "model_started" else call_text(call.tool, call.args)
        )


class Progress:
    """What has happened scrolls by. Under it, a terminal shows what is going on.

    Elsewhere nothing can be redrawn, so words are written out as they come.
    """

    def __init__(self, screen: Screen, *, turns: bool = True) -> None:
        self.screen = screen
        self.streamed = ""
        """The last reply, if it was written out in full and for good."""
        self._turns = turns
        self._active: dict[int, _ActiveCall] = {}
        self._plans: dict[tuple[str, ...], Plan] = {}
        self._streaming: _ActiveCall | None = None
        self._held: list[Callable[[], None]] | None = None
        self._spinner = Spinner("dots", style="cyan")
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if self.screen.is_interactive:
            self._live = Live(
                console=self.screen,
                get_renderable=self._render_live,
                transient=True,
                refresh_per_second=12,
            )
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._end_stream()
        if self._live:
            self._live.stop()
            self._live = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep off the screen while a person types, and catch up afterwards."""
        self.__exit__()
        held: list[Callable[[], None]] = []
        self._held = held
        try:
            yield
        finally:
            self._held = None
            for draw in held:
                draw()
            self.__enter__()

    def show(self, draw: Callable[[], None]) -> None:
        if self._held is None:
            self._end_stream()
            draw()
        else:
            self._held.append(draw)

    def capture_logs(self) -> None:
        log_briefly(lambda said: self.show(partial(self.screen.say, (said, "yellow"))))

    def on_event(self, event: ev.Event) -> None:
        match event:
            case ev.ModelStarted() | ev.ToolStarted():
                self._active[event.step] = _ActiveCall(event)
            case ev.TextDelta() if active := self._active.get(event.step):
                self._stream_text(active, event)
            case ev.ToolProgress() if active := self._active.get(event.step):
                active.said = event.text
                if not self.screen.is_interactive:
                    self._add(
                        lines.line("running", event.path, brief(f"{event.tool}: {event.text}"))
                    )
            case ev.ModelFinished() if active := self._active.pop(event.step, None):
                self._model_finished(active, event)
            case ev.ToolFinished():
                self._tool_finished(self._active.pop(event.step, None), event)
            case ev.PlanMade(plan=plan) if has_new_steps(plan, self._plans.get(event.path)):
                self._plans[event.path] = plan
                heading = text(lines.path_prefix(event.path), ("Plan", "bold"))
                self._add(Text(), heading, *plan_graph(plan.steps), Text())
            case _ if line := lines.event_line(event):
                if isinstance(event, ev.ToolInDoubt):
                    self._active.pop(event.step, None)
                self._add(line)

    @property
    def writes_in_flight(self) -> list[str]:
        calls = (active.started for active in self._active.values())
        tools = (call for call in calls if isinstance(call, ev.ToolStarted) and not call.delegated)
        return [call.tool for call in tools if call.effect != "read"]

    def _add(self, *rows: Text) -> None:
        self.show(partial(self.screen.row, *rows))

    def _stream_text(self, active: _ActiveCall, delta: ev.TextDelta) -> None:
        if delta.attempt != active.attempt:
            active.attempt, active.said = delta.attempt, ""
            if self._streaming is active:
                self._end_stream()
        active.said += delta.text
        if self.screen.is_interactive or self._held is not None:
            return
        if self._streaming is None:
            self._streaming, words = active, _RULE + active.said.replace("\n", f"\n{_RULE}")
        elif self._streaming is active:
            words = delta.text.replace("\n", f"\n{_RULE}")
        else:
            return
        self.screen.print(text(words), end="", soft_wrap=True)

    def _end_stream(self) -> None:
        if self._streaming:
            self._streaming = None
            self.screen.line()

    def _model_finished(self, active: _ActiveCall, event: ev.ModelFinished) -> None:
        was_streamed = self._streaming is active and active.said == event.text
        self.streamed = event.text if was_streamed else ""
        # The root's reply without a call is a plan or the output, and those are shown in full.
        aside = event.text if (event.calls or event.path) and not was_streamed else ""
        if self._turns or aside or event.error:
            self._add(
                lines.model_line(
                    "error" if event.error else "ok",
                    event.path,
                    f"{active.name} · reused" if event.reused else active.name,
                    event.usage,
                    took=event.at - active.started.at,
                    reply=aside,
                    error=event.error,
                )
            )

    def _tool_finished(self, active: _ActiveCall | None, event: ev.ToolFinished) -> None:
        self._add(
            lines.tool_line(
                event.status,
                event.path,
                event.tool,
                event.args,
                took=event.at - active.started.at if active else None,
                remark="reused" if event.reused else "",
                result=event.result,
                error=event.error,
            )
        )

    def _render_live(self) -> Group:
        """Called by the thread that redraws."""
        in_flight, now = list(self._active.values()), datetime.now(UTC)
        spinner = self._spinner.render(self.screen.get_time())
        assert isinstance(spinner, Text)
        shown = in_flight[:_MAX_IN_FLIGHT]
        height = max((self.screen.height - 4) // max(len(shown), 1) - 1, 1)
        # The terminal echoes Ctrl-C as ^C, and a line that wrapped for it would be left behind.
        width = max(self.screen.width - 3, 4)
        rows: list[Text] = []
        for active in shown:
            call = active.started
            took = (f"  {format_duration(now - call.at)}", "dim")
            rows.append(text(spinner, " ", lines.path_prefix(call.path), active.name, took))
            rows[-1].truncate(width, overflow="ellipsis")
            if said := active.said[-height * width :]:
                wrapped = text((said, "dim")).wrap(self.screen, width - 2)
                rows += [text("  ", each) for each in list(wrapped)[-height:]]
        if more := len(in_flight) - len(shown):
            rows.append(Text(f"  and {more} more", "dim"))
        return Group(*rows)
