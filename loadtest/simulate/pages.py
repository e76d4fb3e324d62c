"""How rarely drift detection pages for nothing, and how soon for something."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from loadtest.simulate import models
from loadtest.simulate.models import costs, flags, safety, scores
from stats.baseline import EVERYWHERE, Baseline, badness
from stats.drift import Alarm, Watch, advance
from stats.observations import Floats, Pairs
from stats.scales import scale_of
from stats.settings import DriftSettings, GateSettings

# So many false pages are allowed that the floor of 100,000 units between them sets the threshold.
SETTINGS = DriftSettings(false_pages_per_month=1e6)
WARM_UP = SETTINGS.warm_up_units
WATCHED = 10_000
RARE = 0.0005
_GATE = GateSettings()

Stream = tuple[Watch, Pairs]


def production(sessions: np.ndarray | None = None, **metrics: Floats) -> Pairs:
    return replace(models.pairs(sessions, **{name: (v, v) for name, v in metrics.items()}), candidate={})


def known(metric: str, limit: float, jump: float = 1.0) -> Watch:
    return Watch(baselines={metric: {EVERYWHERE: Baseline(limit, jump, limit)}})


KNOWN_SCORES = known("correctness", 5 - models.MEAN_SCORE, jump=2.12)


def feed(watch: Watch, pairs: Pairs) -> tuple[Watch, Alarm | None]:
    """The watch after these pairs, and its first alarm."""
    watch = advance(replace(watch, cursor=0), pairs, len(pairs) + _GATE.session_idle, SETTINGS, _GATE)
    return watch, min((*watch.resolved, *watch.firing), key=lambda alarm: alarm.fired_at, default=None)


def _one_standard_error(metric: str, values: Floats) -> Stream:
    early = badness(values[:WARM_UP], scale_of(metric))
    limit = max(early.mean() + early.std() / np.sqrt(WARM_UP), 1e-9)
    return known(metric, limit), production(**{metric: values[WARM_UP:]})


def known_scores(random: Generator) -> Stream:
    return KNOWN_SCORES, production(correctness=scores(random, WATCHED)[0])


def known_rare_errors(random: Generator) -> Stream:
    return known("error", RARE), production(error=flags(random, WATCHED, RARE, 0)[0])


def an_equal_candidate(random: Generator) -> Stream:
    return Watch(), models.pairs(correctness=scores(random, WATCHED))


ENDLESS = (known_scores, known_rare_errors, an_equal_candidate)


def units_between_pages(draw: Callable[[Generator], Stream], runs: int, random: Generator) -> tuple[int, int]:
    """The units and the pages of one long stream, whose detector starts again after each page."""
    units, pages, watch = 0, 0, None
    for _ in range(runs):
        fresh, pairs = draw(random)
        watch, alarm = feed(watch or fresh, pairs)
        units += int(alarm.fired_at) + 1 if alarm else len(pairs)
        if alarm:
            pages, watch = pages + 1, None
    return units, pages


def warmed_scores(random: Generator) -> dict[str, Stream]:
    values = scores(random, WARM_UP + WATCHED)[0]
    return {
        "": (Watch(), production(correctness=values)),
        "one standard error": _one_standard_error("correctness", values),
    }


def rare_safety_failures(random: Generator) -> dict[str, Stream]:
    values = safety(random, WARM_UP + WATCHED, RARE, 0)[0]
    return {
        "": (Watch(), production(safety=values)),
        "one standard error": _one_standard_error("safety", values),
    }


def rare_errors(random: Generator) -> dict[str, Stream]:
    values = flags(random, WARM_UP + WATCHED, RARE, 0)[0]
    return {
        "": (Watch(), production(error=values)),
        "one standard error": _one_standard_error("error", values),
    }


def skewed_costs(random: Generator) -> dict[str, Stream]:
    return {"": (Watch(), production(cost=costs(random, WARM_UP + WATCHED)[0]))}


def the_mix_follows_the_day(random: Generator) -> dict[str, Stream]:
    """Hard tasks score 0.8 lower, and are 10% to 90% of traffic over a day of 2,000 units."""
    count = WARM_UP + WATCHED
    hard = random.random(count) < 0.5 + 0.4 * np.sin(2 * np.pi * np.arange(count) / 2000)
    traffic = production(correctness=scores(random, count, 0.8 * hard)[1])
    sliced = replace(traffic, slices={"route": np.array(["easy", "hard"], dtype=object)[1 * hard]})
    return {"": (Watch(), sliced), "one baseline": (Watch(), traffic)}


def sessions_of_eight_turns(random: Generator) -> dict[str, Stream]:
    owners = np.arange(WATCHED) // 8
    values = scores(random, WATCHED, 0, owners)[0]
    return {
        "": (
            replace(KNOWN_SCORES, later=KNOWN_SCORES),
            production(models.session_keys(owners), correctness=values),
        ),
        "count each turn": (KNOWN_SCORES, production(correctness=values)),
    }


FRESH = (
    warmed_scores,
    rare_safety_failures,
    rare_errors,
    skewed_costs,
    the_mix_follows_the_day,
    sessions_of_eight_turns,
)


def shares_paged(
    draw: Callable[[Generator], dict[str, Stream]], runs: int, random: Generator
) -> dict[str, float]:
    """The share of runs with a false page in their first 10,000 pairs. Ours is under ""."""
    paged = [
        {name: feed(*stream)[1] is not None for name, stream in draw(random).items()} for _ in range(runs)
    ]
    return {name: float(np.mean([run[name] for run in paged])) for name in paged[0]}


def delays(start: Watch, quiet: int, drop: float, runs: int, random: Generator) -> list[float]:
    """Units from a drop to its page, after some quiet ones. A run that paged before the drop is left out."""
    found = []
    for _ in range(runs):
        watch, alarm = feed(start, production(correctness=scores(random, quiet)[0]))
        waited = 0
        while not alarm:
            watch, alarm = feed(watch, production(correctness=scores(random, 500, drop)[1]))
            waited += int(alarm.fired_at) + 1 if alarm else 500
        if waited:
            found.append(float(waited))
    return found


def recoveries(drop: float, runs: int, random: Generator) -> tuple[float, float]:
    """For a drop that lasts 3,000 units: the share resolved early, and the median units to resolve."""
    early, waits = 0, []
    for _ in range(runs):
        drops = np.repeat([0, drop, 0], [WARM_UP, 3000, 2000])
        watch, _ = feed(Watch(), production(correctness=scores(random, len(drops), drops)[1]))
        ends = [alarm.resolved_at - WARM_UP - 3000 for alarm in watch.resolved if alarm.resolved_at]
        early += any(end < 0 for end in ends)
        waits.append(np.inf if watch.firing or not ends else ends[-1])
    return early / runs, float(np.median(waits))
