"""The middleware that an agent installs."""

import os
from collections.abc import Collection, Sequence

from shadow_asgi.asgi import App, Message, Receive, Scope, Send
from shadow_asgi.capture import Capture
from shadow_asgi.exchanges import Encoder
from shadow_asgi.listener import Listener
from shadow_asgi.outbox import Outbox, log
from shadow_asgi.sampling import DEFAULT_ROUTES, Choice, Policy


class ShadowMiddleware:
    """ASGI middleware that copies a sample of an app's requests and responses to Shadow's listener.

    A thread posts the copies, so no request waits for Shadow. The listener's token, if it has one, is read
    from SHADOW_INGEST_TOKEN. An argument that cannot be used is logged, and turns sampling off.
    """

    def __init__(
        self,
        app: App,
        url: str = "http://127.0.0.1:4318",
        *,
        rate: float = 0.01,
        routes: Sequence[str] = DEFAULT_ROUTES,
        session_header: str | None = None,
        production_version: str | None = None,
        secret_names: Collection[str] = (),
        buffer_size: int = 64 * 2**20,
    ) -> None:
        self.app = app
        self._outbox: Outbox | None = None
        self._is_on = False
        try:
            self._buffer_size = _checked_size(buffer_size)
            self._policy = Policy(rate, routes, session_header)
            self._listener = Listener(url, os.environ.get("SHADOW_INGEST_TOKEN"))
            self._encoder = Encoder(production_version, secret_names)
        except (ValueError, TypeError) as error:
            # Starlette builds its middleware at the first call, so raising would fail every request.
            log.error("Shadow samples nothing. %s", error)
        else:
            self._is_on = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._is_on and scope["type"] == "http":
            outbox = self._own_outbox()
            outbox.seen += 1
            if choice := self._policy.choose(scope):
                await self._capture(scope, receive, send, choice, outbox)
                return
        elif scope["type"] == "lifespan":
            send = self._closing_at_shutdown(send)
        await self.app(scope, receive, send)

    def close(self) -> None:
        """Posts the samples that are left, blocking for at most two seconds.

        The app's shutdown calls this, and so does the interpreter's exit.
        """
        outbox, self._outbox = self._outbox, None
        if outbox:
            outbox.close()

    def _own_outbox(self) -> Outbox:
        """Returns this process's outbox.

        A forked worker starts its own, because the one that it inherits has no thread and holds its parent's
        samples.
        """
        if self._outbox is None or self._outbox.pid != os.getpid():
            self._outbox = Outbox(self._listener, self._encoder, self._buffer_size)
            self._outbox.start()
        return self._outbox

    async def _capture(
        self, scope: Scope, receive: Receive, send: Send, choice: Choice, outbox: Outbox
    ) -> None:
        capture = Capture(scope, receive, send, choice, outbox)
        try:
            await self.app(scope, capture.receive, capture.send)
        except Exception:
            capture.app_ended()
            raise
        except BaseException:
            # The request was cancelled, which says nothing of the app's answer.
            capture.client_left()
            raise
        capture.app_ended()

    def _closing_at_shutdown(self, send: Send) -> Send:
        """Wraps a lifespan's `send`. A server that ends by raising its signal again runs no exit handler."""

        async def send_after_closing(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown."):
                self.close()
            await send(message)

        return send_after_closing


def _checked_size(buffer_size: int) -> int:
    if not (isinstance(buffer_size, int) and buffer_size > 0):
        raise ValueError(f"buffer_size: {buffer_size!r} is not a size. Write a number of bytes.")
    return buffer_size
