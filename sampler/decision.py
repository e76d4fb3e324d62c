"""Decides whether one exchange is a sample, and of which session, as its parts become known."""

import time
from collections.abc import Callable

from sampler.counters import Counters
from sampler.links import REFUSED, Links, Unlinked, Waiter
from sampler.messages import Drop
from sampler.queue import LinkFeed
from sampler.sampling import Ceiling, Policy, digest
from sampler.settings import SamplingSettings
from sampler.turns import ALONE, Issues, Turn


class Selector:
    """What the decisions of one process share. Call `configure` before the first.

    If it `ties_tools`, an exchange can be a sample only if that was known before it was forwarded.
    """

    def __init__(
        self, counters: Counters, ceiling: Ceiling, feed: LinkFeed | None, *, ties_tools: bool = False
    ) -> None:
        self._counters, self._ceiling = counters, ceiling
        self.links = Links(feed, on_lost=self.count_lost)
        self.ties_tools = ties_tools
        self.policy = Policy(SamplingSettings(rate=0))

    def configure(self, sampling: SamplingSettings) -> Policy:
        self.policy = Policy(sampling, self.policy)
        return self.policy

    def admit(self, session: str | None, *, has_begun: bool = False) -> bool:
        """Count a request that the sampling rate picked, and return whether the ceiling has room for it."""
        self._counters.count("sampled")
        per_minute = self.policy.settings.max_per_minute
        if per_minute is None or self._ceiling.admits(session, per_minute, time.monotonic(), has_begun):
            return True
        self._counters.count(Drop.CEILING)
        return False

    def count_lost(self) -> None:
        """Count a turn of a sampled conversation that could not be taken."""
        self._counters.count("sampled")
        self._counters.count(Drop.CONVERSATION_LOST)


class Decision:
    """The decision on one exchange. `is_taken` is None until it is made, and `on_made` is called then.

    Give it the request's turn, and later the id that the response issued. An exchange without a session is
    drawn by `lot`, which is a digest, or else at random. One that `is_picked` by its sender is not drawn.
    """

    def __init__(
        self,
        selector: Selector,
        on_made: Callable[[], None],
        lot: str | None = None,
        *,
        is_picked: bool = False,
    ) -> None:
        self._selector, self._lot, self._is_picked = selector, lot, is_picked
        self._on_made: Callable[[], None] | None = on_made
        self.is_taken: bool | None = None
        self.session: str | None = None
        self.turn = ALONE
        self._issued: str | None = None
        self._waiter: Waiter | None = None
        self._is_drawn = self._is_forwarded = False

    @property
    def awaits_key(self) -> bool:
        """Whether the session key is still to be read from the response."""
        if self.turn.issues is not Issues.KEY or self.session:
            return False
        return self.is_taken is None or self._is_drawn

    @property
    def awaits_response(self) -> bool:
        """Whether `read_response` is still to be called."""
        return self.awaits_key or (self.turn.is_link and not self._issued)

    @property
    def is_first_turn(self) -> bool:
        return self.turn.is_first and self.session is not None

    def take(self, session: str | None) -> None:
        """Record that the request was picked and admitted by its head alone."""
        self.is_taken, self.session, self._on_made = True, session, None

    def read_request(self, turn: Turn | None) -> None:
        """Decide now if the request says enough. A turn of None is a request that runs nothing."""
        if turn is None:
            self._make(is_taken=False)
            return
        self.turn = turn
        if turn.key:
            self._decide_by_key(digest(turn.key))
        elif turn.follows:
            self._waiter = self._selector.links.wait(digest(turn.follows), self._follow)
        elif turn.issues is not Issues.KEY:
            self._take_if(self._draws(self._lot))
        elif turn.is_first and self._selector.ties_tools and not self._is_forwarded:
            # The key comes too late to tie tool calls, so the conversation is drawn without it.
            self._is_drawn = True
            self._take_if(self._draws(None))

    def forwarding(self) -> None:
        """Note that the request leaves for production. Its tool calls are tied only if it is taken."""
        self._is_forwarded = True

    def read_response(self, issued: str | None) -> None:
        """Take the id that the response issued, or None if it has ended without one."""
        if self.awaits_key:
            self._read_key(digest(issued) if issued else None)
        elif issued and self.turn.is_link:
            self._issued = digest(issued)
            self._share()

    def give_up(self) -> None:
        """Decide now, with what is known."""
        if self._waiter:
            self._selector.links.answer(self._waiter)
        elif self.is_taken is None:
            self._take_if(self._draws(self._lot))

    def _draws(self, digest: str | None) -> bool:
        return self._is_picked or self._selector.policy.takes(digest)

    def _read_key(self, session: str | None) -> None:
        was_drawn, self._is_drawn = self._is_drawn, False
        if not session:
            self.give_up()
        elif not was_drawn:
            self._decide_by_key(session)
        else:
            self.session = session
            # Later turns go by the key's hash, unless they are told that the draw went the other way.
            if self.is_taken != self._draws(session):
                self._selector.links.share(session, session if self.is_taken else REFUSED)

    def _decide_by_key(self, session: str) -> None:
        self.session = session
        selector = self._selector
        is_picked = self._draws(session)
        if not (selector.ties_tools and self.turn.issues is Issues.KEY):
            self._take_if(is_picked)
        elif (linked := selector.links.session_of(session)) is not None:
            self._follow(linked)
        elif is_picked:
            self._take_if(is_picked)
        else:
            self._follow(selector.links.pass_over(session))

    def _follow(self, answer: str | Unlinked) -> None:
        if isinstance(answer, str) and answer != REFUSED:
            self.session = answer
            self._take_if(True, has_begun=True)
        elif self._is_picked:
            self._take_if(True)
        else:
            # Of the follow-ups that nobody could be asked about, the sampled share is counted as lost.
            if answer is Unlinked.LOST or (answer is Unlinked.UNKNOWN and self._draws(None)):
                self._selector.count_lost()
            self._make(is_taken=False)

    def _take_if(self, is_picked: bool, *, has_begun: bool = False) -> None:
        selector = self._selector
        if is_picked and self._is_forwarded:
            # Without production's tool calls, even a copy of production would seem to diverge.
            selector.count_lost()
            is_picked = False
        self._make(is_taken=is_picked and selector.admit(self.session or self._lot, has_begun=has_begun))

    def _make(self, *, is_taken: bool) -> None:
        self.is_taken, self._waiter = is_taken, None
        self._share()
        # Forgetting the callback lets its owner be freed without the garbage collector.
        on_made, self._on_made = self._on_made, None
        if on_made:
            on_made()

    def _share(self) -> None:
        """Let the next turn of a chain follow this one. The first response's id is the chain's key."""
        if self.is_taken and self._issued:
            self.session = self.session or self._issued
            self._selector.links.share(self._issued, self.session)
