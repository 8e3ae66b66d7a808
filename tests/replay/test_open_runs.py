"""Runs that a release left open, with stored and encrypted payloads, go on under today's code."""

import asyncio
import tarfile

import pytest

import surefoot
from surefoot import Trajectory
from tests.replay import open_runs
from tests.replay.open_runs import FLOWS, HOMES, KEY, QUEUE, opened
from tests.support import failed_tasks, request


@pytest.fixture(params=sorted(HOMES.iterdir()), ids=lambda path: path.name.removesuffix(".tar.xz"))
async def stored(request, tmp_path, monkeypatch, ledger):
    with tarfile.open(request.param) as archive:
        archive.extractall(home := tmp_path / "home", filter="data")
    monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", KEY)
    monkeypatch.setenv("LEDGER", str(ledger.path))
    async with opened(home) as client:
        monkeypatch.setenv("TEMPORAL_ADDRESS", client.temporal.service_client.config.target_host)
        yield client


async def test_runs_that_a_release_left_open_read_as_they_did_and_go_on(
    stored, tmp_path, ledger, monkeypatch
):
    monkeypatch.setattr(open_runs, "wording", "Shall it be shipped?")
    approval, question, doubt, _ = runs = [stored.get(each.name) for each in FLOWS]
    for run in runs:
        exported = (tmp_path / "home" / f"{run.id}.json").read_text("utf-8")
        assert await run.trajectory() == Trajectory.model_validate_json(exported)
    assert {each.run_id for each in await stored.pending()} == {"approval", "question", "doubt"}
    async with surefoot.serve(*FLOWS, task_queue=QUEUE):
        await approval.approve((await request(approval)).id, by="ana")
        await question.answer((await request(question)).id, True, by="ana")
        await doubt.resolve((await request(doubt)).id, by="ana", happened=True, result="sent")
        *done, undone = await asyncio.gather(*(run.result() for run in runs))
    assert [result.output for result in done] == ["paid", True, "sent"]
    assert [write.state for write in undone.writes] == ["undone", "undone"]
    assert [e for e in ledger.entries if e[0] != "pay"] == [("release", 2), ("cancel", 1)]
    assert ledger.entries.count(("pay", ["al", "bo", "cy", "di", "ed"], 135_000)) == 1
    assert {(row.run_id, row.kind, row.outcome) async for row in stored.audit()} >= {
        ("approval", "approval", "approved"),
        ("approval", "write", "stands"),
        ("question", "question", "answered"),
        ("doubt", "in_doubt", "happened"),
        (undone.run_id, "write", "undone"),
    }
    assert not any([await failed_tasks(stored, run) for run in runs])
