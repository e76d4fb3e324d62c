"""The kinds of value that a suite file holds."""

import json
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Part(BaseModel):
    """The base of every model in a suite file. It is frozen, and rejects unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


def as_text(value: object) -> object:
    """Turns an unquoted 42 or true back into text.

    Raises ValueError for a float, because parsing has lost its spelling: 3.50 is 3.5 by now.
    """
    if isinstance(value, float):
        raise ValueError("this is text. Put it in quotes")
    return json.dumps(value) if isinstance(value, int) else value


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else as_text(value)


def _split_at_commas(value: object) -> object:
    return [word for word in value.split(",") if word.strip()] if isinstance(value, str) else value


def _require_list(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("a command runs without a shell. Write it as a list, like [pytest, -q]")
    return value


def _require_inside_folder(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0].startswith("/") or ".." in parts or "\0" in path:
        raise ValueError(f"{path!r} is not inside the trial's folder. Write it like src/app.py")
    return path


def _require_one_line(text: str) -> str:
    if not (text.strip() and text.isprintable() and len(text) <= 200):
        raise ValueError("give one line of up to 200 characters")
    return text.strip()


AnyCase = BeforeValidator(_lower_case)
Text = Annotated[str, BeforeValidator(as_text)]
Line = Annotated[Text, AfterValidator(_require_one_line)]
Words = Annotated[tuple[Annotated[str, AnyCase], ...], BeforeValidator(_split_at_commas)]
Command = Annotated[tuple[Text, ...], Field(min_length=1), BeforeValidator(_require_list)]
InFolder = Annotated[Text, AfterValidator(_require_inside_folder)]
