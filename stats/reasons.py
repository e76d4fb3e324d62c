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
    undecided = f"{subject} is undecided against {margin}: {figures}."
    if metric.pairs_needed is None:
        return undecided
    wait = f" ({duration(metric.seconds_needed)})" if metric.seconds_needed else ""
    return f"{undecided} About {counted(metric.pairs_needed, 'more pair')}{wait} should decide it."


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


def slice_blocked(metric: str, place: str, figures: SliceMetric, margin: float) -> str:
    scale = scale_of(metric)
    return (
        f"{sentence(title(metric))} {place} was shown worse than a slice's margin of "
        f"{scale.show_change(scale.worsening * margin)} allows. It is {means(metric, figures)}."
    )


def listed(words: Sequence[str]) -> str:
    """Joins words as in "a, b and c"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def tally(counts: Mapping[str, int]) -> str:
    """Lists counts by name, the largest first."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    return ", ".join(f"{name}: {count:,}" for name, count in ranked if count)


def sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def dominated(rivals: Sequence[str]) -> str:
    return f"Dominated by {', '.join(rivals)}: the candidate is no better in quality, cost or latency."


def warnings(metrics: Mapping[str, Metric], slices: Sequence[Slice], control: bool) -> Iterator[str]:
    for name, metric in metrics.items():
        if control and metric.finding is not Finding.UNCLEAR:
            yield (
                f"This control differs from production in {title(name)}: {_figures(name, metric)}. "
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
        if metric.estimated and metric.gated:
            yield (
                f"{_subject(name, metric)} rests on estimates in {counted(metric.estimated, 'pair')}. "
                "A side reported no usage there, so tokens were counted from the text."
            )
        if metric.gated and metric.state is not State.BLOCKED:
            yield from _worse_slices(name, slices)


def _worse_slices(name: str, slices: Sequence[Slice]) -> Iterator[str]:
    """One sentence on the three slices that fell furthest."""
    worse = [part for part in slices if name in part.metrics and part.metrics[name].finding is Finding.WORSE]
    worse.sort(key=lambda part: -abs(part.metrics[name].difference))
    places = [f"where {part.name} is {part.value} ({means(name, part.metrics[name])})" for part in worse[:3]]
    if worse[3:]:
        places.append(f"in {counted(len(worse[3:]), 'more slice')}")
    if places:
        yield f"The candidate is worse in {title(name)} {', and '.join(places)}."


def title(name: str) -> str:
    return _TITLES.get(name, name)


def _subject(name: str, metric: Metric) -> str:
    subject = title(name)
    if metric.measured_in:
        subject += f" in {metric.measured_in}"
    return sentence(subject)


def means(name: str, metric: Metric | SliceMetric) -> str:
    show = scale_of(name).show
    return f"{show(metric.candidate)} against production's {show(metric.production)}"


def _figures(name: str, metric: Metric) -> str:
    change, low, high = map(scale_of(name).show_change, (metric.difference, *metric.interval))
    failures = ", counting failed requests" if metric.with_failures else ""
    return f"{means(name, metric)}, a change of {change} (between {low} and {high}){failures}"
