"""Says what a credential is, and takes those in headers and URLs out before they enter a message."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

from sampler.headers import RawHeaders
from sampler.messages import Headers

REMOVED = "[removed]"

# A header or a query key is lost to the candidate at little cost, so a hint in its name is enough.
_SECRET_NAME = re.compile(
    r"auth(?!ors?\b)|cookie|key(?!word)|token(?!s|iz)|secret|passw|passphrase|credential|signature|jwt|bearer"
    r"|assertion|oidc|hmac|[cx]srf|client-cert|^(sig|code|pwd|pass)$"
)
_SECRET_VALUE = re.compile(rb"(?i:bearer|basic) |sk-|eyJ")
_USERINFO = re.compile(r"(?<=://)[^/?#@\s]*@")
_QUERY = re.compile(r"\?([^#>\s]*)")
# Only so many headers are remembered, and only short ones, so that clients cannot fill memory with them.
_REMEMBERED, _SHORT = 1024, 200

# A field in a body may be what the request is about, so its name must end in one of these, whatever its case
# and punctuation. The first kind always names a credential.
_CERTAIN = (
    *("api_key", "api_keys", "secret_key", "access_key", "access_key_id", "private_key", "subscription_key"),
    *("access_token", "refresh_token", "id_token", "auth_token", "authorization_token", "bearer_token"),
    *("api_token", "session_token", "security_token", "client_secret", "api_secret", "client_assertion"),
    *("password", "passwd", "passphrase", "connection_string", "jwt"),
)
# The second kind also has everyday uses, such as "token": "ETH" and "authorization": "approved".
_LIKELY = (
    *("token", "secret", "secrets", "auth", "authorization", "authentication"),
    *("credential", "credentials", "cookie", "cookies"),
)
_CERTAIN_ENDINGS = tuple(name.replace("_", "") for name in _CERTAIN)
_PLACE_MARKER = re.compile(r"(page|next|continuation|pagination|cursor|sync|progress|eos|bos|pad|stop)token$")
_EVERYDAY_VALUE = re.compile(r"(?s).{0,7}|[A-Z]?[a-z ]{0,19}|<.*>")
_GENERATED = re.compile(r"(?=\S*[\d_-])\S{12,}|\S{20,}")


def name_endings() -> set[str]:
    """How every name ends that `is_credential_field` accepts."""
    last_words = {name.rpartition("_")[2] for name in _CERTAIN + _LIKELY}
    # Too many names end in "id" to suspect them all.
    return last_words - {"id"} | {"key_id", "key-id", "keyid"}


def is_credential_field(name: str, value: str) -> bool:
    """Whether a field of this name, with this text, is a credential."""
    letters = re.sub(r"[^a-z]", "", name.lower())
    if letters.endswith(_CERTAIN_ENDINGS):
        return True
    if not letters.endswith(_LIKELY) or _PLACE_MARKER.search(letters):
        return False
    return not _EVERYDAY_VALUE.fullmatch(value)


def looks_generated(value: str) -> bool:
    """Whether a secret is so unlike a word that it can be replaced wherever it is found."""
    return _GENERATED.search(value) is not None


class Scrubber:
    """Knows a credential by its name, by the look of its value, or because `secret_names` lists it."""

    def __init__(self, secret_names: Iterable[str] = ()) -> None:
        self.listed = {name.strip().lower() for name in secret_names} - {""}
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

    def is_secret(self, name: str, value: str) -> bool:
        """Whether a header or a query key is a credential."""
        return self._is_secret(name) or _SECRET_VALUE.match(value.encode(errors="replace")) is not None

    def secrets_in_headers(self, raw: RawHeaders) -> Iterator[tuple[str, str]]:
        """The name and the value of each header that `headers` leaves out."""
        for header in raw:
            if header not in self._harmless and self._header(*header) is None:
                yield header[0].decode(errors="replace"), header[1].decode(errors="replace")

    def secrets_in_url(self, url: str) -> Iterator[tuple[str, str]]:
        """The name and the value of everything that `url` leaves out."""
        for userinfo in _USERINFO.findall(url):
            yield "password", unquote(userinfo.removesuffix("@").rpartition(":")[2])
        for query in _QUERY.findall(url):
            for pair in query.split("&"):
                if not self._is_public_pair(pair):
                    name, _, value = unquote_plus(pair).partition("=")
                    yield name, value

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
        return not self.is_secret(name, value)

    def _name_if_public(self, raw: bytes) -> str | None:
        name = raw.decode(errors="replace")
        return None if self._is_secret(name) else name

    def _is_secret(self, name: str) -> bool:
        return name.lower() in self.listed or _SECRET_NAME.search(name.lower()) is not None


def _mask(pair: str) -> str:
    name, _, value = pair.partition("=")
    digest = hashlib.blake2s(unquote_plus(value).encode(errors="replace"), digest_size=2)
    return f"{name}=hidden-{digest.hexdigest()}"
