"""Child runs: what they came to, and what a parent keeps about them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any, Final

from surefoot.records.base import Json, Record, call_text, one_line
from surefoot.records.models import Usage
from surefoot.records.provenance import Trusted
from surefoot.records.results import Result, Status, Write

MAX_OPEN_CHILDREN: Final = 1_000
MAX_MAP_ITEMS: Final = 10_000
MAX_MAP_RESULT_BYTES: Final = 64_000_000

_MOST_LISTED = 20
_WORRYING = ("unknown", "undo_failed")


class Outcome(Record):
    """A child's `Result`, as it is stored."""

    run_id: str
    status: Status
    stop_reason: str | None = None
    report: str = ""
    why: str = ""
    usage: Usage = Usage()
    writes: tuple[Write, ...] = ()
    output: Json = None
    trusted: Trusted = ()
    agent: str | None = None

    @classmethod
    def without_run(cls, id: str, status: Status, reason: str, why: str) -> Outcome:
        return cls(run_id=id, status=status, stop_reason=reason, report=why, why=why, trusted=None)

    def result(self, restore: Callable[[Json], Any]) -> Result[Any]:
        output = restore(self.output) if self.status == "completed" else None
        return Result(
            self.run_id,
            self.status,
            self.stop_reason,
            self.report,
            self.usage,
            self.writes,
            output,
            agent=self.agent,
        )


class ChildFailure(Record):
    run_id: str
    status: Status
    stop_reason: str | None
    why: str


class ChildWrite(Record):
    run_id: str
    step: int
    call: str
    """The beginning of the call, as people read it."""
    state: str


class Tally(Record):
    """Any number of child runs in a bounded size: full counts, and some examples."""

    statuses: dict[Status, int] = {}
    usage: Usage = Usage()
    """What the parent was charged."""
    write_states: dict[str, int] = {}
    """Of the children's writes, and those of their own children."""
    failures: tuple[ChildFailure, ...] = ()
    writes: tuple[ChildWrite, ...] = ()
    """Those that need a person's attention come first."""

    @classmethod
    def of(cls, child: Outcome) -> Tally:
        """How it ended, and no more: the run may be another's."""
        failure = ChildFailure(
            run_id=child.run_id,
            status=child.status,
            stop_reason=child.stop_reason,
            why=one_line(child.why, 200),
        )
        failures = () if child.status == "completed" else (failure,)
        return cls(statuses={child.status: 1}, failures=failures)

    @classmethod
    def with_writes(cls, child: Outcome, below: Tally | None) -> Tally:
        made = [write for write in child.writes if write.state != "not_happened"]
        listed = tuple(
            ChildWrite(run_id=w.run_id, step=w.step, call=call_text(w.tool, w.args), state=w.state)
            for w in made
        )
        tally = cls.of(child) + cls(write_states=Counter(w.state for w in made), writes=listed)
        return tally + cls(write_states=below.write_states, writes=below.writes) if below else tally

    def __add__(self, other: Tally) -> Tally:
        writes = sorted((*self.writes, *other.writes), key=lambda w: w.state not in _WORRYING)
        return Tally(
            statuses=Counter(self.statuses) + Counter(other.statuses),
            usage=self.usage + other.usage,
            write_states=Counter(self.write_states) + Counter(other.write_states),
            failures=(*self.failures, *other.failures)[:_MOST_LISTED],
            writes=tuple(writes[:_MOST_LISTED]),
        )

    @property
    def ended(self) -> int:
        return sum(self.statuses.values())

    @property
    def failed(self) -> int:
        """How many have ended without completing."""
        return self.ended - self.statuses.get("completed", 0)

    def describe(self) -> str:
        return ", ".join(f"{n:,} {status}" for status, n in sorted(self.statuses.items()))


class ChildStep(Record):
    """One `ctx.start` or `ctx.map`."""

    number: int
    path: tuple[str, ...] = ()
    name: str
    run_id: str | None = None
    """The child's, unless this is a map. `client.runs(parent=)` lists the runs of a map."""
    count: int = 1
    tally: Tally = Tally()
    """The runs that have ended. A map adds a batch of them at a time."""
    started_at: datetime
    finished_at: datetime | None = None


class Caution(Record):
    """Why a write needs approval: it may repeat something that an earlier run did."""

    run_id: str
    step: int
    text: str
    tool: str | None = None
    """If given, only this tool's calls need it."""


class ChildPlan(Record):
    """How a step starts its children. It is decided once, and recorded."""

    stem: str
    """Names the step in all forks and resets of its run. Default ids are made of it."""
    carries_on: bool = False
    """Whether the step was taken before, and its children that failed are to be retried."""
    followed: tuple[str, ...] = ()
    """The children that another run follows, and that so cannot be retried."""
    cautions: tuple[Caution, ...] = ()


class EarlierChildren(Record):
    """A `ctx.start` or `ctx.map` of a run that this one was forked from."""

    key: str
    plan: ChildPlan
    run_id: str
    step: int
    name: str
    at: datetime
    """When the first run took the step."""
    may_have_written: bool = True
    outcomes: tuple[Outcome, ...] = ()
    """Only for `testing.replay`."""


class Inherited(Record):
    """What a child run gets from its parent, beside the caller."""

    stem: str
    conversation: str
    cautions: tuple[Caution, ...] = ()
    deadline: datetime | None = None
    capped_in_dollars: bool = False
    guarded_by: tuple[str, ...] = ()
    """The agents and flows above it whose tool guardrails see its calls, outermost first."""
    withholds_text: bool = False
