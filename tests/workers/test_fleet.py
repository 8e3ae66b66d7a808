import asyncio
import os
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

import surefoot
from tests.support import APPS, PYTHONPATH, until

pytestmark = pytest.mark.slow

WORKER = Path(sys.executable).with_name("surefoot"), "worker", APPS / "payout.py"


async def test_three_workers_share_100_runs_and_one_drains_with_nothing_in_doubt(
    cluster, ledger, tmp_path, monkeypatch
):
    monkeypatch.setenv("SUREFOOT_TASK_QUEUE", uuid.uuid4().hex)
    env = os.environ | {"LEDGER": str(ledger.path), "PYTHONPATH": PYTHONPATH}
    client = await surefoot.connect()

    def did(what):
        return [(payee, pid) for kind, payee, pid in ledger.entries if kind == what]

    with ExitStack() as stack:
        logs = [tmp_path / f"worker-{number}.log" for number in range(3)]
        workers = []
        for log in logs:
            output = stack.enter_context(log.open("w"))
            workers.append(subprocess.Popen(WORKER, env=env, stdout=output, stderr=output))
            stack.callback(workers[-1].wait)
            stack.callback(workers[-1].kill)
        await until(lambda: all("Serving" in log.read_text() for log in logs))

        runs = []
        while workers[0].pid not in dict(did("began")).values():
            runs.append(await client.start("payout", len(runs)))
            await until(lambda: len(did("began")) == len(runs))
        # The rest come a few at a time: a saturated machine misses heartbeats, drain or no drain.
        room = asyncio.Semaphore(5)

        async def pay(payee):
            async with room:
                return await (await client.start("payout", payee)).result()

        rest = asyncio.gather(*map(pay, range(len(runs), 100)))
        workers[0].terminate()
        await until(lambda: "Draining" in logs[0].read_text())
        assert workers[0].poll() is None
        (tmp_path / "bank-is-open").touch()

        results = [await run.result() for run in runs] + await rest
        await until(lambda: workers[0].poll() == 0)

    assert {result.status for result in results} == {"completed"}
    assert sorted(did("began")) == sorted(did("paid"))
    assert sorted(payee for payee, _ in did("paid")) == list(range(100))
    assert {pid for _, pid in did("paid")} == {worker.pid for worker in workers}
