"""The guard's answer to a caller whom it does not let in."""

from shadow.core.errors import UserError


class Denied(UserError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
