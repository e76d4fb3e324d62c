"""One candidate version against one production version, under one panel and set of margins."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime

import orjson
from pydantic import TypeAdapter

from judges.panel import Panel
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from stats.settings import GateSettings
from stats.store.client import Store
from stats.store.rows import ComparisonRow


@dataclass(frozen=True, slots=True)
class Comparison:
    """Stored whole, so that it stays readable under its own rules after the config has moved on."""

    id: str
    candidate: str
    version: str
    production_version: str
    panel: str
    gate: GateSettings
    dimensions: tuple[str, ...] = ()
    judges: tuple[str, ...] = ()
    scripted: bool = False
    control: bool = False
    zero_tolerance: tuple[str, ...] = ()
    # The suite that the pairs came from, where they did not come from live traffic.
    suite: str | None = None
    # The candidate's `build`, or None if the release that stored this had none.
    build: str | None = None

    def is_of(self, candidate: CandidateSettings) -> bool:
        """Whether it is about the candidate as that is now configured."""
        same_version = (self.candidate, self.version) == (candidate.name, candidate.version)
        return same_version and self.build in (None, candidate.build)

    @property
    def label(self) -> str:
        name = self.candidate if self.version == self.candidate else f"{self.candidate} {self.version}"
        return f"{name} on {self.suite}" if self.suite else name

    def row(self) -> ComparisonRow:
        return ComparisonRow(self.id, datetime.now(UTC), _JSON.dump_json(self).decode())


_JSON = TypeAdapter(Comparison)


def define(config: Config, panel: Panel, candidate: CandidateSettings, production_version: str) -> Comparison:
    versions = [candidate.name, candidate.version, candidate.model, production_version]
    if candidate.build:
        versions.append(candidate.build)
    gate = config.gate
    identity = orjson.dumps([*versions, panel.fingerprint, gate.fingerprint])
    return Comparison(
        id=hashlib.sha256(identity).hexdigest()[:16],
        candidate=candidate.name,
        version=candidate.version,
        production_version=production_version,
        panel=panel.fingerprint,
        gate=gate,
        dimensions=panel.dimensions,
        judges=tuple(judge.name for judge in config.judges),
        scripted=config.has_scripted_judge,
        control=candidate.control,
        build=candidate.build,
        zero_tolerance=config.zero_tolerance,
    )


async def stored(store: Store) -> list[Comparison]:
    """Every comparison, beginning with the one that an evaluator took up last."""
    return [_JSON.validate_json(row.definition) for row in await store.fetch(ComparisonRow, "comparisons")]
