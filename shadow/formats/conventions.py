"""Describes where a provider's API takes a caller's key and the name of the model."""


class Convention:
    """The usual convention: a bearer token, and the model in the body. A format overrides what differs."""

    def key_header(self, path: str, key: str) -> tuple[str, str]:
        """Returns the name and the value of the header that carries an API key to this path."""
        return "authorization", f"Bearer {key}"

    def model_in(self, path: str) -> str | None:
        """Returns the model that the path names, or None if it names none."""
        return None

    def with_model(self, path: str, model: str) -> str:
        """Returns the path for another model. Call it only with a path that names one."""
        return path
