"""What a run has seen, in order, and which of it is trusted."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from surefoot.definitions.app import App
from surefoot.provenance.values import dotted, entries, searchable
from surefoot.records import events as ev
from surefoot.records.base import Json, JsonObject, to_text
from surefoot.records.messages import Message, ToolCall
from surefoot.records.provenance import Place, PlaceKind, Source
from surefoot.records.requests import Request
from surefoot.records.wire import Manifest, RunSetup, Start

MOST_KEPT = 32_000_000
"""In characters. A worker holds these for each run in its cache."""

_AROUND_A_TEXT = 150


def source(
    kind: PlaceKind, value: Json, *, trusted: bool, args: JsonObject | None = None, **about: Any
) -> Source:
    # As text, the value is also out of the reach of flow code that changes its own copy.
    place = Place(kind=kind, trusted=trusted, **about)
    return Source(place=place, text=searchable(value), args=args or {})


FORGOTTEN = source("unknown", "", trusted=False)


def of_task(start: Start) -> list[Source]:
    """A child's task is as trusted as its parts were in the parent."""
    if start.trusted is None:
        return [source("task", start.task, trusted=True)]
    return [
        source("task", start.trusted, trusted=True),
        source("parent", start.task, trusted=False),
    ]


class Sources:
    """Folds a run's events. The run does so as it goes, and a reader from its history."""

    def __init__(self, untrusted: Collection[str] = ()) -> None:
        """`untrusted` names the tools that are so today, whatever was recorded."""
        self._untrusted = untrusted
        self.given: list[Source] = []
        """What each execution finds in its input: the task, the caller and the instructions."""
        self.seen: list[Source] = []
        self.tainted = False
        """Whether anything untrusted has reached the run. Until then, only code makes values."""
        self._size = 0
        self._delegated: set[int] = set()

    def open(self, start: Start, setup: RunSetup) -> None:
        targets = setup.manifest.targets.values()
        self.given = [
            *of_task(start),
            source("caller", start.caller or setup.caller or "", trusted=True),
            source("code", [target.instructions for target in targets], trusted=True),
        ]
        self.tainted |= start.trusted is not None
        # Signals may be handled before the run has begun.
        early, self.seen, self._size = self.seen, [], 0
        has_a_past = start.carry or setup.transcript
        earlier = [FORGOTTEN] if setup.sources is None and has_a_past else setup.sources or ()
        for each in (*earlier, *_imported(start.history, setup.manifest), *early):
            self.add(each)

    def see(self, event: ev.Event) -> None:
        match event:
            case ev.MessageReceived(text=text):
                self.add(source("message", text, trusted=True))
            case ev.EventReceived(name=name, data=data):
                self.add(source("event", data, trusted=False, name=name))
            case ev.ModelFinished(step=step, text=text):
                self.add(source("model", text, trusted=False, step=step))
            case ev.ChildrenEnded():
                self._children_ended(event)
            case ev.ToolStarted():
                self._started(event)
            case ev.ToolFinished():
                self._finished(event)
            case ev.ApprovalDecided(outcome="answered", request=request, by=by):
                self.add(source("answer", event.value, trusted=True, name=by, step=request.step))
            case ev.ApprovalDecided(request=request) | ev.DecisionCounted(request=request):
                for each in _edits(request):
                    self.add(each)

    def add(self, new: Source) -> None:
        if place := new.place:
            if place.kind == "code" and self.tainted:
                return
            if place.kind in ("result", "error") and place.name in self._untrusted:
                place = place.model_copy(update={"kind": "result", "trusted": False})
                new = new.model_copy(update={"place": place})
            self.tainted |= _taints(new)
        self.seen.append(new)
        self._size += _size(new)
        if self._size > MOST_KEPT:
            self.seen = list(within(self.seen, MOST_KEPT * 3 // 4))
            self._size = sum(_size(each) for each in self.seen if each.place)

    def passed(self, value: Json) -> None:
        """Code has passed this on. That says something only while the run is not tainted."""
        if not self.tainted:
            self.add(source("code", value, trusted=True))

    def _children_ended(self, ended: ev.ChildrenEnded) -> None:
        outcomes = ended.outcomes
        trusted = [each.output if each.trusted is None else each.trusted for each in outcomes]
        self.add(source("child", trusted, trusted=True, step=ended.step))
        if ended.tainted:
            others = [each.output for each in outcomes if each.trusted is not None]
            self.add(source("child", others, trusted=False, step=ended.step))

    def _started(self, call: ev.ToolStarted) -> None:
        self.passed(call.args)
        if call.delegated:
            self._delegated.add(call.step)
        elif call.effect != "read":
            self.add(Source(args=call.args))

    def _finished(self, call: ev.ToolFinished) -> None:
        about: dict[str, Any] = {"name": call.tool, "step": call.step, "args": call.args}
        if call.step in self._delegated:
            # A sub-agent or flow has nothing to tell but what its own steps have seen or made.
            self._delegated.remove(call.step)
            self.passed(call.result)
        elif call.status == "ok":
            self.add(source("result", call.result, trusted=not call.untrusted, **about))
        elif call.status != "cancelled":
            kind: PlaceKind = "result" if call.untrusted else "error"
            self.add(source(kind, call.error, trusted=False, **about))


def room_for(app: App) -> int:
    """How many characters a run passes on, when it continues as new or is followed."""
    tools = (tool for member in app.members.values() for tool in member.tools.values())
    # The lesser leaves a small payload small enough to need no payload store.
    return 12_000_000 if any(tool.definition.spec.grounded for tool in tools) else 40_000


def within(sources: Sequence[Source], room: int) -> tuple[Source, ...]:
    """Those that fit: first what people said, then the trusted, and the newest of each first.

    Writes always stay, since without them a value that was written could be read back as trusted.
    """

    def worth(index: int) -> tuple[bool, bool, int]:
        place = sources[index].place
        assert place
        return place.trusted, place.trusted and place.kind not in ("result", "child", "code"), index

    dropped = set()
    texts = (index for index, each in enumerate(sources) if each.place)
    for index in sorted(texts, key=worth, reverse=True):
        if (size := _size(sources[index])) <= room:
            room -= size
        else:
            dropped.add(index)
    kept = [each for index, each in enumerate(sources) if index not in dropped]
    if dropped and any(map(_taints, sources)):
        return (FORGOTTEN, *(each for each in kept if each != FORGOTTEN))
    return tuple(kept)


def _taints(each: Source) -> bool:
    """A trusted tool's error grounds nothing, but brings in no outsider's words either."""
    return bool(each.place and not each.place.trusted and each.place.kind != "error")


def _size(each: Source) -> int:
    return _AROUND_A_TEXT + len(each.text) + (len(to_text(each.args)) if each.args else 0)


def _edits(request: Request) -> Iterator[Source]:
    """The values that people typed into a request, as its provenance has them."""
    for path, value in entries(request.args) if request.revision else ():
        for place in request.provenance.get(dotted(path), ()):
            if (place.kind, place.step, place.run_id) == ("edit", request.step, None):
                yield Source(place=place, text=to_text(value))


def _imported(history: Iterable[Message], manifest: Manifest) -> Iterator[Source]:
    """A result in `history=` is trusted only if the run has that tool, and trusts it."""
    tools = [tool for each in manifest.targets.values() for tool in (*each.tools, *each.helpers)]
    trusted = {t.name for t in tools} - {t.name for t in tools if t.untrusted or t.delegated}
    reads = {t.name for t in tools} - {t.name for t in tools if t.effect != "read"}
    calls: dict[str | None, ToolCall] = {}
    for message in history:
        if message.role in ("user", "system"):
            yield source("message", message.content, trusted=True)
        elif message.role == "tool" and (call := calls.get(message.tool_call_id)):
            about: dict[str, Any] = {"name": call.name, "args": call.args}
            yield source("result", message.content, trusted=call.name in trusted, **about)
        else:
            yield source("model", message.content, trusted=False)
            for call in message.tool_calls:
                # Of two calls with one id, either may be the one that a result repeats.
                twins = [each.args for each in message.tool_calls if each.id == call.id]
                names = {each.name for each in message.tool_calls if each.id == call.id}
                name = min(names, key=lambda name: (name in trusted, name))
                calls[call.id] = ToolCall(id=call.id, name=name, args={"calls": twins})
                if call.name not in reads:
                    yield Source(args=call.args)
