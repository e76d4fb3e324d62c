"""The span of time that the store can hold."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import AfterValidator

from stats.store import Store, moment

BEGINNING = moment(0)
END = datetime(2200, 1, 1, tzinfo=UTC)


def _storable(at: datetime) -> datetime:
    """Converts a time to UTC, and clamps it to what the store can hold. A time with no zone is in UTC."""
    if not at.tzinfo:
        at = at.replace(tzinfo=UTC)
    return min(max(at, BEGINNING), END).astimezone(UTC)


Moment = Annotated[datetime, AfterValidator(_storable)]


def milliseconds(at: datetime) -> int:
    return round(at.timestamp() * 1000)


def kept_since(store: Store) -> datetime:
    """Returns the capture time of the oldest transcripts that may still be read."""
    return datetime.now(UTC) - timedelta(days=store.settings.transcript_days)
