"""Recognises two writes as the same but for their stamps: the time of sending, and ids made for one call."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import JsonValue

# An agent may read its clock some time before it makes the call.
_TOLERANCE_SECONDS = 30
# A stamp is this near the time of its call, even if it is written in local time.
_DAY = 24 * 3600
_EPOCH = re.compile(r"\d{10}(\.\d+|\d{3}|\d{6}|\d{9})?")
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d.{0,16}")
_CALL_ID_NAME = re.compile(r"(?i)(.*[\[_-])?((request|trace|span|correlation)[_-]?id|nonce)\]?")
_RANDOM = re.compile(r"(?i)[a-z_-]{0,8}(?=.*[a-f])[0-9a-f-]{16,}")


@dataclass(frozen=True, slots=True)
class Stamps:
    """A tool's name, when each side called it, and the text of all of production's results."""

    tool: str
    production_at: float
    candidate_at: float
    results: str

    def are_all_that_differ(self, production: JsonValue, candidate: JsonValue, name: str = "") -> bool:
        """Says whether two calls' arguments, or their values of this name, are equal but for stamps."""
        if isinstance(production, dict) and isinstance(candidate, dict):
            # An id that stands alone is what the call is about.
            is_alone = len(production) == 1 and not name
            return production.keys() == candidate.keys() and all(
                self.are_all_that_differ(value, candidate[key], "value" if is_alone else key)
                for key, value in production.items()
            )
        if isinstance(production, list) and isinstance(candidate, list):
            return len(production) == len(candidate) and all(
                self.are_all_that_differ(*items, name) for items in zip(production, candidate, strict=True)
            )
        if production == candidate:
            return type(production) is type(candidate)
        texts = str(production), str(candidate)
        return self._are_times_of_sending(*texts) or self._are_call_ids(name, *texts)

    def _are_times_of_sending(self, production: str, candidate: str) -> bool:
        earlier, later = _seconds(production), _seconds(candidate)
        # Times on the minute were chosen, as an appointment's is, and not read from a clock.
        if earlier is None or later is None or earlier % 60 == later % 60 == 0:
            return False
        lead = earlier - self.production_at
        return abs(lead) < _DAY and abs(later - self.candidate_at - lead) <= _TOLERANCE_SECONDS

    def _are_call_ids(self, name: str, *values: str) -> bool:
        """An id that is in the path, or that a tool gave out, names a record under any name."""
        are_new = all(_RANDOM.fullmatch(value) and value not in self.results for value in values)
        return are_new and f"{{{name}}}" not in self.tool and _CALL_ID_NAME.fullmatch(name) is not None


def _seconds(text: str) -> float | None:
    """Reads a time in ISO 8601, or in seconds to nanoseconds since 1970."""
    if _EPOCH.fullmatch(text):
        return float(f"{text[:10]}.{text[10:].lstrip('.')}")
    if not _DATE_AND_TIME.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
