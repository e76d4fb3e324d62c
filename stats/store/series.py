"""Reads stored numbers into the columns that the statistics take."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import orjson

from stats.observations import Floats, Labels, Pairs
from stats.store.client import Store

# Stored for people to read. They have no bounded scale, or repeat another metric, so nothing tests them.
DESCRIPTIVE = frozenset(
    {"score", "input_tokens", "output_tokens", "first_output", "tool_calls", "characters"}
    | {"steps_live", "steps_reused", "steps_rerun", "steps_diverged", "steps_stand_ins"}
)


async def read_pairs(store: Store, comparison: str, since: datetime, until: datetime, limit: int) -> Pairs:
    """The first `limit` pairs captured from `since` to just before `until`."""
    window = {"since": since, "until": until, "limit": limit}
    return _pairs(await store.columns("pair_columns", comparison=comparison, **window))


async def read_production(store: Store, panel: str, since: datetime, until: datetime, limit: int) -> Pairs:
    """The same for production alone, as scored by one panel."""
    window = {"since": since, "until": until, "limit": limit}
    return _pairs(await store.columns("sample_columns", panel=panel, **window))


def _pairs(columns: Sequence[Sequence[Any]]) -> Pairs:
    captured_at, sessions, slices, production, candidate = columns or [()] * 5
    return Pairs(
        captured_at=np.array(captured_at, dtype=np.float64),
        sessions=np.array(sessions, dtype=object),
        production=_metrics(production),
        candidate=_metrics(candidate),
        slices=_labels(slices),
    )


def _metrics(column: Sequence[str]) -> dict[str, Floats]:
    rows, names = _parse(column)
    tested = (name for name in names if name not in DESCRIPTIVE)
    return {name: np.array([row.get(name) for row in rows], dtype=np.float64) for name in tested}


def _labels(column: Sequence[str]) -> dict[str, Labels]:
    rows, names = _parse(column)
    return {name: np.array([row.get(name, "") for row in rows], dtype=object) for name in names}


def _parse(column: Sequence[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """Maps come as JSON, which orjson reads several times faster than the driver reads its own format."""
    rows = orjson.loads(f"[{','.join(column)}]")
    return rows, list(dict.fromkeys(name for shape in dict.fromkeys(map(tuple, rows)) for name in shape))
