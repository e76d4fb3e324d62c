"""Finds the evidence for an incident: the judges' issues, the worst answers and the metric over time."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from shadow.alerts.incident import Example, Incident, Issue, Signal
from shadow.storage import transcripts
from shadow.storage.metric_windows import Mean, Selection, metric_course, worst_answers
from stats import ELSEWHERE, DriftSettings
from stats.store import PRODUCTION, Store

_EXAMPLES, _CATEGORIES = 5, 5
_EXCERPT_CHARACTERS = 200
_COURSE_STEPS = 40
_LEAST_AROUND = timedelta(hours=1)


async def illustrate(store: Store, incident: Incident, settings: DriftSettings) -> Incident:
    """Returns the incident with the commonest issues and the worst answers behind its first signal."""
    lead = incident.moved[0]
    if lead.kind == "pipeline":
        return incident
    sign = 1 if (lead.observed or 0) > (lead.expected or 0) else -1
    selection = _selection(incident, lead, settings)
    found = await worst_answers(store, selection, sign, lead.since, lead.fired_at, _EXAMPLES)
    commonest = sorted(found.categories.items(), key=lambda issue: -issue[1])[:_CATEGORIES]
    return replace(
        incident,
        issues=tuple(Issue(*issue) for issue in commonest),
        examples=tuple(Example(sample, incident.comparison or PRODUCTION, at) for at, sample in found.worst),
    )


async def excerpts(store: Store, incident: Incident) -> dict[str, str]:
    """Reads the start of each example's question and answer, by sample.

    Excerpts are read anew for each page, because text stored in an incident would outlive its transcript.
    """
    samples = [(example.captured_at, example.sample) for example in incident.examples]
    side = incident.comparison or PRODUCTION
    texts = {}
    for (sample, transcript_side), transcript in (await transcripts.read(store, samples, [side])).items():
        if transcript_side == side:
            asked = transcript.task.turns[-1].text if transcript.task.turns else ""
            asked, answered = asked[:_EXCERPT_CHARACTERS], transcript.answer.text[:_EXCERPT_CHARACTERS]
            texts[sample] = f"Asked: {asked} Answered: {answered}"
    return texts


async def course_around(
    store: Store, incident: Incident, signal: Signal, settings: DriftSettings
) -> list[Mean]:
    """Reads the signal's metric over time, from before the change until after the page.

    The margin on each side is three times the page's delay, and at least an hour.
    """
    around = max(3 * (signal.fired_at - signal.since), _LEAST_AROUND)
    until = min(signal.fired_at + around, datetime.now(UTC))

    async def read(since: datetime) -> list[Mean]:
        step = max(math.ceil((until - since).total_seconds() / _COURSE_STEPS), 1)
        return await metric_course(store, _selection(incident, signal, settings), since, until, step)

    course = await read(signal.since - around)
    # Where the traffic itself began late in the window, finer steps fit.
    if course and len(course) < _COURSE_STEPS / 2:
        return await read(course[0].at)
    return course


def _selection(incident: Incident, signal: Signal, settings: DriftSettings) -> Selection:
    slice_label = "" if signal.slice == ELSEWHERE else signal.slice
    return Selection(signal.metric, incident.comparison or "", slice_label, settings.ignore_slices)
