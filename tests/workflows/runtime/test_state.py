"""No part of a run's state can be forgotten when the run continues as new."""

from surefoot import Context, flow
from surefoot.records.wire import Snapshot
from surefoot.testing import serve
from surefoot.workflows.runtime.parts import Part


async def test_all_state_is_in_parts_and_each_field_of_a_snapshot_has_one_owner():
    @flow
    async def inspect(ctx: Context) -> dict[str, list[str]]:
        state = vars(ctx.scope.run)
        parts = state["_parts"]
        assert all(isinstance(part, Part) for part in parts)
        return {
            "loose": [name for name, it in state.items() if not any(it is part for part in parts)],
            "owned": [*(name for part in parts for name in part.snapshot()), *ctx.snapshot_root()],
        }

    async with serve(inspect) as client:
        found = (await (await client.start(inspect)).result()).output
    assert sorted(found["loose"]) == ["_parts", "app", "id", "observer"]
    of_the_workflow = {"opening", "state", "conversing"}
    in_the_setup = {"patches", "recording", "sources"}
    assert sorted(found["owned"]) == sorted(
        Snapshot.model_fields.keys() - of_the_workflow | in_the_setup
    )
