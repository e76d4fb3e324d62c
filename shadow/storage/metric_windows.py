"""One metric over a stretch of time: its summary, its course and its worst answers."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from shadow.core.metrics import THUMBS
from shadow.storage.queries import sql
from shadow.storage.samples import steady_end, steady_start
from stats.store import Store

# A thumb can come long after its answer.
_THUMB_AGE = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Window:
    """A summary of one metric over a rule's window."""

    count: int
    mean: float | None
    percentile: float | None
    # How many samples are past the limit, and the first of them.
    past: int
    first: datetime


@dataclass(frozen=True, slots=True)
class Findings:
    """The worst answers, as (capture time, sample), and the count of each category of issue."""

    worst: list[tuple[datetime, str]]
    categories: dict[str, int]


@dataclass(frozen=True, slots=True)
class Mean:
    """A metric's mean over one step of time. `production` is set when `value` is a candidate's."""

    at: datetime
    answers: int
    value: float
    production: float | None


@dataclass(frozen=True, slots=True)
class Selection:
    """A metric of a comparison's pairs, or of production's samples where `comparison` is empty."""

    metric: str
    comparison: str
    # NAME=VALUE, or empty for all the traffic but the `ignored` slices.
    slice: str
    ignored: Sequence[str]


async def summarise_window(
    store: Store, metric: str, level: float, sign: int, limit: float, since: datetime, until: datetime
) -> Window:
    """Summarises production's metric. `sign` is 1 where values above `limit` are past it, and else -1."""
    (window,) = await store.recall(
        Window,
        ("samples",),
        sql("rule_window"),
        metric=metric,
        level=level,
        sign=sign,
        limit=limit,
        since=await steady_start(store, since),
        until=await steady_end(store, until),
    )
    return window


async def metric_course(
    store: Store, selection: Selection, since: datetime, until: datetime, step: int
) -> list[Mean]:
    """Averages the metric over each `step` seconds."""
    return await store.fetch(
        Mean, sql("metric_course"), **_query_parameters(selection), since=since, until=until, step=step
    )


async def worst_answers(
    store: Store, selection: Selection, sign: int, since: datetime, until: datetime, limit: int
) -> Findings:
    """Finds the answers with the highest values, or the lowest where `sign` is -1, and their issues."""
    if selection.comparison:
        query = "worst_pairs"
    elif selection.metric == THUMBS:
        query = "worst_thumbs"
    else:
        query = "worst_samples"
    times = {"earliest": since - _THUMB_AGE, "since": since, "until": until}
    (findings,) = await store.fetch(
        Findings, sql(query), **_query_parameters(selection), **times, sign=sign, limit=limit
    )
    return findings


def _query_parameters(selection: Selection) -> dict[str, object]:
    return asdict(selection) | {"ignored": list(selection.ignored)}
