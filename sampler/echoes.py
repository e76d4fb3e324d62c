"""Removes a request's credentials from text in which a server has repeated (echoed) them."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote

from sampler.credentials import REMOVED, is_credential_field, looks_generated

_REMOVED = REMOVED.encode()
_MIN_SECRET_LENGTH = 6
# Providers quote this many of a key's first characters before they mask the rest.
_QUOTED_PREFIX_LENGTH = 8
# The number of secrets is bounded, because each one costs a pass over the body.
_MAX_SECRETS = 64
# An error may also quote the key that production itself gave to its provider.
_KEY_SHAPE = re.compile(
    rb"\b(?:sk-|gsk_|xai-|AIza|eyJ)[\w.*-]{8,}[\w*]|(?<=Bearer )(?=[\w.~+/*-]{0,40}[\d*])[\w.~+/=*-]{12,}"
)


def secret_parts(value: str) -> Iterator[str]:
    """Yield the secret parts of a credential's value.

    They are the token without its scheme, or else the whole value, and the password of a Basic login.
    """
    scheme, _, token = value.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            yield base64.b64decode(token).decode().partition(":")[2]
    if token and scheme.lower() in ("bearer", "basic", "token", "apikey", "api-key", "key"):
        yield token.strip()
    else:
        yield value


class Echoes:
    """The secrets of one request, kept so that they can be removed wherever they are repeated.

    A placeholder key such as "anything", or a cookie that holds a conversation's id, may also be an ordinary
    part of the conversation. So every secret is removed from an error, but only the unmistakable ones are
    removed from other text.
    """

    def __init__(self) -> None:
        self.unmistakable: list[bytes] = []
        self._all_secrets: list[bytes] = []

    def add_headers(self, secrets: Iterable[tuple[str, str]], listed: set[str]) -> None:
        """Add the headers or query keys that were left out of a message, by name and value."""
        for name, value in secrets:
            name = name.lower()
            if name == "cookie":
                cookies = [cookie.partition("=")[2].strip() for cookie in value.split(";")]
                self.add(filter(looks_generated, cookies), certain=False)
            else:
                has_secret_name = name == "key" or name in listed or is_credential_field(name, value)
                self.add([value], certain=has_secret_name or value.lower().startswith(("bearer ", "sk-")))

    def add(self, values: Iterable[str], *, certain: bool = True) -> None:
        """Add credentials' values. One is unmistakable if it is `certain` and looks generated."""
        for value in values:
            for secret in secret_parts(value):
                if (
                    len(secret) < _MIN_SECRET_LENGTH
                    or secret == REMOVED
                    or len(self._all_secrets) >= _MAX_SECRETS
                ):
                    continue
                spellings = _spellings(secret)
                self._all_secrets += spellings
                if certain and looks_generated(secret):
                    self.unmistakable += spellings

    def removed_from(self, text: bytes) -> bytes:
        """Return the text with each unmistakable secret replaced by a placeholder."""
        for secret in sorted(self.unmistakable, key=len, reverse=True):
            text = text.replace(secret, _REMOVED)
        return text

    def removed_from_error(self, text: bytes) -> bytes:
        """Return an error's text without any of the secrets, and without anything shaped like a key.

        Keys that are quoted in part, as in sk-proj-abc***wxyz, are removed too.
        """
        for secret in sorted(self._all_secrets, key=len, reverse=True):
            text = text.replace(secret, _REMOVED)
        for secret in self.unmistakable:
            prefix = secret[:_QUOTED_PREFIX_LENGTH]
            if prefix in text:
                text = re.sub(re.escape(prefix) + rb"[\w.*-]*", _REMOVED, text)
        return _KEY_SHAPE.sub(_REMOVED, text)


def _spellings(secret: str) -> list[bytes]:
    """Return the secret as it is, and as it would be written in JSON or in a URL."""
    raw = secret.encode(errors="replace")
    if not raw.translate(None, b"-_.~").isalnum():
        in_json = json.dumps(secret)[1:-1].encode()
        return list({raw, in_json, in_json.replace(b"/", b"\\/"), quote(raw, safe="").encode()})
    return [raw]
