"""Tells where a request comes from: this machine or another, and a program or another site's page."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def named_host(request: web.Request) -> str:
    """Returns the name in the Host header, or nothing if that is malformed."""
    with suppress(ValueError):
        return urlsplit(f"//{request.host}").hostname or ""
    return ""


def is_cross_site(request: web.Request) -> bool:
    """Returns whether a browser says that another site made the request. A program says nothing."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host
