"""Serves a web application for as long as a block runs."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from sampler import split_listen
from shadow.core.errors import UserError


@asynccontextmanager
async def listening(app: web.Application, address: str, key: str) -> AsyncIterator[str]:
    """Serves the application on `address`, and yields its URL.

    The URL names the port chosen where `address` ends in ":0". Raises UserError, which names the config key
    `key`, if the address cannot be bound.
    """
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *split_listen(address)).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UserError(f"{key}: cannot listen on {address} ({cause}). Choose another address.") from None
        yield f"http://{address.rpartition(':')[0]}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
