"""Stores and reads comparisons, and their records of gate events."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pydantic import TypeAdapter

from shadow.config.candidates import CandidateSettings, Prompt
from shadow.storage.events import Journal
from shadow.storage.queries import sql
from stats import GateSettings
from stats.store import ComparisonRow, Store


@dataclass(frozen=True, slots=True)
class Comparison:
    """One candidate version against one production version, under one panel and set of margins.

    It is stored whole, so that it stays readable under its own rules after the config has changed.
    """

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
    # The name of the log file that the pairs came from, for a replay that was kept.
    log: str | None = None
    # The candidate's system prompt, redacted, if it has one of its own.
    prompt: Prompt | None = None
    # Whether the candidate is sent nothing, because nothing yet shows that it cannot act.
    awaits_clearance: bool = False
    # The set-up of the judges whose probes must pass, or None if they are not probed.
    probed_setup: str | None = None
    # Whether a judge or a grader could tell a wrong write from a right one.
    checks_writes: bool = True
    # The hosts whose calls get a fixed answer, and are not compared.
    stand_in_hosts: tuple[str, ...] = ()

    def is_of(self, candidate: CandidateSettings) -> bool:
        """Returns whether this comparison is of the candidate as that is now configured."""
        same_version = (self.candidate, self.version) == (candidate.name, candidate.version)
        return same_version and self.build in (None, candidate.build)

    @property
    def label(self) -> str:
        name = self.candidate if self.version == self.candidate else f"{self.candidate} {self.version}"
        source = self.suite or self.log
        return f"{name} on {source}" if source else name

    def row(self) -> ComparisonRow:
        return ComparisonRow(self.id, datetime.now(UTC), _JSON.dump_json(self).decode())


_JSON = TypeAdapter(Comparison)


@dataclass(frozen=True, slots=True)
class GateEvent:
    """A block, an approval or a restart in a comparison's record."""

    action: Literal["block", "approve", "restart"]
    at: float
    reason: str
    metric: str = ""
    by: str = ""


RECORD = Journal("comparison", GateEvent)


async def stored_comparisons(store: Store) -> list[Comparison]:
    """Reads every comparison, beginning with the one that an evaluator took up last."""
    rows = await store.recall(ComparisonRow, ("comparisons",), sql("comparisons"))
    return [_JSON.validate_json(row.definition) for row in rows]
