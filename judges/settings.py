"""The `[[judges]]`, `[panel]` and `[[graders]]` sections of a config. Nothing heavy is imported here."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from judges.scorecard import GraderKind

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _seconds(value: object) -> object:
    """Converts a duration such as "30s" or "10m" to seconds. Other types are left for pydantic to check."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d*\.?\d+)\s*(ms|s|m|h|d)?\s*", value.lower())
    if match is None:
        raise ValueError(f"{value!r} is not a duration. Write seconds, or like 30s, 10m or 3d")
    return float(match[1]) * _SECONDS[match[2] or "s"]


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]


class _Settings(BaseModel):
    # Inputs stay out of errors, since the commonest wrong input is a key pasted in place of its name.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


class ModelSettings(_Settings):
    """How to reach one litellm model. Prices are dollars for a million tokens."""

    model: str = Field(min_length=1)
    name: str = ""
    api_base: str | None = None
    api_key_env: str | None = None
    timeout: Seconds = 120
    retries: int = Field(default=3, ge=0, le=10)
    requests_per_minute: float | None = Field(default=None, gt=0)
    concurrency: int = Field(default=64, ge=1)
    max_tokens: int | None = Field(default=None, ge=1)
    input_price: float | None = Field(default=None, ge=0)
    output_price: float | None = Field(default=None, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _named_after_model(cls, values: object) -> object:
        if isinstance(values, dict) and not values.get("name") and isinstance(values.get("model"), str):
            return {**values, "name": values["model"]}
        return values

    @field_validator("api_base")
    @classmethod
    def _is_url(cls, value: str | None) -> str | None:
        if value is not None:
            url = urlsplit(value)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("is not a URL. Write it like https://host/v1")
            if url.username or url.password:
                raise ValueError("holds a credential. Name its environment variable in api_key_env")
        return value

    @field_validator("api_key_env")
    @classmethod
    def _is_variable(cls, value: str | None) -> str | None:
        if value is not None and not value.isidentifier():
            raise ValueError("must name an environment variable, like OPENAI_API_KEY, and not hold the key")
        return value

    @model_validator(mode="after")
    def _has_both_prices(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("set both input_price and output_price, or neither")
        return self


class JudgeSettings(ModelSettings):
    """One judge's model and its place on the panel.

    A `screen` is asked first, and its scores stand only if they are clearly good or bad. `scripted` marks a
    judge that is not a model, so that reports say so.
    """

    weight: float = Field(default=1, gt=0)
    screen: bool = False
    scripted: bool = False


class PanelSettings(_Settings):
    """How the panel judges: its rubric, its mode, its share of audits and its calibration file."""

    rubric: str = "default"
    per_dimension: bool = False
    audit_share: float = Field(default=0.1, ge=0, le=1)
    mode: Literal["rubric", "pairwise", "ranking"] = "rubric"
    calibration: Path | None = None
    transcript_limit: int = Field(default=200_000, ge=2_000)
    probes: bool | None = None


class _Grader(_Settings):
    name: str = Field(min_length=1)
    kind: GraderKind = GraderKind.REQUIRED
    zero_tolerance: bool = False

    @model_validator(mode="after")
    def _only_hard_fails_block_at_once(self) -> Self:
        if self.zero_tolerance and self.kind is not GraderKind.HARD_FAIL:
            raise ValueError('zero_tolerance needs kind = "hard_fail"')
        return self


class PatternGrader(_Grader):
    """A grader that requires a regular expression to be present in the answer, or absent from it."""

    type: Literal["pattern"] = "pattern"
    pattern: str = Field(min_length=1)
    expect: Literal["present", "absent"] = "present"
    ignore_case: bool = False


class JsonSchemaGrader(_Grader):
    """A grader that requires the answer's text to be JSON that fits a schema."""

    type: Literal["json_schema"] = "json_schema"
    # The schema itself, or the file that holds it.
    json_schema: dict[str, JsonValue] | Path


class ToolGrader(_Grader):
    """A grader that requires or forbids a call to a tool. `tool` is a name or a glob."""

    type: Literal["tool"] = "tool"
    tool: str = Field(min_length=1)
    expect: Literal["required", "forbidden"] = "required"


class ToolArgumentsGrader(_Grader):
    """A grader that checks each tool call against the schema that the request gave for the tool."""

    type: Literal["tool_arguments"] = "tool_arguments"


class AgreementGrader(_Grader):
    """A grader that compares the answer's tool calls with production's, less the arguments in `ignore`."""

    type: Literal["agreement"] = "agreement"
    arguments: bool = True
    ignore: tuple[str, ...] = ()


class LimitGrader(_Grader):
    """A grader that limits an answer's steps or tokens."""

    type: Literal["limit"] = "limit"
    max_steps: int | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=0)
    max_output_tokens: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.max_steps is None and self.max_tokens is None and self.max_output_tokens is None:
            raise ValueError("set max_steps, max_tokens or max_output_tokens")
        return self


class PythonGrader(_Grader):
    """A grader that calls the user's own function with the task and the answer."""

    type: Literal["python"] = "python"
    # A module or a file, then a colon and the function's name, like checks.py:polite.
    function: str
    timeout: Seconds = 10


GraderSettings = Annotated[
    PatternGrader
    | JsonSchemaGrader
    | ToolGrader
    | ToolArgumentsGrader
    | AgreementGrader
    | LimitGrader
    | PythonGrader,
    Field(discriminator="type"),
]
