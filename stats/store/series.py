"""Reads stored numbers into the columns that the statistics take."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import orjson

from stats.observations import Floats, Pairs
from stats.store.client import Store

# Stored for people to read. They have no bounded scale, or repeat another metric, so nothing tests them.
DESCRIPTIVE = frozenset(
    {"score", "input_tokens", "output_tokens", "first_output", "tool_calls", "characters"}
    | {"steps_live", "steps_reused", "steps_rerun", "steps_diverged", "steps_stand_ins"}
)


async def read_pairs(store: Store, comparison: str, since: datetime, until: datetime, limit: int) -> Pairs:
    """The first `limit` pairs captured from `since` to just before `until`."""
    return await _read(store, "pair_columns", comparison=comparison, since=since, until=until, limit=limit)


async def read_production(store: Store, panel: str, since: datetime, until: datetime, limit: int) -> Pairs:
    """The same for production alone, as scored by one panel."""
    return await _read(store, "sample_columns", panel=panel, since=since, until=until, limit=limit)


async def _read(store: Store, query: str, **parameters: object) -> Pairs:
    return await asyncio.to_thread(_pairs, await store.columns(query, **parameters))


def _pairs(columns: Sequence[Sequence[Any]]) -> Pairs:
    captured_at, sessions, *maps = columns or [()] * 8
    slices, production, candidate = zip(maps[::2], maps[1::2], strict=True)
    return Pairs(
        captured_at=np.array(captured_at, dtype=np.float64),
        sessions=np.array(sessions, dtype=object),
        production=_metrics(*production),
        candidate=_metrics(*candidate),
        slices=_by_key(*slices, blank="", dtype=object),
    )


def _metrics(keys: Sequence[str], values: Sequence[str]) -> dict[str, Floats]:
    columns = _by_key(keys, values, blank=np.nan, dtype=np.float64)
    return {name: column for name, column in columns.items() if name not in DESCRIPTIVE}


def _by_key(keys: Sequence[str], values: Sequence[str], blank: object, dtype: type) -> dict[str, np.ndarray]:
    """A column for each key of some maps, each given as a JSON list of its keys and one of its values.

    Most maps have the same keys. Those that do are parsed as one flat list, many times faster than the
    driver would read them.
    """
    rows_with = defaultdict(list)
    for row, each in enumerate(keys):
        rows_with[each].append(row)
    columns: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(keys), blank, dtype))
    for each, rows in rows_with.items():
        if names := orjson.loads(each):
            flat = orjson.loads(f"[{','.join(values[row][1:-1] for row in rows)}]")
            table: np.ndarray = np.array(flat, dtype).reshape(len(rows), len(names))
            places = np.array(rows)
            for name, column in zip(names, table.T, strict=True):
                columns[name][places] = column
    return dict(columns)
