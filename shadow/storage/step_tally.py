"""How a candidate's tool calls were answered, and how far that lets its verdict be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from shadow.storage.queries import sql
from stats.store import Store

_MANY_STAND_INS = 0.2


@dataclass(frozen=True, slots=True)
class Steps:
    """A candidate's tool calls, counted by how they were answered. `diverged` includes the stand-ins."""

    reused: int
    rerun: int
    diverged: int
    stand_ins: int

    @property
    def total(self) -> int:
        return self.reused + self.rerun + self.diverged


@dataclass(frozen=True, slots=True)
class StepTally(Steps):
    """The steps of all of a comparison's pairs."""

    pairs: int
    pairs_with_stand_ins: int
    production_steps: int

    @property
    def steps(self) -> Steps | None:
        """Returns the counts of steps alone, or None if neither side called a tool."""
        used = self.total or self.production_steps
        return Steps(self.reused, self.rerun, self.diverged, self.stand_ins) if used else None

    def warnings(self) -> Iterator[str]:
        """Yields the reasons, if any, why these steps make the verdict less trustworthy."""
        if self.pairs_with_stand_ins > _MANY_STAND_INS * self.pairs:
            yield (
                f"{self.pairs_with_stand_ins / self.pairs:.0%} of pairs rest on a stand-in. The candidate "
                "tried a write that production did not make, and got a made-up result or an error."
            )
        if self.production_steps and not self.total:
            yield (
                "Production called tools, and the candidate seems to have called none. Unless it is sealed, "
                "check that it uses replay_listen and passes on the baggage header."
            )


async def tally_steps(store: Store, comparison: str, since: datetime) -> StepTally:
    (tally,) = await store.fetch(StepTally, sql("step_counts"), comparison=comparison, since=since)
    return tally
