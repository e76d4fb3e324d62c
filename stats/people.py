"""Tests people's labels of drawn pairs against their margins, at an error rate that no judge can raise."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from stats.evidence import NORMAL_QUANTILES, Contrast, log_growth
from stats.hedge import HedgedBet, draws_at_pace
from stats.measures import Measure, measure_all
from stats.observations import Draws, Flags, Floats
from stats.scales import SCORE
from stats.settings import GateSettings
from stats.units import closed_units
from stats.verdict import Hold, People, PeopleMetric, State
from stats.words import change, counted, label

# The key of a block on people's labels is the dimension's name with this prefix.
PEOPLE_PREFIX = "people:"
# The estimate of labels needed heeds only whole runs of this many draws. If it moved with each label, a
# reviewer could tell which side they had just favoured.
_ESTIMATE_EVERY = 10
# The standard deviation of a pair's difference, until labels show it.
_ASSUMED_SD = 0.9
# The losses that an interval can end at.
_LOSSES = (np.arange(-399, 400) / 100).tolist()


@dataclass(frozen=True, slots=True)
class LabelTest:
    """An anytime-valid non-inferiority test of one dimension, as people scored it.

    Failures and unknown scores follow the rules of `Measure`, as the judges' scores do.
    """

    measure: Measure
    judged: Floats
    timely: Flags

    @classmethod
    def of(cls, draws: Draws, settings: GateSettings) -> dict[str, "LabelTest"]:
        """Builds a test of each dimension that people gate, once it has a score."""
        measures = measure_all(draws.pairs, closed_units(draws.pairs, settings), settings)
        return {
            name: cls(measures[name], draws.judged[name], draws.timely)
            for name in settings.people.margins
            if name in measures
        }

    def passes(self, margin: float, alpha: float) -> Flags:
        """Returns, after each draw, whether every view shows the loss to be within the margin."""
        return np.asarray(np.all([bet.wins(alpha) for bet in self._within(margin)], axis=0))

    def exceeds(self, margin: float, alpha: float) -> Flags:
        """Returns, after each draw, whether any view shows the loss to be beyond the margin."""
        bets = self._beyond(margin)
        return np.asarray(np.any([bet.wins(alpha / len(bets)) for bet in bets], axis=0))

    def metric(self, margin: float, alpha: float, block_alpha: float) -> PeopleMetric:
        """Returns the dimension's state and figures after the last draw."""
        state = State.UNDECIDED
        if self.exceeds(margin, block_alpha).any():
            state = State.BLOCKED
        elif self.passes(margin, alpha)[-1]:
            state = State.PASSED
        most_loss = _first_shown(_LOSSES, lambda loss: self.passes(loss, alpha)[-1], SCORE.width)
        least_loss = _first_shown(
            _LOSSES[::-1], lambda loss: self.exceeds(loss, block_alpha)[-1], -SCORE.width
        )
        return PeopleMetric(margin, state, self.measure.shown().difference, (-most_loss, -least_loss))

    def draws_needed(self, margin: float, alpha: float, block_alpha: float) -> float:
        """Estimates how many more draws it takes to pass or to block, whichever comes first."""
        read = len(self.timely)
        heeded = read - read % _ESTIMATE_EVERY
        equal = _equal_candidate(_ASSUMED_SD)
        pass_pace, block_pace = _pace(equal.within(margin).payoffs), _pace(equal.beyond(margin).payoffs)
        to_pass = [bet.draws_to_win(alpha, heeded, pass_pace) for bet in self._within(margin)]
        bets = self._beyond(margin)
        to_block = [bet.draws_to_win(block_alpha / len(bets), heeded, block_pace) for bet in bets]
        return max(min(max(to_pass), *to_block) - read, 1)

    def _within(self, margin: float) -> list[HedgedBet]:
        judged = self.judged / (SCORE.width - margin)
        contrasts = [view.at_worst for view in self.measure.views]
        return [HedgedBet(contrast.within(margin).payoffs, judged, self.timely) for contrast in contrasts]

    def _beyond(self, margin: float) -> list[HedgedBet]:
        judged = -self.judged / (SCORE.width + margin)
        contrasts = [view.at_best for view in self.measure.blocking_views]
        return [HedgedBet(contrast.beyond(margin).payoffs, judged, self.timely) for contrast in contrasts]


