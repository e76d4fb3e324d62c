"""Takes credentials out of headers and URLs before they enter a message."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote_plus

from sampler.headers import RawHeaders
from sampler.messages import Headers

_SECRET_NAME = re.compile(
    r"auth(?!ors?\b)|cookie|key(?!word)|token(?!s|iz)|secret|passw|passphrase|credential|signature|jwt|bearer"
    r"|assertion|oidc|hmac|[cx]srf|client-cert|^(sig|code|pwd|pass)$"
)
_SECRET_VALUE = re.compile(rb"(?i:bearer|basic) |sk-|eyJ")
_USERINFO = re.compile(r"(?<=://)[^/?#@\s]*@")
_QUERY = re.compile(r"\?([^#>\s]*)")
# Only so many headers are remembered, and only short ones, so that clients cannot fill memory with them.
_REMEMBERED, _SHORT = 1024, 200


class Scrubber:
    """Knows a credential by its name, by the look of its value, or because `secret_names` lists it."""

    def __init__(self, secret_names: Iterable[str] = ()) -> None:
        self._listed = {name.strip().lower() for name in secret_names}
        self._public_name = lru_cache(_REMEMBERED)(self._name_if_public)
        # Most headers are the same in every request. Those that hold a credential are never kept here.
        self._harmless: dict[tuple[bytes, bytes], tuple[str, str]] = {}

    def headers(self, raw: RawHeaders) -> Headers:
        return tuple(
            [kept for header in raw if (kept := self._harmless.get(header) or self._header(*header))]
        )

    def url(self, url: str) -> str:
        """The same text, without secret query keys or a user and password."""
        return _QUERY.sub(self._public_query, _USERINFO.sub("", url))

    def masked(self, target: str) -> str:
        """The same target, with two bytes of a digest for each secret value.

        A tool's `?key=` may as well name a record, and two records must not pass for one.
        """
        path, mark, query = target.partition("?")
        pairs = (pair if self._is_public_pair(pair) else _mask(pair) for pair in query.split("&"))
        return path + mark + "&".join(pairs)

    def _header(self, raw_name: bytes, raw_value: bytes) -> tuple[str, str] | None:
        name = self._public_name(raw_name) if len(raw_name) < _SHORT else self._name_if_public(raw_name)
        if not name or _SECRET_VALUE.match(raw_value):
            return None
        value = raw_value.decode(errors="replace")
        if "?" in value or "@" in value:
            return name, self.url(value)
        if len(raw_name) + len(raw_value) < _SHORT:
            if len(self._harmless) == _REMEMBERED:
                self._harmless.clear()
            self._harmless[raw_name, raw_value] = name, value
        return name, value

    def _public_query(self, query: re.Match[str]) -> str:
        kept = [pair for pair in query[1].split("&") if self._is_public_pair(pair)]
        return "?" + "&".join(kept) if kept else ""

    def _is_public_pair(self, pair: str) -> bool:
        name, _, value = unquote_plus(pair).partition("=")
        return not (self._is_secret(name) or _SECRET_VALUE.match(value.encode()))

    def _name_if_public(self, raw: bytes) -> str | None:
        name = raw.decode(errors="replace")
        return None if self._is_secret(name) else name

    def _is_secret(self, name: str) -> bool:
        return name.lower() in self._listed or _SECRET_NAME.search(name.lower()) is not None


def _mask(pair: str) -> str:
    name, _, value = pair.partition("=")
    digest = hashlib.blake2s(unquote_plus(value).encode(errors="replace"), digest_size=2)
    return f"{name}=hidden-{digest.hexdigest()}"
