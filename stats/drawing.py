"""Draws the pairs that people label, in a way that no score or answer can sway."""

import hashlib
from collections.abc import Collection

import numpy as np

from stats.conversations import is_inferred
from stats.measures import full_weight
from stats.observations import Pairs
from stats.sequential import SequentialTest
from stats.settings import GateSettings
from stats.units import Indices, Units
from stats.verdict import Circumstances

# One pair in a group of this many is labelled. The judges' scores of the rest hedge the bet on it.
GROUP_SIZE = 5


def draw_groups(
    pairs: Pairs,
    settings: GateSettings,
    watermark: float | None,
    *,
    used: Collection[str],
    oldest: float,
    seed: str,
    count: int,
) -> Indices:
    """Draws up to `count` groups, each a row of indices of pairs. People label the first of each row.

    Every pair of a group comes from a unit of its own, drawn uniformly from all that the gate reads. A unit
    is left out if it has a pair whose id is `used`, or began before `oldest`. With a cycle, the units are
    those of whole cycles, so that every label stands for the whole day.
    """
    test = SequentialTest.of(pairs, settings, Circumstances(watermark=watermark))
    if not test.looks.any():
        return np.empty((0, GROUP_SIZE), dtype=np.intp)
    assert pairs.ids is not None
    units = _finished(test.units, pairs, settings)
    ids = pairs.ids[units.rows]
    sizes = np.bincount(units.owners, minlength=len(units))
    available = units.started_at >= oldest
    available[units.owners[[sample in used for sample in ids]]] = False

    by_unit = np.argsort(units.owners, kind="stable")
    starts = sizes.cumsum() - sizes
    weights = sizes / full_weight(pairs, settings)
    # Where sessions weigh by their requests, a short one takes part with a chance equal to its weight.
    for unit in np.flatnonzero(available & (weights < 1)):
        available[unit] = _number(seed, ids[by_unit[starts[unit]]]) / 2**64 < weights[unit]

    random = np.random.default_rng(_number(seed, str(len(used))))
    shuffled = random.permutation(np.flatnonzero(available))
    chosen = shuffled[: GROUP_SIZE * min(count, len(shuffled) // GROUP_SIZE)]
    positions = by_unit[starts[chosen] + random.integers(sizes[chosen])]
    return np.reshape(units.rows[positions], (-1, GROUP_SIZE))


def _finished(units: Units, pairs: Pairs, settings: GateSettings) -> Units:
    """Returns the units before the first inferred conversation that may yet get another turn.

    The gate does not wait for those, since it reads a later turn when that comes. A draw is made once, and
    would favour first turns. Traffic that has shown no second turn is not waited for.
    """
    labels = pairs.sessions if pairs.repeats_apart is None else pairs.repeats_apart
    inferred = [label for label in labels.tolist() if is_inferred(label)]
    if len(set(inferred)) == len(inferred):
        return units
    last_turns = np.zeros(len(units))
    np.maximum.at(last_turns, units.owners, pairs.captured_at[units.rows])
    closes = np.minimum(last_turns + settings.session_idle, units.started_at + settings.session_max_age)
    still_open = np.flatnonzero(closes > max(units.horizon, pairs.captured_at[-1]))
    return units.first(int(still_open[0])) if len(still_open) else units


def _number(*key: str) -> int:
    """Derives 64 bits that look random, and are the same for the same key in every process."""
    return int.from_bytes(hashlib.blake2b("\0".join(key).encode(), digest_size=8).digest())
