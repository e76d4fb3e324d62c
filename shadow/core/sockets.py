"""Opens a listening socket on an address that the config names."""

import socket

from sampler import split_listen
from shadow.core.errors import UserError


def bind(key: str, listen: str, *, shared: bool = False) -> socket.socket:
    """Returns a socket that listens on the address `listen`.

    Processes that all ask for a `shared` address divide its connections. Raises UserError, which names the
    config key `key`, if the address cannot be bound.
    """
    host, port = split_listen(listen)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN, reuse_port=shared)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise UserError(f"{key}: cannot listen on {listen}: {cause}. Free it, or choose another.") from None
