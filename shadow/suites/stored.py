"""A run in the store: a comparison whose pairs are its trials, beside the baseline's."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from judges import Answer, Scorecard
from shadow.candidates.case import Labels
from shadow.core.errors import Conflict
from shadow.evaluation.results import ScoredPair
from shadow.storage.comparisons import RECORD, Comparison, GateEvent, stored_comparisons
from shadow.storage.events import Journal
from shadow.storage.transcripts import Transcript
from shadow.suites.summary import Summary
from stats import Decision, GateSettings
from stats.store import PRODUCTION, Row, Store

RUNS = Journal("suite_run", Summary)


@dataclass(frozen=True, slots=True)
class StoredTrial:
    sample: str
    slices: Mapping[str, str]
    transcript: Transcript
    baseline: Transcript | None = None

    def rows(self, run: str, at: datetime) -> list[Row]:
        """No SampleRow, so neither the ledger nor drift sees it. Production's row is there for the task."""
        before = self.baseline
        labels = Labels(self.sample, at.timestamp(), self.slices.get("task", ""), slices=self.slices)
        pair = ScoredPair(before, self.transcript).row(run, labels)
        other = (before.answer, before.scorecard) if before else (Answer(), Scorecard())
        production, *_ = Transcript(self.transcript.task, *other).rows(at, self.sample, PRODUCTION)
        return [pair, production, *self.transcript.rows(at, self.sample, run)]


async def store_trials(store: Store, run: str, started_at: datetime, trials: Sequence[StoredTrial]) -> None:
    await _require_no_live_comparison(store, run)
    rows = [row for trial in trials for row in trial.rows(run, started_at)]
    await store.insert(sorted(rows, key=lambda row: row.table))


async def store_run(store: Store, summary: Summary, gate: GateSettings) -> None:
    """Puts a run on record, once its trials are stored."""
    run = summary.run.id
    await _require_no_live_comparison(store, run)
    if summary.verdict is Decision.BLOCK:
        await RECORD.append(store, run, GateEvent("block", time.time(), " ".join(summary.reasons), "success"))
    await RUNS.append(store, run, summary)
    await store.insert([_as_comparison(summary, gate).row()])


async def _require_no_live_comparison(store: Store, run: str) -> None:
    for comparison in await stored_comparisons(store):
        if comparison.id == run and comparison.suite is None:
            raise Conflict(f"id: {run} is a comparison of live traffic.")


def _as_comparison(summary: Summary, gate: GateSettings) -> Comparison:
    run = summary.run
    # Versions are held against each other only under one panel, and here only on the same tasks too.
    panel = repr([run.panel, sorted(task.digest for task in run.tasks.values())])
    return Comparison(
        id=run.id,
        candidate=run.agent,
        version=run.version,
        production_version=summary.baseline.label if summary.baseline else "",
        panel=hashlib.sha256(panel.encode()).hexdigest()[:16],
        gate=gate,
        dimensions=run.dimensions,
        judges=run.judges,
        scripted="judges" in run.scripted,
        suite=run.suite,
    )
