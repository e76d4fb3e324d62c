"""The errors that users are meant to read."""


class UserError(Exception):
    """Bad usage, config or input. The message names the thing, the cause and the fix, on one line."""


class InvalidInput(UserError):
    """What was asked is malformed, or makes no sense."""


class NotFound(UserError):
    """What was asked for does not exist, or no longer does."""


class Conflict(UserError):
    """What was asked cannot be done as things now stand."""


class Unavailable(UserError):
    """The server, the store or the queue is away, which may pass."""
