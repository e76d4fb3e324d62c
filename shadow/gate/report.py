"""A verdict on live traffic, with what it is about."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from shadow.storage.comparisons import GateEvent
from shadow.storage.step_tally import Steps
from stats import Verdict

if TYPE_CHECKING:
    from stats import Pairs

SCRIPTED_WARNING = "These scores come from scripted judges, not from models."
REBUILT_WARNING = (
    "Requests were rebuilt from traces or logs, and may lack options that production had, such as "
    "tool_choice, reasoning_effort or a response schema. A control, which is production's own model and "
    "prompt on the same requests, shows how much that matters."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Report(Verdict):
    """A verdict, with the candidate, versions and judges that it is about."""

    candidate: str
    version: str | None = None
    production_version: str | None = None
    comparison: str | None = None
    judges: tuple[str, ...] = ()
    record: tuple[GateEvent, ...] = ()
    # This is None where no tool call has passed the gateway.
    steps: Steps | None = None
    # When the verdict was worked out. One that was slow to make is served again for a while.
    as_of: float | None = field(default=None, compare=False)

    @property
    def title(self) -> str:
        title = self.candidate
        if self.version not in (None, self.candidate):
            title += f" ({self.version})"
        if self.production_version:
            title += f" against {self.production_version}"
        return title


@dataclass(frozen=True, slots=True)
class Numbers:
    """The pairs behind a verdict, as columns that JSON can carry."""

    captured_at: list[float] = field(default_factory=list)
    sessions: list[str] = field(default_factory=list)
    production: dict[str, list[float | None]] = field(default_factory=dict)
    candidate: dict[str, list[float | None]] = field(default_factory=dict)

    @classmethod
    def of(cls, pairs: "Pairs") -> "Numbers":
        production = {name: column.tolist() for name, column in pairs.production.items()}
        candidate = {name: column.tolist() for name, column in pairs.candidate.items()}
        return cls(pairs.captured_at.tolist(), pairs.sessions.tolist(), production, candidate)
