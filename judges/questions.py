"""The three things a judge is asked: to score one answer, to choose between two, and to rank several.

Each is a prompt, the JSON Schema of its reply, and a reader that raises ValueError on anything else.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar

from jinja2 import StrictUndefined, Template
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, JsonValue

from judges.rubric import OTHER, SCALE, Dimension, Rubric, as_name
from judges.scorecard import Confidence, Issue, Judgement

T = TypeVar("T")

UNKNOWN = "unknown"
PROMPT = (Path(__file__).parent / "prompts" / "system.md.j2").read_text(encoding="utf-8")
_TEMPLATE = Template(PROMPT, trim_blocks=True, undefined=StrictUndefined)
_STRING: JsonValue = {"type": "string"}
_AsName = BeforeValidator(lambda value: as_name(value) if isinstance(value, str) else value)


@dataclass(frozen=True, slots=True)
class Question(Generic[T]):
    """A judge's instructions, the JSON Schema of its reply, and the function that reads the reply."""

    instructions: str
    schema: Mapping[str, JsonValue]
    read: Callable[[JsonValue], T]


def to_score(rubric: Rubric, dimensions: Sequence[Dimension]) -> Question[Judgement]:
    """Builds the question that asks for one answer's scores on `dimensions`."""
    names = [dimension.name for dimension in dimensions]
    # A score is an enum of strings, because some providers drop `minimum` and `maximum`, and Anthropic
    # limits the number of union types.
    score = _enum("string", [*map(str, SCALE), UNKNOWN])
    issue = _object({"category": _enum("string", rubric.categories), "description": _STRING})
    fields: dict[str, JsonValue] = {
        "issues": {"type": "array", "items": issue},
        "scores": _object(dict.fromkeys(names, score)),
        "confidence": _enum("string", [level.value for level in Confidence]),
    }
    return _question("score", rubric, dimensions, fields, partial(_read_scores, names, rubric.categories))


def to_choose(rubric: Rubric) -> Question[int]:
    """Builds the question that asks which of two answers is better.

    The reply is read as 1 for the second answer shown, -1 for the first and 0 for a tie.
    """
    fields = {"choice": _enum("string", ["A", "B", "tie"])}
    return _question("choose", rubric, rubric.dimensions, fields, _read_choice)


def to_rank(rubric: Rubric, letters: Sequence[str]) -> Question[dict[str, int]]:
    """Builds the question that asks for a rank for each of the answers named by `letters`."""
    ranks = range(1, len(letters) + 1)
    fields: dict[str, JsonValue] = {"ranks": _object(dict.fromkeys(letters, _enum("integer", ranks)))}
    return _question("rank", rubric, rubric.dimensions, fields, partial(_read_ranks, letters))


def _question(
    job: str,
    rubric: Rubric,
    dimensions: Sequence[Dimension],
    fields: Mapping[str, JsonValue],
    read: Callable[[JsonValue], T],
) -> Question[T]:
    # The explanation comes first, so that the verdict follows from it. It is not called "reasoning", which
    # some models decline to give.
    schema = _object({"explanation": _STRING, **fields})
    text = _TEMPLATE.render(
        job=job, guidance=rubric.guidance, dimensions=dimensions, schema=json.dumps(schema)
    )
    return Question(text, schema, read)


def _enum(kind: str, values: Sequence[str | int]) -> JsonValue:
    return {"type": kind, "enum": list(values)}


def _object(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


class Explained(BaseModel):
    """A reply that begins with its explanation."""

    explanation: str = Field(validation_alias=AliasChoices("explanation", "reasoning"))


class _Scored(Explained):
    issues: list[Issue] = []
    scores: dict[Annotated[str, _AsName], JsonValue]
    confidence: Annotated[Confidence, _AsName]


class _Chosen(Explained):
    choice: Annotated[Literal["a", "b", "tie"], _AsName]


class _Ranked(Explained):
    ranks: dict[str, JsonValue]


def _read_scores(names: Sequence[str], categories: Sequence[str], reply: JsonValue) -> Judgement:
    """Reads a reply as a judgement. The judge's name is left empty for the caller to fill in."""
    scored = _Scored.model_validate(reply)
    scores: dict[str, int | None] = {}
    for name in names:
        if name in scored.scores and _is_unknown(scored.scores[name]):
            scores[name] = None
        else:
            scores[name] = _whole_number(scored.scores, name, SCALE[-1])
    issues = []
    for issue in scored.issues:
        category = as_name(issue.category)
        if category not in categories:
            category = OTHER
        issues.append(Issue(category, issue.description))
    return Judgement("", scores, scored.confidence, scored.explanation, tuple(issues))


def _read_choice(reply: JsonValue) -> int:
    return {"a": -1, "tie": 0, "b": 1}[_Chosen.model_validate(reply).choice]


def _read_ranks(letters: Sequence[str], reply: JsonValue) -> dict[str, int]:
    ranks = _Ranked.model_validate(reply).ranks
    return {letter: _whole_number(ranks, letter, len(letters)) for letter in letters}


def _is_unknown(value: JsonValue) -> bool:
    return value is None or (isinstance(value, str) and as_name(value) == UNKNOWN)


def _whole_number(values: Mapping[str, JsonValue], name: str, highest: int) -> int:
    """Reads `values[name]`, a number or its text, from 1 to `highest`. Raises ValueError otherwise."""
    value = values.get(name)
    for number in range(1, highest + 1):
        # True equals 1 in Python, and is not a score.
        if value is not True and value in (number, str(number)):
            return number
    raise ValueError(f"{name} is not a whole number from 1 to {highest}")
