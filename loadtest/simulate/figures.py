"""Each simulated figure, with the target that it is held to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from loadtest.simulate import holes, improving, pages, people, planted, spend, verdicts
from loadtest.simulate.models import pairs, safety, scores
from stats.drift import LEAST_UNITS_BETWEEN_PAGES, Watch, expected_delay
from stats.paired import paired_test
from stats.planner import Question, plan
from stats.settings import GateSettings
from stats.verdict import Decision, State

ALPHA = GateSettings().alpha


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    target: str = ""
    met: bool = True
    naive: str = ""


def _title(function: Callable[..., object]) -> str:
    return function.__name__.replace("_", " ")


def errors(runs: int, random: Generator) -> Iterator[Figure]:
    """False promotes / false blocks, with the truth on the margin"""
    for case in verdicts.CASES:
        rates = verdicts.error_rates(case, runs, random)
        yield _rates_figure(_title(case), rates, "5% each", max(rates[""]) <= ALPHA)


def _rates_figure(name: str, rates: dict[str, tuple[float, float]], target: str, met: bool) -> Figure:
    shown = {way: f"{promoted:.1%} / {blocked:.1%}" for way, (promoted, blocked) in rates.items()}
    naive = "; ".join(f"{way}: {text}" for way, text in shown.items() if way)
    return Figure(name, shown[""], target, met, naive)


def _rows(rows: Sequence[holes.Row], runs: int, random: Generator) -> Iterator[Figure]:
    for row in rows:
        rates = verdicts.error_rates(row.draw, runs, random)
        limits = row.most_promoted, row.most_blocked
        target = " / ".join("any" if limit is None else f"{limit:.0%}" for limit in limits)
        met = all(limit is None or rate <= limit for rate, limit in zip(rates[""], limits, strict=True))
        yield _rates_figure(row.name, rates, target, met)


def losses(runs: int, random: Generator) -> Iterator[Figure]:
    """Promoted / blocked, where samples are lost and the truth is on the margin"""
    yield from _rows(holes.LOSSES, runs, random)


def failures(runs: int, random: Generator) -> Iterator[Figure]:
    """Promoted / blocked, where production fails too"""
    yield from _rows(holes.FAILURES, runs, random)


def conversations(runs: int, random: Generator) -> Iterator[Figure]:
    """Promoted / blocked, for conversations with no session key and the truth on the margin"""
    yield from _rows(holes.CONVERSATIONS, runs, random)


def slices(runs: int, random: Generator) -> Iterator[Figure]:
    """Promoted / blocked, where the drop is in a few slices"""
    yield from _rows(holes.SLICES, runs, random)
    median = np.median(list(holes.pairs_to_promote_in_slices(runs, random)))
    yield Figure("median pairs to promote a twin in 20 slices", f"{median:.0f}", "at most 490", median <= 490)


def speed(runs: int, random: Generator) -> Iterator[Figure]:
    """Median pairs to a verdict"""
    for name, drop, target in (("block a drop of 0.5", 0.5, 290), ("promote an identical candidate", 0, 550)):
        median = np.median(list(verdicts.pairs_to_decide(drop, runs, random)))
        yield Figure(name, f"{median:.0f}", f"at most {target}", median <= target)


def people_errors(runs: int, random: Generator) -> Iterator[Figure]:
    """False promotes / false blocks on people's labels, by judge, with the truth on the margin"""
    cases = people.good, people.useless, people.likes_length, people.safety, people.abandons_bad_pairs
    for case in cases:
        rates = people.error_rates(partial(case, random, 0.1 if case is people.safety else 0.3), runs)
        naive = f"judges alone: {rates.judges_alone:.1%}; labels alone: {rates.labels_alone:.1%}"
        value = f"{rates.promoted:.1%} / {rates.blocked:.1%}"
        yield Figure(_title(case), value, f"{people.MOST_ERRORS:.1%} each", rates.met, naive)


