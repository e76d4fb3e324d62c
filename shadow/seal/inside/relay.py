"""Copies bytes between two connections."""

import asyncio
from contextlib import suppress

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CHUNK = 2**16


async def relay(one: Stream, other: Stream) -> None:
    """Copies both ways until both have ended or either breaks, and then closes both."""
    try:
        with suppress(OSError):
            await asyncio.gather(_copy(one[0], other[1]), _copy(other[0], one[1]))
    finally:
        one[1].close()
        other[1].close()


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    while chunk := await source.read(_CHUNK):
        target.write(chunk)
        await target.drain()
    target.write_eof()
