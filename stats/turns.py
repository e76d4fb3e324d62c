"""Splits traffic for drift detection, so that no open session is waited for and none counts many times.

A session's first turn is read at once. Its later turns are read together when it closes, in a stream of
their own, since they may differ from first turns in every metric.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stats.measures import reported_values
from stats.observations import MARKERS, Floats, Pairs
from stats.settings import GateSettings


@dataclass(frozen=True, slots=True)
class Total:
    """One metric's sums over some turns. Without a candidate, its sum stays 0."""

    turns: int = 0
    production: float = 0.0
    candidate: float = 0.0


@dataclass(frozen=True, slots=True)
class OpenSession:
    """A session that may still get more turns, with the running totals of its later turns."""

    started_at: float
    closes_at: float
    # The slices of its second turn, and the totals of every turn from there on.
    slices: Mapping[str, str] = field(default_factory=dict)
    totals: Mapping[str, Total] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Turns:
    """Traffic split into first turns and the later turns of closed sessions. Each row is a separate unit."""

    first: Pairs
    later: Pairs
    still_open: Mapping[str, OpenSession]


def split_turns(
    open_sessions: Mapping[str, OpenSession], pairs: Pairs, watermark: float, settings: GateSettings
) -> Turns:
    """Splits the pairs into first and later turns, and closes the sessions that end before the watermark.

    `open_sessions` are those that were open before these pairs, which run up to the watermark.
    """
    sessions, closed = dict(open_sessions), []
    is_first = np.ones(len(pairs), dtype=bool)
    values = comparable_values(pairs)
    for row in np.flatnonzero(pairs.sessions != "").tolist():
        key, time = str(pairs.sessions[row]), float(pairs.captured_at[row])
        session = sessions.get(key)
        if session is not None and time < session.closes_at:
            is_first[row] = False
            slices = session.slices or {name: labels[row] for name, labels in pairs.slices.items()}
            session = replace(session, slices=slices, totals=_with_turn(session.totals, values, row))
        else:
            if session is not None:
                closed.append(session)
            session = OpenSession(time, time)
        closes_at = min(time + settings.session_idle, session.started_at + settings.session_max_age)
        sessions[key] = replace(session, closes_at=closes_at)
    closed += [session for session in sessions.values() if session.closes_at < watermark]
    still_open = {key: session for key, session in sessions.items() if session.closes_at >= watermark}
    first_turns = pairs.take(is_first)
    first_turns = replace(first_turns, sessions=np.full(len(first_turns), "", dtype=object))
    return Turns(first_turns, _later_turn_means(closed), still_open)


def comparable_values(pairs: Pairs) -> dict[str, tuple[Floats, Floats]]:
    """Returns each metric's values on both sides, with NaN in both wherever either lacks one."""
    rows, values = np.arange(len(pairs)), {}
    for metric in pairs.production:
        if metric not in MARKERS:
            production = reported_values(pairs.production, metric, rows)
            candidate = (
                reported_values(pairs.candidate, metric, rows) if pairs.candidate else np.zeros(len(rows))
            )
            gaps = np.isnan(production + candidate)
            values[metric] = np.where(gaps, np.nan, production), np.where(gaps, np.nan, candidate)
    return values


def _with_turn(
    totals: Mapping[str, Total], values: Mapping[str, tuple[Floats, Floats]], row: int
) -> dict[str, Total]:
    """Returns a session's totals with the turn in this row added."""
    updated = dict(totals)
    for metric, (production, candidate) in values.items():
        if not np.isnan(production[row]):
            total = totals.get(metric, Total())
            sums = total.production + float(production[row]), total.candidate + float(candidate[row])
            updated[metric] = Total(total.turns + 1, *sums)
    return updated


def _later_turn_means(closed: list[OpenSession]) -> Pairs:
    """Returns a row of means for each closed session that had later turns, in order of closing."""
    sessions = [session for session in closed if session.totals]
    sessions.sort(key=lambda session: session.closes_at)
    production: dict[str, Floats] = {}
    candidate: dict[str, Floats] = {}
    slices: dict[str, np.ndarray] = {}
    for row, session in enumerate(sessions):
        for metric, total in session.totals.items():
            if metric not in production:
                production[metric], candidate[metric] = np.full((2, len(sessions)), np.nan)
            production[metric][row] = total.production / total.turns
            candidate[metric][row] = total.candidate / total.turns
        for name, value in session.slices.items():
            if name not in slices:
                slices[name] = np.full(len(sessions), "", dtype=object)
            slices[name][row] = value
    times = np.array([session.closes_at for session in sessions])
    return Pairs(times, np.full(len(sessions), "", dtype=object), production, candidate, slices)
