"""Saves the gateway's certificate authority to a file, and fails unless the NetworkPolicy is enforced.

A cluster whose network plugin lacks policies accepts them and ignores them. The evaluator's admin port is
open whenever its gateway is, and the policy forbids it, so reaching that port shows such a cluster.
"""

import os
import socket
import sys
from pathlib import Path
from urllib.request import urlopen

host = os.environ["SHADOW_GATEWAY_SERVICE_HOST"]
gateway_port = os.environ["SHADOW_GATEWAY_SERVICE_PORT_GATEWAY"]
admin_port = os.environ["SHADOW_GATEWAY_SERVICE_PORT_ADMIN"]


def fetch_authority() -> bytes:
    try:
        with urlopen(f"http://{host}:{gateway_port}/.shadow/ca.pem", timeout=10) as response:
            return response.read()
    except OSError as error:
        sys.exit(f"Shadow's gateway does not answer: {error}. Check the evaluator's log.")


fetch_authority()
try:
    socket.create_connection((host, int(admin_port)), timeout=3).close()
except OSError:
    # Asking again shows that the policy refused the connection, and not an evaluator that was stopping.
    Path(sys.argv[1]).write_bytes(fetch_authority())
else:
    sys.exit(
        "The NetworkPolicy is not enforced, so the candidate could act. Use a network plugin that has it."
    )
