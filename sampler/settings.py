"""The sidecar's settings: production's address, the listeners, what is sampled and where it is queued."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

import jmespath
from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, model_validator

MIB = 2**20
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def split_listen(listen: str) -> tuple[str, int]:
    """The host and port of "host:port" or "[::1]:port"."""
    host, _, port = listen.rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and int(port) < 65536):
        raise ValueError(f"{listen!r} is not host:port. Write it like 127.0.0.1:8080")
    return host.strip("[]"), int(port)


def _listen(listen: str) -> str:
    split_listen(listen)
    return listen


def _brokers(brokers: str) -> str:
    return ",".join(_listen(broker.strip()) for broker in brokers.split(","))


def _url(url: str) -> str:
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


def _upstream(url: str) -> str:
    parts = urlsplit(url)
    if parts.username or parts.query or parts.fragment:
        raise ValueError("the URL has credentials or a query. Remove them: clients' own are passed on")
    return url


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if match := re.fullmatch(r"\s*(\d*\.?\d+)\s*(ms|s|m|h|d)?\s*", value.lower()):
        return float(match[1]) * _UNITS[match[2] or "s"]
    raise ValueError(f"{value!r} is not a duration. Write seconds, or like 30s, 10m or 3d")


def _route(route: str) -> str:
    if not re.fullmatch(r"([A-Za-z]+ +|\* +)?[/*][^\s?]*", route):
        raise ValueError(f"{route!r} is not a route. Write it like /chat, /agents/*/run or GET /search")
    return route


def _jmespath(path: str) -> str:
    try:
        jmespath.compile(path)
    except ValueError:
        raise ValueError(f"{path!r} is not JMESPath. Write a path such as messages[0].content") from None
    return path


Url = Annotated[str, AfterValidator(_url)]
BaseUrl = Annotated[Url, AfterValidator(_upstream)]
Listen = Annotated[str, AfterValidator(_listen)]
JsonPath = Annotated[str, AfterValidator(_jmespath)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_seconds)]
Size = Annotated[ByteSize, Field(gt=0)]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class ProductionSettings(_Settings):
    url: BaseUrl | None = None
    version: str = Field("v1", min_length=1)
    connect_timeout: Seconds = 10
    idle_timeout: Seconds = 600
    # Below the 2 seconds after which gunicorn closes an idle connection, so that no request meets the close.
    keepalive_timeout: Seconds = 1.5
    preserve_host: bool = False


class ProxySettings(_Settings):
    listen: Listen = "127.0.0.1:8080"
    admin_listen: Listen = "127.0.0.1:8081"
    workers: int = Field(1, ge=1, le=64)
    client_timeout: Seconds = 60
    # Above the 600 seconds for which some load balancers keep an idle connection.
    keepalive_timeout: Seconds = 620
    max_sample_size: Annotated[ByteSize, Field(gt=0, le=128 * MIB)] = ByteSize(16 * MIB)
    capture_size: Size = ByteSize(64 * MIB)
    buffer_size: Size = ByteSize(64 * MIB)
    max_sample_age: Seconds = 900
    # Unset, it is one second on the embedded queue and five on Kafka.
    heartbeat: Seconds | None = None
    drain_timeout: Seconds = 25
    flush_timeout: Seconds = 4


class SamplingSettings(_Settings):
    rate: float = Field(0.01, ge=0, le=1)
    routes: tuple[Annotated[str, AfterValidator(_route)], ...] = (
        "*/chat/completions",
        "*/v1/responses",
        "*/v1/messages",
    )
    session_header: str | None = None
    session_path: JsonPath | None = None
    max_per_minute: int | None = Field(None, ge=1)
    # Names of headers and query keys that hold credentials, beyond those recognised by their names.
    secret_names: tuple[str, ...] = ()


class QueueSettings(_Settings):
    kafka: Annotated[str, AfterValidator(_brokers)] | None = None
    retention: Seconds = 3 * 86400
    # The embedded queue's limit. Kafka's is the topic's own.
    max_size: Size = ByteSize(2048 * MIB)
    topic: str = Field("shadow.samples", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    group: str = Field("shadow-evaluators", min_length=1)
    partitions: int = Field(6, ge=1, le=1024)
    # Unset, it is the number of brokers, up to three.
    replication: int | None = Field(None, ge=1)
    max_message_size: Size = ByteSize(16 * MIB)
    poll_interval: Seconds = 60
    in_flight_size: Size = ByteSize(256 * MIB)
    tls: bool = False
    tls_ca_file: Path | None = None
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    sasl_username: str | None = None
    sasl_password_env: str = "KAFKA_PASSWORD"

    @model_validator(mode="after")
    def _security_is_whole(self) -> Self:
        if bool(self.sasl_mechanism) != bool(self.sasl_username):
            raise ValueError("sasl_mechanism and sasl_username go together. Set both or neither")
        if not self.tls and (self.tls_ca_file or self.tls_cert_file or self.tls_key_file):
            raise ValueError("TLS files are given but tls is off. Set tls = true")
        return self
