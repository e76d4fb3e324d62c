"""The base of every record that a caller of the API fills in."""

from pydantic import BaseModel, ConfigDict


class Input(BaseModel):
    """What a caller gives a route, whether in its path, its query or its JSON body."""

    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True, defer_build=True
    )
