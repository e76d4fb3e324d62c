"""What Shadow tells the first process of a seal, and what that process reports back."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

SCRATCH = "/tmp"
HOME = f"{SCRATCH}/shadow-home"
CA_BUNDLE = "/etc/shadow-ca.pem"


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """It travels as JSON on standard input, since the environment may hold a key."""

    command: list[str]
    folder: str
    environment: dict[str, str]
    # Where the command listens, if that is known.
    port: int | None = None
    # The ports on which a call to any host leads to the gateway.
    caught_ports: list[int] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    # Files that show with this text in place of their own.
    replaced: dict[str, str] = field(default_factory=dict)
    # The entries of the host's /tmp that show in the scratch folder.
    kept_in_scratch: list[str] = field(default_factory=list)
    ca_pem: str
    # The files of trusted authorities that `ca_pem` replaces.
    ca_bundles: list[str] = field(default_factory=list)


class Event(StrEnum):
    """The first word of a report. A space and a text follow it."""

    # The seal is made, and the command is about to start.
    SEALED = auto()
    # The text says why the seal could not be made, or the command not be started.
    FAILED = auto()
    # The text is the HOST:PORT on which the command listens.
    LISTENING = auto()
    # The report carries a socket, from which the gateway reads one connection of the command's.
    CALLED = auto()
    # The text is a HOST:PORT to which the command could not connect.
    REFUSED = auto()
