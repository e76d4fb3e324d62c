"""Decides what an entry of `allow` lets through, and relays that to its host as it streams."""

import re
import ssl
from collections.abc import Sequence

import aiohttp
from aiohttp import web
from yarl import URL

from sampler import HOP_BY_HOP, Headers, Request
from sampler.tools import baggage
from shadow.config.reach import Destination, Pattern, is_plain_path
from shadow.core.skips import Skip
from shadow.formats import bodies
from shadow.formats.server_side import hosted_tools
from shadow.formats.values import fields
from shadow.tools.calls import overrides_method
from shadow.tools.tried import Obstacle

_CONNECT_SECONDS = 10
_HOP_BY_HOP = frozenset(name.decode() for name in HOP_BY_HOP)
_NOT_SENT_ON = _HOP_BY_HOP | {"host", "content-length", "expect", "proxy-connection", "proxy-authorization"}
# The routes on which a model is only asked for an answer.
_MODEL_ROUTE = re.compile(
    r".*(/(completions|responses(/compact|/input_tokens)?|embed(dings)?|moderations|rerank|chat|tokenize"
    r"|count[_-]tokens|audio/(speech|transcriptions|translations)|images/(generations|edits)"
    r"|converse(-stream)?|invoke(-with-response-stream)?)"
    r"|:((stream)?[gG]enerateContent|countTokens|(batchE|e)mbedContents?|((stream)?[rR]aw)?[pP]redict))/?"
    r"|(/anthropic|/api)?/v1/(messages|conversations)/?"
)
# These providers also keep files, stores, jobs and agents, which the same key can change.
_PROVIDER = re.compile(
    r"(\w+\.)?api\.openai\.com|api\.(anthropic\.com|mistral\.ai|groq\.com|x\.ai|cohere\.(com|ai))"
    r"|api\.(together\.(xyz|ai)|fireworks\.ai)|openrouter\.ai|.+\.(openai|services\.ai)\.azure\.com"
    r"|(generativelanguage|([\w-]+-)?aiplatform)\.googleapis\.com|bedrock[\w.-]*\.amazonaws\.com"
)


def is_model_call(request: Request) -> bool:
    path = request.target.partition("?")[0]
    return request.method == "POST" and is_plain_path(path) and _MODEL_ROUTE.fullmatch(path) is not None


def serves_models(host: str, route: str) -> bool:
    """Says whether a refused route, which is a method and a path, looks like a call to a model."""
    return bool(_PROVIDER.fullmatch(host) or _MODEL_ROUTE.fullmatch(route.partition(" ")[2]))


def obstacle_to(
    request: Request, destination: Destination, entries: Sequence[Pattern], *, allow_hosted_tools: bool
) -> Obstacle | None:
    """Says why a call that these entries of `allow` match may still not pass, or returns None."""
    if request.method == "CONNECT" or bodies.header(request.headers, "upgrade").lower() not in ("", "h2c"):
        return Obstacle.NOT_HTTP
    if all(entry.method for entry in entries) and overrides_method(request):
        return Obstacle.UNDECLARED
    if is_model_call(request):
        return None if allow_hosted_tools or not _runs_hosted_tools(request) else Obstacle.HOSTED_TOOL
    is_named = any(entry.method or entry.path for entry in entries)
    if _PROVIDER.fullmatch(destination.host) and request.method not in ("GET", "HEAD") and not is_named:
        return Obstacle.NOT_A_MODEL
    return None


def _runs_hosted_tools(request: Request) -> bool:
    try:
        body = bodies.parse(bodies.decode(bodies.decompress(request.headers, request.body)))
    except (bodies.Malformed, Skip):
        return True
    return any(hosted_tools(fields(body)))


def open_upstream() -> aiohttp.ClientSession:
    """Opens a client that keeps its connections, as production's does, and adds nothing to a request."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context()),
        timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_line_size=2**16,
        max_field_size=2**16,
    )


async def relay(
    upstream: aiohttp.ClientSession, origin: URL, request: Request, incoming: web.BaseRequest
) -> web.StreamResponse:
    """Sends the request to `origin`, and streams the reply. Raises aiohttp.ClientError if none begins."""
    async with upstream.request(
        request.method,
        URL(f"{origin}{request.target}", encoded=True),
        headers=_sent_on(request.headers),
        data=request.body or None,
        allow_redirects=False,
    ) as reply:
        headers = [(name, value) for name, value in reply.headers.items() if name.lower() not in _HOP_BY_HOP]
        response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
        try:
            await response.prepare(incoming)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            await response.write_eof()
        except (aiohttp.ClientError, OSError):
            # A reply that was cut short must not seem whole.
            if incoming.transport:
                incoming.transport.abort()
        return response


def _sent_on(headers: Headers) -> Headers:
    """Returns the headers without those of this hop, and without what names Shadow's sample or replay."""
    kept = []
    for name, value in headers:
        if name.lower() == "baggage":
            if members := baggage.others([value]):
                kept.append((name, ",".join(members)))
        elif name.lower() not in _NOT_SENT_ON and name.lower() != "x-shadow-id":
            kept.append((name, value))
    return tuple(kept)
