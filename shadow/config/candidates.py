"""The [[candidates]] section of the config."""

import hashlib
import json
import os
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sampler import MIB, Listen, Seconds, Size, Url
from shadow.config.names import HeaderName, HeaderValue, Name, Target, Variable, matching
from shadow.config.reach import CallPattern
from shadow.core.errors import UserError

_COULD_BE_SECRET = re.compile(r".{16,}|(?=.*\d).{8,}")
_NO_EXTRAS = "the URL has credentials or a query. Give them in api_key_env, headers_env or path"
_Address = Annotated[Url, matching(r"[^/]+//[^/@?#]+(/[^?#]*)?", _NO_EXTRAS)]

_Word = Annotated[str, matching(r"[^\x00]*", "it cannot hold a NUL character")]

_FOR_A_MODEL = ("api_base", "system_prompt_file", "replaces_file", "params")
_FOR_A_SERVER = ("path", "forward_headers", "allow_server_state")
_FOR_A_COMMAND = ("port", "env", "pass_env", "hide")
# These have keys of their own, or are production's to choose.
_NOT_PARAMS = frozenset(
    {"model", "messages", "input", "system", "instructions", "stream"}
    | {"api_key", "api_base", "base_url", "timeout", "max_retries", "num_retries", "extra_headers"}
)
_MAX_PROMPT_SIZE = 4 * MIB


@dataclass(frozen=True, slots=True)
class Prompt:
    """A candidate's system prompt. It takes the place of the passage that it `replaces`, or of the whole."""

    text: str
    replaces: str | None = None


class CandidateSettings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    name: Name
    # A candidate has a url, or a command, or else is a model or a prompt.
    url: _Address = ""
    command: tuple[_Word, ...] = ()
    version: str = Field(default="", validate_default=True)
    # A second copy of production, which shows how much two identical sides differ.
    control: bool = False
    # The user's word that the service at `url` cannot act, so that it is called without a seal.
    side_effects: Literal["none"] | None = None

    # Where the command listens inside its seal. Unset, it is found.
    port: int | None = Field(default=None, ge=1, le=65535)
    allow: tuple[CallPattern, ...] = ()
    # What it is told in answer to calls that production does not record.
    stand_ins: dict[CallPattern, JsonValue] = {}
    # Where the gateway listens for a candidate that a network policy seals.
    gateway_listen: Listen | None = None
    env: dict[Variable, _Word] = {}
    pass_env: tuple[Variable, ...] = ()
    hide: tuple[Path, ...] = ()

    headers: dict[HeaderName, HeaderValue] = {}
    headers_env: dict[HeaderName, Variable] = {}
    api_key_env: Variable | None = None
    model: str | None = None
    api_base: _Address | None = None
    system_prompt_file: Path | None = None
    replaces_file: Path | None = None
    params: dict[str, JsonValue] = {}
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

    @field_validator("command", mode="before")
    @classmethod
    def _split_as_a_shell_would(cls, command: object) -> object:
        return shlex.split(command) if isinstance(command, str) else command

    @field_validator("params")
    @classmethod
    def _only_options(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if reserved := sorted(_NOT_PARAMS.intersection(params)):
            raise ValueError(f"{reserved[0]} cannot be set here. Give a model's options, such as temperature")
        return params

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if not (self.is_server or self.model or self.system_prompt_file or self.params or self.control):
            raise ValueError("give it a url, a command, or any of model, system_prompt_file and params")
        if self.url and self.command:
            raise ValueError("give it a url or a command, not both. Where a command listens is its port")
        for key in (
            _FOR_A_MODEL if self.is_server else (*_FOR_A_SERVER, "allow", "stand_ins", "gateway_listen")
        ):
            if getattr(self, key):
                kind = "without" if self.is_server else "with"
                raise ValueError(f"{key} is for a candidate {kind} a url or a command. Remove it")
        for key in () if self.command else _FOR_A_COMMAND:
            if getattr(self, key):
                raise ValueError(f"{key} is for a candidate with a command. Remove it")
        if self.replaces_file and not self.system_prompt_file:
            raise ValueError("replaces_file needs system_prompt_file, the text to put in the passage's place")
        return self

    @property
    def is_server(self) -> bool:
        """Whether it is sent production's request over HTTP. If not, it is a model or a prompt."""
        return bool(self.url or self.command)

    @property
    def base_url(self) -> str:
        """The URL that it knows itself by. A command's is inside its seal."""
        return self.url or "http://127.0.0.1" + (f":{self.port}" if self.port else "")

    @cached_property
    def prompt(self) -> Prompt | None:
        """Reads the prompt's files at first use, so that a proxy runs without them. Raises UserError."""
        if self.system_prompt_file is None:
            return None
        if self.replaces_file is None:
            return Prompt(self._read(self.system_prompt_file))
        return Prompt(self._read(self.system_prompt_file, may_be_empty=True), self._read(self.replaces_file))

    def _read(self, path: Path, *, may_be_empty: bool = False) -> str:
        """Returns a file's text without the line break that an editor ends it with."""
        where = f"candidate {self.name}: {path}"
        try:
            if path.stat().st_size > _MAX_PROMPT_SIZE:
                raise UserError(f"{where} is over {_MAX_PROMPT_SIZE // MIB} MiB. Give a prompt's text.")
            text = path.read_text("utf-8-sig").removesuffix("\n")
        except OSError as error:
            raise UserError(f"{where}: {error.strerror}. Give the path of a text file.") from None
        except UnicodeDecodeError:
            raise UserError(f"{where} is not text in UTF-8. Save it in that encoding.") from None
        if not (text.strip() or may_be_empty):
            raise UserError(f"{where} is empty. Write the text in it.")
        return text

    @property
    def secrets(self) -> list[str]:
        """The values of its variables, without a scheme such as Bearer. A plain word is no secret."""
        variables = [*filter(None, [self.api_key_env]), *self.headers_env.values(), *self.pass_env]
        if not (self.is_server or self.api_key_env):
            # Which provider's variable is used may differ by request.
            variables += [name for name in os.environ if name.endswith("_API_KEY")]
        values = [os.environ.get(variable, "").strip().rpartition(" ")[2] for variable in variables]
        return [value for value in values if could_be_secret(value)]

    @property
    def build(self) -> str:
        """A digest of what the candidate is. Empty where a version stands for what runs at a URL."""
        identity: list[object]
        if not self.is_server:
            prompt = self.prompt and [self.prompt.text, self.prompt.replaces]
            identity = [self.model, self.api_base, prompt, self.params, self.strip_fields, self.headers]
        elif "version" in self.model_fields_set:
            return ""
        elif self.command:
            identity = [self.command, self.env, self.path, self.model, self.headers, self.headers_env]
        else:
            identity = [self.url.rstrip("/"), self.path, self.model, self.headers, self.headers_env]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def could_be_secret(value: str) -> bool:
    """Returns whether a variable's value is too long or too mixed to be a plain word."""
    return _COULD_BE_SECRET.fullmatch(value.replace("\n", " ")) is not None
