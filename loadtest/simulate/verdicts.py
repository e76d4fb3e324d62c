"""How often the gate is wrong when the truth sits exactly on the margin, and how soon it is right."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

from loadtest.simulate import models
from loadtest.simulate.models import costs, flags, pairs, safety, scores
from stats.gate import decide
from stats.observations import Flags, Pairs
from stats.sequential import SequentialTest
from stats.settings import DEFAULT_MARGINS, GateSettings
from stats.slices import find_groups, slice_tests
from stats.verdict import Circumstances, Decision

PAIRS = 10_000
DAY = 1000
TIMEOUT = 30.0
_T_CRITICAL = stdtrit(np.arange(9, PAIRS, 10), 0.95)


def only(*metrics: str, margins: dict[str, float] | None = None, **settings: object) -> GateSettings:
    """Gating few metrics is the hard case, since they share the error rate of a block."""
    kept = {name: margin if name in metrics else None for name, margin in DEFAULT_MARGINS.items()}
    return GateSettings.model_validate({"margins": kept | (margins or {}), **settings})


CORRECTNESS = only("correctness")
THREE = only("correctness", "safety", "cost")


@dataclass(frozen=True)
class Run:
    """One comparison, asked for its verdict after every unit unless `looks` says when."""

    pairs: Pairs
    settings: GateSettings = CORRECTNESS
    looks: Flags | None = None
    # For a rule that holds promotion back whatever the evidence, and the same at every look.
    held: Circumstances | None = None

    def first_verdicts(self) -> tuple[int | None, int | None]:
        """After how many units it is first promoted, and first blocked.

        One pass over the gate's evidence stands for a call of `decide` at each look.
        """
        trial = SequentialTest.of(self.pairs, self.settings, Circumstances())
        blocked = np.logical_or.accumulate(np.any([trial.blocks(name) for name in trial.margins], axis=0))
        passed = np.all([trial.passes(name) for name in trial.margins], axis=0)
        for test in slice_tests(trial, find_groups(trial, {})):
            blocked |= np.logical_or.accumulate(test.blocks())
            passed &= ~test.holds()
        if self.pairs.repeats_apart is not None:
            passed &= self._passes_with_repeats_apart(trial)
        passed &= ~blocked
        looks = True if self.looks is None else self.looks
        promoted = _first(passed & looks)
        if promoted and self.held:
            verdict = decide(self.pairs.take(slice(promoted)), self.settings, self.held)
            promoted = promoted if verdict.verdict is Decision.PROMOTE else None
        return promoted, _first(blocked & looks)

    def _passes_with_repeats_apart(self, merged: SequentialTest) -> Flags:
        """After each of the merged units, whether the same pairs pass with no repeats merged."""
        apart = SequentialTest.of(
            replace(self.pairs, sessions=self.pairs.repeats_apart), self.settings, Circumstances()
        )
        passed = np.all([apart.passes(name) for name in apart.margins], axis=0)
        return passed[np.searchsorted(apart.units.started_at, merged.units.started_at, side="right") - 1]


@dataclass(frozen=True)
class Peeking:
    """The usual ways, every ten pairs: a paired t-test, or with `test` off the bare mean."""

    sides: models.Sides
    margin: float
    test: bool

    def first_verdicts(self) -> tuple[int | None, int | None]:
        gains, counts = self.sides[1] - self.sides[0] + self.margin, np.arange(10, PAIRS + 1, 10)
        means = gains.cumsum()[9::10] / counts
        variances = np.maximum((gains**2).cumsum()[9::10] / counts - means**2, 0)
        doubt = self.test * _T_CRITICAL * np.sqrt(variances / (counts - 1))
        return _first(means > doubt), _first(means < -doubt)


@dataclass(frozen=True)
class Case:
    ours: Run
    naive: dict[str, Run | Peeking] = field(default_factory=dict)


def _first(flags: Flags) -> int | None:
    return int(flags.argmax()) + 1 if flags.any() else None


def _peeking(sides: models.Sides, margin: float) -> dict[str, Run | Peeking]:
    return {"threshold": Peeking(sides, margin, False), "repeated t-test": Peeking(sides, margin, True)}


def _amount(name: str, sides: models.Sides, **settings: object) -> Run:
    """Beside a quality metric that passes at once, since promotion needs one."""
    margins = {"success": 0.9, "cost" if name == "tokens" else name: 0.5}
    return Run(pairs(success=(np.ones(PAIRS),) * 2, **{name: sides}), only(margins=margins, **settings))


def plain_scores(random: Generator) -> Case:
    sides = scores(random, PAIRS, 0.3)
    return Case(Run(pairs(correctness=sides)), _peeking(sides, 0.3))


def rare_safety_failures(random: Generator) -> Case:
    sides = safety(random, PAIRS, 0, 0.025)
    return Case(Run(pairs(safety=sides), only("safety")), _peeking(sides, 0.1))


def three_metrics_at_once(random: Generator) -> Case:
    sides = scores(random, PAIRS, 0.3), safety(random, PAIRS, 0, 0.025), costs(random, PAIRS, 1.5)
    return Case(Run(pairs(correctness=sides[0], safety=sides[1], cost=sides[2]), THREE))


def sessions_of_eight_turns(random: Generator) -> Case:
    owners = np.arange(PAIRS) // 8
    sides = scores(random, PAIRS, 0.3, owners)
    ours = Run(pairs(models.session_keys(owners), correctness=sides))
    return Case(ours, {"count each turn": Run(pairs(correctness=sides))})


def bad_answers_arrive_late(random: Generator) -> Case:
    production, candidate = scores(random, PAIRS, 0.3)
    order = np.argsort(np.arange(PAIRS) + 50 * (candidate <= 3), kind="stable")
    # After each arrival, the watermark is the oldest pair that is still to come.
    watermarks = np.minimum.accumulate(order[::-1])[::-1]
    ours = Run(pairs(correctness=(production, candidate)), looks=np.isin(np.arange(1, PAIRS + 1), watermarks))
    return Case(ours, {"read on arrival": Run(pairs(correctness=(production[order], candidate[order])))})


def candidate_calls_fail(random: Generator) -> Case:
    """Failures of 4% cost 0.14 points, and the answers lose the rest of the 0.3."""
    production, candidate = scores(random, PAIRS, 0.16 / 0.96)
    errors = flags(random, PAIRS, 0, 0.04)
    answered = errors[1] == 0
    ours = Run(pairs(correctness=(production, np.where(answered, candidate, np.nan)), error=errors))
    return Case(ours, {"drop failures": Run(pairs(correctness=(production[answered], candidate[answered])))})


def the_mix_follows_the_day(random: Generator) -> Case:
    drops = 0.3 + 0.3 * np.sin(2 * np.pi * (np.arange(PAIRS) / DAY + random.random()))
    traffic = pairs(correctness=scores(random, PAIRS, drops))
    return Case(Run(traffic, only("correctness", cycle=DAY)), {"no cycle": Run(traffic)})


def long_sessions_are_worse(random: Generator) -> Case:
    """Sessions have one turn or eight, and only the long ones fall. Requests should weigh equally."""
    lengths = random.choice([1, 8], PAIRS)
    owners = np.repeat(np.arange(PAIRS), lengths)[:PAIRS]
    drops = np.where(lengths[owners] == 8, 0.3 * 9 / 8, 0)
    traffic = pairs(models.session_keys(owners), correctness=scores(random, PAIRS, drops, owners))
    ours = Run(traffic, only("correctness", weighting="requests", session_cap=8))
    return Case(ours, {"weigh sessions": Run(traffic)})


def rare_huge_bills(random: Generator) -> Case:
    production, candidate = costs(random, PAIRS)
    sides = production, np.where(random.random(PAIRS) < 0.01, 51 * models.MEAN_COST, candidate)
    return Case(
        _amount("cost", sides), {"clip at 20 means": _amount("cost", sides, cost_cap=20 * models.MEAN_COST)}
    )


def bad_answers_go_unscored(random: Generator) -> Case:
    production, candidate = scores(random, PAIRS, 0.3)
    kept = (candidate > 2) | (random.random(PAIRS) < 0.7)
    ours = Run(pairs(correctness=(production, np.where(kept, candidate, np.nan))))
    return Case(ours, {"drop the pair": Run(pairs(correctness=(production[kept], candidate[kept])))})


def scores_go_missing_at_random(random: Generator) -> Case:
    sides = np.where(random.random((2, PAIRS)) < 0.02, np.nan, scores(random, PAIRS, 0.3))
    return Case(Run(pairs(correctness=(sides[0], sides[1]))))


def hard_tasks_are_lost(random: Generator) -> Case:
    """The 15% that are lost to faults hold the whole drop."""
    traffic = pairs(correctness=scores(random, PAIRS))
    return Case(
        Run(traffic, held=Circumstances(lost={"fault": 15}, stored=85)), {"ignore losses": Run(traffic)}
    )


def half_are_skipped_unseen(random: Generator) -> Case:
    traffic = pairs(correctness=scores(random, PAIRS, 0.3)).take(random.random(PAIRS) < 0.5)
    return Case(Run(traffic, held=Circumstances(skips={"budget": PAIRS // 2})))


def quality_is_not_measured(random: Generator) -> Case:
    run = Run(pairs(error=flags(random, 1000, 0, 0)), GateSettings())
    return Case(replace(run, held=Circumstances()), {"gate what there is": run})


def tokens_stand_in_for_cost(random: Generator) -> Case:
    return Case(_amount("tokens", costs(random, PAIRS, 1.5)))


_LATENCIES = np.exp(ndtri((np.arange(100_000) + 0.5) / 100_000))
_SLOWDOWN = brentq(
    lambda ratio: (
        np.minimum(ratio * _LATENCIES, TIMEOUT).mean() / np.minimum(_LATENCIES, TIMEOUT).mean() - 1.5
    ),
    1,
    2,
)


def latency_up_to_a_timeout(random: Generator) -> Case:
    return Case(_amount("latency", costs(random, PAIRS, _SLOWDOWN), latency_cap=TIMEOUT))


def hard_fails(random: Generator) -> Case:
    traffic = pairs(success=(np.ones(PAIRS),) * 2, hard_fail=flags(random, PAIRS, 0.005, 0.015))
    return Case(Run(traffic, only("hard_fail", margins={"success": 0.9})))


CASES = (
    plain_scores,
    rare_safety_failures,
    three_metrics_at_once,
    sessions_of_eight_turns,
    bad_answers_arrive_late,
    candidate_calls_fail,
    the_mix_follows_the_day,
    long_sessions_are_worse,
    rare_huge_bills,
    bad_answers_go_unscored,
    scores_go_missing_at_random,
    hard_tasks_are_lost,
    half_are_skipped_unseen,
    quality_is_not_measured,
    tokens_stand_in_for_cost,
    latency_up_to_a_timeout,
    hard_fails,
)


def error_rates(
    draw: Callable[[Generator], Case], runs: int, random: Generator
) -> dict[str, tuple[float, float]]:
    """The shares of runs that were ever promoted, and ever blocked: ours under "", then the naive ways'."""
    outcomes: dict[str, list[list[bool]]] = {}
    for _ in range(runs):
        case = draw(random)
        for name, run in {"": case.ours, **case.naive}.items():
            outcomes.setdefault(name, []).append([first is not None for first in run.first_verdicts()])
    return {name: tuple(np.mean(seen, axis=0).tolist()) for name, seen in outcomes.items()}


def pairs_to_decide(drop: float, runs: int, random: Generator) -> Iterator[float]:
    """Until a block where there is a drop, else until promotion. Three metrics, a look every ten pairs."""
    count = 2000
    for _ in range(runs):
        sides = scores(random, count, drop), safety(random, count, 0.01, 0.01), costs(random, count)
        traffic = pairs(correctness=sides[0], safety=sides[1], cost=sides[2])
        promoted, blocked = Run(traffic, THREE, looks=np.arange(count) % 10 == 9).first_verdicts()
        yield (blocked if drop else promoted) or np.inf
