"""Opens the kind of candidate that its settings describe."""

from shadow.candidates.clearance import needs_seal
from shadow.candidates.http import HttpCandidate
from shadow.candidates.model import ModelCandidate
from shadow.candidates.paced import PacedCandidate
from shadow.candidates.sealed import ConfinedCandidate, SealedCandidate
from shadow.config.candidates import CandidateSettings
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.seal.seals import Seals
from shadow.tools.replays import Replays


def open_candidate(
    settings: CandidateSettings,
    reader: Reader,
    prices: Prices,
    replays: Replays | None = None,
    seals: Seals | None = None,
) -> PacedCandidate:
    """Returns the candidate, to be entered with `async with`. A command needs `seals`. Raises UserError."""
    if not settings.is_server:
        return ModelCandidate(settings, reader, prices)
    if seals and (settings.command or needs_seal(settings)):
        return SealedCandidate(settings, reader, prices, seals)
    if seals and settings.gateway_listen:
        return ConfinedCandidate(settings, reader, prices, seals)
    if seals and settings.allow:
        return SealedCandidate(settings, reader, prices, seals)
    assert not settings.command
    return HttpCandidate(settings, reader, prices, replays)
