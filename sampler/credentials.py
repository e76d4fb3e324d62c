"""Defines what a credential is, and removes those in headers and URLs before they enter a message."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

from sampler.headers import RawHeaders
from sampler.messages import Headers

REMOVED = "[removed]"

# A candidate rarely misses a header or a query key, so a hint in its name is enough to remove it.
_SECRET_NAME = re.compile(
    r"auth(?!ors?\b)|cookie|key(?!word)|token(?!s|iz)|secret|passw|passphrase|credential|signature|jwt|bearer"
    r"|assertion|oidc|hmac|[cx]srf|client-cert|^(sig|code|pwd|pass)$"
)
_SECRET_VALUE = re.compile(rb"(?i:bearer|basic) |sk-|eyJ")
_USERINFO = re.compile(r"(?<=://)[^/?#@\s]*@")
_QUERY = re.compile(r"\?([^#>\s]*)")
# The header caches are bounded in count and in length, so that clients cannot fill memory with them.
_MAX_CACHED_HEADERS = 1024
_MAX_CACHED_LENGTH = 200

# A field in a body may be what the request is about, so a hint is not enough: its name must end in an entry
# of one of the next two lists, ignoring case and punctuation. These names always mean a credential.
_CERTAIN_NAMES = (
    *("api_key", "api_keys", "secret_key", "access_key", "access_key_id", "private_key", "subscription_key"),
    *("access_token", "refresh_token", "id_token", "auth_token", "authorization_token", "bearer_token"),
    *("api_token", "session_token", "security_token", "client_secret", "api_secret", "client_assertion"),
    *("password", "passwd", "passphrase", "connection_string", "jwt"),
)
# These names also have everyday uses, such as "token": "ETH" and "authorization": "approved".
_LIKELY_ENDINGS = (
    *("token", "secret", "secrets", "auth", "authorization", "authentication"),
    *("credential", "credentials", "cookie", "cookies"),
)
_CERTAIN_ENDINGS = tuple(name.replace("_", "") for name in _CERTAIN_NAMES)
# These tokens mark a position in a listing or in a model's text, and grant no access.
_POSITION_TOKEN = re.compile(
    r"(page|next|continuation|pagination|cursor|sync|progress|eos|bos|pad|stop)token$"
)
_EVERYDAY_VALUE = re.compile(r"(?s).{0,7}|[A-Z]?[a-z ]{0,19}|<.*>")
_GENERATED = re.compile(r"(?=\S*[\d_-])\S{12,}|\S{20,}")


def name_endings() -> set[str]:
    """Return the endings of all the names that `is_credential_field` can accept."""
    last_words = {name.rpartition("_")[2] for name in _CERTAIN_NAMES + _LIKELY_ENDINGS}
    # Too many names end in "id" to suspect them all.
    return last_words - {"id"} | {"key_id", "key-id", "keyid"}


def is_credential_field(name: str, value: str) -> bool:
    """Return whether a body field with this name and this text is a credential."""
    letters = re.sub(r"[^a-z]", "", name.lower())
    if letters.endswith(_CERTAIN_ENDINGS):
        return True
    if not letters.endswith(_LIKELY_ENDINGS) or _POSITION_TOKEN.search(letters):
        return False
    return not _EVERYDAY_VALUE.fullmatch(value)


def looks_generated(value: str) -> bool:
    """Return whether a secret is so unlike a word that it can be replaced wherever it is found."""
    return _GENERATED.search(value) is not None


class Scrubber:
    """A filter that removes credentials from headers and URLs.

    It recognises a credential by its name, by the look of its value, or because `secret_names` lists it.
    """

    def __init__(self, secret_names: Iterable[str] = ()) -> None:
        self.listed = {name.strip().lower() for name in secret_names} - {""}
        self._cached_name_if_public = lru_cache(_MAX_CACHED_HEADERS)(self._name_if_public)
        # Most headers are the same in every request, so they are cached. One with a credential never is.
        self._public_headers: dict[tuple[bytes, bytes], tuple[str, str]] = {}

    def headers(self, raw: RawHeaders) -> Headers:
        """Decode the headers, leaving out credentials and cleaning any URL in a value."""
        kept = []
        for header in raw:
            cleaned = self._public_headers.get(header) or self._clean_header(*header)
            if cleaned:
                kept.append(cleaned)
        return tuple(kept)

    def url(self, url: str) -> str:
        """Return the URL without its secret query keys, user and password."""
        return _QUERY.sub(self._clean_query, _USERINFO.sub("", url))

    def masked(self, target: str) -> str:
        """Return the target with each secret query value replaced by two bytes of its digest.

        A tool's `?key=` may name a record and not a credential, and calls for two records must stay distinct.
        """
        path, mark, query = target.partition("?")
        pairs = []
        for pair in query.split("&"):
            if self._is_public_pair(pair):
                pairs.append(pair)
            else:
                pairs.append(_mask(pair))
        return path + mark + "&".join(pairs)

    def is_secret(self, name: str, value: str) -> bool:
        """Return whether a header or a query key is a credential."""
        return self._is_secret_name(name) or _SECRET_VALUE.match(value.encode(errors="replace")) is not None

    def secrets_in_headers(self, raw: RawHeaders) -> Iterator[tuple[str, str]]:
        """Yield the name and the value of each header that `Scrubber.headers` leaves out."""
        for header in raw:
            if header not in self._public_headers and self._clean_header(*header) is None:
                yield header[0].decode(errors="replace"), header[1].decode(errors="replace")

    def secrets_in_url(self, url: str) -> Iterator[tuple[str, str]]:
        """Yield the name and the value of each secret that `Scrubber.url` leaves out."""
        for userinfo in _USERINFO.findall(url):
            yield "password", unquote(userinfo.removesuffix("@").rpartition(":")[2])
        for query in _QUERY.findall(url):
            for pair in query.split("&"):
                if not self._is_public_pair(pair):
                    name, _, value = unquote_plus(pair).partition("=")
                    yield name, value

    def _clean_header(self, raw_name: bytes, raw_value: bytes) -> tuple[str, str] | None:
        """Decode one header and cache it if it is plain and short. Return None for a credential."""
        if len(raw_name) < _MAX_CACHED_LENGTH:
            name = self._cached_name_if_public(raw_name)
        else:
            name = self._name_if_public(raw_name)
        if not name or _SECRET_VALUE.match(raw_value):
            return None
        value = raw_value.decode(errors="replace")
        if "?" in value or "@" in value:
            return name, self.url(value)
        if len(raw_name) + len(raw_value) < _MAX_CACHED_LENGTH:
            if len(self._public_headers) == _MAX_CACHED_HEADERS:
                self._public_headers.clear()
            self._public_headers[raw_name, raw_value] = name, value
        return name, value

    def _clean_query(self, query: re.Match[str]) -> str:
        kept = [pair for pair in query[1].split("&") if self._is_public_pair(pair)]
        return "?" + "&".join(kept) if kept else ""

    def _is_public_pair(self, pair: str) -> bool:
        name, _, value = unquote_plus(pair).partition("=")
        return not self.is_secret(name, value)

    def _name_if_public(self, raw: bytes) -> str | None:
        name = raw.decode(errors="replace")
        return None if self._is_secret_name(name) else name

    def _is_secret_name(self, name: str) -> bool:
        return name.lower() in self.listed or _SECRET_NAME.search(name.lower()) is not None


def _mask(pair: str) -> str:
    name, _, value = pair.partition("=")
    digest = hashlib.blake2s(unquote_plus(value).encode(errors="replace"), digest_size=2)
    return f"{name}=hidden-{digest.hexdigest()}"
