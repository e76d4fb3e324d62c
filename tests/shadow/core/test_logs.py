import json
import subprocess
import sys

NOISY = """
import logging, warnings, structlog
from shadow.core import logs

logs.configure()
structlog.get_logger().info("stored", sample="a1")
logging.getLogger("a.library").info("chatter")
logging.getLogger("a.library").error("broken")
warnings.warn("a call was cancelled")
"""


def test_every_line_is_json_off_a_terminal():
    log = subprocess.run([sys.executable, "-c", NOISY], capture_output=True, text=True, check=True).stderr
    ours, library, warning = map(json.loads, log.splitlines())
    assert (ours["event"], ours["sample"]) == ("stored", "a1")
    assert (library["event"], library["level"]) == ("broken", "error")
    assert "a call was cancelled" in warning["event"]
