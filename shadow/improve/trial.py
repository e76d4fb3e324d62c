"""Tests the winner against the seed, once, on examples that the search never saw.

Both prompts are asked afresh, of the same model. The gate says whether the winner does harm, which a copy of
the seed would pass too. So a test of the merit must also show that it is better.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from shadow.config import Config
from shadow.core.errors import UserError
from shadow.core.metrics import BEST, WORST
from shadow.core.skips import Skip, SkipReason
from shadow.evaluation.batch import CONCURRENCY, for_each, judges_explained
from shadow.evaluation.judging import is_same_answer
from shadow.evaluation.results import Evaluation, ScoredPair
from shadow.gate.batch import batch_verdict, with_warnings
from shadow.gate.replay import replayed_row
from shadow.improve.allowance import OutOfBudget
from shadow.improve.examples import Example
from shadow.improve.objective import Attempt, merit
from shadow.improve.search import Goal, Scorer
from shadow.storage.transcripts import Transcript
from stats import Finding, GateSettings, PairedResult, Pairs, Probing, State, Verdict, paired_test, words
from stats.store import PairRow

# These holds only wait for more pairs or for people's labels, which live traffic will bring.
_LEFT_FOR_LIVE_TRAFFIC = frozenset({"undecided", "slice_undecided", "no_labels", "budget_spent"})


class ProbedScorer(Scorer, Protocol):
    @property
    def dimensions(self) -> Sequence[str]: ...

    async def probe(self, answers: Mapping[str, Transcript]) -> None:
        """Plants defects in these answers, until the judges have shown whether they can see them."""

    async def probing(self) -> Probing | None: ...


@dataclass(frozen=True, slots=True)
class Trial:
    """What the test showed. In every figure, `production` is the seed and `candidate` the winner."""

    # This is None if no pair has a merit on both sides.
    merit: PairedResult | None
    verdict: Verdict
    # The share of answers that have an issue of each category.
    issues: Mapping[str, PairedResult]
    # Why the winner is not shown to be better. It is empty if it is.
    doubts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Pair:
    example: Example
    seed: Attempt
    winner: Attempt

    @property
    def is_rejected(self) -> bool:
        """Whether the provider turns the request down under both prompts, so that it can test neither."""
        sides = (self.seed, self.winner)
        return all(isinstance(side, Skip) and side.reason is SkipReason.UNTRANSLATABLE for side in sides)


async def run_trial(
    goal: Goal, winner: str, examples: Sequence[Example], scorer: ProbedScorer, config: Config
) -> Trial:
    """Asks every example under both prompts, and decides once. Raises OutOfBudget or UserError."""
    pairs: list[_Pair] = []

    async def ask(example: Example) -> None:
        pairs.append(_Pair(example, *await scorer.attempts(example, [goal.seed, winner])))

    with judges_explained():
        await for_each(examples, ask, CONCURRENCY)
    pairs = sorted((pair for pair in pairs if not pair.is_rejected), key=lambda pair: pair.example.case.id)
    if not pairs:
        raise UserError("The agent's model rejects every request of the test. Try --candidate-without.")
    # Probes that the budget cuts short stay undecided, which the gate holds.
    with suppress(OutOfBudget):
        await scorer.probe(
            {pair.example.case.id: pair.winner for pair in pairs if isinstance(pair.winner, Transcript)}
        )

    rows = [_row(pair) for pair in pairs]
    # A sample that was drawn at random covers every time of day already.
    gate = config.gate.model_copy(update={"cycle": None})
    verdict = batch_verdict(rows, gate, scorer.dimensions, config.zero_tolerance, (), await scorer.probing())
    warnings = []
    if rejected := len(examples) - len(pairs):
        warnings.append(
            f"Left out {words.counted(rejected, 'request')} that the provider rejects under both prompts."
        )
    verdict = with_warnings(verdict, warnings, scripted=config.has_scripted_judge)
    gain = _compare("credit", [_merits(pair, goal.focus) for pair in pairs], gate.alpha)
    doubts = (*_on_the_gain(gain), *_on_the_verdict(verdict))
    return Trial(gain, verdict, _issues(pairs, gate.alpha), doubts)


def _row(pair: _Pair) -> PairRow:
    """Returns a pair's numbers. If either side has no answer, it counts as the winner's loss."""
    labels = replace(pair.example.case.labels(), captured_at=0, session="", thread="")
    seed, winner = pair.seed, pair.winner
    if isinstance(seed, Transcript) and isinstance(winner, Transcript):
        scored = ScoredPair(seed, winner, identical=is_same_answer(seed.answer, winner.answer))
        return replayed_row(Evaluation(labels, seed, {"": scored}), "")
    answered = seed if isinstance(seed, Transcript) else None
    return Evaluation(labels, answered, skips={"": Skip(SkipReason.CANDIDATE_BUSY)}).pair_row("")


def _merits(pair: _Pair, focus: str | None) -> tuple[float | None, float | None]:
    """Returns both sides' merit. The winner gains nothing by escaping a judge's score or a grader."""
    seed, winner = pair.seed, pair.winner
    if isinstance(seed, Skip) or isinstance(winner, Skip):
        return merit(seed, focus), merit(winner, focus)
    seeds_merit = merit(_scored_as_widely(seed, winner, BEST), focus)
    winners_merit = merit(_scored_as_widely(winner, seed, WORST), focus)
    if seeds_merit is not None and winners_merit is not None and _graders(seed) - _graders(winner):
        winners_merit = min(winners_merit, seeds_merit)
    return seeds_merit, winners_merit


def _graders(side: Transcript) -> set[str]:
    return {grade.grader for grade in side.scorecard.grades}


def _scored_as_widely(side: Transcript, other: Transcript, stand_in: float) -> Transcript:
    """Gives a side the stand-in on each dimension that only the other has a score on."""
    scores = dict(side.scorecard.scores)
    for dimension, others_score in other.scorecard.scores.items():
        if others_score is not None and scores.get(dimension) is None:
            scores[dimension] = stand_in
    return replace(side, scorecard=replace(side.scorecard, scores=scores))


def _compare(
    metric: str, values: Sequence[tuple[float | None, float | None]], alpha: float
) -> PairedResult | None:
    """Tests values from 0 to 1 on the scale of `metric`. An unknown one counts against the winner."""
    seeds, winners = np.array(values, dtype=float).T
    no_sessions = np.full(len(values), "", dtype=object)
    pairs = Pairs(np.zeros(len(values)), no_sessions, {metric: seeds}, {metric: winners})
    return paired_test(pairs, GateSettings(alpha=alpha, margins={metric: 0})).get(metric)


def _issues(pairs: Sequence[_Pair], alpha: float) -> dict[str, PairedResult]:
    found = []
    for pair in pairs:
        sides = [side.scorecard for side in (pair.seed, pair.winner) if isinstance(side, Transcript)]
        if len(sides) == 2 and all(side.judgements and not side.unscored for side in sides):
            found.append((sides[0].categories, sides[1].categories))
    results = {}
    for category in sorted({category for seeds, winners in found for category in (*seeds, *winners)}):
        flags = [(category in seeds, category in winners) for seeds, winners in found]
        if result := _compare("hard_fail", flags, alpha):
            results[category] = result
    return results


def _on_the_gain(gain: PairedResult | None) -> Iterator[str]:
    if gain is None:
        yield "No pair was scored on both sides."
    elif gain.state is not State.PASSED:
        yield "The interval of the change in merit does not lie above zero."


def _on_the_verdict(verdict: Verdict) -> Iterator[str]:
    """Yields the gate's blocks and holds, and the metrics that are undecided but look harmed."""
    yield from verdict.blocks.values()
    yield from (hold.message for hold in verdict.holds if hold.code not in _LEFT_FOR_LIVE_TRAFFIC)
    for name, metric in verdict.metrics.items():
        harm = metric.difference if metric.better == "lower" else -metric.difference
        if metric.state is State.UNDECIDED and metric.margin is not None and harm > metric.margin:
            change = words.change(metric.difference, name)
            yield f"{words.label(name)} changed by {change}, which is beyond its margin."
    for part in verdict.slices:
        for name, figures in part.metrics.items():
            is_amount = name in verdict.metrics and verdict.metrics[name].kind == "amount"
            if figures.finding is Finding.WORSE and not is_amount:
                yield f"{words.label(name)} is worse where {part.name} is {part.value}."
