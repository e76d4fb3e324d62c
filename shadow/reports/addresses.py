"""Builds the dashboard's addresses."""

from urllib.parse import quote, urlencode


def link(*parts: str, **query: object) -> str:
    """Builds a path of the dashboard. Empty values are left out of its query."""
    given = {name: value for name, value in query.items() if value}
    path = "/" + "/".join(quote(part, safe="") for part in parts)
    return f"{path}?{urlencode(given)}" if given else path
