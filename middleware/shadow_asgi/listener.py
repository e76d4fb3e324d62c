"""Posts lines of JSON to Shadow's listener."""

import http.client
from collections.abc import Sequence
from contextlib import closing
from urllib.parse import urlsplit

_TIMEOUT_SECONDS = 10


class Listener:
    """The address of Shadow's listener, and its token. Raises ValueError if either cannot be used."""

    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or parts.username or parts.query:
            raise ValueError("url: it is not a plain http(s) URL. Write it like http://127.0.0.1:4318.")
        self._host, self._is_tls = parts.netloc, parts.scheme == "https"
        self._path = parts.path.rstrip("/").removesuffix("/exchanges") + "/exchanges"
        self.url = f"{parts.scheme}://{self._host}{self._path}"
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token:
            token = token.strip()
            if not (token.isascii() and token.isprintable()):
                raise ValueError("SHADOW_INGEST_TOKEN: no header can carry it. Use printable ASCII.")
            self._headers["Authorization"] = f"Bearer {token}"

    def post(self, pieces: Sequence[bytes]) -> int:
        """Posts the pieces as one body, and returns the status. Blocks, and raises OSError.

        It follows no redirect and uses no proxy, so the token goes only to this address.
        """
        connect = http.client.HTTPSConnection if self._is_tls else http.client.HTTPConnection
        headers = self._headers | {"Content-Length": str(sum(map(len, pieces)))}
        try:
            with closing(connect(self._host, timeout=_TIMEOUT_SECONDS)) as connection:
                # A listener that refuses a body may answer and hang up before all of it is sent.
                try:
                    connection.request("POST", self._path, pieces, headers)
                except (BrokenPipeError, ConnectionResetError):
                    if connection.sock is None:
                        raise
                with connection.getresponse() as response:
                    return response.status
        except (http.client.HTTPException, UnicodeError) as error:
            raise OSError(f"HTTP failed with {type(error).__name__}. Check the url.") from None
