"""What `surefoot demo` runs and prints."""

from __future__ import annotations

import os
import re
from contextlib import ExitStack, suppress
from typing import Any

from surefoot.cli import local_worker, watcher
from surefoot.cli.interrupts import interrupts
from surefoot.cli.options import Decider, user
from surefoot.cli.render.progress import Progress
from surefoot.cli.render.run import show_ending, show_heading
from surefoot.cli.render.terminal import Screen, command, text
from surefoot.client.connect import connect
from surefoot.client.run import Run
from surefoot.definitions.app import App
from surefoot.demo import refund_desk, shop, stand_in, task_for
from surefoot.errors import DecisionError, RunConflict, RunNotFound
from surefoot.records.models import Model, Price
from surefoot.records.requests import Request
from surefoot.records.trajectory import Trajectory
from surefoot.testing import ScriptedEndpoint

_STAND_IN = Model("stand-in", price=Price(input=0, output=0), context_window=100_000)


async def run_demo(order: str | None, id: str | None, *, yes: bool) -> int:
    screen = Screen()
    progress = Progress(screen)
    progress.capture_logs()
    earlier = await _existing_run(id) if id else None
    model = os.environ.get("SUREFOOT_MODEL", "").strip()
    if earlier and earlier.setups:
        model = earlier.setups[0].model.name
    order = order or (_order_of(earlier) if earlier else shop.place_order())
    task = task_for(order)
    _show_intro(screen, model, order)
    with ExitStack() as stack:
        options: dict[str, Any] = {}
        if is_scripted := model in ("", _STAND_IN.name):
            endpoint = stack.enter_context(ScriptedEndpoint(stand_in))
            options = {"endpoint": endpoint.url, "default_model": _STAND_IN}
        interrupted = stack.enter_context(interrupts())
        async with local_worker.worker_client(App([refund_desk]), **options) as client:
            if not is_scripted:
                await local_worker.check_start(client, refund_desk, task, None)
            local_worker.exit_if_interrupted(interrupted)
            run = await client.start(refund_desk, task, id=id)
            show_heading(screen, run)
            run_watcher = watcher.RunWatcher(
                run, progress, decider=Decider(user()), approve=_approve if yes else None
            )
            trajectory = await local_worker.watch_to_end(run_watcher, interrupted)
            _show_outro(screen, trajectory, order, shown=progress.streamed)
    return watcher.exit_status(trajectory)


async def _existing_run(id: str) -> Trajectory | None:
    client = await connect()
    try:
        return await client.get(id).trajectory()
    except RunNotFound:
        return None
    finally:
        await client.close()


def _order_of(run: Trajectory) -> str:
    if run.name == refund_desk.name and (order := re.search(r"\d+", str(run.task))):
        return order[0]
    raise RunConflict(f"Run {run.run_id} exists, and is not one of the demo's. Use a new id.")


async def _approve(run: Run[Any], request: Request) -> None:
    with suppress(DecisionError):
        await run.approve(request.id, by=user(), reason="--yes", revision=request.revision)


def _show_intro(screen: Screen, model: str, order: str) -> None:
    message = shop.message_about(order)
    screen.say(("Surefoot demo: a refund desk", "bold"))
    if model in ("", _STAND_IN.name):
        said = (
            "No model is set, so a scripted stand-in plays its part. Temporal, the tools, the "
            "SQLite shop and the approval are real. For a real model, set SUREFOOT_MODEL and "
            "OPENAI_API_KEY."
        )
    else:
        said = f"The model is {model}. The shop is a SQLite file, and its money is not real."
    screen.print(text((said, "dim")), width=min(screen.width, 100))
    screen.line()
    screen.say(f"A customer writes about order {order}:")
    screen.quote(message)
    screen.line()


def _show_outro(screen: Screen, run: Trajectory, order: str, *, shown: str) -> None:
    show_ending(screen, run)
    if run.state == "completed" and run.output != shown:
        screen.quote(str(run.output))
    paid = ", ".join(f"{r.id} for {shop.dollars(r.cents)}" for r in shop.refunds_of(order))
    screen.line()
    screen.say(f"Refunds of order {order} in the shop's database: ", (paid or "none", "bold"))
    screen.line()
    screen.say(("Try next", "bold"))
    for words, why in [
        (["show", run.run_id], "every step of this run"),
        (["demo", "--order", "1002"], "another order, another outcome"),
        (["demo"], "press Ctrl-C at the approval, then go on"),
    ]:
        screen.say(f"  {command(*words):40}", (f"# {why}", "dim"))
