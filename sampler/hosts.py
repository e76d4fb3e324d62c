"""Decides which Host header a server behind Shadow expects."""

import ipaddress
from urllib.parse import urlsplit

# Names with these suffixes lead straight to one service on this machine or in this cluster.
_LOCAL_SUFFIXES = (".localhost", ".svc", ".svc.cluster.local", ".docker.internal")


def expects_client_host(url: str) -> bool:
    """Return whether the server at `url` is a local application, and not a provider or a gateway.

    Such an application checks Host against its public names, and builds its redirects from it. A provider or
    a gateway routes by Host, and so needs its own name there.
    """
    parts = urlsplit(url)
    if parts.scheme == "https":
        return False
    name = (parts.hostname or "").rstrip(".")
    try:
        return not ipaddress.ip_address(name).is_global
    except ValueError:
        return "." not in name or name.endswith(_LOCAL_SUFFIXES)
