"""How to read an API that is not one of the built-in formats, or is at another route."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sampler import JsonPath

BuiltinName = Literal[
    "openai_chat", "openai_responses", "anthropic_messages", "gemini_generate_content", "bedrock_converse"
]


class FormatSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    route: str = Field(pattern=r"^[/*]")
    builtin: BuiltinName | None = None

    # Paths into the request.
    task: JsonPath | None = None
    system: JsonPath | None = None
    tools: JsonPath | None = None

    # Paths into the response, or into each event of a stream.
    answer: JsonPath | None = None
    tool_calls: JsonPath | None = None
    argument_deltas: JsonPath | None = None
    steps: JsonPath | None = None
    model: JsonPath | None = None
    response_id: JsonPath | None = None
    input_tokens: JsonPath | None = None
    output_tokens: JsonPath | None = None
    error: JsonPath | None = None
    done: JsonPath | None = None
    events: Literal["append", "replace"] = "append"

    @model_validator(mode="after")
    def _one_way_to_read(self) -> Self:
        paths = sorted(self.model_dump(exclude_defaults=True).keys() - {"route", "builtin"})
        if self.builtin and paths:
            raise ValueError(f"a built-in format takes no paths. Remove builtin, or {', '.join(paths)}")
        if not self.builtin and not (self.task and self.answer):
            raise ValueError("a format needs the paths task and answer, or the name of a builtin")
        return self
