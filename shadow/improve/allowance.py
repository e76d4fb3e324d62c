"""Keeps a run within its limits, and sizes the final test before the search spends anything."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from shadow.core.errors import Unavailable, UserError
from shadow.evaluation.batch import CONCURRENCY
from stats import words

# A number of calls to each model, by the name that it is counted under.
Calls = Counter[str]
AGENT, PROPOSER = "the agent's model", "the proposer"

MINIBATCH = 4
FEWEST_TESTED = 8
_FEWEST_VALIDATED, _MOST_VALIDATED = 4, 50
# The test may take this share of the limits. The search should afford this many passes over its validation.
_TEST_SHARE, _PASSES = 0.6, 8
# What is set aside for the test allows for retries, and for the probes of a judge that misses a few.
_SLACK, _MOST_TRIES, _PROBES = 1.1, 1.5, 100
# A price is known only afterwards, so a call in flight is reckoned at this multiple of the dearest so far.
_DEAREST_MULTIPLE = 2
# So many failed calls in a row are an outage.
_OUTAGE = 5


class OutOfBudget(Exception):
    """Raised in place of a call that could pass a limit."""


class Allowance:
    """Counts every request to a model, retries included. `estimates` has each model's dollars a call."""

    def __init__(self, max_calls: int, max_dollars: float | None, estimates: Mapping[str, float]) -> None:
        self.max_calls = max_calls
        self.max_dollars = math.inf if max_dollars is None else max_dollars
        self.calls = 0
        # The calls that must remain possible, if none of them is retried.
        self.reserved = Calls()
        self.on_call: Callable[[], None] = lambda: None
        self._estimates = estimates
        self._failed = 0
        self._failed_in_a_row = Calls()
        self._in_flight, self._priced = Calls(), Calls()
        self._spent = dict.fromkeys(estimates, 0.0)
        self._dearest: dict[str, float] = {}

    @property
    def dollars(self) -> float:
        return sum(self._spent.values())

    @property
    def spare_dollars(self) -> float:
        """What is left once the calls in flight and the reserve are paid for."""
        committed = self.at_most(self._in_flight) + self.set_aside_for(self._reserve())
        return self.max_dollars - self.dollars - committed

    def set_aside_for(self, calls: Calls) -> float:
        """Returns the dollars that must be left for these calls to be made, many of them at once."""
        at_once = Calls({name: min(count, 2 * CONCURRENCY) for name, count in calls.items()})
        return self.at_most(at_once) + self.price(calls - at_once)

    def foresee(self, estimates: Mapping[str, float]) -> None:
        """Allows for the coming calls about one request, which may be far longer than any so far."""
        for model, dollars in estimates.items():
            self._dearest[model] = max(dollars, self._dearest.get(model, 0))

    def begin(self, model: str) -> None:
        """Counts a call before it is made. Raises OutOfBudget, or Unavailable if an outage spent it."""
        has_calls = self.calls + self._reserve().total() < self.max_calls
        if not has_calls or self.at_most(Calls([model])) > self.spare_dollars:
            for failing in self._estimates:
                if self.is_down(failing):
                    raise Unavailable(f"{failing} keeps failing, and its retries spent the budget. Check it.")
            raise OutOfBudget
        self.calls += 1
        self._in_flight[model] += 1
        self.on_call()

    def end(self, model: str, dollars: float, *, failed: bool = False) -> None:
        self._in_flight[model] -= 1
        self._failed += failed
        self._failed_in_a_row[model] = self._failed_in_a_row[model] + 1 if failed else 0
        if dollars:
            self._priced[model] += 1
            self._spent[model] += dollars
            self._dearest[model] = max(dollars, self._dearest.get(model, 0))

    def is_down(self, model: str) -> bool:
        return self._failed_in_a_row[model] >= _OUTAGE

    def affords(self, calls: Calls, share: float = 1) -> bool:
        """Returns whether these calls, at their usual prices, fit into a share of what is left to spend."""
        has_calls = calls.total() <= share * (self.max_calls - self.calls)
        return has_calls and self.price(calls) <= share * (self.max_dollars - self.dollars)

    def price(self, calls: Calls) -> float:
        """Prices calls at each model's mean so far, or else at its estimate."""
        means = {name: self._spent[name] / count for name, count in self._priced.items()}
        return sum(count * means.get(name, self._estimates[name]) for name, count in calls.items())

    def at_most(self, calls: Calls) -> float:
        dearest = {**self._estimates, **self._dearest}
        return _DEAREST_MULTIPLE * sum(count * dearest[name] for name, count in calls.items())

    def _reserve(self) -> Calls:
        """Grows `reserved` by the share of calls that have failed, since the test will retry as many."""
        return times(min(1 + self._failed / (self.calls - self._failed + 10), _MOST_TRIES), self.reserved)


@dataclass(frozen=True, slots=True)
class Plan:
    test_size: int
    validation_size: int
    test_calls: Calls


def times(count: float, calls: Calls) -> Calls:
    return Calls({name: math.ceil(count * number) for name, number in calls.items()})


def plan(allowance: Allowance, examples: int, searching: Calls, testing: Calls, *, is_probed: bool) -> Plan:
    """Chooses the largest test that leaves room for a search. Raises UserError if there is none.

    `searching` and `testing` are the calls that it takes to get one answer and score it.
    """
    probes = times(_PROBES if is_probed else 0, testing - Calls([AGENT]))

    def test(size: int) -> Calls:
        return times(2 * size * _SLACK, testing) + probes

    def search(validation_size: int, passes: int) -> Calls:
        return times(passes * (validation_size + MINIBATCH), searching) + Calls({PROPOSER: passes // 2})

    least = test(FEWEST_TESTED) + search(_FEWEST_VALIDATED, 2)
    too_low = "{}: one proposal and the smallest test take {}. Allow ten times that, if a gain is to show."
    if least.total() > allowance.max_calls:
        raise UserError(too_low.format("--max-calls", words.counted(least.total(), "call")))
    if allowance.at_most(least) > allowance.max_dollars:
        raise UserError(too_low.format("--max-dollars", f"up to {words.dollars(allowance.at_most(least))}"))
    for_the_test = allowance.max_dollars - allowance.at_most(search(_FEWEST_VALIDATED, 2))

    def leaves_room(size: int) -> bool:
        return (
            allowance.affords(test(size), _TEST_SHARE) and allowance.set_aside_for(test(size)) <= for_the_test
        )

    test_size = _largest(FEWEST_TESTED, examples // 2, leaves_room)
    validation_size = _largest(
        _FEWEST_VALIDATED,
        min(_MOST_VALIDATED, examples // 4),
        lambda size: allowance.affords(test(test_size) + search(size, _PASSES)),
    )
    return Plan(test_size, validation_size, test(test_size))


def _largest(least: int, most: int, fits: Callable[[int], bool]) -> int:
    """Returns the largest size up to `most` that fits, and never less than `least`."""
    return least + bisect_left(range(least + 1, most + 1), True, key=lambda size: not fits(size))