def assess(draws: Draws, settings: GateSettings, block_alpha: float) -> People:
    """Returns where each dimension that people gate stands, and how many more labels should decide them."""
    tests = LabelTest.of(draws, settings)
    metrics, draws_needed = {}, [0.0]
    for name, margin in settings.people.margins.items():
        if name not in tests:
            metrics[name] = PeopleMetric(margin, State.UNDECIDED, None, (-SCORE.width, SCORE.width))
            draws_needed.append(typical_labels(margin, settings.alpha))
            continue
        metrics[name] = tests[name].metric(margin, settings.alpha, block_alpha)
        if metrics[name].state is State.UNDECIDED:
            draws_needed.append(tests[name].draws_needed(margin, settings.alpha, block_alpha))
    needed = max(draws_needed)
    if needed:
        # Labels that wait behind an earlier draw have been given already.
        needed = max(needed - draws.unread, 1)
    unknown = [test.measure.unknown for test in tests.values()]
    return People(
        metrics=metrics,
        draws=len(draws.pairs),
        labels=draws.labels,
        unread=draws.unread,
        corrected=draws.corrected,
        missing=int(np.any(unknown, axis=0).sum()) if tests else int((~draws.timely).sum()),
        labels_needed=int(needed) if math.isfinite(needed) else None,
    )


def with_blocks(people: People, blocks: Collection[str], approved: Collection[str]) -> People:
    """Brings the states into line with the blocks that stand, which no later label or correction lifts."""
    metrics = dict(people.metrics)
    for name, metric in people.metrics.items():
        key = PEOPLE_PREFIX + name
        if key in blocks:
            metrics[name] = replace(metric, state=State.APPROVED if key in approved else State.BLOCKED)
    states = {metric.state for metric in metrics.values()}
    is_decided = State.BLOCKED in states or State.UNDECIDED not in states
    return replace(people, metrics=metrics, labels_needed=0 if is_decided else people.labels_needed)


def typical_labels(margin: float, alpha: float, difference_sd: float = _ASSUMED_SD) -> float:
    """Estimates the labels that pass a candidate as good as production, with no help from judges."""
    return draws_at_pace(_pace(_equal_candidate(difference_sd).within(margin).payoffs), alpha)


def standing(name: str, metric: PeopleMetric) -> str:
    """Says where a dimension stands against its margin by people's labels, with its figures."""
    margin = f"its margin of {change(-metric.margin)}"
    claims = {State.PASSED: f"within {margin}", State.UNDECIDED: f"undecided against {margin}"}
    claim = claims.get(metric.state, f"worse than {margin} allows")
    if metric.difference is None:
        return f"{label(name)}, by people's labels, is {claim}."
    difference, low, high = map(change, (metric.difference, *metric.interval))
    return (
        f"{label(name)}, by people's labels, is {claim}: a change of {difference} (between {low} and {high})."
    )


def in_state(people: People | None, state: State) -> Mapping[str, str]:
    """Returns the standing of each dimension in this state, under the key that a block on it has."""
    metrics = people.metrics if people else {}
    return {
        PEOPLE_PREFIX + name: standing(name, metric)
        for name, metric in metrics.items()
        if metric.state is state
    }


def holds(people: People | None, settings: GateSettings) -> Iterator[Hold]:
    """Yields a hold until people have decided every dimension that they gate."""
    if people is None:
        if settings.people.margins:
            yield Hold(
                "no_labels",
                "gate.people asks for people's labels, and pairs are drawn for them only from live traffic. "
                "To decide these pairs without people, use a config that has no [gate.people].",
            )
        return
    sentences = list(in_state(people, State.UNDECIDED).values())
    if not sentences:
        return
    if people.labels_needed is None:
        sentences.append("It is too near the margin to say how many more labels would decide it.")
    else:
        sentences.append(f"About {counted(people.labels_needed, 'more label')} should decide it.")
    if people.unread:
        sentences.append(f"Behind a pair that has no label yet, {counted(people.unread, 'label')} must wait.")
    if people.missing:
        sentences.append(
            f"With no answer or no label, {counted(people.missing, 'drawn pair')} must count at worst."
        )
    yield Hold("labels", " ".join([*sentences, "Label the drawn pairs on the Review page."]))


def _equal_candidate(difference_sd: float) -> Contrast:
    losses = np.clip(difference_sd * NORMAL_QUANTILES, -SCORE.width, SCORE.width)
    return Contrast(losses, np.ones(len(losses)), SCORE.width, relative=False)


def _pace(payoffs: Floats) -> Floats:
    return np.asarray(log_growth(payoffs).mean(axis=1, keepdims=True))


def _first_shown(losses: list[float], is_shown: Callable[[float], bool], otherwise: float) -> float:
    """Finds by bisection the first of these losses at which a claim is shown."""
    position = bisect_left(losses, True, key=is_shown)
    return losses[position] if position < len(losses) else otherwise
