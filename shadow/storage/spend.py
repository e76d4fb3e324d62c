"""What judges and candidates have consumed, and how much of the day's budget that is."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from shadow.config.limits import BudgetSettings
from shadow.storage.queries import sql
from stats.store import Store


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
    return await store.fetch(Spend, sql("spend_since"), since=since, except_boot=except_boot)
