import gzip
import json
from types import SimpleNamespace

import pytest
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.worker import Replayer

from surefoot import Trajectory
from surefoot.definitions.app import App
from surefoot.history.audit import AuditReader
from surefoot.history.summaries import trajectory_of
from surefoot.workflows.run import workflow_for
from tests.replay.record import HISTORIES, patched
from tests.replay.scenarios import SCENARIOS


def load(name):
    stored = json.loads(gzip.decompress((HISTORIES / f"{name}.json.gz").read_bytes()))
    executions = [
        WorkflowHistory.from_json(stored["id"], {"events": e}) for e in stored["executions"]
    ]
    return stored["id"], executions, stored["trajectory"]


def test_every_stored_history_has_its_scenario():
    assert {path.name.removesuffix(".json.gz") for path in HISTORIES.iterdir()} == set(SCENARIOS)


@pytest.mark.parametrize("name", SCENARIOS)
async def test_a_stored_run_replays_and_reads_as_it_did(name):
    id, executions, exported = load(name)
    replayer = Replayer(workflows=[workflow_for(App([SCENARIOS[name].target]))])
    reader = AuditReader(
        SimpleNamespace(namespace="default", data_converter=DataConverter.default), id
    )
    for execution in executions:
        with patched(SCENARIOS[name]):
            await replayer.replay_workflow(execution)
        for entry in execution.events:
            await reader.take(entry)
    run = Trajectory.model_validate(exported)
    assert trajectory_of(reader.projection) == run
    rows = reader.rows()
    assert {row.step: row.outcome for row in rows if row.kind == "write"} == {
        write.step: write.state for write in run.writes if not write.reused
    }
    decided = [d for d in run.decisions if d.type != "decision_ignored" and d.by]
    counted = [d for row in rows if row.kind != "write" for d in row.decisions if d.counts]
    assert sorted(d.by for d in counted) == sorted(
        d.by for d in decided if not getattr(d, "reused", None)
    )


async def test_replay_notices_other_code():
    _, (execution,), _ = load("cancelled")
    other = SCENARIOS["doubts"].target
    impostor = type(other)(other.definition.function, name="waiting")
    with pytest.raises(Exception, match="ondeterminism"):
        await Replayer(workflows=[workflow_for(App([impostor]))]).replay_workflow(execution)
