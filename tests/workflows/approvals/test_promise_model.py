"""The promise, against a reference model, in random orders of all that can happen to a call."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pydantic import AfterValidator

from surefoot import Approval, Escalation, ToolError, tool
from tests.workflows.approvals.simulation import Simulation

TIMEOUT, EXPIRY = timedelta(seconds=60), timedelta(hours=1)
ESCALATION = TIMEOUT * 1.5


@dataclass(frozen=True)
class Deploy:
    sorts: bool
    fee: bool
    unasked_up_to: int
    quorum: int
    approvers: tuple[str, ...]
    two_above: int | None = None
    editable: bool | tuple[str, ...] = True
    escalates: bool = False

    def needs(self, cents):
        return 2 if self.two_above is not None and cents > self.two_above else self.quorum

    def read(self, args):
        accounts = sorted(args["accounts"]) if self.sorts else args["accounts"]
        return ({"fee": 5} if self.fee else {}) | args | {"accounts": accounts}


@dataclass
class Payment:
    """A call whose body has begun."""

    args: dict
    given: dict
    ends: asyncio.Future
    may_land_until: object = None
    landed: bool = False
    undone: bool = False


@dataclass
class Open:
    """A request, as the people who decide it know it."""

    request: object
    args: dict
    quorum: int
    votes: set = field(default_factory=set)


amounts = st.sampled_from([1, 9])
picks = st.integers(0, 3)
people = st.sampled_from(["ana", "ana", "ana", "ben", "cy", "cfo"])
deploys = st.builds(
    Deploy,
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, 5]),
    st.sampled_from([1, 1, 2]),
    st.sampled_from([("ana", "ben"), ("ana", "cy")]),
    st.sampled_from([None, 5]),
    st.sampled_from([True, True, ("cents",), ("accounts",), False]),
    st.booleans(),
)


class Promise(RuleBasedStateMachine):
    sim = None

    @initialize(deploy=deploys)
    def begin(self, deploy):
        self.today, self.read_up_to, self.broken = deploy, 0, []
        self.given, self.open, self.approved, self.payments = {}, {}, {}, {}
        self.sim = Simulation(self.tool(deploy))

    def teardown(self):
        if self.sim:
            self.sim.close()

    def tool(self, deploy):
        names = Annotated[list[str], AfterValidator(sorted if deploy.sorts else list)]

        async def pay(cents: int, accounts: names) -> None:
            await self.pay({"cents": cents, "accounts": accounts})

        async def with_fee(cents: int, accounts: names, fee: int = 5) -> None:
            await self.pay({"cents": cents, "accounts": accounts, "fee": fee})

        async def when(cents):
            return cents > deploy.unasked_up_to

        async def undo():
            payment = self.payments[self.sim.run.id, self.sim.activity.get().step]
            self.demand(payment.landed and not payment.undone, "an undo of nothing")
            payment.undone = True

        async def quorum(cents):
            return deploy.needs(cents)

        approval = Approval(
            when=when,
            quorum=deploy.quorum if deploy.two_above is None else quorum,
            approvers=deploy.approvers,
            timeout=EXPIRY,
            editable=deploy.editable,
            escalate=Escalation(ESCALATION, ["cfo"]) if deploy.escalates else None,
        )
        made = tool(
            effect="irreversible", name="pay", approval=approval, undo=undo, timeout=TIMEOUT
        )
        return made(with_fee if deploy.fee else pay)

    def demand(self, holds, what):
        """A tool's own exception would only put its call in doubt."""
        self.broken += [] if holds else [what]

    async def pay(self, args):
        id = (self.sim.run.id, self.sim.activity.get().step)
        self.demand(id not in self.payments, "a call began twice")
        earlier = [
            k for k, p in self.payments.items() if args == p.args or self.given[id] == p.given
        ]
        if approved := self.approved.pop(id, None):
            details = approved.request.details
            named = all(f"(step {step} of run {run})" in details for run, step in earlier)
            self.demand(args == approved.args, "other arguments than were approved")
            self.demand(named or "more like these" in details, "a repeat that nobody was shown")
        else:
            self.demand(args["cents"] <= self.today.unasked_up_to, "no approval")
            self.demand(not earlier, "a repeat with no approval")
        self.payments[id] = Payment(
            args, self.given[id], asyncio.get_running_loop().create_future()
        )
        await self.payments[id].ends

    def running(self):
        return [id for id, payment in self.payments.items() if not payment.ends.done()]

    def waiting(self, kind):
        return [each for each in self.open.values() if each.request.kind == kind]

    def send(self, asked, expected, **decision):
        before = len(self.sim.events)
        self.sim.settle(lambda: self.sim.run.inbox.receive({"id": asked.request.id, **decision}))
        fate = self.sim.events[before]
        assert getattr(fate, "outcome", fate.type) == expected

    @rule(cents=amounts, accounts=st.sampled_from(["ab", "ba"]), times=st.sampled_from([1, 1, 2]))
    def call(self, cents, accounts, times):
        def start():
            args = {"cents": cents, "accounts": list(accounts)}
            for _ in range(times):
                self.given[self.sim.run.id, self.sim.call(**args)] = args

        self.sim.settle(start)

    @precondition(lambda self: self.waiting("approval"))
    @rule(pick=picks, by=people, edit=st.none() | amounts)
    def approve(self, pick, by, edit):
        asked = (found := self.waiting("approval"))[pick % len(found)]
        id, today = (asked.request.run_id, asked.request.step), self.today
        edits = edit is not None and edit != asked.args["cents"]
        decision = {"by": by, "approved": True} | ({"args": {"cents": edit}} if edits else {})
        args = asked.args | {"cents": edit} if edits else asked.args
        unreadable = today.fee != ("fee" in args) or today.read(args) != args
        locked = today.editable not in (True, ("cents",))
        due = asked.request.escalates_at
        approvers = {
            *today.approvers,
            *["cfo"] * bool(today.escalates and due and self.sim.now >= due),
        }
        if by not in approvers or (unreadable or locked if edits else by in asked.votes):
            return self.send(asked, "decision_ignored", **decision)
        if edits:
            asked.args, asked.votes, asked.quorum = args, set(), 1
            as_given = self.given[id] | {"cents": edit}
            self.given[id] = as_given if today.read(as_given) == args else args
        asked.votes = {each for each in asked.votes if each in approvers} | {by}
        asked.quorum = max(asked.quorum, today.needs(args["cents"]))
        if len(asked.votes) < asked.quorum:
            return self.send(asked, "decision_counted", **decision)
        self.approved[id] = self.open.pop(asked.request.id)
        self.send(asked, "approved", **decision)
        return self.send(asked, "decision_ignored", by="ana", approved=False)

    @precondition(lambda self: any(each.request.escalates_at for each in self.waiting("approval")))
    @rule(pick=picks, edit=st.none() | amounts)
    def go_over_their_heads(self, pick, edit):
        """A random search seldom comes upon these two in this order."""
        self.wait(ESCALATION)
        if self.waiting("approval"):
            self.approve(pick, "cfo", edit)

    @precondition(lambda self: self.waiting("approval"))
    @rule(pick=picks)
    def reject(self, pick):
        asked = (found := self.waiting("approval"))[pick % len(found)]
        self.send(self.open.pop(asked.request.id), "rejected", by="ana", approved=False)

    @precondition(lambda self: self.running())
    @rule(
        pick=picks,
        how=st.sampled_from(["pays", "declines", "pays and dies", "freezes"]),
        hasty=st.booleans(),
    )
    def finish(self, pick, how, hasty):
        payment = self.payments[id := (found := self.running())[pick % len(found)]]
        payment.landed = how.startswith("pays")
        payment.may_land_until = self.sim.now + TIMEOUT if how == "freezes" else None
        if how == "pays":
            payment.ends.set_result(None)
        else:
            payment.ends.set_exception(ToolError("No.") if how == "declines" else ConnectionError())
        if how == "declines":
            del self.payments[id]
        self.sim.settle()
        self.the_run_waits_for_what_people_think_it_does()
        if hasty and self.waiting("in_doubt"):
            self.resolve(-1)

    @precondition(lambda self: any(p.may_land_until for p in self.payments.values()))
    @rule()
    def thaw(self):
        for payment in self.payments.values():
            payment.landed |= bool(payment.may_land_until and self.sim.now < payment.may_land_until)
            payment.may_land_until = None

    @precondition(lambda self: self.waiting("in_doubt"))
    @rule(pick=picks)
    def resolve(self, pick):
        """The person looks at the bank, and says truly what is there now."""
        asked = (found := self.waiting("in_doubt"))[pick % len(found)]
        landed = self.payments[asked.request.run_id, asked.request.step].landed
        if not landed and self.sim.now <= asked.request.requested_at + TIMEOUT:
            return self.send(asked, "decision_ignored", by="ana", happened=False)
        del self.open[asked.request.id]
        return self.send(asked, "happened" if landed else "not_happened", by="ana", happened=landed)

    @precondition(lambda self: self.open)
    @rule(duration=st.sampled_from([TIMEOUT / 2, TIMEOUT * 2, EXPIRY]))
    def wait(self, duration):
        self.sim.settle(lambda: self.sim.advance(duration))
        for asked in self.waiting("approval"):
            if self.sim.now >= asked.request.requested_at + EXPIRY:
                del self.open[asked.request.id]
                self.send(asked, "decision_ignored", by="ana", approved=True)

    @rule(deploy=deploys)
    def deploy(self, deploy):
        self.today = deploy
        # In place, since a real deploy would also replay the calls that hold the old one.
        vars(self.sim.tool.definition).update(vars(self.tool(deploy).definition))

    @precondition(lambda self: self.payments and not self.running())
    @rule(how=st.sampled_from(["undo", "checkpoint", "follow"]))
    def move_on(self, how):
        if how == "follow":
            self.sim.follow()
            self.open.clear()
        elif not self.open:
            getattr(self.sim, how)()

    @invariant()
    def the_run_waits_for_what_people_think_it_does(self):
        for event in self.sim.events[self.read_up_to :]:
            if event.type == "approval_requested":
                request = event.request
                self.open[request.id] = Open(request, request.args, request.quorum)
                self.approved.pop((request.run_id, request.step), None)
        self.read_up_to = len(self.sim.events)
        assert self.broken == []
        assert len(self.sim.run.lifecycle.flights) == len(self.open) + len(self.running())

    @invariant()
    def the_ledger_tells_the_truth(self):
        writes = (*self.sim.earlier_writes, *self.sim.run.ledger.writes)
        states = {(write.run_id, write.step): write.state for write in writes}
        assert states.keys() == self.payments.keys()
        for id, payment in self.payments.items():
            known = "undone" if payment.undone else "stands" if payment.landed else "not_happened"
            assert states[id] in (known, "running", "unknown")


