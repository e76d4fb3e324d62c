"""Conversations for a replay that someone waits on. Their state lasts only as long as the command."""

import secrets
from collections.abc import Iterable

from judges import Answer
from sampler import Salt
from shadow.candidates.case import Case
from shadow.candidates.paced import PacedCandidate
from shadow.config import Config
from shadow.conversations.candidate import OwnConversations
from shadow.conversations.journal import MemoryJournal
from shadow.conversations.tracker import Tracker
from shadow.core.skips import Skip


class OfflineConversations:
    """A candidate for the cases that `follow` returns."""

    def __init__(self, config: Config, candidate: PacedCandidate, salt: Salt | None = None) -> None:
        """Those that have one `salt` share their users."""
        journal = MemoryJournal()
        self._tracker, self._has_begun = Tracker(config, journal), False
        self._own = OwnConversations(candidate.settings, journal, salt or Salt(secrets.token_hex()))
        self._candidate = candidate

    async def follow(self, case: Case, earlier: Iterable[Case] = ()) -> Case:
        """Returns the case with its history.

        `earlier` are its session's earlier cases, which a pause or an interrupted run may have kept from this
        replay. They are read only for the first case that could need them.
        """
        if not self._has_begun and case.request and self._tracker.is_stateful(case.request):
            self._has_begun = True
            for turn in earlier:
                await self._tracker.follow(turn)
        return await self._tracker.follow(case)

    async def answer(self, case: Case) -> Answer | Skip:
        return await self._own.answer(case, self._candidate.reply)