def people_labels(runs: int, random: Generator) -> Iterator[Figure]:
    """Mean labels to pass, by judge"""
    for case, drop, target in (
        (people.good, 0, 72),
        (people.good, 0.15, 215),
        (people.useless, 0, None),
        (people.useless, 0.15, None),
        (people.likes_length, 0, 73),
        (people.likes_length, 0.15, 235),
        (people.safety, 0, 240),
    ):
        alone, hedged = people.mean_labels(partial(case, random, drop), runs)
        most = target or 1.05 * alone
        name, naive = f"{_title(case)}, a drop of {drop}", f"labels alone: {alone:.0f}"
        yield Figure(name, f"{hedged:.0f}", f"at most {most:.0f}", hedged <= most, naive)


def spending(runs: int, random: Generator) -> Iterator[Figure]:
    """What a verdict costs, where judging slows down as the verdict allows"""
    twins = [spend.compare(spend.traffic(random, 2500), random) for _ in range(runs)]
    probes = np.array([planted.measure(planted.ROWS[0], 1, random)[1] for _ in range(runs // 20 + 1)])
    promoted = np.array([twin.decision is Decision.PROMOTE for twin in twins])
    judged, replayed = np.array([(twin.judged, len(twin.pairs)) for twin in twins]).T
    calls = np.where(promoted, 2 * judged + random.choice(probes, runs), np.inf)
    median, in_full = np.median(calls), np.median(calls + 2 * (replayed - judged))
    name = "median judge calls to promote a twin, with probes"
    yield Figure(name, f"{median:,.0f}", "at most 720", median <= 720, f"judge every pair: {in_full:,.0f}")
    yield Figure("of which probes", f"{np.median(probes):.0f}")
    yield Figure("with production's calls for drift", f"{np.median(calls + replayed - judged):,.0f}")
    for name, truth in spend.ON_THE_MARGIN.items():
        decisions = [spend.compare(truth(random), random).decision for _ in range(runs)]
        rates = decisions.count(Decision.PROMOTE) / runs, decisions.count(Decision.BLOCK) / runs
        target, met = f"{people.MOST_ERRORS:.1%} each", max(rates) <= people.MOST_ERRORS
        yield _rates_figure(f"promoted / blocked, {name}", {"": rates}, target, met)
    sound = [twin.pairs for twin in twins if twin.decision is Decision.PROMOTE][: runs // 20 + 1]
    for drop in (2.0, 1.0):
        delays = [spend.delay_to_withdraw(before, drop, random) for before in sound]
        compared, sampled = np.median(delays, axis=0)
        name = f"median samples to withdraw a promotion after a drop of {drop:g}"
        yield Figure(name, f"{sampled:,.0f}", naive=f"compare every sample: {compared:,.0f}")


def planner(runs: int, random: Generator) -> Iterator[Figure]:
    """The planner"""
    unpaired = plan(Question(effect_size=0.2), GateSettings()).unpaired_per_arm
    yield Figure("units a side for an effect size of 0.2", str(unpaired), "394", unpaired == 394)
    no_margin = verdicts.only(margins={"correctness": 0})
    pilot = pairs(correctness=scores(random, 20_000))
    for drop in (0.1, 0.225, 0.5):
        count = round(60 / drop**2)
        runs_of = (
            verdicts.Run(pairs(correctness=scores(random, count, drop)), no_margin) for _ in range(runs)
        )
        simulated = np.quantile([run.first_verdicts()[1] or count for run in runs_of], 0.8)
        for source, data in (("a pilot", pilot), ("no pilot", None)):
            planned = plan(Question(drop=drop), no_margin, data).sequential
            value = f"{planned:,} against {simulated:,.0f} simulated"
            yield Figure(
                f"a drop of {drop}, {source}", value, "within 15%", abs(planned / simulated - 1) <= 0.15
            )


def false_pages(runs: int, random: Generator) -> Iterator[Figure]:
    """False pages"""
    for stream in pages.ENDLESS:
        units, count = pages.units_between_pages(stream, runs, random)
        between = units / max(count, 1)
        value = f"one in {between:,.0f} units ({count} pages)"
        yield Figure(_title(stream), value, "at least 100,000", between >= LEAST_UNITS_BETWEEN_PAGES)
    allowed = 1 - np.exp(-pages.WATCHED / LEAST_UNITS_BETWEEN_PAGES)
    for case in pages.FRESH:
        shares = pages.shares_paged(case, runs, random)
        naive = "; ".join(f"{name}: {share:.1%}" for name, share in shares.items() if name)
        value = f"{shares['']:.1%} page in 10,000 pairs"
        yield Figure(_title(case), value, f"at most {allowed:.1%}", shares[""] <= allowed, naive)


def delay(runs: int, random: Generator) -> Iterator[Figure]:
    """Mean units from a drop to its page, and back"""
    for drop in (0.225, 0.1, 0.5):
        mean = np.mean(pages.delays(pages.KNOWN_SCORES, 2000, drop, runs, random))
        value = f"{mean:,.0f} (predicted {expected_delay(pages.KNOWN_SCORES, 'correctness', drop):,})"
        target = ("at most 270", bool(mean <= 270)) if drop == 0.225 else ("", True)
        yield Figure(f"a drop of {drop}, known baseline", value, *target)
    for name, start, quiet in (
        ("from the first unit", pages.KNOWN_SCORES, 0),
        ("after a warm-up", Watch(), 4000),
    ):
        yield Figure(
            f"a drop of 0.225 {name}", f"{np.mean(pages.delays(start, quiet, 0.225, runs, random)):,.0f}"
        )
    for drop in (0.225, 1.0):
        early, wait = pages.recoveries(drop, runs, random)
        yield Figure(f"recovery from a drop of {drop}", f"median {wait:,.0f}; {early:.1%} resolve early")


def suites(runs: int, random: Generator) -> Iterator[Figure]:
    """False passes / false blocks of the fixed-sample test, on 100 tasks with the truth on the margin"""
    draws = {"correctness": lambda: scores(random, 100, 0.3), "safety": lambda: safety(random, 100, 0, 0.025)}
    for metric, draw in draws.items():
        settings = verdicts.only(metric)
        states = [paired_test(pairs(**{metric: draw()}), settings)[metric].state for _ in range(runs)]
        passed, blocked = (states.count(state) / runs for state in (State.PASSED, State.BLOCKED))
        yield Figure(metric, f"{passed:.1%} / {blocked:.1%}", "5% each", max(passed, blocked) <= ALPHA)


def probes(runs: int, random: Generator) -> Iterator[Figure]:
    """Judges that pass the probes, and the median judge calls that it took to decide"""
    for row in planted.ROWS:
        passed, calls = planted.measure(row, runs, random)
        target = ""
        if row.least:
            target = f"at least {row.least:.0%}"
        elif row.most < 1:
            target = f"at most {row.most:.1%}"
        yield Figure(row.name, f"{passed:.2%} in {calls:.0f} calls", target, row.least <= passed <= row.most)


def improve(runs: int, random: Generator) -> Iterator[Figure]:
    """Searches for a better prompt that claim a gain, in a quarter as many runs"""
    for world in improving.WORLDS:
        claimed, led = improving.claims(world, max(runs // 4, 1), random)
        is_null = not world.gain
        target, met = ("at most 5%", claimed <= ALPHA) if is_null else ("", True)
        yield Figure(world.name, f"{claimed:.1%}", target, met, f"by the search's own scores: {led:.1%}")


_SECTIONS = (
    errors,
    losses,
    failures,
    conversations,
    slices,
    speed,
    people_errors,
    people_labels,
    spending,
    planner,
    false_pages,
    delay,
    suites,
    probes,
    improve,
)
SECTIONS = {section.__name__: section for section in _SECTIONS}
