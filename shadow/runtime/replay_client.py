"""Sends a log's replay to the server, for `shadow replay --keep`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from pydantic_core import to_jsonable_python

from shadow.config import Config
from shadow.gate.log_replay.kept import KeptPair
from shadow.gate.report import Report
from shadow.runtime.client import connect
from shadow.runtime.uploads import batches
from shadow.storage.comparisons import Comparison
from stats import Verdict


@dataclass(frozen=True, slots=True)
class ServerKeeper:
    """Connects anew for each call, so that a long replay never holds the embedded store for long."""

    config: Config

    async def add_pairs(self, replay: str, pairs: Sequence[KeptPair]) -> None:
        async with connect(self.config) as api:
            for batch in batches(pairs, "the log has the rest"):
                await api.post(dict[str, Any], f"/replays/{replay}/pairs", pairs=batch)

    async def add_verdict(self, comparison: Comparison, verdict: Verdict) -> None:
        report = Report(
            **{field.name: getattr(verdict, field.name) for field in fields(verdict)},
            candidate=comparison.candidate,
            version=comparison.version,
            production_version=comparison.production_version,
            comparison=comparison.id,
            judges=comparison.judges,
        )
        async with connect(self.config) as api:
            finished = to_jsonable_python({"comparison": comparison, "report": report})
            await api.post(dict[str, Any], "/replays", **finished)
