"""The config file and the environment, read into every part's own settings."""

import difflib
import tomllib
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

from pydantic import BaseModel, ValidationError, model_validator
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from judges.prices import Price
from judges.settings import GraderSettings, JudgeSettings, PanelSettings
from sampler.queue.settings import QueueSettings
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings
from sampler.tools.settings import ToolSettings
from shadow.alerts.settings import AlertSettings
from shadow.errors import UserError
from shadow.evaluator.limits import BudgetSettings, EvaluatorSettings
from shadow.evaluator.settings import CandidateSettings
from shadow.formats.settings import FormatSettings
from shadow.redaction.settings import RedactionSettings
from shadow.server.settings import ServerSettings
from stats.settings import DriftSettings, GateSettings
from stats.store.settings import StoreSettings

if TYPE_CHECKING:
    from judges.panel import Panel

DEFAULT_PATH = Path("shadow.toml")


class Config(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SHADOW_", env_nested_delimiter="__", extra="forbid", frozen=True
    )

    data_dir: Path = Path(".shadow")
    production: ProductionSettings = ProductionSettings()
    candidates: tuple[CandidateSettings, ...] = ()
    proxy: ProxySettings = ProxySettings()
    sampling: SamplingSettings = SamplingSettings()
    tools: tuple[ToolSettings, ...] = ()
    queue: QueueSettings = QueueSettings()
    evaluator: EvaluatorSettings = EvaluatorSettings()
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
            for name, count in Counter(each.name for each in getattr(self, section)).items():
                if count > 1:
                    raise ValueError(f"{section}: {count} are named {name}. Give each its own name")
        return self

    @model_validator(mode="after")
    def _tools_can_be_tied(self) -> Self:
        if self.tools and self.sampling.session_path:
            raise ValueError(
                "sampling.session_path: with [[tools]], a request is sampled before its body is read. "
                "Use session_header"
            )
        addresses = Counter(each for tool in self.tools for each in (tool.record_listen, tool.replay_listen))
        for address, count in addresses.items():
            if count > 1:
                raise ValueError(f"tools: {count} listeners have the address {address}. Give each its own")
        return self

    @property
    def zero_tolerance(self) -> tuple[str, ...]:
        """The names of the graders that block at the first trip."""
        return tuple(grader.name for grader in self.graders if grader.zero_tolerance)

    @property
    def has_scripted_judge(self) -> bool:
        return any(judge.scripted for judge in self.judges)

    def build_panel(self, **options: Any) -> "Panel":
        from judges.panel import Panel

        try:
            return Panel(self.judges, self.panel, self.graders, **options)
        except ValueError as error:
            raise UserError(str(error)) from None


def load(path: Path | None = None) -> Config:
    """Read `path`, or shadow.toml if there is one. Raises UserError, which never quotes a secret."""
    source = path or DEFAULT_PATH
    try:
        values = tomllib.loads(source.read_text("utf-8-sig")) if path or source.exists() else {}
        return Config(**values)
    except OSError as error:
        raise UserError(f"{source}: {error.strerror}. `shadow init` writes a config.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{source}: not valid TOML in UTF-8: {error}") from None
    except SettingsError as error:
        raise UserError(f"environment: {error}. Give a list or a whole section as JSON.") from None
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, so it is the better thing to report.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise UserError(_explain(first)) from None


def _explain(problem: ErrorDetails) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
    if problem["type"] == "extra_forbidden":
        *section, name = problem["loc"]
        known = _keys(Config, [part for part in section if isinstance(part, str)])
        close = difflib.get_close_matches(str(name).lower(), known, n=1)
        return f"{key}: no such key. " + (
            f"Did you mean {close[0]}?" if close else f"Known: {', '.join(known)}."
        )
    if problem["type"] == "tuple_type" and len(problem["loc"]) == 1:
        return f"{key}: this is a list. Write each entry under [[{key}]], with double brackets."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}: {message}." if key else f"{message}."


def _keys(annotation: Any, section: list[str]) -> list[str]:
    """The keys that a section may have, looking through lists, tables and unions."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return sorted({key for inner in get_args(annotation) for key in _keys(inner, section)})
    if section and section[0] in annotation.model_fields:
        return _keys(annotation.model_fields[section[0]].annotation, section[1:])
    return list(annotation.model_fields)
