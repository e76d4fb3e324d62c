"""Where results are kept, and for how long."""

from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator

from stats.settings import Seconds


class StoreSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    url: str | None = None
    user: str = "default"
    password_env: str = "SHADOW_STORE_PASSWORD"
    ca_file: str | None = None
    timeout: Seconds = 60
    transcript_days: int = Field(default=30, ge=1, le=3650)

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be ClickHouse's HTTP address, like https://clickhouse:8443/shadow")
        if parts.username or parts.password:
            raise ValueError("must hold no credentials: set store.user and SHADOW_STORE_PASSWORD")
        return url
