"""The [conversations] section of the config."""

from pydantic import BaseModel, ConfigDict


class ConversationSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # Whether A2A's clients choose context ids, so that one which production did not issue may be new.
    client_context_ids: bool = False
    # Whether candidates get keys of their own in the place that [sampling] names. None goes by the place.
    own_keys: bool | None = None