def check(examples, **more):
    seeded = settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=examples,
        stateful_step_count=40,
        suppress_health_check=list(HealthCheck),
        **more,
    )
    run_state_machine_as_test(Promise, settings=seeded)


def test_the_promise_holds_in_any_order_of_events():
    check(120)


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("approvals.policy.same", lambda *_: True),
        ("workflows.approvals.repeats.in_ledger", lambda *_: []),
        ("approvals.decisions._under", lambda _, request: request),
        ("approvals.policy._check_editable", lambda *_: None),
        ("approvals.terms.Panel.members", lambda self, **_: (*self.first, *self.later)),
        ("workflows.approvals.inbox.escalated", lambda request: request),
    ],
)
def test_the_model_notices_a_protection_that_is_off(name, broken):
    with mock.patch(f"surefoot.{name}", broken), pytest.raises(AssertionError):
        check(300, phases=[Phase.generate], report_multiple_bugs=False)


def test_the_model_notices_a_no_that_counts_too_early():
    """A random search needs thousands of steps to get here."""
    with mock.patch("surefoot.workflows.approvals.inbox.too_early", lambda *_: None):
        (promise := Promise()).begin(Deploy(False, False, 5, 1, ("ana", "ben")))
        try:
            promise.call(cents=1, accounts="ab", times=1)
            with pytest.raises(AssertionError, match="decision_ignored"):
                promise.finish(pick=0, how="freezes", hasty=True)
        finally:
            promise.teardown()
