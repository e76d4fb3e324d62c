"""The kinds of value that a suite file holds."""

import json
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


def as_text(value: object) -> object:
    """Unquoted, 42 and true still mean their spelling. 3.50 has lost its own by now."""
    if isinstance(value, float):
        raise ValueError("this is text. Put it in quotes")
    return json.dumps(value) if isinstance(value, int) else value


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else as_text(value)


def _words(value: object) -> object:
    return [word for word in value.split(",") if word.strip()] if isinstance(value, str) else value


def _argv(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("a command runs without a shell. Write it as a list, like [pytest, -q]")
    return value


def _inside(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0].startswith("/") or ".." in parts or "\0" in path:
        raise ValueError(f"{path!r} is not inside the trial's folder. Write it like src/app.py")
    return path


def _line(text: str) -> str:
    if not (text.strip() and text.isprintable() and len(text) <= 200):
        raise ValueError("give one line of up to 200 characters")
    return text.strip()


AnyCase = BeforeValidator(_word)
Text = Annotated[str, BeforeValidator(as_text)]
Line = Annotated[Text, AfterValidator(_line)]
Words = Annotated[tuple[Annotated[str, AnyCase], ...], BeforeValidator(_words)]
Command = Annotated[tuple[Text, ...], Field(min_length=1), BeforeValidator(_argv)]
InFolder = Annotated[Text, AfterValidator(_inside)]
