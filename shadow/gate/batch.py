"""Gives the gate's verdict on a batch of pairs, which is decided once and treated as unordered."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from shadow.core.metrics import is_tested
from shadow.core.skips import Cause, cause_of, with_skips
from shadow.gate.refusals import with_refusals
from shadow.gate.report import SCRIPTED_WARNING, Numbers
from shadow.storage.refused_routes import Tried
from shadow.storage.spend import spent_on
from stats import Circumstances, GateSettings, Hold, Linker, Pairs, Probing, Verdict, decide
from stats.store import PairRow


def batch_verdict(
    rows: Sequence[PairRow],
    settings: GateSettings,
    dimensions: Sequence[str] = (),
    zero_tolerance: Collection[str] = (),
    refused: Sequence[Tried] = (),
    probes: Probing | None = None,
    holds: Sequence[Hold] = (),
) -> Verdict:
    """Decides on all the rows at once.

    `dimensions` are those that judges were asked for. `zero_tolerance` names the graders whose hard fails
    block.
    """
    circumstances = replace(circumstances_of(rows, dimensions, zero_tolerance), probes=probes, holds=holds)
    skipped = Counter(str(row.skipped) for row in rows if row.skipped)
    circumstances = with_skips(with_refusals(circumstances, refused), skipped)
    return decide_once(as_pairs(rows, settings, dimensions), settings, circumstances)


def decide_once(pairs: Pairs, settings: GateSettings, circumstances: Circumstances) -> Verdict:
    # A file may be sorted by anything. Interim tests would see one kind of task before the others.
    return decide(pairs, settings, replace(circumstances, unordered=True))


def circumstances_of(
    rows: Sequence[PairRow], dimensions: Sequence[str], zero_tolerance: Collection[str]
) -> Circumstances:
    """Counts the rows' abstentions, their trips of graders that tolerate none, and their cost."""
    trips: Counter[str] = Counter()
    for row in rows:
        trips.update(grader for grader in row.hard_fails if grader in zero_tolerance)
    abstentions = Counter(row.unscored for row in rows if row.unscored)
    return Circumstances(
        dimensions=dimensions, abstentions=abstentions, zero_tolerance=trips, spent=spent_on(rows)
    )


def has_place(row: PairRow) -> bool:
    """Returns whether the statistics read a row: it is a pair, or a loss of the candidate's."""
    return not row.skipped or cause_of(row.skipped) is Cause.CANDIDATE


def as_pairs(rows: Sequence[PairRow], settings: GateSettings, dimensions: Sequence[str] = ()) -> Pairs:
    """Turns rows into the columns that the statistics read, with the candidate's losses in their places."""
    kept = list(filter(has_place, rows))
    kept.sort(key=lambda row: row.captured_at)
    production = _columns([row.production_metrics for row in kept], np.nan, float)
    candidate_metrics = [
        {**row.candidate_metrics, "lost": 1.0} if row.skipped else row.candidate_metrics for row in kept
    ]
    candidate = _columns(candidate_metrics, np.nan, float)
    pairs = Pairs(
        np.array([row.captured_at.timestamp() for row in kept]),
        np.array([row.session for row in kept], dtype=object),
        production,
        candidate,
        _columns([row.slices for row in kept], "", object),
    )
    threads = np.array([row.thread for row in kept], dtype=object)
    return Linker(settings).linked(only_tested(pairs, settings, dimensions), threads)


def only_tested(pairs: Pairs, settings: GateSettings, dimensions: Sequence[str] = ()) -> Pairs:
    """Leaves out the metrics that the gate does not test."""
    named = [*dimensions, *settings.gated]
    production = {name: values for name, values in pairs.production.items() if is_tested(name, named)}
    candidate = {name: values for name, values in pairs.candidate.items() if is_tested(name, named)}
    return replace(pairs, production=production, candidate=candidate)


def numbers_as_pairs(numbers: Numbers) -> Pairs:
    """Turns the columns that the server sent back into those that the statistics read."""
    production = {name: np.array(values, dtype=float) for name, values in numbers.production.items()}
    candidate = {name: np.array(values, dtype=float) for name, values in numbers.candidate.items()}
    return Pairs(
        np.array(numbers.captured_at), np.array(numbers.sessions, dtype=object), production, candidate
    )


def with_warnings(verdict: Verdict, warnings: Sequence[str], *, scripted: bool) -> Verdict:
    """Returns the verdict with these warnings added, and one more if the judges were scripted."""
    if scripted:
        warnings = [*warnings, SCRIPTED_WARNING]
    return replace(verdict, warnings=(*verdict.warnings, *warnings))


def _columns(rows: Sequence[Mapping[str, object]], blank: object, dtype: type) -> dict[str, Any]:
    """Builds one array for each key that any row has, with `blank` where a row lacks the key."""
    columns: dict[str, Any] = {}
    for name in sorted(set(chain.from_iterable(rows))):
        columns[name] = np.array([row.get(name, blank) for row in rows], dtype=dtype)
    return columns
