"""The whole config: one field for each section."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import PrivateAttr, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from judges import GraderSettings, JudgeSettings, PanelSettings, Price
from sampler import ProductionSettings, ProxySettings, SamplingSettings
from sampler.queue import QueueSettings
from sampler.tools import ToolSettings
from shadow.config.alerts import AlertSettings
from shadow.config.candidates import CandidateSettings, Prompt
from shadow.config.conversations import ConversationSettings
from shadow.config.formats import FormatSettings
from shadow.config.ingest import IngestSettings
from shadow.config.limits import BudgetSettings, EvaluatorSettings
from shadow.config.redaction import RedactionSettings
from shadow.config.server import ServerSettings
from shadow.core.errors import UserError
from stats import DriftSettings, GateSettings
from stats.store import StoreSettings

if TYPE_CHECKING:
    from judges import Panel


class Config(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SHADOW_", env_nested_delimiter="__", extra="forbid", frozen=True
    )

    data_dir: Path = Path(".shadow")
    production: ProductionSettings = ProductionSettings()
    candidates: tuple[CandidateSettings, ...] = ()
    proxy: ProxySettings = ProxySettings()
    ingest: IngestSettings | None = None
    sampling: SamplingSettings = SamplingSettings()
    tools: tuple[ToolSettings, ...] = ()
    queue: QueueSettings = QueueSettings()
    evaluator: EvaluatorSettings = EvaluatorSettings()
    conversations: ConversationSettings = ConversationSettings()
    formats: tuple[FormatSettings, ...] = ()
    redaction: RedactionSettings = RedactionSettings()
    prices: dict[str, Price] = {}
    budget: BudgetSettings = BudgetSettings()
    judges: tuple[JudgeSettings, ...] = ()
    panel: PanelSettings = PanelSettings()
    graders: tuple[GraderSettings, ...] = ()
    store: StoreSettings = StoreSettings()
    gate: GateSettings = GateSettings()
    drift: DriftSettings = DriftSettings()
    alerts: AlertSettings = AlertSettings()
    server: ServerSettings = ServerSettings()

    _source: Path | None = PrivateAttr(default=None)

    @classmethod
    def from_file(cls, source: Path, values: dict[str, Any]) -> Self:
        config = cls(**values)
        config._source = source
        return config

    @property
    def source(self) -> Path | None:
        """The file that it was read from, which may hold secrets."""
        return self._source

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """The environment overrides the file, whose values arrive as arguments."""
        return env_settings, init_settings

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        for section in ("candidates", "tools"):
            for name, count in Counter(entry.name for entry in getattr(self, section)).items():
                if count > 1:
                    raise ValueError(f"{section}: {count} are named {name}. Give each its own name")
        return self

    @model_validator(mode="after")
    def _tool_addresses_are_distinct(self) -> Self:
        addresses = Counter(
            address for tool in self.tools for address in (tool.record_listen, tool.replay_listen) if address
        )
        for address, count in addresses.items():
            if count > 1:
                raise ValueError(f"tools: {count} listeners have the address {address}. Give each its own")
        return self

    @property
    def zero_tolerance(self) -> tuple[str, ...]:
        """The names of the graders that block at the first trip."""
        return tuple(grader.name for grader in self.graders if grader.zero_tolerance)

    @property
    def candidate_secrets(self) -> set[str]:
        """The keys that Shadow itself gives to candidates, any of which may repeat one."""
        return {secret for candidate in self.candidates for secret in candidate.secrets}

    @property
    def has_scripted_judge(self) -> bool:
        return any(judge.scripted for judge in self.judges)

    def read_prompts(self) -> list[Prompt]:
        """Reads the candidates' prompts, which then stay as they are until a reload. Raises UserError."""
        return [candidate.prompt for candidate in self.candidates if candidate.prompt]

    def build_panel(self, **options: Any) -> "Panel":
        from judges import Panel

        try:
            panel = Panel(self.judges, self.panel, self.graders, **options)
        except ValueError as error:
            raise UserError(str(error)) from None
        for name in self.gate.people.margins:
            if name not in panel.rubric.names:
                known = ", ".join(panel.rubric.names)
                raise UserError(f"gate.people.margins: the rubric has no {name}. It has {known}.")
        return panel
