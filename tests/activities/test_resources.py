"""Resources that open and close with the worker."""

import logging

import pytest

from surefoot import Agent, Approval, Context, Unavailable, UsageError, flow, resource, tool, use
from surefoot.testing import call, serve
from tests.support import approve_all


@pytest.fixture
def bank():
    class Bank:
        log = []

        @resource
        def secrets():
            Bank.log.append("open secrets")
            yield {"limit": 10}
            Bank.log.append("close secrets")

        @resource
        async def pool(settings=use(secrets)):
            Bank.log.append("open pool")
            yield {"paid": [], **settings}
            Bank.log.append("close pool")

        @tool(
            effect="irreversible",
            approval=Approval(when=lambda cents, db=use(pool): cents > db["limit"]),
        )
        def pay(cents: int, db: dict = use(pool)) -> list[int]:
            db.get("paid").append(cents)
            return db["paid"]

        agent = Agent("teller", tools=[pay])

    return Bank


async def test_tools_and_policies_share_what_opens_and_closes_with_the_worker(bank):
    script = [call("pay", cents=5), call("pay", cents=50), call("pay", cents=1, db={}), "ok"]
    async with serve(bank.agent, model=script) as client:
        assert bank.log == ["open secrets", "open pool"]
        run = await client.start(bank.agent, "go")
        await approve_all(run)
        small, large, forged = (await run.trajectory()).tool_calls
    assert (small.approved_by, large.approved_by, large.result) == ((), ("ana",), [5, 50])
    assert forged.status == "error" and list(bank.pay.parameters["properties"]) == ["cents"]
    assert bank.log == ["open secrets", "open pool", "close pool", "close secrets"]


async def test_a_test_supplies_its_own(bank):
    assert bank.pay(3, db={"paid": [2]}) == [2, 3]
    with pytest.raises(UsageError, match=r"use\(pool\).*pass a value"):
        bank.pay(3)
    fake = {"paid": [], "limit": 99}
    script = [call("pay", cents=50), "ok"]
    async with serve(bank.agent, model=script, resources={bank.pool: fake}) as client:
        await (await client.start(bank.agent, "go")).result()
    assert (fake["paid"], bank.log) == ([50], [])


async def test_a_worker_does_not_start_without_a_resource_and_closes_the_others(bank):
    @resource
    async def broken(db=use(bank.pool)):
        raise OSError("no route")
        yield

    @tool(effect="read")
    def look(thing: object = use(broken)) -> None: ...

    with pytest.raises(Unavailable, match="broken, which look uses, did not open"):
        async with serve(Agent("a", tools=[look])):
            pass
    assert bank.log[-2:] == ["close pool", "close secrets"]


async def test_an_undeclared_write_whose_resource_does_not_open_is_not_in_doubt(caplog):
    tries = []

    @resource
    async def flaky():
        tries.append(1)
        if len(tries) == 1:
            raise OSError("postgres://ana:hunter2@db")
        yield "saved"

    @tool(effect="write")
    def save_late(db: str = use(flaky)) -> str:
        return db

    class Hidden:
        def pick(self):
            return save_late

    hidden = Hidden()

    @flow
    async def saving(ctx: Context) -> str:
        return await ctx.call(hidden.pick())

    async with serve(saving) as client:
        failed = await (await client.start(saving)).result()
        assert (await (await client.start(saving)).result()).output == "saved"
    assert (failed.stop_reason, failed.writes) == ("tool_error", ())
    assert "flaky did not open" in failed.report and "hunter2" not in failed.report


async def test_logs_carry_the_run_id(caplog):
    @tool(effect="read", retries=0)
    def noisy() -> None:
        logging.getLogger("shop").warning("from a tool")
        logging.getLogger("surefoot").warning("at %d%%", 50)

    @flow
    async def logging_flow(ctx: Context) -> None:
        logging.getLogger("shop").warning("from a flow")
        await ctx.call(noisy)

    async with serve(logging_flow) as client:
        run = await client.start(logging_flow)
        await run.result()
        logging.getLogger("shop").warning("from elsewhere")
    assert [(record.getMessage(), record.surefoot_run_id) for record in caplog.records] == [
        ("from a flow", run.id),
        ("from a tool", run.id),
        (f"at 50% (run {run.id})", run.id),
        ("from elsewhere", ""),
    ]


def test_mistakes_name_their_fix():
    async def returns():
        return 1

    def needy(dsn):
        yield dsn

    with pytest.raises(UsageError, match="must `yield`"):
        resource(returns)
    with pytest.raises(UsageError, match="Give it a default"):
        resource(needy)
    with pytest.raises(UsageError, match="@resource"):
        use(needy)
