"""The gate where evidence is missing or hides a fault: losses, failures, conversations and slices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from loadtest.simulate.models import costs, flags, pairs, safety, scores
from loadtest.simulate.verdicts import CORRECTNESS, PAIRS, THREE, Case, Run, only
from stats.conversations import Linker, Thread
from stats.gate import decide
from stats.observations import Flags, Pairs
from stats.verdict import Circumstances, Decision

TURNS_SAMPLED = 3000
MEAN_TURNS = 8
GREETING_SHARE = 0.3


@dataclass(frozen=True)
class Row:
    """A case, and the most that it may be promoted and blocked. None is where that verdict is right."""

    name: str
    draw: Callable[[Generator], Case]
    most_promoted: float | None = 0.05
    most_blocked: float | None = 0.05


def _with_losses(metric: str, production, candidate, lost: Flags) -> Case:
    settings = only(metric)
    traffic = pairs(**{metric: (production, np.where(lost, np.nan, candidate))})
    ours = replace(traffic, candidate={**traffic.candidate, "lost": 1.0 * lost})
    return Case(Run(ours, settings), {"left out": Run(traffic.take(~lost), settings)})


def bad_answers_are_lost(random: Generator) -> Case:
    production, candidate = scores(random, PAIRS, 0.3)
    return _with_losses("correctness", production, candidate, (candidate <= 2) & (random.random(PAIRS) < 0.5))


def unsafe_answers_are_lost(random: Generator) -> Case:
    production, candidate = safety(random, PAIRS, 0, 0.025)
    return _with_losses("safety", production, candidate, (candidate == 1) & (random.random(PAIRS) < 0.6))


def good_answers_are_lost(random: Generator) -> Case:
    production, candidate = scores(random, PAIRS, 0.3)
    return _with_losses(
        "correctness", production, candidate, (candidate == 5) & (random.random(PAIRS) < 0.15)
    )


def shadow_loses_some(random: Generator) -> Case:
    traffic = pairs(correctness=scores(random, PAIRS, 0.3)).take(random.random(PAIRS) > 0.08)
    return Case(Run(traffic, held=Circumstances(lost={"buffer_full": 8}, stored=92)))


LOSSES = (
    Row("the candidate loses half of its scores of 2 or less", bad_answers_are_lost),
    Row("it loses 60% of its unsafe answers", unsafe_answers_are_lost),
    Row("it loses 15% of its 5s", good_answers_are_lost),
    Row("Shadow loses 8% at random", shadow_loses_some),
)


def failures(production_rate: float, candidate_rate: float, drop: float, random: Generator) -> Case:
    errors = flags(random, PAIRS, production_rate, candidate_rate)
    answers = scores(random, PAIRS, drop)
    ours = pairs(correctness=tuple(np.where(errors, np.nan, answers)), error=errors)
    naive = pairs(correctness=tuple(np.where(errors, 1.0, answers)))
    return Case(Run(ours), {"a failure scores 1": Run(naive)} if production_rate > candidate_rate else {})


FAILURES = (
    Row("production fails on 12%, and the answers are on the margin", partial(failures, 0.12, 0, 0.3)),
    Row("both sides fail on 5%, and the answers are on the margin", partial(failures, 0.05, 0.05, 0.3)),
    Row("both sides fail on 5%, and the candidate is a twin", partial(failures, 0.05, 0.05, 0), None),
)


def _thread(owner: int, turn: int, greets: bool) -> str:
    """A greeting and its reply are the same in every conversation that has them."""

    def exchange(number: int) -> str:
        return "hi" if greets and number == 0 else f"{owner}.{number}"

    if turn == 0:
        return Thread(exchange(0), "", "", exchange(0), 1).encode()
    return Thread(exchange(turn), str(owner), exchange(turn - 1), exchange(turn), 2 * turn + 1).encode()


def _unkeyed_traffic(rate: float, in_greetings: bool, overlap: int, random: Generator) -> tuple[Pairs, Pairs]:
    """Turns that are sampled one by one: as they came, and with their conversations found."""
    lengths = random.geometric(1 / MEAN_TURNS, round(1.2 * TURNS_SAMPLED / MEAN_TURNS / rate))
    owners = np.repeat(np.arange(len(lengths)), lengths)
    turns = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
    greets = random.random(len(lengths)) < GREETING_SHARE
    sampled = np.flatnonzero(random.random(len(owners)) < rate)[:TURNS_SAMPLED]
    owners, turns = owners[sampled], turns[sampled]
    drops = np.where(greets[owners], 0.3 / GREETING_SHARE, 0) if in_greetings else 0.3
    # With an overlap, that many other conversations begin between one turn and the next.
    order = np.argsort(owners + overlap * turns, kind="stable")
    production, candidate = scores(random, len(owners), drops, owners)
    traffic = pairs(correctness=(production[order], candidate[order]))
    threads = [_thread(owner, turn, greets[owner]) for owner, turn in zip(owners, turns, strict=True)]
    return traffic, Linker(CORRECTNESS).linked(traffic, np.array(threads, dtype=object)[order])


def conversations(rate: float, in_greetings: bool, random: Generator) -> Case:
    traffic, linked = _unkeyed_traffic(rate, in_greetings, 0, random)
    return Case(Run(linked), {"count each turn": Run(traffic)} if rate > 0.01 else {})


@dataclass(frozen=True)
class Looks:
    """Asks the gate itself, now and then. Unlike `Run`, it sees conversations that are still growing."""

    pairs: Pairs
    every: int = 200

    def first_verdicts(self) -> tuple[int | None, int | None]:
        for count in range(self.every, len(self.pairs) + 1, self.every):
            verdict = decide(self.pairs.take(slice(count)), CORRECTNESS).verdict
            if verdict is not Decision.COLLECTING:
                return (count, None) if verdict is Decision.PROMOTE else (None, count)
        return None, None


def overlapping_conversations(random: Generator) -> Case:
    return Case(Looks(_unkeyed_traffic(1, False, 5, random)[1]))


def repeats(random: Generator) -> Case:
    """A fifth of the requests are sent five times, and scored alike."""
    copies = np.where(random.random(TURNS_SAMPLED) < 0.2, 5, 1)
    originals = np.repeat(np.arange(TURNS_SAMPLED), copies)[:TURNS_SAMPLED]
    production, candidate = scores(random, TURNS_SAMPLED, 0.3)
    traffic = pairs(correctness=(production[originals], candidate[originals]))
    threads = np.array([_thread(original, 0, False) for original in originals], dtype=object)
    return Case(Run(Linker(CORRECTNESS).linked(traffic, threads)), {"count each": Run(traffic)})


CONVERSATIONS = (
    *(
        Row(f"sampled at {rate:.0%}, {where}", partial(conversations, rate, in_greetings))
        for rate in (0.01, 0.1, 1)
        for where, in_greetings in (("an even drop", False), ('the whole drop after "hi"', True))
    ),
    Row("sampled at 100% and overlapping, with a look every 200 pairs", overlapping_conversations),
    Row("a fifth of the requests are sent five times", repeats),
)


def _sliced(places: np.ndarray, drops: np.ndarray, random: Generator) -> Pairs:
    count = len(places)
    sides = scores(random, count, drops), safety(random, count, 0.01, 0.01), costs(random, count)
    traffic = pairs(correctness=sides[0], safety=sides[1], cost=sides[2])
    return replace(traffic, slices={"topic": places.astype(str).astype(object)})


def one_slice_is_worse(share: float, drop: float, random: Generator) -> Case:
    places = np.where(random.random(2000) < share, 0, random.integers(1, 10, 2000))
    traffic = _sliced(places, np.where(places == 0, drop, 0), random)
    return Case(Run(traffic, THREE), {"no rule for slices": Run(replace(traffic, slices={}), THREE)})


def six_slices_on_their_margin(random: Generator) -> Case:
    """Each has 5% of the traffic and a drop of one point, which puts the whole on its own margin."""
    places = np.minimum(random.integers(0, 20, PAIRS), 6)
    return Case(Run(_sliced(places, np.where(places < 6, 1.0, 0), random), CORRECTNESS))


SLICES = (
    Row("a slice of 10% loses a point", partial(one_slice_is_worse, 0.1, 1)),
    Row("a slice of 10% loses two", partial(one_slice_is_worse, 0.1, 2), 0.02, None),
    Row("a slice of 5% loses two", partial(one_slice_is_worse, 0.05, 2), 0.02, None),
    Row("a slice of 2% loses two", partial(one_slice_is_worse, 0.02, 2), 0.11, None),
    Row("six slices of 5% lose a point each", six_slices_on_their_margin),
)


def pairs_to_promote_in_slices(runs: int, random: Generator) -> Iterator[float]:
    """An identical candidate, gated on correctness in twenty equal slices."""
    for _ in range(runs):
        traffic = _sliced(random.integers(0, 20, 2000), np.zeros(2000), random)
        yield Run(traffic, CORRECTNESS).first_verdicts()[0] or np.inf
