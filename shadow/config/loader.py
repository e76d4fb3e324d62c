"""Reads the config file, and explains what is wrong with a bad one."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import SettingsError

from shadow.config.model import Config
from shadow.core.errors import UserError

DEFAULT_PATH = Path("shadow.toml")


def load(path: Path | None = None) -> Config:
    """Read `path`, or shadow.toml if there is one. Raises UserError, which never quotes a secret."""
    source = path or DEFAULT_PATH
    try:
        values = tomllib.loads(source.read_text("utf-8-sig")) if path or source.exists() else {}
        return Config.from_file(source, values) if values else Config()
    except OSError as error:
        raise UserError(f"{source}: {error.strerror}. `shadow init` writes a config.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{source}: not valid TOML in UTF-8: {error}") from None
    except SettingsError as error:
        raise UserError(f"environment: {error}. Give a list or a whole section as JSON.") from None
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, so it is the better thing to report.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise UserError(_explain(first)) from None


def _explain(problem: ErrorDetails) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
    if problem["type"] == "extra_forbidden":
        *section, name = problem["loc"]
        known = _keys(Config, [part for part in section if isinstance(part, str)])
        close = difflib.get_close_matches(str(name).lower(), known, n=1)
        return f"{key}: no such key. " + (
            f"Did you mean {close[0]}?" if close else f"Known: {', '.join(known)}."
        )
    if problem["type"] == "tuple_type" and len(problem["loc"]) == 1:
        return f"{key}: this is a list. Write each entry under [[{key}]], with double brackets."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}: {message}." if key else f"{message}."


def _keys(annotation: Any, section: list[str]) -> list[str]:
    """The keys that a section may have, looking through lists, tables and unions."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return sorted({key for inner in get_args(annotation) for key in _keys(inner, section)})
    if section and section[0] in annotation.model_fields:
        return _keys(annotation.model_fields[section[0]].annotation, section[1:])
    return list(annotation.model_fields)
