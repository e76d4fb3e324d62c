"""Each sample's request options. Their table is named `envelopes`."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import TypeAdapter

from shadow.formats.request_options import RequestOptions
from shadow.storage.history import with_history
from shadow.storage.queries import sql
from stats.store import EnvelopeRow, Store

_JSON = TypeAdapter(RequestOptions)


def options_row(options: RequestOptions, captured_at: datetime, sample: str, days: int) -> EnvelopeRow:
    """Returns the row that stores a sample's request options for `days` days."""
    return EnvelopeRow(captured_at, sample, captured_at + timedelta(days), _JSON.dump_json(options).decode())


async def read_options(store: Store, samples: Sequence[tuple[datetime, str]]) -> dict[str, RequestOptions]:
    """Reads request options by sample id, for samples given as (capture time, id).

    What has expired or was forgotten is absent.
    """
    if not samples:
        return {}
    times, ids = zip(*samples, strict=True)
    days = store.settings.transcript_days
    rows = await store.fetch(
        EnvelopeRow, sql("envelopes"), since=min(times), until=max(times), days=days, samples=list(ids)
    )
    return {row.sample: _JSON.validate_json(row.envelope) for row in await with_history(store, rows)}
