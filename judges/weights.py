"""How much each judge counts. `shadow calibrate` writes this as a file, and the panel loads it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat

from judges.documents import read_document
from judges.rubric import SCALE
from judges.settings import JudgeSettings
from judges.transcript import Answer


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class LengthCorrection(_Stored):
    """The points that the panel gives beyond people's for each doubling of an answer's length."""

    per_doubling: float
    typical_length: float = Field(gt=0)

    def apply(self, score: float, length: int) -> float:
        """Removes the length bias from the score of an answer of `length` characters, within the scale."""
        excess = self.per_doubling * math.log2(max(length, 1) / self.typical_length)
        # The correction is at most one point, since a line fitted on ordinary answers says little about
        # extreme ones.
        correction = min(max(excess, -1), 1)
        return float(min(max(score - correction, SCALE[0]), SCALE[-1]))


class Weights(_Stored):
    """Each judge's weight in the panel's votes, and the corrections for length."""

    version: Literal[1] = 1
    # The weight of each judge wherever nothing was fitted.
    judges: dict[str, NonNegativeFloat]
    # The fitted weights, by dimension and then by judge.
    dimensions: dict[str, dict[str, NonNegativeFloat]] = {}
    length: dict[str, LengthCorrection] = {}
    # The weights for pairwise choices. A judge that is reliably wrong has a negative weight.
    pairwise: dict[str, float] = {}
    # The fingerprint of the prompt and rubric that the weights were fitted under.
    prompt: str = ""
    # The agreement with people that the weights reached, by dimension.
    agreement: dict[str, float] = {}

    def of(self, judge: str, dimension: str) -> float:
        """Returns a judge's weight on a dimension: the fitted one, or else the judge's general weight."""
        return self.dimensions.get(dimension, self.judges).get(judge, 0)

    def overall(self, dimensions: Sequence[str]) -> dict[str, float]:
        """Sums each judge's weights over `dimensions`."""
        return {judge: sum(self.of(judge, name) for name in dimensions) for judge in self.judges}


def length_of(answer: Answer) -> int:
    """Counts the characters that the agent wrote in its final reply, tool calls included."""
    return len(answer.text) + sum(len(call.name) + len(str(call.arguments)) for call in answer.tool_calls)


def load_weights(judges: Sequence[JudgeSettings], path: Path | None) -> Weights:
    """Loads the fitted weights in `path`, or takes the configured ones if there is no path.

    Raises ValueError if the file is unreadable or was fitted for other judges.
    """
    if path is None:
        return Weights(judges={judge.name: judge.weight for judge in judges})
    weights = read_document("calibration file", path, Weights)
    if weights.judges.keys() != {judge.name for judge in judges}:
        raise ValueError(
            f"calibration file {path}: it was fitted for other judges ({', '.join(weights.judges)}). "
            "Remove panel.calibration, and run `shadow calibrate` for a new file."
        )
    return weights
