"""Conversations for a replay that someone waits on. Their state lasts only as long as the command."""

import secrets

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
        self.follow = Tracker(config, journal).follow
        self._own = OwnConversations(candidate.settings, journal, salt or Salt(secrets.token_hex()))
        self._candidate = candidate

    async def answer(self, case: Case) -> Answer | Skip:
        return await self._own.answer(case, self._candidate.reply)
