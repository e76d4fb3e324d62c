"""Writes the sentences of a verdict, so that they can be pasted into a ticket."""

from collections.abc import Iterator, Mapping, Sequence

from stats.scales import UNBOUNDED, scale_of
from stats.verdict import Approval, Finding, Metric, Slice, SliceMetric, State
from stats.words import change, counted, duration, figure, moment, sentence, title


def standing(name: str, metric: Metric) -> str:
    """Says where a gated metric stands against its margin, with its figures."""
    margin = f"its margin of {change(metric.limit or 0, name)}"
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
    """Explains a block that was shown after `units` units, and that the latest figures no longer show."""
    return (
        f"{_subject(name, metric)} was shown worse than its margin allows after {counted(units, 'unit')}, "
        f"and a block stands. It is now {_figures(name, metric)}."
    )


def zero_tolerance(grader: str, trips: int) -> str:
    """Explains a block by a zero-tolerance grader."""
    return (
        f"The candidate tripped the zero-tolerance grader {grader} {counted(trips, 'time')}. "
        "This rule is outside the stated error rate."
    )


def approved(approval: Approval) -> str:
    """Says who approved past a block, when and why."""
    when = moment(approval.at)
    return f"{approval.by} approved past the block on {approval.metric} at {when}: {approval.reason}"


def slice_blocked(metric: str, place: str, figures: SliceMetric, margin: float) -> str:
    """Explains a block on a metric in one slice."""
    limit = change(scale_of(metric).worsening * margin, metric)
    return (
        f"{sentence(title(metric))} {place} was shown worse than a slice's margin of "
        f"{limit} allows. It is {means(metric, figures)}."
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


def dominated(rivals: Sequence[str]) -> str:
    """Says which versions Pareto-dominate the candidate."""
    return (
        f"Dominated by {', '.join(rivals)}: the candidate is clearly worse in quality or cost, and no better "
        "in quality, cost or latency."
    )


def warnings(metrics: Mapping[str, Metric], slices: Sequence[Slice], control: bool) -> Iterator[str]:
    """Yields warnings on a biased control, worse metrics or slices, and capped or estimated amounts."""
    for name, metric in metrics.items():
        if control and metric.finding is not Finding.UNCLEAR:
            yield (
                f"This control differs from production in {title(name)}: {_figures(name, metric)}. "
                "Replay or judging favours one side, so other candidates' figures may be off by as much."
            )
        elif metric.finding is Finding.WORSE and metric.state not in (State.BLOCKED, State.APPROVED):
            note = {State.PASSED: ", though within its margin", State.UNGATED: ", and is not gated"}
            # The finding is of the pairs that have a figure. The interval allows for the others too.
            low, high = metric.interval
            where = " on the pairs that have a figure for it" if low < 0 < high else ""
            yield (
                f"{_subject(name, metric)} is worse than production's{where}{note.get(metric.state, '')}: "
                f"{_figures(name, metric)}."
            )
        if metric.clipped and metric.gated:
            cap = figure(metric.cap, metric.measured_in or name)
            yield (
                f"{_subject(name, metric)} went past its cap of {cap} in "
                f"{counted(metric.clipped, 'pair')}. The error rate holds for values up to the cap."
            )
        if metric.estimated and metric.gated:
            yield (
                f"{_subject(name, metric)} rests on estimates in {counted(metric.estimated, 'pair')}. "
                "A side reported no usage there, so tokens were counted from the text."
            )
        if metric.gated and metric.state is not State.BLOCKED:
            yield from _worse_slices(name, metric.measured_in or name, slices)


def _worse_slices(name: str, unit: str, slices: Sequence[Slice]) -> Iterator[str]:
    """Yields one sentence on the three slices in which the metric fell furthest, if it fell in any."""
    worse = []
    for traffic_slice in slices:
        figures = traffic_slice.metrics.get(name)
        if figures is not None and figures.finding is Finding.WORSE:
            worse.append((f"where {traffic_slice.name} is {traffic_slice.value}", figures))
    worse.sort(key=lambda entry: -abs(entry[1].difference))
    places = [f"{place} ({means(unit, figures)})" for place, figures in worse[:3]]
    if worse[3:]:
        places.append(f"in {counted(len(worse[3:]), 'more slice')}")
    if places:
        yield f"The candidate is worse in {title(name)} {', and '.join(places)}."


def _subject(name: str, metric: Metric) -> str:
    subject = title(name)
    if metric.measured_in:
        subject += f" in {metric.measured_in}"
    return sentence(subject)


def means(unit: str, metric: Metric | SliceMetric) -> str:
    """Writes both sides' means, such as "4.10 against production's 4.50", in the unit of that metric."""
    return f"{figure(metric.candidate, unit)} against production's {figure(metric.production, unit)}"


def _figures(name: str, metric: Metric) -> str:
    difference, low, high = (change(value, name) for value in (metric.difference, *metric.interval))
    failures = ", counting failed requests" if metric.with_failures else ""
    both_means = means(metric.measured_in or name, metric)
    ends = f"between {low} and {high}"
    if metric.interval[1] >= UNBOUNDED:
        ends = f"at least {low}, with no upper bound yet"
    return f"{both_means}, a change of {difference} ({ends}){failures}"
