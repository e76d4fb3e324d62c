"""`shadow run` with a listener and no proxy."""

import requests

from tests.shadow.ingest.rig import exchange
from tests.waiting import answers, eventually, free_port


def test_shadow_runs_with_a_listener_in_place_of_a_proxy(shadow):
    address = f"127.0.0.1:{free_port()}"
    process = shadow.configure(ingest={"listen": address}).start("run")
    eventually(lambda: answers(f"http://{address}/healthz") and answers(f"{shadow.server}/readyz"))
    assert requests.post(f"http://{address}/exchanges", json=exchange(), timeout=60).ok
    assert shadow.settled(1)["stages"]["stored"] == 1
    assert not answers(f"{shadow.admin}/readyz")
    assert shadow.stop(process) == 0
