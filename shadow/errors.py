"""The one error that users are meant to read."""


class UserError(Exception):
    """Bad usage, config or input. The message names the thing, the cause and the fix, on one line."""
