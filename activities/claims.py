"""Runs that follow the same run cannot see each other's writes, so each claims its calls here.

Each call of a conversation has a log of its claims.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import timedelta

from temporalio.client import Client

from surefoot.controls.log import Log
from surefoot.errors import RunNotFound
from surefoot.history.reader import HistoryReader
from surefoot.records.base import digest
from surefoot.records.identity import CallKeys, call_digest
from surefoot.records.payloads import unpack
from surefoot.records.results import Write
from surefoot.records.wire import Claim, Claimed, Similar

_KEPT_FOR = timedelta(days=400)


async def claim(
    client: Client,
    conversation: str,
    keys: Sequence[str],
    mine: Claim,
    call: Similar,
    known: Collection[str],
) -> Claimed:
    """Claim a call, and find the same calls of runs not `known` that came first or have begun."""
    others: dict[Claim, bool] = {}
    for key in keys:
        claims = await _enter(_log(client, conversation, key), mine)
        position = claims.index(mine)
        for index, other in enumerate(claims):
            if other.run_id not in known:
                others[other] = others.get(other, False) or index < position
    found = [await _fate(client, other, call, first=first) for other, first in others.items()]
    return Claimed(others=tuple({(s.run_id, s.step): s for s in found if s}.values()))


async def claim_made(client: Client, conversation: str, writes: Sequence[Write]) -> None:
    """Claim calls that were made before a run had children, so that the children find them."""
    for write in writes:
        if write.effect == "irreversible" and not write.reused:
            keys = CallKeys.of(write.tool, write.args, write.given)
            made = Claim(run_id=write.run_id, execution="", step=write.step, call=keys.exact)
            for key in keys.validated, keys.given:
                await _enter(_log(client, conversation, key), made)


def _log(client: Client, conversation: str, key: str) -> Log:
    return Log(client, f"surefoot-claim-{digest(f'{conversation} {key}')}")


async def _enter(log: Log, mine: Claim) -> list[Claim]:
    if await log.create(mine, keep=_KEPT_FOR):
        return [mine]
    if mine not in (claims := await _claims(log)):
        await log.append(mine)
        claims = await _claims(log)
    return claims


async def _claims(log: Log) -> list[Claim]:
    contents = await log.read()
    return [unpack(Claim, raw) for raw, _ in contents.entries] if contents else []


async def _fate(client: Client, other: Claim, call: Similar, *, first: bool) -> Similar | None:
    """`None` if the other call is known to have changed nothing, or must itself look out."""
    theirs = call.model_copy(update={"run_id": other.run_id, "step": other.step})
    try:
        run = await HistoryReader(client, other.run_id).read(other.execution)
    except RunNotFound:
        note = "Temporal no longer keeps that run"
        return theirs.model_copy(update={"state": "unknown", "note": note})
    if write := next((each for each in run.writes if each.step == other.step), None):
        # An edit may have made another call of it.
        return Similar.of(write) if call_digest(write.tool, write.args) == other.call else None
    step = run.tools.get(other.step)
    return theirs if first and not (run.ending or (step and step.finished_at)) else None
