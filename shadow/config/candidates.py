"""The [[candidates]] section of the config."""

import hashlib
import json
import os
import re
from typing import Annotated

from pydantic import BaseModel, ByteSize, ConfigDict, Field, ValidationInfo, field_validator

from sampler import MIB, Seconds, Size, Url
from shadow.config.names import HeaderName, HeaderValue, Name, Target, Variable, matching

_COULD_BE_SECRET = re.compile(r".{16,}|(?=.*\d).{8,}")
_NO_EXTRAS = "the URL has credentials or a query. Give them in api_key_env, headers_env or path"


class CandidateSettings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    name: Name
    url: Annotated[Url, matching(r"[^/]+//[^/@?#]+(/[^?#]*)?", _NO_EXTRAS)]
    version: str = Field(default="", validate_default=True)
    # A second copy of production, which shows how much two identical sides differ.
    control: bool = False

    headers: dict[HeaderName, HeaderValue] = {}
    headers_env: dict[HeaderName, Variable] = {}
    api_key_env: Variable | None = None
    model: str | None = None
    path: Target | None = None
    # Headers that name a user, and that this candidate needs all the same.
    forward_headers: tuple[HeaderName, ...] = ()
    strip_fields: tuple[str, ...] = ()
    allow_server_state: bool = False
    allow_hosted_tools: bool = False

    timeout: Seconds = 120.0
    retry_for: Seconds = 60.0
    max_per_minute: float | None = Field(default=None, gt=0)
    max_response_size: Size = ByteSize(16 * MIB)

    @field_validator("version")
    @classmethod
    def _defaults_to_name(cls, version: str, info: ValidationInfo) -> str:
        return version or info.data.get("name", "")

    @property
    def secrets(self) -> list[str]:
        """The values of its variables, without a scheme such as Bearer. A plain word is no secret."""
        variables = filter(None, [self.api_key_env, *self.headers_env.values()])
        values = [os.environ.get(variable, "").strip().rpartition(" ")[2] for variable in variables]
        return [value for value in values if _COULD_BE_SECRET.fullmatch(value)]

    @property
    def build(self) -> str:
        """A digest of what the candidate is, in place of a version. Empty where a version is given."""
        if "version" in self.model_fields_set:
            return ""
        identity = [self.url.rstrip("/"), self.path, self.model, self.headers, self.headers_env]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
