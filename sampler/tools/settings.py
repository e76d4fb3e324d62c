"""The [[tools]] sections: a tool server, the gateway's two addresses for it, and what each tool does."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, model_validator

from sampler.settings import BaseUrl, Listen, Seconds

_ROUTE = r"[A-Z]+ (/([^/\s?#{}*%]*|\{\w+\}))+"


def _check_tool_name(name: str) -> str:
    if not re.fullmatch(rf"{_ROUTE}|[^/\s*][^\s*]*", name):
        raise ValueError(
            f"{name!r} names no tool. Give an MCP tool's name, or a method and path like GET /orders/{{id}}"
        )
    return name


class CallSettings(BaseModel):
    """The settings of one tool, which decide how a candidate's call to it is answered."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    effect: Literal["read", "write"] = "write"
    idempotency: Literal["strong", "weak", "none"] = "none"
    ignore: tuple[str, ...] = ()
    stand_in: JsonValue = None


class ToolSettings(BaseModel):
    """A [[tools]] section: one tool server, and the addresses that record and replay its calls."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")
    # Empty for a stdio MCP server, which each side starts for itself behind `shadow-mcp`.
    url: BaseUrl = ""
    stdio: bool = False
    record_listen: Listen
    replay_listen: Listen | Literal[""] = ""
    calls: dict[Annotated[str, AfterValidator(_check_tool_name)], CallSettings] = {}
    ignore: tuple[str, ...] = ()
    # The MCP path is configured and not guessed, because a body that looks like MCP must not get a POST
    # through to any other path.
    mcp_path: str = Field("/mcp", pattern=r"^(/[^\s?#]*)?$")
    trust_read_only_hints: bool = False
    forward_headers: tuple[str, ...] = ()
    timeout: Seconds = 60

    @model_validator(mode="after")
    def _check_is_one_kind(self) -> Self:
        if bool(self.url) == self.stdio:
            raise ValueError("give the tool server's url, or for a stdio MCP server only stdio = true")
        if self.stdio and (self.trust_read_only_hints or self.mcp_path != "/mcp"):
            raise ValueError("trust_read_only_hints and mcp_path are for a server with a url. Remove them")
        return self

    @model_validator(mode="after")
    def _check_url_is_not_the_gateway(self) -> Self:
        if self.url and self.url.rstrip("/").removeprefix("http://") in (
            self.record_listen,
            self.replay_listen,
        ):
            raise ValueError("url is the gateway's own address. Give the real tool server's")
        return self
