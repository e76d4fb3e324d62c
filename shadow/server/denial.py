"""The error for a request that the guard does not allow."""

from shadow.core.errors import UserError


class Denied(UserError):
    """A request was not allowed. `status` is the HTTP status to answer it with."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
