"""The [redaction] section of the config."""

import re
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict

from shadow.config.names import Name

Kind = Literal["email", "phone", "card", "iban", "national_id", "ip_address", "api_key", "password"]


def _usable_pattern(pattern: str) -> str:
    try:
        matches_nothing = re.fullmatch(pattern, "")
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    if matches_nothing:
        raise ValueError(f"{pattern!r} matches empty text. Use + where it has * or ?")
    return pattern


class RedactionSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    builtin: tuple[Kind, ...] = get_args(Kind)
    # The placeholder's label, and a regular expression for what it replaces.
    patterns: dict[Name, Annotated[str, AfterValidator(_usable_pattern)]] = {}
