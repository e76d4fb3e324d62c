"""The members of W3C baggage that tie a tool call to a sample, or to one replay of it."""

import re
from collections.abc import Iterable
from urllib.parse import unquote_plus

from sampler.headers import RawHeaders

SAMPLE, REPLAY = "shadow.sample", "shadow.replay"
# This sample id marks a request that was not sampled. Without it, its tool calls would look untied.
UNSAMPLED = "0"

_MEMBER = re.compile(r"(?:^|,)[ \t]*(shadow\.(?:sample|replay))[ \t]*=[ \t]*([0-9a-f]{32}|0)[ \t]*(?=[,;]|$)")
# Inside a user's text the quotes would be escaped, so only a real field matches.
_BAGGAGE_FIELD = re.compile(rb'"baggage"\s*:\s*"([^"]*)"')


def read(values: Iterable[str]) -> dict[str, str]:
    """Return Shadow's members from the values of a request's baggage headers."""
    return dict(_MEMBER.findall(",".join(values)))


def read_mcp(message: object) -> dict[str, str]:
    """Return Shadow's members from the baggage in an MCP request's `_meta`.

    An MCP client that is shared between requests cannot set a header for each call, so it puts the baggage
    there.
    """
    match message:
        case {"params": {"_meta": {"baggage": str(value)}}}:
            return read([value])
    return {}


def names_a_replay(body: bytes | bytearray) -> bool:
    """Return whether a JSON body's `_meta` ties it to a replay. The body may be a batch, or cut short."""
    if REPLAY.encode() not in body:
        return False
    values = (value.decode("latin-1") for value in _BAGGAGE_FIELD.findall(body))
    return REPLAY in read(values)


def tied(values: Iterable[str], key: str, value: str) -> str:
    """Return a baggage value that begins with `key=value` and has no other `shadow.` member.

    Shadow's member comes first because size limits cut baggage from the end.
    """
    return ",".join([f"{key}={value}", *others(values)])


def others(values: Iterable[str]) -> list[str]:
    """Return the members that are not Shadow's."""
    members = []
    for member in ",".join(values).split(","):
        member = member.strip()
        # OpenTelemetry decodes keys, so the agent would pass on an encoded `shadow.` key as a real one.
        if member and not unquote_plus(member).strip().lower().startswith("shadow."):
            members.append(member)
    return members


def tie(headers: RawHeaders, sample: str = UNSAMPLED) -> None:
    """Put the sample's id in the baggage of a request that is about to reach production, in place."""
    incoming = [value.decode("latin-1") for name, value in headers if name.lower() == b"baggage"]
    if incoming:
        headers[:] = [header for header in headers if header[0].lower() != b"baggage"]
    headers.append((b"baggage", tied(incoming, SAMPLE, sample).encode("latin-1")))
