"""Remembers which of production's response ids belong to sampled conversations, and shares them.

A chain of `previous_response_id` has no key that each proxy could hash alike. So the process that samples a
turn tells the others its response's id, as a digest, and a follow-up waits a moment for that news.
"""

import asyncio
import math
import mmap
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

import structlog

from sampler.queue import Link, LinkFeed, QueueUnavailable

log = structlog.get_logger()

# The session of a link to a conversation that is not sampled, although the hash of its key would be.
REFUSED = ""

_MAX_LINKS = 50_000
_MAX_UNSENT = 50_000
_MAX_WAITING = 20_000
# If the feed cannot be read, a follow-up waits this much longer.
_OUTAGE_SECONDS = 15.0
_WARN_EVERY = 60
_FINGERPRINT_SLOTS = 2**19


class Unlinked(Enum):
    """Why a follow-up has no session."""

    NOT_SAMPLED = auto()
    # Its conversation was sampled, and can no longer be followed.
    LOST = auto()
    # The other processes could not be heard.
    UNKNOWN = auto()


@dataclass(slots=True, eq=False)
class Waiter:
    """A follow-up that waits for its link."""

    follows: str
    on_answer: Callable[[str | Unlinked], None]
    since: float


class Links:
    """One process's table of links. Without a feed, it knows only the links that the process made itself.

    `on_lost` is called for each link that arrives after its follow-up was passed over, and for each that the
    feed refuses unknown to the others. Nothing blocks.
    """

    def __init__(self, feed: LinkFeed | None, on_lost: Callable[[], None]) -> None:
        self._feed, self._on_lost = feed, on_lost
        # A follow-up is passed over once the feed has been read this far past its arrival without its link.
        # That covers a process's first connection, and a quick chain whose links each wait for the last.
        self.wait_seconds = 10.0
        self._sessions: OrderedDict[str, str] = OrderedDict()
        self._unsent: deque[Link] = deque(maxlen=_MAX_UNSENT)
        self._has_unsent = asyncio.Event()
        self._forgotten, self._passed_over = Fingerprints(), Fingerprints()
        # The waiters, oldest first. The dict serves as an ordered set.
        self._waiting: OrderedDict[Waiter, None] = OrderedDict()
        self._waiting_for: dict[str, set[Waiter]] = {}
        # Every link that was shared before this time is in the table.
        self._read_until = 0.0
        self._refused_since = math.inf
        self._tasks: list[asyncio.Task[None]] = []
        self._next_warning_at = 0.0

    def start(self) -> None:
        """Begin to read and write the feed. Traffic without chains never calls this."""
        if self._feed and not self._tasks:
            jobs = self._keep_reading(self._feed), self._keep_sending(self._feed), self._keep_expiring()
            self._tasks = [asyncio.create_task(job) for job in jobs]
            # An empty write connects, so that the first link need not wait for that.
            self._has_unsent.set()

    async def stop(self, seconds: float) -> None:
        """Give the waiters and the unsent links up to `seconds`, then answer the waiters that are left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._tasks and (self._waiting or self._unsent):
                    await asyncio.sleep(0.05)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        while self._waiting:
            self.answer(next(iter(self._waiting)))

    def session_of(self, issued: str) -> str | None:
        """Return the session that an id belongs to, REFUSED, or None if this process has heard nothing."""
        session = self._sessions.get(issued)
        if session is not None:
            self._sessions.move_to_end(issued)
        return session

    def share(self, issued: str, session: str) -> None:
        """Link an id that production issued to its session, here at once and elsewhere soon."""
        self._learn(Link(issued, session))
        if self._feed:
            self.start()
            self._unsent.append(Link(issued, session))
            self._has_unsent.set()
            # If the feed can be read and not written, nobody else can tell that links are missing.
            if self._refused_since < time.monotonic() - _OUTAGE_SECONDS < self._read_until:
                self._on_lost()

    def wait(self, follows: str, on_answer: Callable[[str | Unlinked], None]) -> Waiter | None:
        """Call `on_answer` once, with the session that an id belongs to. Return None if that was at once."""
        answer: str | Unlinked | None = self.session_of(follows)
        if answer is None and follows in self._forgotten:
            answer = Unlinked.LOST
        if answer is None and not self._feed:
            answer = self.pass_over(follows)
        if answer is not None:
            on_answer(answer)
            return None
        self.start()
        if len(self._waiting) >= _MAX_WAITING:
            self.answer(next(iter(self._waiting)))
        waiter = Waiter(follows, on_answer, time.monotonic())
        self._waiting[waiter] = None
        self._waiting_for.setdefault(follows, set()).add(waiter)
        return waiter

    def answer(self, waiter: Waiter) -> None:
        """Answer a waiter now, with its link or without, unless it has been answered."""
        if waiter not in self._waiting:
            return
        del self._waiting[waiter]
        siblings = self._waiting_for[waiter.follows]
        siblings.remove(waiter)
        if not siblings:
            del self._waiting_for[waiter.follows]
        session = self.session_of(waiter.follows)
        waiter.on_answer(self.pass_over(waiter.follows) if session is None else session)

    def pass_over(self, follows: str) -> Unlinked:
        """Note that a follow-up goes unsampled for want of a link, and return what that means."""
        if follows in self._forgotten:
            return Unlinked.LOST
        if self._feed and time.monotonic() - self._read_until > _OUTAGE_SECONDS:
            return Unlinked.UNKNOWN
        self._passed_over.add(follows)
        return Unlinked.NOT_SAMPLED

    def _learn(self, link: Link) -> None:
        self._sessions[link.issued] = link.session
        if len(self._sessions) > _MAX_LINKS:
            oldest, session = self._sessions.popitem(last=False)
            if session != REFUSED:
                self._forgotten.add(oldest)
        if link.issued in self._passed_over and link.session != REFUSED:
            self._passed_over.remove(link.issued)
            self._on_lost()
        for waiter in self._waiting_for.get(link.issued, ()):
            # An answer may share the next link, and a long chain must not become a deep recursion.
            asyncio.get_running_loop().call_soon(self.answer, waiter)

    async def _keep_reading(self, feed: LinkFeed) -> None:
        while True:
            asked_at = time.monotonic()
            try:
                links, is_all = await feed.read()
            except QueueUnavailable as error:
                await self._pause_after(error)
                continue
            for link in links:
                self._learn(link)
            if is_all:
                self._read_until = asked_at

    async def _keep_sending(self, feed: LinkFeed) -> None:
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            batch = list(self._unsent)
            try:
                await feed.write(batch)
            except QueueUnavailable as error:
                self._refused_since = min(self._refused_since, time.monotonic())
                self._has_unsent.set()
                await self._pause_after(error)
                continue
            self._refused_since = math.inf
            sent = set(batch)
            while self._unsent and self._unsent[0] in sent:
                self._unsent.popleft()

    async def _keep_expiring(self) -> None:
        while True:
            await asyncio.sleep(0.1)
            heard_until = max(self._read_until, time.monotonic() - _OUTAGE_SECONDS)
            while self._waiting:
                oldest = next(iter(self._waiting))
                if oldest.since + self.wait_seconds > heard_until:
                    break
                self.answer(oldest)

    async def _pause_after(self, error: QueueUnavailable) -> None:
        if time.monotonic() > self._next_warning_at:
            self._next_warning_at = time.monotonic() + _WARN_EVERY
            log.warning(
                "queue unavailable; conversations cannot be followed across proxies", error=str(error)
            )
        await asyncio.sleep(1)


class Fingerprints:
    """A set of digests in a fixed amount of memory, in which a new one may displace an old one."""

    def __init__(self) -> None:
        self._slots = memoryview(mmap.mmap(-1, 8 * _FINGERPRINT_SLOTS, flags=mmap.MAP_PRIVATE)).cast("Q")

    def add(self, digest: str) -> None:
        self._slots[_slot(digest)] = _fingerprint(digest)

    def remove(self, digest: str) -> None:
        self._slots[_slot(digest)] = 0

    def __contains__(self, digest: str) -> bool:
        return self._slots[_slot(digest)] == _fingerprint(digest)


def _slot(digest: str) -> int:
    return int(digest[-8:], 16) % _FINGERPRINT_SLOTS


def _fingerprint(digest: str) -> int:
    return int(digest[:16], 16)
