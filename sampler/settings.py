"""The sidecar's settings: production's address, the listeners, and what is sampled."""

import re
from typing import Annotated
from urllib.parse import urlsplit

import jmespath
from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field

from sampler.hosts import expects_client_host

MIB = 2**20
DEFAULT_ROUTES = (
    "*/chat/completions",
    "*/responses",
    "*/v1/messages",
    "*:generateContent",
    "*:streamGenerateContent",
    "*/model/*/converse",
    "*/model/*/converse-stream",
    "*/runs/wait",
    "*/runs/stream",
    "/run",
    "*/run_sse",
    "*/message:send",
    "*/message:stream",
)
SESSION_PLACEHOLDER = "{session}"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def split_listen(listen: str) -> tuple[str, int]:
    """Split "host:port" or "[::1]:port" into the host and the port. Raises ValueError for anything else."""
    host, _, port = listen.rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and int(port) < 65536):
        raise ValueError(f"{listen!r} is not host:port. Write it like 127.0.0.1:8080")
    return host.strip("[]"), int(port)


def _check_listen(listen: str) -> str:
    split_listen(listen)
    return listen


def _check_url(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url
    except ValueError:
        valid = False
    if not valid:
        shown = re.sub(r"[^/]*@", "", url)
        raise ValueError(f"{shown!r} is not an http(s) URL. Write it like http://127.0.0.1:8000")
    return url


def _check_base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.username or parts.query or parts.fragment:
        raise ValueError("the URL has credentials or a query. Remove them: clients' own are passed on")
    return url


def _parse_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d*\.?\d+)\s*(ms|s|m|h|d)?\s*", value.lower())
    if match:
        return float(match[1]) * _UNITS[match[2] or "s"]
    raise ValueError(f"{value!r} is not a duration. Write seconds, or like 30s, 10m or 3d")


def _check_route(route: str) -> str:
    if not re.fullmatch(r"([A-Za-z]+ +|\* +)?[/*][^\s?]*", route):
        raise ValueError(f"{route!r} is not a route. Write it like /chat, /agents/*/run or GET /search")
    return route


def _check_session_url(pattern: str) -> str:
    before, placeholder, after = pattern.partition(SESSION_PLACEHOLDER)
    if not (before and placeholder) or re.search(r"[{}*\s]|://", before + after):
        raise ValueError(
            f"{pattern!r} does not show where the key is. Write the part of the URL around it, without "
            "stars, like /chats/{session} or chat_id={session}"
        )
    return pattern


def _check_jmespath(path: str) -> str:
    try:
        jmespath.compile(path)
    except ValueError:
        raise ValueError(f"{path!r} is not JMESPath. Write a path such as messages[0].content") from None
    return path


Url = Annotated[str, AfterValidator(_check_url)]
BaseUrl = Annotated[Url, AfterValidator(_check_base_url)]
Listen = Annotated[str, AfterValidator(_check_listen)]
JsonPath = Annotated[str, AfterValidator(_check_jmespath)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_parse_seconds)]
Size = Annotated[ByteSize, Field(gt=0)]


class Section(BaseModel):
    """A section of the config file."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class ProductionSettings(Section):
    """The [production] section: the server behind the relay, and the timeouts of connections to it."""

    url: BaseUrl | None = None
    version: str = Field("v1", min_length=1)
    connect_timeout: Seconds = 10
    idle_timeout: Seconds = 600
    # The default is below the 2 seconds after which gunicorn closes an idle connection, so that no request is
    # sent on a connection that is closing.
    keepalive_timeout: Seconds = 1.5
    # Whether production receives the client's Host. If this is unset, `expects_client_host` decides.
    preserve_host: bool | None = None

    @property
    def gets_client_host(self) -> bool:
        if self.preserve_host is None:
            return expects_client_host(self.url or "")
        return self.preserve_host


class ProxySettings(Section):
    """The [proxy] section: the listeners, and the limits on the proxy's memory and waiting."""

    listen: Listen = "127.0.0.1:8080"
    admin_listen: Listen = "127.0.0.1:8081"
    workers: int = Field(1, ge=1, le=64)
    client_timeout: Seconds = 60
    # The default is above the 600 seconds for which some load balancers keep an idle connection.
    keepalive_timeout: Seconds = 620
    max_sample_size: Annotated[ByteSize, Field(gt=0, le=128 * MIB)] = ByteSize(16 * MIB)
    capture_size: Size = ByteSize(64 * MIB)
    buffer_size: Size = ByteSize(64 * MIB)
    max_sample_age: Seconds = 900
    # The time between heartbeats defaults to one second on the embedded queue and five on Kafka.
    heartbeat: Seconds | None = None
    drain_timeout: Seconds = 25
    flush_timeout: Seconds = 4


class SamplingSettings(Section):
    """The [sampling] section: which requests become samples, and how their sessions are recognised."""

    rate: float = Field(0.01, ge=0, le=1)
    routes: tuple[Annotated[str, AfterValidator(_check_route)], ...] = DEFAULT_ROUTES
    session_header: str | None = None
    session_url: Annotated[str, AfterValidator(_check_session_url)] | None = None
    session_path: JsonPath | None = None
    session_response_path: JsonPath | None = None
    max_per_minute: int | None = Field(None, ge=1)
    # Names of headers, query keys and fields that hold credentials, beyond those recognised by their names.
    secret_names: tuple[str, ...] = ()
