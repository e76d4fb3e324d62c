"""What judges are asked to score: dimensions, a worded anchor for each score, and kinds of issue."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from judges.documents import read_document

SHIPPED = Path(__file__).parent / "rubrics"
SCALE = (1, 2, 3, 4, 5)
OTHER = "other"

# Dimensions share a namespace with these in gates, alerts and exports.
_METRICS = {"error", "success", "hard_fail", "credit", "win", "cost", "tokens", "latency", "score"}
_METRICS |= {"tool_calls", "first_output", "input_tokens", "output_tokens"}
_METRICS |= {"lost", "identical", "estimated", "graded", "thumbs_down"}
_METRICS |= {"unjudged", "judge_calls", "judge_cost"}


def as_name(text: str) -> str:
    """Normalises text to a name, so that `User preference` becomes `user_preference`."""
    return re.sub(r"[\s-]+", "_", text.strip().lower())


def _checked_name(text: str) -> str:
    name = as_name(text)
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise ValueError("a name is up to 40 letters, digits and underscores, and starts with a letter")
    return name


Name = Annotated[str, AfterValidator(_checked_name)]
Text = Annotated[str, Field(min_length=1, max_length=10_000)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class Dimension(_Part):
    """One quality that judges score: a question, and an anchor that describes each score from 1 to 5."""

    name: Name
    question: Text
    anchors: dict[int, Text]
    poor_examples: tuple[Text, ...] = Field(default=(), max_length=20)

    @field_validator("name")
    @classmethod
    def _is_no_other_metric(cls, name: str) -> str:
        if name in _METRICS:
            raise ValueError(f"{name!r} is the name of another metric. Rename the dimension")
        return name

    @field_validator("anchors")
    @classmethod
    def _cover_the_scale(cls, anchors: dict[int, str]) -> dict[int, str]:
        if tuple(sorted(anchors)) != SCALE:
            raise ValueError("word an anchor for each of the scores 1, 2, 3, 4 and 5, and for no other")
        return dict(sorted(anchors.items()))


class Rubric(_Part):
    """The dimensions that judges score, guidance for them, and the categories of issue that they report."""

    version: Literal[1] = 1
    guidance: str = Field(default="", max_length=10_000)
    dimensions: tuple[Dimension, ...] = Field(min_length=1, max_length=20)
    categories: tuple[Name, ...] = Field(default=(OTHER,), max_length=50)

    @field_validator("dimensions", mode="before")
    @classmethod
    def _borrow_defaults(cls, dimensions: object) -> object:
        """Replaces each bare name with the default rubric's dimension of that name."""
        if not isinstance(dimensions, list) or not any(isinstance(entry, str) for entry in dimensions):
            return dimensions
        defaults = {dimension.name: dimension for dimension in load_rubric("default").dimensions}
        resolved = []
        for entry in dimensions:
            if not isinstance(entry, str):
                resolved.append(entry)
            elif as_name(entry) in defaults:
                resolved.append(defaults[as_name(entry)])
            else:
                raise ValueError(f"{entry!r} is not a default dimension. Give it a question and anchors")
        return resolved

    @field_validator("dimensions")
    @classmethod
    def _have_unique_names(cls, dimensions: tuple[Dimension, ...]) -> tuple[Dimension, ...]:
        names = [dimension.name for dimension in dimensions]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{name!r} is there twice. Rename or remove one")
        return dimensions

    @field_validator("categories")
    @classmethod
    def _include_other(cls, categories: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*categories, OTHER)))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dimension.name for dimension in self.dimensions)


def load_rubric(source: str) -> Rubric:
    """Loads a shipped rubric by its name, or a YAML or JSON file by its path.

    Raises ValueError if the file is missing or is not a valid rubric.
    """
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(source, Path(source))
    if not path.exists():
        raise ValueError(f"rubric {source}: no such file. Give a path, or one of {', '.join(shipped)}.")
    return read_document("rubric", path, Rubric)
