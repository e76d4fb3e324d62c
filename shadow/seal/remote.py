"""An evaluator's end of a `shadow seal` that runs apart from it."""

import asyncio
import json
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import asdict
from urllib.parse import urlsplit

from shadow.core.errors import Unavailable
from shadow.seal.handshake import Declined, NoSeal, Purpose, Terms, dial
from shadow.seal.run import OnCall

_PAUSE = 0.2
# How long a seal that declines is waited for. It may be starting its command.
_PATIENCE = 30


class RemoteSeal:
    """Is the gateway of the seal at `url`, whenever one answers there, for as long as `keep_alive` runs."""

    def __init__(self, url: str, terms: Terms, on_call: OnCall) -> None:
        parts = urlsplit(url)
        self._url, self._terms, self._on_call = url, terms, on_call
        self._address = parts.hostname or "", parts.port or 80
        self._id = secrets.token_hex(16)
        self._is_wanted = asyncio.Event()
        self._declined_since: float | None = None

    async def is_there(self) -> bool:
        """Returns whether a seal proves itself at the URL."""
        with suppress(OSError):
            if self._url.startswith("http://"):
                (await self._dial(Purpose.PROVE)).close()
                self._is_wanted.set()
                return True
        return False

    async def keep_alive(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await self._is_wanted.wait()
            try:
                await self._serve_calls()
            except NoSeal:
                self._is_wanted.clear()
            except OSError:
                pass
            await asyncio.sleep(_PAUSE)

    async def listening(self) -> None:
        """Waits until a replay would reach the command. Raises Unavailable if none will."""
        self._is_wanted.set()
        while True:
            try:
                (await self.connect()).close()
            except Declined as objection:
                self._declined_since = self._declined_since or time.monotonic()
                if time.monotonic() > self._declined_since + _PATIENCE:
                    raise Unavailable(str(objection)) from None
                await asyncio.sleep(_PAUSE)
            except OSError:
                raise Unavailable(f"`shadow seal` does not answer at {self._url}. Start it.") from None
            else:
                self._declined_since = None
                return

    async def connect(self) -> socket.socket:
        """Returns a connection to the command. Any thread's event loop may call it. Raises OSError."""
        return await self._dial(Purpose.REPLAY)

    async def _dial(self, purpose: Purpose) -> socket.socket:
        return await dial(*self._address, purpose, self._id)

    async def _serve_calls(self) -> None:
        reader, writer = await asyncio.open_connection(sock=await self._dial(Purpose.ATTACH))
        try:
            writer.write(json.dumps(asdict(self._terms)).encode() + b"\n")
            async with asyncio.TaskGroup() as calls:
                with suppress(OSError):
                    while await reader.read(1):
                        calls.create_task(self._take_call())
        finally:
            writer.close()

    async def _take_call(self) -> None:
        with suppress(OSError):
            self._on_call(await self._dial(Purpose.TAKE_CALL))
