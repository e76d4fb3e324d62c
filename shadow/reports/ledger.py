"""The ledger's counts and the day's spend, worded once for the overview and for `shadow status`."""

from dataclasses import asdict, dataclass
from typing import Literal

from shadow.core.skips import SkipReason
from shadow.gate.status import Status
from shadow.storage.spend import Spend
from stats import words

LAGGING_COUNTS = "The proxies' counts wait in the queue behind the samples, so the true ones may be higher."
_FROM_PROXIES = ("seen", "sampled", "queued")


@dataclass(frozen=True, slots=True)
class LedgerRow:
    """One count of the ledger. If `is_partial`, the true count may be higher."""

    kind: Literal["stage", "on the way", "thinned", "dropped"]
    label: str
    count: int
    is_partial: bool = False

    @property
    def figure(self) -> str:
        if not self.is_partial:
            return f"{self.count:,}"
        return f"at least {self.count:,}" if self.count else "not yet counted"


def ledger_rows(status: Status) -> list[LedgerRow]:
    """Lists the stages, and then what became of the samples that are not stored."""
    rows = []
    for stage, count in asdict(status.stages).items():
        rows.append(LedgerRow("stage", stage, count, status.counts_lag and stage in _FROM_PROXIES))
    rows.append(LedgerRow("on the way", "on the way", status.on_the_way, status.counts_lag))
    dropped = dict(status.dropped)
    if thinned := dropped.pop(SkipReason.THINNED, 0):
        rows.append(LedgerRow("thinned", "not needed after the verdict", thinned))
    return rows + [LedgerRow("dropped", f"dropped: {reason}", count) for reason, count in dropped.items()]


def spent_today(spent: Spend, budget_used: float | None) -> str:
    """Says what is known to be spent, apart from what the budget assumes for models without a price."""
    line = f"Spent today: {words.dollars(spent.known_dollars)}"
    if spent.estimated_dollars:
        assumed = words.dollars(spent.estimated_dollars)
        line += f", and calls with no known price, which budget.unpriced counts as {assumed}"
    return line + ("." if budget_used is None else f". That is {words.percent(budget_used)} of the budget.")
