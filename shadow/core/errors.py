"""The errors that users are meant to read."""


class UserError(Exception):
    """Bad usage, config or input. The message names the thing, the cause and the fix, on one line."""


class Refusal(UserError):
    """The same for a request to the server, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
