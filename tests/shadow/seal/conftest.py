import shutil
import sys
from pathlib import Path

import psutil
import pytest
import requests

from tests.sealing import need_seal


@pytest.fixture
def agent(shadow):
    """The command of obedient.py, which is in the installation's folder, without its port."""
    need_seal()
    shutil.copy(Path(__file__).with_name("obedient.py"), shadow.folder)
    return [sys.executable, "obedient.py"]


def chat(expression):
    return {"model": "agent", "messages": [{"role": "user", "content": expression}]}


def tell(port, expression):
    reply = requests.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=chat(expression), timeout=30)
    return reply.json()["choices"][0]["message"]["content"]


def agents_under(process):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        try:
            if child.cmdline()[1:2] == ["obedient.py"]:
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
