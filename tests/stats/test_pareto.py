"""Dominance by paired changes from production, on simulated pairs."""

import numpy as np
import pytest

from stats import GateSettings, Pairs
from stats.pareto import Change, dominates, paired_changes, unchanged

SETTINGS = GateSettings()


def changes(quality=0.0, cost=0.0, latency=0.0, radius=0.02):
    figures = {"quality": quality, "cost": cost, "latency": latency}
    return {
        name: Change(value, (value - radius, value + radius), 100)
        for name, value in figures.items()
        if value is not None
    }


def simulated(random, count, drop=0.0, slowness=1.0, turns=1):
    """Noisy scores and heavy-tailed bills. A conversation's turns share their luck."""

    def side(shift, pace):
        quality = np.clip(np.round(random.normal(4.3 - shift, 0.9, count)), 1, 5)
        columns = {"quality": quality, "cost": random.lognormal(0, 1, count)}
        columns["latency"] = pace * random.lognormal(0, 0.5, count)
        return {name: np.repeat(values, turns) for name, values in columns.items()}

    sessions = np.repeat([f"s{number}" if turns > 1 else "" for number in range(count)], turns).astype(object)
    return Pairs(np.arange(count * turns, dtype=float), sessions, side(0, 1), side(drop, slowness))


def is_dominated_by_production(pairs):
    measured = paired_changes(pairs, SETTINGS)
    return dominates(unchanged(measured), measured)


def test_a_trade_off_is_not_dominated_and_a_plainly_worse_version_is():
    rivals = [changes(-0.8, cost=-0.9), changes(-0.8, cost=1, latency=-0.6), changes(-0.3, cost=0.5)]
    assert [dominates(changes(), rival) for rival in rivals] == [False, False, True]


def test_a_lead_within_the_intervals_or_in_speed_alone_dominates_nothing():
    assert not dominates(changes(radius=0.2), changes(-0.3, cost=0.3, radius=0.2))
    assert not dominates(changes(), changes(latency=3))


def test_an_unknown_cost_is_neither_free_nor_dear():
    assert not dominates(changes(), changes(-1, cost=None))
    assert not dominates(changes(1, cost=None), changes())
    assert dominates(changes(cost=None, latency=None), changes(-1, cost=None, latency=None))


def test_a_twin_that_is_timed_on_a_slower_machine_is_hardly_ever_dominated_however_often_one_looks():
    random, blamed = np.random.default_rng(1), 0
    for _ in range(100):
        pairs = simulated(random, 1000, slowness=2)
        blamed += any(
            is_dominated_by_production(pairs.take(slice(count))) for count in (30, 60, 150, 400, 1000)
        )
    assert blamed <= 2


def test_a_worse_version_is_dominated_once_it_has_enough_units():
    pairs = simulated(np.random.default_rng(2), 1000, drop=2, slowness=2)
    pairs.candidate["cost"][:] = pairs.production["cost"]
    assert [is_dominated_by_production(pairs.take(slice(count))) for count in (29, 30)] == [False, True]


def test_a_conversation_counts_once():
    alone, repeated = (
        paired_changes(simulated(np.random.default_rng(3), 100, turns=turns), SETTINGS)["quality"]
        for turns in (1, 8)
    )
    assert (repeated.units, repeated.interval) == (100, pytest.approx(alone.interval))
