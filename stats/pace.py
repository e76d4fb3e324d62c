"""Says how much of the traffic a comparison still needs, given its verdict.

A unit's pace follows from earlier units and from a random draw, never from its own result. Leaving units out
in that way changes no error rate.
"""

from enum import StrEnum

from stats.verdict import Decision, State, Verdict


class Pace(StrEnum):
    """What is done with a unit."""

    JUDGED = "judged"
    # It is replayed and graded, and counts in every metric but the judges' scores.
    UNJUDGED = "unjudged"
    THINNED = "thinned"


# The share of units that are judged, whatever the pace of the others.
JUDGED_SHARE = {Pace.JUDGED: 1.0, Pace.UNJUDGED: 0.05, Pace.THINNED: 0.1}


def pace_for(verdict: Verdict) -> Pace:
    """Returns the pace for most of the units to come. Any hold but an undecided metric needs the judges."""
    codes = {hold.code for hold in verdict.holds}
    if "got_worse" in codes:
        return Pace.JUDGED
    if verdict.verdict is not Decision.COLLECTING:
        return Pace.THINNED
    states = {metric.state for metric in verdict.metrics.values() if metric.gated and metric.kind == "score"}
    if codes == {"undecided"} and states and State.UNDECIDED not in states:
        return Pace.UNJUDGED
    return Pace.JUDGED


def drawn_pace(pace: Pace, draw: float) -> Pace:
    """Returns one unit's pace, given its comparison's and its own uniform draw from 0 to 1."""
    return Pace.JUDGED if draw < JUDGED_SHARE[pace] else pace
