"""Settings for the listener, which takes finished exchanges, logs and traces."""

from pydantic import BaseModel, ByteSize, ConfigDict, Field

from sampler import MIB, Listen, Seconds, Size


class IngestSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    listen: Listen = "127.0.0.1:4318"
    token_env: str = "SHADOW_INGEST_TOKEN"
    max_body_size: Size = ByteSize(64 * MIB)
    max_posts_per_second: int = Field(default=1000, ge=1)
    # A call that ended longer ago than this is no longer live traffic. Repeats are looked for as far back.
    max_age: Seconds = 3600
    # The default is twice the 5 seconds between an OpenTelemetry exporter's batches.
    trace_pause: Seconds = 10
    trace_timeout: Seconds = 300
    trace_buffer_size: Size = ByteSize(128 * MIB)
