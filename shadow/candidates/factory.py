"""Opens the kind of candidate that its settings describe."""

from shadow.candidates.http import HttpCandidate
from shadow.candidates.model import ModelCandidate
from shadow.candidates.paced import PacedCandidate
from shadow.config.candidates import CandidateSettings
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.tools.replays import Replays


def open_candidate(
    settings: CandidateSettings, reader: Reader, prices: Prices, replays: Replays | None = None
) -> PacedCandidate:
    """Returns the candidate, to be entered with `async with`. Raises UserError."""
    if not settings.url:
        return ModelCandidate(settings, reader, prices)
    return HttpCandidate(settings, reader, prices, replays)
