"""What judges and candidates have consumed, and how much of the day's budget that is."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from shadow.config.limits import BudgetSettings
from shadow.storage.queries import sql
from stats import CONTROL_PREFIX, Spent
from stats.store import PairRow, Store, moment


@dataclass(frozen=True, slots=True)
class Spend:
    """The calls, tokens and dollars of one judge or candidate, or of several in total."""

    spender: str = ""
    role: str = ""
    calls: int = 0
    failures: int = 0
    tokens: int = 0
    dollars: float = 0.0
    estimated_dollars: float = 0.0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            self.spender,
            self.role,
            self.calls + other.calls,
            self.failures + other.failures,
            self.tokens + other.tokens,
            self.dollars + other.dollars,
            self.estimated_dollars + other.estimated_dollars,
        )

    @property
    def known_dollars(self) -> float:
        """The dollars at known prices, without what the budget assumes for models that have none."""
        return max(round(self.dollars - self.estimated_dollars, 9), 0.0)

    def share_of(self, budget: BudgetSettings) -> float | None:
        """Returns the share of the budget's tightest limit that is spent, or None if it has no limit."""
        limits = ((self.dollars, budget.dollars), (self.tokens, budget.tokens), (self.calls, budget.calls))
        shares = []
        for used, limit in limits:
            if limit is not None:
                shares.append(used / limit if limit else 1.0)
        return max(shares, default=None)


def total(spends: Iterable[Spend]) -> Spend:
    return sum(spends, Spend())


def today() -> datetime:
    """Returns the start of the current day in UTC, when the budget was last reset."""
    return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


async def spend_since(store: Store, since: datetime, *, except_boot: str = "") -> list[Spend]:
    """Reads what each judge and candidate has spent since a time, to the minute.

    `except_boot` is the boot id of an evaluator to leave out.
    """
    first_minute = moment(math.ceil(since.timestamp() / 60) * 60)
    query = sql("spend_since")
    return await store.recall(Spend, ("spend",), query, since=first_minute, except_boot=except_boot)


async def judge_failures(store: Store, since: datetime) -> list[Spend]:
    """Reads each judge's calls since this time, or since the last minute with a usable reply."""
    return await store.fetch(Spend, sql("judge_failures"), since=since)


async def comparison_spend(store: Store, comparison: str, since: datetime) -> Spent:
    """Adds up what a comparison's stored pairs cost. `spent_on` does the same for rows in memory."""
    (spent,) = await store.fetch(Spent, sql("comparison_spend"), comparison=comparison, since=since)
    return spent


def spent_on(rows: Sequence[PairRow]) -> Spent:
    """Adds up what some pairs cost. A control's calls count as the candidate's."""
    answered = [row.candidate_metrics for row in rows if not row.skipped]
    calls, dollars, unpriced = 0, 0.0, 0
    for metrics in answered:
        calls += 1 + (f"{CONTROL_PREFIX}error" in metrics)
        dollars += metrics.get("cost", 0) + metrics.get(f"{CONTROL_PREFIX}cost", 0)
        unpriced += "cost" not in metrics and not metrics.get("error")
    on_candidate = Spent(candidate_calls=calls, candidate_dollars=dollars, unpriced_calls=unpriced)
    return spent_on_judges(rows) + on_candidate


def spent_on_judges(rows: Sequence[PairRow]) -> Spent:
    """Adds up what judging some pairs cost."""
    judged = [row.candidate_metrics for row in rows if "judge_calls" in row.candidate_metrics]
    calls = sum(int(metrics["judge_calls"]) for metrics in judged)
    unpriced = sum(int(metrics["judge_calls"]) for metrics in judged if "judge_cost" not in metrics)
    return Spent(calls, sum(metrics.get("judge_cost", 0.0) for metrics in judged), unpriced_calls=unpriced)
