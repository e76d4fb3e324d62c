"""Reads stored numbers into the columns that the statistics take."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import orjson

from shadow.core.metrics import THUMBS, is_tested
from shadow.storage.queries import sql
from shadow.storage.samples import all_captured_before
from stats import Floats, Linker, Pairs
from stats.store import Store


@dataclass(frozen=True, slots=True)
class SeriesReader:
    """A reader of stretches of time in order of capture, which links conversations across reads."""

    store: Store
    linker: Linker
    # The rubric's dimensions, which are read even where a descriptive number has the same name.
    dimensions: Collection[str] = ()

    async def pairs(self, comparison: str, since: datetime, until: datetime, limit: int) -> Pairs:
        """Reads the first `limit` pairs that were captured from `since` to just before `until`."""
        return await self._read("pair_columns", comparison=comparison, since=since, until=until, limit=limit)

    async def production(self, panel: str, since: datetime, until: datetime, limit: int) -> Pairs:
        """Reads the same for production alone, as scored by one panel."""
        return await self._read("sample_columns", panel=panel, since=since, until=until, limit=limit)

    async def _read(self, query: str, since: datetime, **parameters: object) -> Pairs:
        if await all_captured_before(self.store, since):
            return self._as_pairs([])
        columns = await self.store.columns(sql(query), since=since, **parameters)
        return await asyncio.to_thread(self._as_pairs, columns)

    def _as_pairs(self, columns: Sequence[Sequence[Any]]) -> Pairs:
        # Six columns are the keys and values of three maps. A result with no rows has no columns.
        captured_at, sessions, threads, *maps = columns[:9] or [()] * 9
        slices, production, candidate = zip(maps[::2], maps[1::2], strict=True)
        pairs = Pairs(
            captured_at=np.array(captured_at, dtype=np.float64),
            sessions=np.array(sessions, dtype=object),
            production=self._metrics(*production),
            candidate=self._metrics(*candidate),
            slices=_by_key(*slices, blank="", dtype=object),
            # Only a comparison's pairs come with their ids.
            ids=np.array(columns[9], dtype=object) if columns[9:] else None,
        )
        return self.linker.linked(pairs, np.array(threads, dtype=object))

    def _metrics(self, keys: Sequence[str], values: Sequence[str]) -> dict[str, Floats]:
        columns = _by_key(keys, values, blank=np.nan, dtype=np.float64)
        return {name: column for name, column in columns.items() if is_tested(name, self.dimensions)}


async def read_thumbs(store: Store, since: datetime, until: datetime, limit: int) -> Pairs:
    """Reads users' thumbs as a metric of production's, in order of arrival."""
    columns = await store.columns(sql("thumb_columns"), since=since, until=until, limit=limit)
    times, downs, sessions = columns or ((), (), ())
    production = {THUMBS: np.array(downs, dtype=float)}
    return Pairs(np.array(times, dtype=float), np.array(sessions, dtype=object), production, {})


def _by_key(keys: Sequence[str], values: Sequence[str], blank: object, dtype: type) -> dict[str, np.ndarray]:
    """Builds a column for each key of some maps, each given as JSON lists of its keys and of its values.

    Most maps have the same keys. Those that do are parsed as one flat list, many times faster than the
    driver would read them.
    """
    rows_by_keys = defaultdict(list)
    for row, key_list in enumerate(keys):
        rows_by_keys[key_list].append(row)
    columns: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(keys), blank, dtype))
    for key_list, rows in rows_by_keys.items():
        names = orjson.loads(key_list)
        if names:
            flat = orjson.loads(f"[{','.join(values[row][1:-1] for row in rows)}]")
            table: np.ndarray = np.array(flat, dtype).reshape(len(rows), len(names))
            row_numbers = np.array(rows)
            for name, column in zip(names, table.T, strict=True):
                columns[name][row_numbers] = column
    return dict(columns)
