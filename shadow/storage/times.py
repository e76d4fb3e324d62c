"""The span of time that the store can hold."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import AfterValidator

from stats.store import Store, moment

BEGINNING = moment(0)


END = datetime(2200, 1, 1, tzinfo=UTC)


def _storable(at: datetime) -> datetime:
    return min(max(at if at.tzinfo else at.replace(tzinfo=UTC), BEGINNING), END).astimezone(UTC)


Moment = Annotated[datetime, AfterValidator(_storable)]


def milliseconds(at: datetime) -> int:
    return round(at.timestamp() * 1000)


def kept_since(store: Store) -> datetime:
    """The capture time of the oldest transcripts that may still be read."""
    return datetime.now(UTC) - timedelta(days=store.settings.transcript_days)
