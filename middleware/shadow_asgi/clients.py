"""Makes HTTP clients, MCP clients and thread pools carry the current request's tie.

Each HTTP client is wrapped where it sends one hop, so that a redirect to another host goes without the tie.
"""

from collections.abc import Callable, Container
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import AbstractHTTPHandler

from shadow_asgi import ties
from shadow_asgi.ties import Tie

_DEFAULT_PORTS = {"http": 80, "https": 443}


@cache
def wrap_http_clients() -> None:
    """Wraps the HTTP clients that are installed, and thread pools. Only the first call does anything."""
    for name in filter(find_spec, ("httpx", "httpx2")):
        _wrap_httpx(import_module(name))
    if find_spec("urllib3"):
        _wrap(import_module("urllib3").HTTPConnectionPool, "urlopen", _send_with_urllib3)
    _wrap(AbstractHTTPHandler, "do_open", _send_with_urllib)
    if find_spec("aiohttp"):
        _wrap(import_module("aiohttp").ClientRequest, "send", _send_with_aiohttp)
    _wrap(ThreadPoolExecutor, "submit", _submit)


@cache
def wrap_mcp_client() -> None:
    """Wraps the official MCP SDK's client, if it is installed. Only the first call does anything."""
    if find_spec("mcp"):
        _wrap(import_module("mcp").ClientSession, "call_tool", _call_tool, is_async=True)


def _wrap(owner: type, name: str, wrapper: Callable[..., Any], *, is_async: bool = False) -> None:
    """Replaces a method with one that calls `wrapper` with the original and its arguments."""
    original = getattr(owner, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    async def async_method(*args: Any, **kwargs: Any) -> Any:
        return await wrapper(original, *args, **kwargs)

    setattr(owner, name, wraps(original)(async_method if is_async else method))


def _tie_for(url: object, headers: Container[str]) -> Tie | None:
    """Returns the tie that a request to this URL should carry, if any."""
    tie = ties.current()
    # A shared MCP session may send every call from the task of the request that opened it.
    if tie is None or "mcp-protocol-version" in headers or "mcp-session-id" in headers:
        return None
    try:
        parts = urlsplit(str(url))
        return tie if tie.reaches(parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)) else None
    except ValueError:
        return None


def _wrap_httpx(httpx: Any) -> None:
    def handle(original: Callable[..., Any], transport: object, request: Any) -> Any:
        if tie := _tie_for(request.url, request.headers):
            # A redirect is built from the client's own request, which therefore stays as it is.
            request = httpx.Request(
                request.method,
                request.url,
                headers=request.headers,
                stream=request.stream,
                extensions=request.extensions,
            )
            request.headers["baggage"] = tie.added_to(request.headers.get("baggage", ""))
        return original(transport, request)

    _wrap(httpx.HTTPTransport, "handle_request", handle)
    _wrap(httpx.AsyncHTTPTransport, "handle_async_request", handle, is_async=True)


def _send_with_urllib3(
    original: Callable[..., Any],
    pool: Any,
    method: str,
    url: str,
    body: object = None,
    headers: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Serves requests and boto3 too, which send through urllib3."""
    if ties.current():
        own = pool.headers if headers is None else headers
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        origin = f"{pool.scheme}://{host}:{pool.port or _DEFAULT_PORTS[pool.scheme]}"
        if tie := _tie_for(urljoin(origin, url), {_text(name).lower() for name in own}):
            headers = _with_tie(own, tie)
    return original(pool, method, url, body, headers, *args, **kwargs)


def _send_with_urllib(
    original: Callable[..., Any], handler: object, connection_class: object, request: Any, **kwargs: Any
) -> Any:
    headers = request.headers | request.unredirected_hdrs
    if tie := _tie_for(request.full_url, {name.lower() for name in headers}):
        request = copy(request)
        request.headers, request.unredirected_hdrs = _with_tie(headers, tie), {}
    return original(handler, connection_class, request, **kwargs)


def _with_tie(headers: Any, tie: Tie) -> Any:
    """Returns a copy of a client's mapping of headers, with the tie in its baggage."""
    tied = headers.copy()
    names = [name for name in headers if _text(name).lower() == "baggage"]
    tied["baggage"] = tie.added_to(",".join(_text(tied.pop(name)) for name in names))
    return tied


def _text(value: str | bytes) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _send_with_aiohttp(original: Callable[..., Any], request: Any, *args: Any, **kwargs: Any) -> Any:
    if tie := _tie_for(request.url, request.headers):
        request.headers["baggage"] = tie.added_to(",".join(request.headers.getall("baggage", ())))
    return original(request, *args, **kwargs)


def _call_tool(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    tie = ties.current()
    if tie and tie.in_mcp_calls:
        meta = dict(kwargs.get("meta") or {})
        kwargs["meta"] = meta | {"baggage": tie.added_to(str(meta.get("baggage", "")))}
    return original(*args, **kwargs)


def _submit(
    original: Callable[..., Any], pool: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Gives a pool's job the tie of the request that submits it, and no other context variable."""
    tie = ties.current()
    if tie is None:
        return original(pool, function, *args, **kwargs)

    def run_tied() -> Any:
        token = ties.CURRENT.set(tie)
        try:
            return function(*args, **kwargs)
        finally:
            ties.CURRENT.reset(token)

    return original(pool, run_tied)
