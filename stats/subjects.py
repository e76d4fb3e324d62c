"""Says which pairs a block or a hold is about, so that a reader can go and look at them."""

from collections.abc import Iterator, Sequence

from stats.decay import Decay
from stats.people import PEOPLE_PREFIX
from stats.slices import Group, SliceTest, metric_of
from stats.verdict import Subject
from stats.words import title

GRADER_PREFIX = "grader:"


def subject_of_block(block: str) -> Subject:
    """Reads a key of `Verdict.blocks`, which names a grader, or a metric and perhaps a slice."""
    if block.startswith(GRADER_PREFIX):
        return Subject("blocked", "hard_fail", grader=block.removeprefix(GRADER_PREFIX))
    metric = metric_of(block)
    place = block.removeprefix(metric).lstrip()
    return Subject("blocked", metric.removeprefix(PEOPLE_PREFIX), _as_label(place))


def block_in_words(block: str) -> str:
    """Writes such a key for a sentence. A grader's name and a slice are users' text, and stay as they are."""
    if block.startswith(GRADER_PREFIX):
        return f"the grader {block.removeprefix(GRADER_PREFIX)}"
    metric = metric_of(block)
    if metric.startswith(PEOPLE_PREFIX):
        return f"people's scores for {title(metric.removeprefix(PEOPLE_PREFIX))}"
    return title(metric) + block.removeprefix(metric)


def subjects_of_holds(
    decays: Sequence[Decay], holding: Sequence[SliceTest], absent: Sequence[Group]
) -> Iterator[Subject]:
    """Yields what has got worse, then the slices that have not passed, then those that have no pair."""
    for decay in decays:
        yield Subject("got_worse", decay.metric, _as_label(decay.place), since=decay.since)
    for slice_test in holding:
        yield Subject("slice_undecided", slice_test.metric, _as_label(slice_test.group.place))
    for group in absent:
        yield Subject("slice_not_covered", slice=_as_label(group.place))


def _as_label(place: str) -> str:
    """Turns "where route is /chat" into "route=/chat"."""
    return place.removeprefix("where ").replace(" is ", "=", 1)
