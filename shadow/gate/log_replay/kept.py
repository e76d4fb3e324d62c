"""Stores a log's replay as a finished comparison, so that the dashboard shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shadow.core.errors import Conflict
from shadow.gate.report import Report
from shadow.storage.comparisons import Comparison, stored_comparisons
from shadow.storage.events import Journal
from shadow.storage.history import insert_results
from shadow.storage.transcripts import Transcript
from stats.store import PRODUCTION, PairRow, Row, Store

# A kept verdict is never worked out again, because the store lacks the log's skips and units.
VERDICTS = Journal("replay", Report)


@dataclass(frozen=True, slots=True)
class KeptPair:
    """A pair's numbers, with the redacted transcript of each side that has one."""

    row: PairRow
    production: Transcript | None = None
    candidate: Transcript | None = None


async def store_pairs(store: Store, replay: str, pairs: Sequence[KeptPair]) -> None:
    """Stores some of a replay's pairs. Raises Conflict if another kind of comparison has the replay's id.

    There is no SampleRow, so neither the ledger nor drift detection sees them.
    """
    await _require_own_id(store, replay)
    rows: list[Row] = []
    for pair in pairs:
        rows.append(replace(pair.row, comparison=replay))
        for side, transcript in ((PRODUCTION, pair.production), (replay, pair.candidate)):
            if transcript:
                rows += transcript.rows(pair.row.captured_at, pair.row.sample, side)
    await insert_results(store, rows)


async def store_verdict(store: Store, comparison: Comparison, report: Report) -> None:
    """Records a replay, once its pairs are stored. Raises Conflict as `store_pairs` does."""
    await _require_own_id(store, comparison.id)
    await VERDICTS.append(store, comparison.id, report)
    await store.insert([comparison.row()])


async def _require_own_id(store: Store, replay: str) -> None:
    for comparison in await stored_comparisons(store):
        if comparison.id == replay and comparison.log is None:
            raise Conflict(f"id: {replay} is a comparison of live traffic or a suite's run.")
