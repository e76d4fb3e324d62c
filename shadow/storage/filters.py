"""What a list of answers can be filtered and ordered by, and the values on offer."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, FiniteFloat

from judges import Outcome, as_name
from shadow.core.inputs import Input
from shadow.core.metrics import MEASURED
from shadow.storage.queries import sql
from shadow.storage.times import BEGINNING, END, Moment
from stats.store import Store

MAX_LIMIT = 10_000
# Choices are gathered from this many of the newest answers.
_CHOSEN_FROM = 20_000
# The stored numbers that people may want to list by, beside a rubric's dimensions. `score` is the default.
_OFFERED = (*(name for name in MEASURED if name != "score"), "steps_diverged", "steps_stand_ins")


def _check_slice(label: str) -> str:
    name, equals, value = label.partition("=")
    if label and not (name and equals):
        raise ValueError("write it as NAME=VALUE, such as route=/chat")
    return f"{name.strip()}{equals}{value.strip()}"


# A name may be given as a page writes it, such as "Factual error".
_Name = Annotated[str, Field(max_length=200), AfterValidator(as_name)]


class Filters(Input):
    """In a comparison, the outcome, the category and the metric's value are the candidate's."""

    metric: _Name = Field("", description="What `order` and the bounds go by. Overall quality unless given.")
    order: Literal["newest", "worst", "best", "ranked"] = Field(
        "newest",
        description="`ranked` is worst first. `worst` keeps only the answers worse than production's, "
        "and `best` only the better ones.",
    )
    at_least: FiniteFloat | None = Field(None, description="The lowest value of the metric to list.")
    at_most: FiniteFloat | None = Field(None, description="The highest value of the metric to list.")
    unscored: bool = Field(False, description="Only where a side has no value of the metric.")
    outcome: Outcome | None = None
    score: float | None = Field(None, ge=1, le=5, description="The highest quality to list.")
    slice: Annotated[str, AfterValidator(_check_slice)] = Field("", max_length=500, description="NAME=VALUE")
    category: _Name = ""
    grader: str = Field("", max_length=200, description="A hard-fail grader that the candidate tripped.")
    skipped: _Name = Field("", description="In place of the pairs, the samples skipped for this reason.")
    lost: bool = Field(False, description="Also the samples that the candidate left unanswered.")
    since: Moment = Field(BEGINNING, description="UTC, unless it names a zone.")
    until: Moment = END
    discarded: bool = Field(False, description="Also the pairs from before the comparison last began.")
    text: str = Field("", max_length=500, description="Words in the task or either answer, in any case.")
    limit: int = Field(50, ge=1, le=MAX_LIMIT)
    cursor: str | None = Field(None, max_length=400)
    count: bool = Field(False, description="Whether to count the matches, which reads them all.")


@dataclass(frozen=True, slots=True)
class Choices:
    """The values that a list's filters can take. Each slice is NAME=VALUE."""

    metrics: list[str]
    slices: list[str]
    categories: list[str]
    graders: list[str]
    skips: list[str]


async def filter_choices(store: Store, side: str, dimensions: tuple[str, ...]) -> Choices:
    """Reads the values that a side's newest answers have. The rubric's dimensions lead the metrics."""
    (stored,) = await store.fetch(Choices, sql("filter_choices"), side=side, count=_CHOSEN_FROM)
    metrics = dict.fromkeys([*dimensions, *(name for name in _OFFERED if name in stored.metrics)])
    return replace(stored, metrics=list(metrics))
