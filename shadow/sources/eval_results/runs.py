"""Holds one side's results, free of the tool that wrote them."""

import hashlib
import json
from dataclasses import dataclass, field

from pydantic import JsonValue

from shadow.formats.values import storable
from shadow.sources.pair_file import LARGEST_AMOUNT


@dataclass(frozen=True, slots=True)
class Trial:
    """One attempt at a case.

    Trials with the same `case` are paired across runs, in order. Those with the same `unit` count once.
    `scores` are the tool's own, by name, and one that is not a number is None.
    """

    case: str
    unit: str
    input: str
    output: str
    metrics: dict[str, float]
    scores: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Run:
    """The trials of one model and prompt. `main_score` names the score that its tool reports first."""

    name: str
    trials: list[Trial]
    main_score: str = ""


def digest(*parts: JsonValue) -> str:
    """Returns a short id for these values, whatever the order of their keys."""
    text = json.dumps(storable(list(parts)), sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def amounts(**reported: JsonValue) -> dict[str, float]:
    """Keeps the amounts above zero. Both tools write zero for what they did not measure."""
    return {
        name: float(value)
        for name, value in reported.items()
        if isinstance(value, int | float) and 0 < value < LARGEST_AMOUNT
    }
