"""What the judges found wrong while a metric moved, and the answers that show it best."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from shadow.alerts.incident import Example, Incident, Issue
from shadow.alerts.monitors import THUMBS
from shadow.storage import transcripts
from stats.baseline import ELSEWHERE
from stats.settings import DriftSettings
from stats.store.client import Store
from stats.store.rows import PRODUCTION

_EXAMPLES, _CATEGORIES = 5, 5
_EXCERPT = 200
# A thumb can come long after its answer.
_THUMB_AGE = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class _Findings:
    worst: list[tuple[datetime, str]]
    categories: dict[str, int]


async def illustrate(store: Store, incident: Incident, settings: DriftSettings) -> Incident:
    lead = incident.moved[0]
    if lead.kind == "pipeline":
        return incident
    query = (
        "worst_pairs" if incident.comparison else "worst_thumbs" if lead.metric == THUMBS else "worst_samples"
    )
    (found,) = await store.fetch(
        _Findings,
        query,
        comparison=incident.comparison or "",
        metric=lead.metric,
        sign=1 if (lead.observed or 0) > (lead.expected or 0) else -1,
        slice="" if lead.slice == ELSEWHERE else lead.slice,
        ignored=list(settings.ignore_slices),
        earliest=lead.since - _THUMB_AGE,
        since=lead.since,
        until=lead.fired_at,
        limit=_EXAMPLES,
    )
    commonest = sorted(found.categories.items(), key=lambda issue: -issue[1])[:_CATEGORIES]
    return replace(
        incident,
        issues=tuple(Issue(*issue) for issue in commonest),
        examples=tuple(Example(sample, incident.comparison or PRODUCTION, at) for at, sample in found.worst),
    )


async def excerpts(store: Store, incident: Incident) -> dict[str, str]:
    """By sample. They are read for each page, since text in an incident would outlive its transcript."""
    samples = [(each.captured_at, each.sample) for each in incident.examples]
    side = incident.comparison or PRODUCTION
    texts = {}
    for (sample, own), transcript in (await transcripts.read(store, samples, [side])).items():
        if own == side:
            asked = transcript.task.turns[-1].text if transcript.task.turns else ""
            texts[sample] = f"Asked: {asked[:_EXCERPT]} Answered: {transcript.answer.text[:_EXCERPT]}"
    return texts
