"""`prepare`, guardrails and handoffs."""

from surefoot import Agent, Context, Guardrails, Limits, Model, Setup, flow, tool
from surefoot.testing import call


@tool(effect="read")
def allowance() -> int:
    return 10


@tool(effect="write")
def spend(n: int) -> int:
    return n


def prepare(caller):
    model = Model(caller["tenant"], api_key=lambda _: caller["tenant"])
    return Setup(model=model, instructions="Be brief.", tools=[spend], limits=Limits(max_turns=9))


async def affordable(ctx, asked):
    return "too much" if asked.args.get("n", 0) > await ctx.call(allowance) else None


async def judged(ctx, text):
    return None if await ctx.ask(f"Fine? {text}") == "yes" else "the judge says no"


spender = Agent("spender", tools=[spend, allowance], prepare=prepare)
manager = Agent("manager", tools=[spender], prepare=lambda _: Setup(instructions="Delegate."))
billing = Agent("billing", tools=[spend], prepare=prepare, guardrails=Guardrails(tool=affordable))
triage = Agent("triage", handoffs=[billing], guardrails=Guardrails(input=judged))


@flow(guardrails=Guardrails(input=judged, tool=affordable, output=judged))
async def guarded(ctx: Context, task: str) -> str:
    child = await ctx.start(spender, task, id=f"spender-of-{ctx.run_id}")
    return (await child.result()).output


async def follow(run):
    await run.result()
    return await run._client.start(triage, "more", follows=run.id, id=f"after-{run.id}")


def agent_scenarios(scenario, short, child_of):
    acme = {"options": {"caller": {"tenant": "acme"}}}
    spending = [[call("spend", n=1), call("spend", n=11)], "spent"]
    handing = ["yes", call("transfer_to_billing"), call("spend", n=2), *spending]
    delegating = [call("spender", task="go"), *spending, "done"]
    judging = ["yes", *spending, "no"]
    return {
        "prepared": scenario(manager, "completed", model=delegating, **acme),
        "guardrails": scenario(guarded, "guardrail", model=judging, **acme),
        "guardrails-child": scenario(
            guarded, "completed", model=judging, drive=child_of("spender-of"), **acme
        ),
        "handoff": scenario(triage, "completed", model=handing, patches=short, **acme),
        "handoff-follows": scenario(
            triage, "completed", model=[*handing, "yes", "again"], drive=follow, **acme
        ),
    }
