"""Opens the kind of candidate that its settings describe."""

from shadow.candidates.http import HttpCandidate
from shadow.config.candidates import CandidateSettings
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.tools.replays import Replays


def open_candidate(
    settings: CandidateSettings, reader: Reader, prices: Prices, replays: Replays | None = None
) -> HttpCandidate:
    """Returns the candidate, to be entered with `async with`."""
    return HttpCandidate(settings, reader, prices, replays)
