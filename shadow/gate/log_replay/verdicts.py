"""Gives the gate's verdict on the units that a replay has finished so far."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from shadow.core.skips import with_skips
from shadow.gate.batch import as_pairs, circumstances_of, has_place
from shadow.gate.refusals import with_refusals
from shadow.sources.log_files.log import Log
from shadow.storage.comparisons import Comparison
from shadow.storage.log_index import Placed
from shadow.storage.refused_routes import Tried
from stats import Probing, Verdict, decide
from stats.store import PairRow, moment


def verdict_so_far(
    finished: Sequence[tuple[Placed, PairRow]],
    log: Log,
    comparison: Comparison,
    shares: Mapping[str, Mapping[str, float]],
    refused: Sequence[Tried] = (),
    probes: Probing | None = None,
) -> Verdict:
    """Decides on the start of the random order, which must have no gap.

    `shares` gives each slice's share of the log. The verdict's `skips` count the whole log's records.
    """
    # The gate reads units in the order given, and a unit stays whole, when all rows have one time.
    rows = [replace(row, captured_at=moment(0), session=placed.unit, thread="") for placed, row in finished]
    # A random order covers the whole log from the start, so there is no cycle to wait for.
    settings = comparison.gate.model_copy(update={"cycle": None})
    pairs = as_pairs(rows, settings, comparison.dimensions)
    apart = np.array([placed.unit_apart for placed, row in finished if has_place(row)], dtype=object)
    if (apart != pairs.sessions).any():
        pairs = replace(pairs, repeats_apart=apart)

    drawn = Counter(str(row.skipped) for row in rows if row.skipped)
    unread = Counter({reason: skipped.count for reason, skipped in log.skipped.items()})
    # The gate weighs skips against pairs, so it gets the same share of both.
    in_proportion = Counter(
        {reason: round(count * len(rows) / log.samples) for reason, count in unread.items()}
    )
    circumstances = replace(
        circumstances_of(rows, comparison.dimensions, comparison.zero_tolerance),
        production_slices=shares,
        control=comparison.control,
        probes=probes,
    )
    circumstances = with_refusals(circumstances, refused)
    verdict = decide(pairs, settings, with_skips(circumstances, drawn + in_proportion))
    return replace(verdict, span=None, skips=with_skips(circumstances, drawn + unread).skips)
