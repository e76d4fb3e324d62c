"""Where the server listens, and who may call it."""

from pydantic import BaseModel, ConfigDict

from sampler import Listen, Seconds, Url


class ServerSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    listen: Listen = "127.0.0.1:8090"
    public_url: Url | None = None
    token_env: str = "SHADOW_TOKEN"
    read_token_env: str = "SHADOW_READ_TOKEN"
    feedback_token_env: str = "SHADOW_FEEDBACK_TOKEN"
    # How often verdicts and alerts are brought up to date.
    interval: Seconds = 5
    # A proxy that is silent for this long stops holding the watermark.
    proxy_expiry: Seconds = 120

    @property
    def local_url(self) -> str:
        """The server's address from its own machine."""
        return "http://" + self.listen.replace("0.0.0.0", "127.0.0.1").replace("[::]", "[::1]")

    @property
    def url(self) -> str:
        """The address to put in links."""
        return (self.public_url or self.local_url).rstrip("/")
