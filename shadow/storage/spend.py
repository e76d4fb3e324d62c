"""What judges and candidates have consumed, and whether that is the day's budget."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from shadow.config.limits import BudgetSettings
from shadow.storage.queries import sql
from stats.store import Store


@dataclass(frozen=True, slots=True)
class Spend:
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
        """How much of the tightest limit this is, or None without one."""
        limits = ((self.dollars, budget.dollars), (self.tokens, budget.tokens), (self.calls, budget.calls))
        return max(
            (used / limit if limit else 1.0 for used, limit in limits if limit is not None), default=None
        )


def total(spends: Iterable[Spend]) -> Spend:
    return sum(spends, Spend())


def today() -> datetime:
    return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


async def spend_since(store: Store, since: datetime, *, except_boot: str = "") -> list[Spend]:
    """By judge and candidate, to the minute."""
    return await store.fetch(Spend, sql("spend_since"), since=since, except_boot=except_boot)
