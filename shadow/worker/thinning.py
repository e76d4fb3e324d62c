"""Gives each sample its pace in each comparison, before the candidate is asked.

The server sets a comparison's pace in the store. While the server is down, the last one stands.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from judges import draw
from sampler import Salt, Sample
from shadow.core.retry import retry_forever
from shadow.storage.paces import PACES, PaceSet, pace_taken
from stats import GateSettings, Pace, drawn_pace
from stats.store import Store, StoreError, moment

_READ_SECONDS = 1


@dataclass(slots=True)
class _Conversation:
    started_at: float
    last_at: float
    # By comparison.
    paces: dict[str, Pace]


class Thinning:
    """A conversation keeps the pace of its first turn, for as long as the gate counts it as one unit."""

    def __init__(self, store: Store, salt: Salt) -> None:
        self._store, self._salt = store, salt
        self._set: Mapping[str, PaceSet] = {}
        self._conversations: OrderedDict[str, _Conversation] = OrderedDict()

    async def read(self) -> None:
        """Reads the paces that the server has set. It waits for as long as the store is down."""
        self._set = await retry_forever(StoreError, lambda: PACES.latest(self._store))

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await asyncio.sleep(_READ_SECONDS)
            await self.read()

    async def paces(
        self, sample: Sample, comparisons: Mapping[str, str], gate: GateSettings
    ) -> dict[str, Pace]:
        """Returns the sample's pace by candidate, given each candidate's comparison's id."""
        if sample.agent_run:
            # No candidate is asked, and the sample is counted under that reason.
            return {}
        session = self._salt.session_of(sample) or ""
        conversation, is_unknown = self._conversation(session, sample.captured_at, gate)
        luck = draw(self._salt.digest("thinning", session or sample.id))
        for comparison in comparisons.values():
            if comparison in conversation.paces:
                continue
            pace = None
            if is_unknown and comparison in self._set:
                # Its earlier turns may have gone to another evaluator, or to this one before a restart.
                since, until = moment(sample.captured_at - gate.session_idle), moment(sample.captured_at)
                earlier = partial(pace_taken, self._store, comparison, since, until, session=session)
                pace = await retry_forever(StoreError, earlier)
            now_set = self._set.get(comparison, PaceSet(Pace.JUDGED)).pace
            conversation.paces.setdefault(comparison, pace or drawn_pace(now_set, luck))
        return {name: conversation.paces[comparison] for name, comparison in comparisons.items()}

    def _conversation(self, session: str, at: float, gate: GateSettings) -> tuple[_Conversation, bool]:
        """Returns a sample's conversation, and whether it has a session key that was not seen lately."""
        if not session:
            return _Conversation(at, at, {}), False
        known = self._conversations
        while known and next(iter(known.values())).last_at < at - gate.session_idle:
            known.popitem(last=False)
        is_unknown = session not in known
        if is_unknown or at >= known[session].started_at + gate.session_max_age:
            known[session] = _Conversation(at, at, {})
        known[session].last_at = at
        known.move_to_end(session)
        return known[session], is_unknown
