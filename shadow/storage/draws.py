"""Stores the pairs that were drawn for people, and all that people then did with them."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from shadow.storage.events import Journal
from shadow.storage.times import milliseconds
from stats.store import Store


@dataclass(frozen=True, slots=True)
class Draw:
    """A pair that was drawn, with what was known of its group at that time. It never changes."""

    # The group's sample ids, with the drawn one first.
    group: tuple[str, ...]
    captured_at: float
    # For each dimension, the judges' difference on each of the group: candidate minus production.
    judged: Mapping[str, tuple[float, ...]]
    production_failed: bool = False
    candidate_failed: bool = False
    lost: bool = False
    identical: bool = False

    @property
    def sample(self) -> str:
        return self.group[0]

    @property
    def needs_label(self) -> bool:
        """Whether it takes a person to say how the sides differ."""
        return not (self.identical or (self.production_failed and self.candidate_failed))


@dataclass(frozen=True, slots=True)
class DrawEvent:
    """Something that happened to a drawn pair. `gone` says that its text has expired or was forgotten."""

    action: Literal["open", "skip", "label", "gone"]
    sample: str
    at: float
    by: str = ""
    # A label's scores for each side that answered.
    production: Mapping[str, int] = field(default_factory=dict)
    candidate: Mapping[str, int] = field(default_factory=dict)


_DRAWS = Journal("draws", tuple[Draw, ...])
_EVENTS = Journal("draw_event", DrawEvent)


@dataclass(frozen=True, slots=True)
class DrawLog:
    """The draws of one comparison since its last restart. No other label is kept here."""

    store: Store
    comparison: str
    since: datetime

    @property
    def name(self) -> str:
        return f"{self.comparison}:{milliseconds(self.since)}"

    async def read(self) -> tuple[list[Draw], list[DrawEvent]]:
        """Reads the draws in the order drawn, and their events in the order that they happened."""
        batches, events = await asyncio.gather(
            _DRAWS.about(self.store, self.name), _EVENTS.about(self.store, self.name)
        )
        # Two servers may make the same draw at once.
        draws: dict[str, Draw] = {}
        for batch in batches:
            for draw in batch:
                draws.setdefault(draw.sample, draw)
        return list(draws.values()), events

    async def add_draws(self, draws: Sequence[Draw]) -> None:
        await _DRAWS.append(self.store, self.name, tuple(draws))

    async def add_event(self, event: DrawEvent) -> None:
        await _EVENTS.append(self.store, self.name, event)
