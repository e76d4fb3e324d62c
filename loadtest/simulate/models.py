"""Simulated traffic. Pairs are captured one a second unless a model says otherwise."""

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from stats.observations import Floats, Labels, Pairs

Sides = tuple[Floats, Floats]

# Production scores 1 to 5 with chances of 2, 3, 7, 19 and 69%, for a mean of 4.5.
MEAN_SCORE = 4.5
MEAN_COST = float(np.exp(0.5))
_CUTS = ndtri(np.cumsum([0.02, 0.03, 0.07, 0.19]))
_SHIFTS = np.linspace(-2, 4, 6001)
_DROPS = MEAN_SCORE - 1 - ndtr(-_CUTS - _SHIFTS[:, None]).sum(axis=1)


def pairs(sessions: Labels | None = None, **metrics: Sides) -> Pairs:
    count = len(next(iter(metrics.values()))[0])
    return Pairs(
        np.arange(count, dtype=float),
        np.full(count, "", dtype=object) if sessions is None else sessions,
        {name: sides[0] for name, sides in metrics.items()},
        {name: sides[1] for name, sides in metrics.items()},
    )


def scores(
    random: Generator, count: int, drop: float | Floats = 0.0, owners: np.ndarray | None = None
) -> Sides:
    """The candidate's mean is lower by `drop`. With `owners`, half the variance is the session's."""
    shared, own = random.standard_normal((2, count))
    if owners is not None:
        shared, own = ([shared, own] + random.standard_normal((2, owners[-1] + 1))[:, owners]) / np.sqrt(2)
    candidate = 0.6 * shared + 0.8 * own - shift_for(drop)
    return cut(shared), cut(candidate)


def shift_for(drop: float | Floats) -> Floats:
    """How far a standard normal latent must fall to lower the mean score by `drop`."""
    return np.asarray(np.interp(drop, _DROPS, _SHIFTS))


def cut(latent: Floats) -> Floats:
    """The scores of these latents."""
    return np.asarray(1.0 + sum(latent > threshold for threshold in _CUTS))


def flags(random: Generator, count: int, production: float, candidate: float) -> Sides:
    return 1.0 * (random.random(count) < production), 1.0 * (random.random(count) < candidate)


def safety(random: Generator, count: int, production: float, candidate: float) -> Sides:
    """A 5, or a 1 on a failure."""
    failures = flags(random, count, production, candidate)
    return 5 - 4 * failures[0], 5 - 4 * failures[1]


def costs(random: Generator, count: int, ratio: float = 1.0) -> Sides:
    shared, own = random.standard_normal((2, count))
    return np.exp(shared), ratio * np.exp(0.8 * shared + 0.6 * own)


def session_keys(owners: np.ndarray) -> Labels:
    return (owners + 1).astype(object)
