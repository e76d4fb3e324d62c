"""Keeps the credentials in an exchange's headers and query inside the agent's process.

The listener removes those that it can recognise in a body. It never sees the ones that are left out here, so
their repetitions in a body have to be removed here too.
"""

import base64
import json
import re
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import quote, unquote, unquote_plus

from shadow_asgi.asgi import RawHeaders

_REMOVED = b"[removed]"
_SECRET_NAME = re.compile(
    r"auth(?!ors?\b)|cookie|key(?!word)|token(?!s|iz)|secret|passw|passphrase|credential|signature|jwt|bearer"
    r"|assertion|oidc|hmac|[cx]srf|client-cert|^(sig|code|pwd|pass)$"
)
_SECRET_VALUE = re.compile(r"(?i:bearer|basic) |sk-|eyJ")
# A header such as Idempotency-Key is left out on a hint. These names are more than a hint.
_CERTAIN_NAME = re.compile(
    r"^key$|((api|secret|access|private|subscription)[-_]?keys?|token|secrets?|auth|authorization"
    r"|authentication|credentials?|password|passwd|passphrase|jwt)$"
)
_GENERATED = re.compile(r"(?=\S*[\d_-])\S{12,}|\S{20,}")
_USERINFO = re.compile(r"(?<=://)[^/?#@\s]*@")
_QUERY = re.compile(r"\?([^#>\s]*)")
_MIN_SECRET_LENGTH = 6
# Providers quote this many of a key's first characters before they mask the rest.
_QUOTED_PREFIX_LENGTH = 8
# The number of secrets is bounded, because each one costs a pass over the body.
_MAX_SECRETS = 64


class Credentials:
    """A filter for one exchange, which remembers the credentials that it has left out."""

    def __init__(self, secret_names: Collection[str]) -> None:
        self._listed = secret_names
        self._all: set[bytes] = set()
        self._unmistakable: set[bytes] = set()

    def public_headers(self, raw: RawHeaders) -> dict[str, list[str]]:
        """Decodes the headers, leaving out credentials and cleaning any URL in a value."""
        kept: dict[str, list[str]] = {}
        for raw_name, raw_value in raw:
            name, value = raw_name.decode(errors="replace").lower(), raw_value.decode(errors="replace")
            if self._is_public(name, value):
                kept.setdefault(name, []).append(self.public_url(value))
        return kept

    def public_url(self, url: str) -> str:
        """Returns the URL without its secret query keys, user and password."""
        for userinfo in _USERINFO.findall(url):
            self._remember("password", unquote(userinfo.removesuffix("@").rpartition(":")[2]))
        return _QUERY.sub(self._public_query, _USERINFO.sub("", url))

    def may_be_in(self, *, is_error: bool) -> bool:
        """Returns whether `removed_from` has anything to look for."""
        return bool(self._all if is_error else self._unmistakable)

    def removed_from(self, text: bytes, *, is_error: bool = False) -> bytes:
        """Replaces the credentials that were left out, wherever the text repeats them.

        A placeholder key or a cookie may also be an ordinary part of the conversation. So an error loses
        every secret, and other text only the unmistakable ones.
        """
        for secret in sorted(self._all if is_error else self._unmistakable, key=len, reverse=True):
            text = text.replace(secret, _REMOVED)
        if is_error:
            for secret in self._unmistakable:
                text = re.sub(re.escape(secret[:_QUOTED_PREFIX_LENGTH]) + rb"[\w.*-]*", _REMOVED, text)
        return text

    def _public_query(self, query: re.Match[str]) -> str:
        kept = []
        for pair in query[1].split("&"):
            name, _, value = unquote_plus(pair).partition("=")
            if self._is_public(name.lower(), value):
                kept.append(pair)
        return "?" + "&".join(kept) if kept else ""

    def _is_public(self, name: str, value: str) -> bool:
        """Returns whether a header or a query key may be sent, and remembers its value if it may not."""
        if name in self._listed or _SECRET_NAME.search(name) or _SECRET_VALUE.match(value):
            self._remember(name, value)
            return False
        return True

    def _remember(self, name: str, value: str) -> None:
        is_certain = (
            name in self._listed or _CERTAIN_NAME.search(name) or value.lower().startswith(("bearer ", "sk-"))
        )
        for secret in _secret_parts(name, value):
            if len(secret) >= _MIN_SECRET_LENGTH and len(self._all) < _MAX_SECRETS:
                spellings = _spellings(secret)
                self._all |= spellings
                if is_certain and _GENERATED.search(secret):
                    self._unmistakable |= spellings


def _secret_parts(name: str, value: str) -> list[str]:
    """Returns a token without its scheme, the password of a Basic login, or the values of cookies."""
    if name == "cookie":
        cookies = [cookie.partition("=")[2].strip() for cookie in value.split(";")]
        return [cookie for cookie in cookies if _GENERATED.search(cookie)]
    scheme, _, token = value.partition(" ")
    if not token or scheme.lower() not in ("bearer", "basic", "token", "apikey", "api-key", "key"):
        return [value]
    parts = [token.strip()]
    if scheme.lower() == "basic":
        with suppress(ValueError):
            parts.append(base64.b64decode(token).decode().partition(":")[2])
    return parts


def _spellings(secret: str) -> set[bytes]:
    """Returns the secret as it is, and as it would be written in JSON or in a URL."""
    in_json = json.dumps(secret)[1:-1]
    spellings = (secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe=""))
    return {spelling.encode() for spelling in spellings}
