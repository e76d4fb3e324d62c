"""Reads the small YAML and JSON files that configure a panel."""

from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")

MAX_BYTES = 1_000_000


def first_problem(error: ValidationError) -> str:
    """Describes a validation error's first problem in one line, beginning with the key at fault."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "model_type" and not place:
        return "it does not hold an object of keys and values"
    message = problem["msg"].removeprefix("Value error, ")
    if not place:
        return message
    return f"{place}: {message}"


def read_document(what: str, path: Path, shape: type[T]) -> T:
    """Reads a JSON or YAML file as `shape`. `what` says what kind of file it is, for error messages.

    Raises a one-line ValueError that names the file and the place in it.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES:,} bytes")
        if path.suffix.lower() == ".json":
            return TypeAdapter(shape).validate_json(path.read_text(encoding="utf-8-sig"))
        return TypeAdapter(shape).validate_python(yaml.safe_load(path.read_bytes()))
    except OSError as error:
        cause = f"{error.strerror}. Check the path"
    except ValidationError as error:
        cause = first_problem(error)
    except UnicodeError:
        cause = "it is not UTF-8. Save it as UTF-8"
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
    raise ValueError(f"{what} {path}: {cause}.")
