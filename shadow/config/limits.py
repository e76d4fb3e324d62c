"""Settings for how much an evaluator takes on, and what it may spend."""

from pydantic import BaseModel, ConfigDict, Field

from sampler import Listen, Seconds


class EvaluatorSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    concurrency: int = Field(default=64, ge=1, le=10_000)
    # A sample that is still unfinished at this age is given up, so nothing holds the watermark for good.
    max_age: Seconds = 86_400
    # Off unless set, so that several evaluators can share a machine and a config.
    admin_listen: Listen | None = None


class BudgetSettings(BaseModel):
    """Limits for one UTC day, over all judges, candidates and evaluators."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    dollars: float | None = Field(default=None, ge=0)
    tokens: int | None = Field(default=None, ge=0)
    calls: int | None = Field(default=None, ge=0)
    # Dollars per million tokens of a model whose price is unknown.
    unpriced: float = Field(default=15, gt=0)
