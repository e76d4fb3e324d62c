"""Routes that store a log's replay."""

from pydantic import ConfigDict, Field

from shadow.core.errors import InvalidInput
from shadow.core.inputs import Input
from shadow.gate.log_replay.kept import KeptPair, store_pairs, store_verdict
from shadow.gate.report import Report
from shadow.server.api.labels import Accepted
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.comparisons import Comparison

endpoints = Endpoints()


class ReplayPairs(Input):
    model_config = ConfigDict(str_strip_whitespace=False)

    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    pairs: list[KeptPair]


class FinishedReplay(Input):
    comparison: Comparison
    report: Report


@endpoints.post("/replays/{id}/pairs")
async def add_replay_pairs(backend: Backend, given: ReplayPairs) -> Accepted:
    """Store some of a replay's redacted pairs. `shadow replay --keep` calls this."""
    await store_pairs(backend.store, given.id, given.pairs)
    return Accepted(len(given.pairs))


@endpoints.post("/replays")
async def add_replay(backend: Backend, given: FinishedReplay) -> Accepted:
    """Put a replay's verdict on record, once its pairs are stored. `shadow replay --keep` calls this."""
    if not given.comparison.log:
        raise InvalidInput("comparison.log: it is missing. Name the file that was replayed.")
    await store_verdict(backend.store, given.comparison, given.report)
    return Accepted(1)
