"""Finds a request's own credentials where a server has repeated them."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote

from sampler.credentials import REMOVED, is_credential_field, looks_generated

_REMOVED = REMOVED.encode()
_SHORTEST = 6
# How much of a key's beginning providers quote before they mask the rest.
_QUOTED_PREFIX = 8
# Each secret costs a pass over the body.
_MOST_SECRETS = 64
# An error may also quote the key that production itself gave to its provider.
_KEY_SHAPE = re.compile(
    rb"\b(?:sk-|gsk_|xai-|AIza|eyJ)[\w.*-]{8,}[\w*]|(?<=Bearer )(?=[\w.~+/*-]{0,40}[\d*])[\w.~+/=*-]{12,}"
)


def secret_parts(value: str) -> Iterator[str]:
    """What must not be repeated of a credential's value: the token without its scheme, or each cookie."""
    scheme, _, token = value.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            yield base64.b64decode(token).decode().partition(":")[2]
    if token and scheme.lower() in ("bearer", "basic", "token", "apikey", "api-key", "key"):
        yield token.strip()
    else:
        yield value


class Echoes:
    """The secrets of one request.

    A placeholder key such as "anything", or a cookie that holds a conversation's id, may also be an ordinary
    part of the conversation. So only an error loses every secret, and other text loses the unmistakable ones.
    """

    def __init__(self) -> None:
        self.unmistakable: list[bytes] = []
        self._all: list[bytes] = []

    def add_headers(self, secrets: Iterable[tuple[str, str]], listed: set[str]) -> None:
        """Add the headers or query keys that were left out of a message, by name and value."""
        for name, value in secrets:
            name = name.lower()
            if name == "cookie":
                cookies = [cookie.partition("=")[2].strip() for cookie in value.split(";")]
                self.add(filter(looks_generated, cookies), certain=False)
            else:
                named = name == "key" or name in listed or is_credential_field(name, value)
                self.add([value], certain=named or value.lower().startswith(("bearer ", "sk-")))

    def add(self, values: Iterable[str], *, certain: bool = True) -> None:
        for value in values:
            for secret in secret_parts(value):
                if len(secret) < _SHORTEST or secret == REMOVED or len(self._all) >= _MOST_SECRETS:
                    continue
                spellings = _spellings(secret)
                self._all += spellings
                if certain and looks_generated(secret):
                    self.unmistakable += spellings

    def removed_from(self, text: bytes) -> bytes:
        for secret in sorted(self.unmistakable, key=len, reverse=True):
            text = text.replace(secret, _REMOVED)
        return text

    def removed_from_error(self, text: bytes) -> bytes:
        """Also removes keys that are quoted in part, as in sk-proj-abc***wxyz."""
        for secret in sorted(self._all, key=len, reverse=True):
            text = text.replace(secret, _REMOVED)
        for secret in self.unmistakable:
            prefix = secret[:_QUOTED_PREFIX]
            if prefix in text:
                text = re.sub(re.escape(prefix) + rb"[\w.*-]*", _REMOVED, text)
        return _KEY_SHAPE.sub(_REMOVED, text)


def _spellings(secret: str) -> list[bytes]:
    """The secret as it is, and as it would stand in JSON or in a URL."""
    raw = secret.encode(errors="replace")
    if not raw.translate(None, b"-_.~").isalnum():
        in_json = json.dumps(secret)[1:-1].encode()
        return list({raw, in_json, in_json.replace(b"/", b"\\/"), quote(raw, safe="").encode()})
    return [raw]
