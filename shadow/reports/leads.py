"""Links each sentence of a verdict to the pairs behind it, or else to the page that explains it."""

from collections.abc import Iterator
from dataclasses import dataclass

from shadow.core.skips import SkipReason
from shadow.gate.report import Report
from shadow.reports.addresses import link
from shadow.reports.verdict_view import Reason
from stats import State, Subject, scale_of, subject_of_block, words
from stats.store import moment

_MAX_LEADS = 3


@dataclass(frozen=True, slots=True)
class Lead:
    text: str
    address: str


_SKIPS = Lead("See why", "{comparison}#skips")
_PAIRS = Lead("See the pairs", "{comparison}/pairs")
_WORST = Lead("See the worst pairs", "{comparison}/pairs?order=worst")
_WRITES = Lead("See those writes", "{comparison}/pairs?metric=steps_stand_ins&at_least=1")
_PROBES = Lead("See what the judges caught", "/judges")
# Where the holds lead that are about no one metric or slice.
_BY_HOLD = {
    "budget_spent": Lead("See how the evidence grew", "{comparison}#history"),
    "candidate_losses": _SKIPS,
    "cycle": _PAIRS,
    "dominated": Lead("Compare the versions", "/trends"),
    "judges_down": Lead("See the judges", "/judges"),
    "labels": Lead("Label drawn pairs", "/review"),
    "lost": _SKIPS,
    "no_labels": _WORST,
    "no_quality": Lead("See the judges", "/judges"),
    "no_units": _PAIRS,
    "one_sided": _PAIRS,
    "probes_missed": _PROBES,
    "probes_pending": _PROBES,
    "rebuilt": _WORST,
    "repeats": _PAIRS,
    "side_effects": Lead("See what it would be sent", "/samples"),
    "stale": Lead("See the newest samples", "/samples"),
    "unchecked_writes": _WRITES,
    "uncompared": _SKIPS,
    "undeclared_host": Lead("See the refused routes", "{comparison}#refused"),
    "untied_calls": _WRITES,
}


def leads_of(report: Report, reason: Reason) -> list[Lead]:
    """Lists where to look for what lies behind one sentence. Those of a promotion lead nowhere."""
    if report.comparison is None:
        return []
    leads = [*_to_blocks(report, reason.text), *_to_subjects(report, reason.hold)]
    if reason.hold in _BY_HOLD:
        fixed, comparison = _BY_HOLD[reason.hold], link("comparisons", report.comparison)
        leads.append(Lead(fixed.text, fixed.address.format(comparison=comparison)))
    if reason.hold == "undecided":
        leads += _to_undecided(report)
    elif reason.hold == "unscored":
        leads += _to_unscored(report)
    elif reason.hold == "undeclared_host" and SkipReason.CANDIDATE_UNDECLARED_HOST in report.lost:
        leads.append(_to_pairs(report, "See the pairs", skipped=SkipReason.CANDIDATE_UNDECLARED_HOST))
    return leads[:_MAX_LEADS]


def filters_of(report: Report, subject: Subject) -> dict[str, str]:
    """Returns the filters that list a subject's pairs, worst first. Empty ones are left out."""
    metric = report.metrics.get(subject.metric)
    filters = {
        # A zero-tolerance grader blocks even where production tripped it too.
        "order": "ranked" if subject.grader else "worst",
        "metric": (metric and metric.measured_in) or subject.metric,
        "slice": subject.slice,
        "grader": subject.grader,
        "since": moment(subject.since).isoformat() if subject.since else "",
    }
    return {name: value for name, value in filters.items() if value}


def _to_blocks(report: Report, sentence: str) -> Iterator[Lead]:
    for block, explanation in report.blocks.items():
        if explanation == sentence:
            yield _to_pairs(report, "See the worst pairs", **filters_of(report, subject_of_block(block)))


def _to_subjects(report: Report, hold: str) -> Iterator[Lead]:
    for subject in report.subjects:
        if subject.hold != hold:
            continue
        if subject.metric:
            yield _to_worst(report, subject)
        else:
            yield Lead(f"Samples {_place(subject)}", link("samples", slice=subject.slice))


def _to_undecided(report: Report) -> list[Lead]:
    """Leads to the undecided metrics in which the candidate is behind so far, or else to all the pairs."""
    leads = []
    for name, metric in report.metrics.items():
        is_behind = metric.difference * scale_of(name).worsening > 0
        if metric.state is State.UNDECIDED and is_behind:
            leads.append(_to_worst(report, Subject("undecided", name)))
    return leads or [_to_pairs(report, "See the pairs")]


def _to_unscored(report: Report) -> list[Lead]:
    """Leads to the pairs that lack a measured value, and to those that the judges left unscored."""
    leads, lacks_scores = [], False
    for name, metric in report.metrics.items():
        if metric.state is not State.UNDECIDED or not metric.missing:
            continue
        if metric.kind == "score":
            lacks_scores = True
        else:
            column = metric.measured_in or name
            leads.append(
                _to_pairs(report, f"Pairs without {words.title(column)}", metric=column, unscored="true")
            )
    if lacks_scores or not leads:
        return [
            _to_pairs(report, "See the unscored pairs", unscored="true"),
            Lead("Label them", "/review"),
            *leads,
        ]
    return leads


def _to_worst(report: Report, subject: Subject) -> Lead:
    text = f"Worst in {words.title(subject.metric)} {_place(subject)}".strip()
    return _to_pairs(report, text, **filters_of(report, subject))


def _to_pairs(report: Report, text: str, **filters: str) -> Lead:
    return Lead(text, link("comparisons", report.comparison or "", "pairs", **filters))


def _place(subject: Subject) -> str:
    name, _, value = subject.slice.partition("=")
    return f"where {name} is {value}" if name else ""
