class Unreadable(ValueError):
    """A limit of ours or a fault in the set-up, never the side's. It is counted under `reason`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
