"""The sentences of a verdict, written to be pasted into a ticket."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from stats.scales import scale_of
from stats.verdict import Approval, Finding, Metric, Slice, SliceMetric, State

_TITLES = {"error": "the error rate", "hard_fail": "the hard-fail rate", "tokens": "token use"}


def duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3600), ("minute", 60))
    unit, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("second", 1))
    return counted(max(round(seconds / size), 1), unit)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"


def standing(name: str, metric: Metric) -> str:
    """Where a gated metric stands, with its figures."""
    margin = f"its margin of {scale_of(name).show_change(metric.limit or 0)}"
    subject, figures = _subject(name, metric), _figures(name, metric)
    if metric.state is State.PASSED:
        return f"{subject} is within {margin}: {figures}."
    if metric.state is not State.UNDECIDED:
        return f"{subject} is worse than {margin} allows: {figures}."
    sentence = f"{subject} is undecided against {margin}: {figures}."
    if metric.pairs_needed is None:
        return sentence
    wait = f" ({duration(metric.seconds_needed)})" if metric.seconds_needed else ""
    return f"{sentence} About {counted(metric.pairs_needed, 'more pair')}{wait} should decide it."


def blocked_earlier(name: str, metric: Metric, units: int) -> str:
    return (
        f"{_subject(name, metric)} was shown worse than its margin allows after {counted(units, 'unit')}, "
        f"and a block stands. It is now {_figures(name, metric)}."
    )


def zero_tolerance(grader: str, trips: int) -> str:
    return (
        f"The candidate tripped the zero-tolerance grader {grader} {counted(trips, 'time')}. "
        "This rule is outside the stated error rate."
    )


def approved(approval: Approval) -> str:
    when = moment(approval.at)
    return f"{approval.by} approved past the block on {approval.metric} at {when}: {approval.reason}"


def missing_values(name: str, metric: Metric) -> str:
    return (
        f"Missing values hold {_title(name)} back: the candidate has none in "
        f"{counted(metric.missing, 'pair')}, and each counts as the worst it could be."
    )


def warnings(metrics: Mapping[str, Metric], slices: Sequence[Slice], control: bool) -> Iterator[str]:
    for name, metric in metrics.items():
        if control and metric.finding is not Finding.UNCLEAR:
            yield (
                f"This control differs from production in {_title(name)}: {_figures(name, metric)}. "
                "Replay or judging favours one side, so other candidates' figures may be off by as much."
            )
        elif metric.finding is Finding.WORSE and metric.state not in (State.BLOCKED, State.APPROVED):
            note = {State.PASSED: ", though within its margin", State.UNGATED: ", and is not gated"}
            yield (
                f"{_subject(name, metric)} is worse than production's{note.get(metric.state, '')}: "
                f"{_figures(name, metric)}."
            )
        if metric.clipped and metric.gated:
            yield (
                f"{_subject(name, metric)} went past its cap of {scale_of(name).show(metric.cap or 0)} in "
                f"{counted(metric.clipped, 'pair')}. The error rate holds for values up to the cap."
            )
        if metric.gated and metric.state is not State.BLOCKED:
            yield from _worse_slices(name, slices)


def _worse_slices(name: str, slices: Sequence[Slice]) -> Iterator[str]:
    """One sentence on the three slices that fell furthest."""
    worse = [part for part in slices if name in part.metrics and part.metrics[name].finding is Finding.WORSE]
    worse.sort(key=lambda part: -abs(part.metrics[name].difference))
    places = [f"where {part.name} is {part.value} ({_means(name, part.metrics[name])})" for part in worse[:3]]
    if worse[3:]:
        places.append(f"in {counted(len(worse[3:]), 'more slice')}")
    if places:
        yield f"The candidate is worse in {_title(name)} {', and '.join(places)}."


def _title(name: str) -> str:
    return _TITLES.get(name, name)


def _subject(name: str, metric: Metric) -> str:
    title = _title(name) + (f" in {metric.measured_in}" if metric.measured_in else "")
    return title[0].upper() + title[1:]


def _means(name: str, metric: Metric | SliceMetric) -> str:
    show = scale_of(name).show
    return f"{show(metric.candidate)} against production's {show(metric.production)}"


def _figures(name: str, metric: Metric) -> str:
    change, low, high = map(scale_of(name).show_change, (metric.difference, *metric.interval))
    return f"{_means(name, metric)}, a change of {change} (between {low} and {high})"
