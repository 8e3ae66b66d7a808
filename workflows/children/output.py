"""What a child tells its parent about where its output came from."""

from __future__ import annotations

from contextlib import suppress

from surefoot.activities.dispatch import Activities
from surefoot.errors import Unavailable
from surefoot.records.base import Json, Record
from surefoot.records.provenance import Trusted
from surefoot.records.wire import CHECK_ACTIVITY
from surefoot.workflows.runtime.scope import Scope


class _Sifted(Record):
    trusted: Trusted


async def trusted_in(output: Json, scope: Scope) -> Trusted:
    """A deploy can change what is trusted, so this is a check even if nothing is untrusted."""
    sift = scope.run.sources.sifter(scope)

    async def check(on: Activities) -> _Sifted:
        found = await sift(on, [output])
        return _Sifted(trusted=found[0] if found else None)

    with suppress(Unavailable):
        scheduler = scope.run.scheduler
        return (await scheduler.run_local(CHECK_ACTIVITY, check, _Sifted, "Trace output")).trusted
    return ()
