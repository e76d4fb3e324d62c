"""The [alerts] section of the config."""

from pydantic import BaseModel, ConfigDict


class AlertSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
