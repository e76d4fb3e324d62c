"""Says where each pair that was drawn for people stands, and reads their labels in the order drawn."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shadow.storage.comparisons import Comparison, GateEvent
from shadow.storage.draws import Draw, DrawEvent, DrawLog
from stats import GROUP_SIZE, Draws, Pairs, PeopleSettings, scale_of
from stats.store import Store, moment


@dataclass(frozen=True, slots=True)
class DrawnPair:
    """A draw, with its events from oldest to newest."""

    draw: Draw
    events: Sequence[DrawEvent] = ()

    def of_kind(self, action: str) -> list[DrawEvent]:
        return [event for event in self.events if event.action == action]

    @property
    def labels(self) -> list[DrawEvent]:
        """The first labeller's label, then their corrections.

        Nobody else's label counts. A second opinion is sought for some results more than for others.
        """
        labels = self.of_kind("label")
        return [label for label in labels if label.by == labels[0].by]

    @property
    def is_void(self) -> bool:
        """Whether its text went before anyone saw it, so that leaving it out favours neither side."""
        return bool(self.events) and self.events[0].action == "gone" and not self.draw.lost

    @property
    def is_open(self) -> bool:
        """Whether it needs a label, and may still get one."""
        return self.draw.needs_label and not self.labels and not self.of_kind("gone")

    def due_at(self, deadline: float) -> float:
        """Returns the time after which the gate stops waiting for its label, and assumes the worst."""
        if self.draw.lost or self.of_kind("gone"):
            return -math.inf
        return self.events[0].at + deadline if self.events else math.inf


def draw_log(store: Store, comparison: Comparison, record: Sequence[GateEvent]) -> DrawLog:
    """Returns the draws that count. A restart discards labels, and nothing that the judges do can."""
    restarts = [entry.at for entry in record if entry.action == "restart"]
    return DrawLog(store, comparison.id, moment(max(restarts, default=0)))


async def read_drawn(log: DrawLog) -> list[DrawnPair]:
    """Reads the drawn pairs, in the order drawn."""
    draws, events = await log.read()
    by_sample = defaultdict(list)
    for event in events:
        by_sample[event.sample].append(event)
    return [DrawnPair(draw, by_sample[draw.sample]) for draw in draws]


def as_draws(drawn: Sequence[DrawnPair], settings: PeopleSettings, now: float) -> Draws:
    """Returns the draws up to the first whose label is still awaited.

    Reading on past it would favour the pairs that are quick to label.
    """
    counted = [pair for pair in drawn if not pair.is_void]
    read = []
    for pair in counted:
        if pair.is_open and now < pair.due_at(settings.deadline):
            break
        read.append(pair)

    production = {"error": np.array([pair.draw.production_failed for pair in read], dtype=float)}
    candidate = {"error": np.array([pair.draw.candidate_failed for pair in read], dtype=float)}
    judged = {}
    for name in settings.margins:
        scores = np.array([_scores(pair, name) for pair in read], dtype=float).reshape(-1, 2)
        production[name], candidate[name] = scores.T
        judged[name] = np.array([pair.draw.judged[name] for pair in read]).reshape(-1, GROUP_SIZE)
    no_sessions = np.full(len(read), "", dtype=object)
    return Draws(
        pairs=Pairs(np.arange(len(read), dtype=float), no_sessions, production, candidate),
        judged=judged,
        timely=np.array([_is_timely(pair, settings.deadline) for pair in read], dtype=bool),
        labels=sum(bool(pair.labels) for pair in counted),
        unread=sum(bool(pair.labels) for pair in counted[len(read) :]),
        corrected=sum(len(pair.labels) > 1 for pair in counted),
        void=len(drawn) - len(counted),
    )


def _scores(pair: DrawnPair, dimension: str) -> tuple[float, float]:
    """Returns production's score and the candidate's, with NaN for one that nobody gave."""
    if pair.draw.identical:
        # Only the difference is tested or shown, so any one score will do for both.
        return scale_of(dimension).best, scale_of(dimension).best
    if not pair.labels:
        return math.nan, math.nan
    label = pair.labels[-1]
    return label.production.get(dimension, math.nan), label.candidate.get(dimension, math.nan)


def _is_timely(pair: DrawnPair, deadline: float) -> bool:
    if not pair.draw.needs_label:
        return True
    return bool(pair.labels) and pair.labels[0].at < pair.due_at(deadline)
