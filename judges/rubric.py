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


def as_name(text: str) -> str:
    """`User preference` as `user_preference`."""
    return re.sub(r"[\s-]+", "_", text.strip().lower())


def _checked_name(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name := as_name(text)):
        raise ValueError("a name is up to 40 letters, digits and underscores, and starts with a letter")
    return name


Name = Annotated[str, AfterValidator(_checked_name)]
Text = Annotated[str, Field(min_length=1, max_length=10_000)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class Dimension(_Part):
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
    version: Literal[1] = 1
    guidance: str = Field(default="", max_length=10_000)
    dimensions: tuple[Dimension, ...] = Field(min_length=1, max_length=20)
    categories: tuple[Name, ...] = Field(default=(OTHER,), max_length=50)

    @field_validator("dimensions", mode="before")
    @classmethod
    def _borrow_defaults(cls, dimensions: object) -> object:
        """A bare name stands for the default rubric's dimension of that name."""
        if not isinstance(dimensions, list) or not any(isinstance(each, str) for each in dimensions):
            return dimensions
        defaults = {each.name: each for each in load_rubric("default").dimensions}
        for each in dimensions:
            if isinstance(each, str) and as_name(each) not in defaults:
                raise ValueError(f"{each!r} is not a default dimension. Give it a question and anchors")
        return [defaults[as_name(each)] if isinstance(each, str) else each for each in dimensions]

    @field_validator("dimensions")
    @classmethod
    def _differ(cls, dimensions: tuple[Dimension, ...]) -> tuple[Dimension, ...]:
        names = [each.name for each in dimensions]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is there twice. Rename or remove one")
        return dimensions

    @field_validator("categories")
    @classmethod
    def _leave_room_for_the_rest(cls, categories: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*categories, OTHER)))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.dimensions)


def load_rubric(source: str) -> Rubric:
    """A shipped rubric by its name, or a YAML or JSON file by its path."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(source, Path(source))
    if not path.exists():
        raise ValueError(f"rubric {source}: no such file. Give a path, or one of {', '.join(shipped)}.")
    return read_document("rubric", path, Rubric)
