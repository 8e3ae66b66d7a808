"""The loop gate and continue-as-new under strategies other than `ReAct`."""

from surefoot import Agent
from surefoot.strategies import ReWOO
from tests.workflows.strategies import long_runs
from tests.workflows.strategies.playing import plan, step

SHORT = {"surefoot.workflows.runtime.checkpoints._LONG_EVENTS": 30}
stubborn = Agent("stubborn", tools=[long_runs.look], strategy=ReWOO(max_repairs=5))


def strategy_scenarios(scenario):
    """Takes the `Scenario` class, whose module imports this one."""
    return {
        "loop-plans": scenario(stubborn, "loop", model=lambda _: plan(step("a", "look", n=-1))),
        **{
            f"continued-{name}": scenario(
                long_runs.AGENTS[name], "completed", model=long_runs.model, patches=SHORT
            )
            for name in ("Reflexion-ReWOO", "SelfRefine", "ToT-beam", "LATS")
        },
    }
