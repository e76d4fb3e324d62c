"""The command line of `shadow-mcp`."""

import argparse
import os
import sys
from urllib.parse import urlsplit

from shadow_asgi.stdio.candidate import CandidateSide
from shadow_asgi.stdio.pipes import Address, Pipes
from shadow_asgi.stdio.production import ProductionSide


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="shadow-mcp",
        description="Run a stdio MCP server. With SHADOW_SIDE=production, record its tool calls. "
        "With SHADOW_SIDE=candidate, have Shadow's gateway answer them.",
    )
    parser.add_argument("--record", required=True, type=_address, help="the tool server's record_listen")
    parser.add_argument("--replay", type=_address, help="its replay_listen, which a sealed candidate lacks")
    parser.add_argument("command", nargs="+", help="the server and its arguments, after --")
    flags = parser.parse_args()
    try:
        pipes = Pipes(flags.command)
    except OSError as error:
        parser.error(f"{flags.command[0]}: {error.strerror}. Give the command that starts the server.")

    side = os.environ.get("SHADOW_SIDE")
    candidate = CandidateSide(pipes, flags.replay or flags.record, is_declared=side == "candidate")
    status = pipes.relay(
        ProductionSide(pipes, flags.record, candidate) if side == "production" else candidate
    )
    sys.stderr.flush()
    # A thread may still be reading from the client, and would hold up an ordinary exit.
    os._exit(status)


def _address(text: str) -> Address:
    parts = urlsplit(f"//{text}")
    try:
        if parts.netloc == text and parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not an address. Write it as HOST:PORT.")


if __name__ == "__main__":
    main()
