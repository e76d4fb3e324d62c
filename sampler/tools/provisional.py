"""Ties tool calls to a request that is forwarded before its body has said whether it is a sample.

Such a request gets a provisional id. A recorder keeps the calls that name one only once it has heard that the
request was taken, so those of an unsampled request never leave the proxy's memory.
"""

from collections.abc import Callable

from sampler.links import Fingerprints, Links, Unlinked
from sampler.sampling import digest

_MARK = "0ddba110"


def provisional_id(sample: str) -> str:
    return sample[: -len(_MARK)] + _MARK


def is_provisional(sample: str) -> bool:
    return sample.endswith(_MARK)


class ProvisionalTies:
    """The decisions on provisional ids. Other processes hear of those that were taken, through the links."""

    def __init__(self, links: Links) -> None:
        self._links = links
        self._refused = Fingerprints()

    def settle(self, sample: str, *, is_taken: bool) -> None:
        if is_taken:
            self._links.share(digest(sample), digest(sample))
        else:
            self._refused.add(digest(sample))

    def is_refused(self, sample: str) -> bool:
        """Return whether this very process has passed the request over."""
        return is_provisional(sample) and digest(sample) in self._refused

    def wait(self, sample: str, on_answer: Callable[[str | Unlinked], None]) -> None:
        """Call `on_answer` once, with a text if the request was taken."""
        self._links.wait(digest(sample), on_answer)
