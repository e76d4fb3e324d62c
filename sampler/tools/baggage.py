"""The members of W3C baggage that tie a tool call to a sample, or to one replay of it."""

import re
from collections.abc import Iterable
from urllib.parse import unquote_plus

from sampler.headers import RawHeaders

SAMPLE, REPLAY = "shadow.sample", "shadow.replay"
# The sample of a request that was not taken. Without it, its calls would look untied.
UNSAMPLED = "0"

_MEMBER = re.compile(r"(?:^|,)[ \t]*(shadow\.(?:sample|replay))[ \t]*=[ \t]*([0-9a-f]{32}|0)[ \t]*(?=[,;]|$)")
# Inside a user's text the quotes would be escaped, so only a real field matches.
_BAGGAGE_FIELD = re.compile(rb'"baggage"\s*:\s*"([^"]*)"')


def read(values: Iterable[str]) -> dict[str, str]:
    """Our members among the values of a request's baggage headers."""
    return dict(_MEMBER.findall(",".join(values)))


def read_mcp(message: object) -> dict[str, str]:
    """The same from an MCP request's `_meta`, since a client that is shared has no header for each call."""
    match message:
        case {"params": {"_meta": {"baggage": str(value)}}}:
            return read([value])
    return {}


def names_a_replay(body: bytes | bytearray) -> bool:
    """Whether a JSON body's `_meta` ties it to a replay. The body may be a batch, or cut short."""
    if REPLAY.encode() not in body:
        return False
    values = (value.decode("latin-1") for value in _BAGGAGE_FIELD.findall(body))
    return REPLAY in read(values)


def tied(values: Iterable[str], key: str, value: str) -> str:
    """The baggage without any member that claims to be ours, led by one that is. Limits cut from the end."""
    members = (member.strip() for member in ",".join(values).split(","))
    # OpenTelemetry decodes keys, so the agent would pass on a disguised one undisguised.
    kept = (each for each in members if each and not unquote_plus(each).strip().lower().startswith("shadow."))
    return ",".join([f"{key}={value}", *kept])


def tie(headers: RawHeaders, sample: str = UNSAMPLED) -> None:
    """Ties a request that is about to reach production."""
    given = [value.decode("latin-1") for name, value in headers if name.lower() == b"baggage"]
    if given:
        headers[:] = [header for header in headers if header[0].lower() != b"baggage"]
    headers.append((b"baggage", tied(given, SAMPLE, sample).encode("latin-1")))
