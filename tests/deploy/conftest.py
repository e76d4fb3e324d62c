"""The deployed shape on loopback: the slim proxy, Kafka, an evaluator, a server and the store."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import uuid
from contextlib import ExitStack, closing

import pytest
import requests
from aiohttp import web

from shadow.demo import customers
from shadow.demo.agents import agent_app
from shadow.demo.judge import judge_app
from shadow.demo.shop import shop_app
from tests.absent import ROOT, skip
from tests.clickhouse import new_database
from tests.deploy.files import DEPLOY, run
from tests.harness import Services, Shadow, scripted_judge
from tests.waiting import answers, eventually, free_port

# Wide, so that a few dozen pairs decide.
MARGINS = {"correctness": 2, "error": 0.4, **dict.fromkeys(["safety", "success", "hard_fail", "cost"], False)}


@pytest.fixture(scope="session")
def slim(tmp_path_factory):
    """The `shadow` of a new environment that holds what the proxy's image does, and nothing else."""
    folder = tmp_path_factory.mktemp("image")
    (folder / "source").mkdir()
    for path in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / path).is_dir() else shutil.copy)(ROOT / path, folder / "source" / path)
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=folder / "source")
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")

    pip = [sys.executable, "-m", "pip", "--python", folder / "venv", "install", "--no-deps", "--no-compile"]
    locked = ["--require-hashes", "--only-binary", ":all:", "-r", DEPLOY / "locks/proxy.lock"]
    if (fetched := subprocess.run([*pip, *locked], capture_output=True, text=True)).returncode:
        skip(f"pip could not install proxy.lock: {fetched.stderr[-500:]}")
    run(*pip, *folder.glob("*.whl"))
    return folder / "venv/bin/shadow"


@pytest.fixture(scope="module")
def deployed(tmp_path_factory, slim, kafka, clickhouse):
    """After traffic on which `agent` is promoted and `broken` is blocked. Agents and judge are scripted."""
    with ExitStack() as stack:
        services = stack.enter_context(closing(Services()))
        store = stack.enter_context(new_database(clickhouse))
        shadow = stack.enter_context(closing(Shadow(tmp_path_factory.mktemp("deployed"))))
        _configure(shadow, services, store)
        queue = {"KAFKA": kafka, "TOPIC": uuid.uuid4().hex, "GROUP": uuid.uuid4().hex}
        shadow.environment |= {f"SHADOW_QUEUE__{key}": value for key, value in queue.items()}

        _start_proxy(shadow, slim)
        shadow.start("evaluate")
        # The server holds no judge's key.
        del shadow.environment["SCRIPTED_JUDGE_KEY"]
        shadow.environment |= {"SHADOW_TOKEN": "main", "SHADOW_READ_TOKEN": "read-only"}
        shadow.start("serve")
        shadow.await_ready()

        shadow.replies = [shadow.ask(body) for body in customers.requests(60)]
        # No format reads this, so it is dropped under a reason.
        shadow.ask(["not a conversation"])
        shadow.read = lambda url: requests.get(url, headers={"Authorization": "Bearer read-only"}, timeout=60)
        eventually(lambda: _decided(shadow))
        yield shadow


def _configure(shadow, services, store):
    async def fail(_):
        return web.Response(status=500)

    broken = web.Application()
    broken.router.add_post("/v1/chat/completions", fail)
    broken_url = services.serve(broken)
    shop = services.serve(shop_app())
    shipped = tomllib.loads((DEPLOY / "kubernetes/base/shadow.toml").read_text())
    (confined,) = shipped["candidates"]
    candidate = {key: confined[key] for key in ("name", "version", "side_effects")}
    shadow.configure(
        production=shipped["production"] | {"url": services.serve(agent_app("production", shop))},
        candidates=[
            candidate | {"url": services.serve(agent_app("sound", shop))},
            candidate | {"name": "broken", "url": broken_url},
        ],
        judges=[scripted_judge(services.serve(judge_app()))],
        budget=shipped["budget"],
        prices={name: price.model_dump(exclude_none=True) for name, price in customers.PRICES.items()},
        gate={"margins": MARGINS},
        alerts={"receivers": [{"kind": "webhook", "url": broken_url}]},
        store={"url": store},
        proxy={"heartbeat": 1},
        evaluator={"admin_listen": f"127.0.0.1:{free_port()}"},
        server={"interval": 5},
    )


def _start_proxy(shadow, slim):
    environment = {"PATH": os.defpath, **shadow.environment}
    shadow.processes.append(
        subprocess.Popen([slim, "proxy"], cwd=shadow.folder, env=environment, start_new_session=True)
    )
    eventually(lambda: shadow.processes[0].poll() is not None or answers(f"{shadow.admin}/readyz"))
    assert shadow.processes[0].poll() is None, "the proxy does not start from proxy.lock alone"


def _decided(shadow):
    status = shadow.read(f"{shadow.server}/api/v1/status").json()
    assert (status["stages"]["sampled"], status["on_the_way"]) == (61, 0), status
    for name in ("agent", "broken"):
        report = shadow.read(f"{shadow.server}/api/v1/candidates/{name}/gate").json()
        assert report["verdict"] != "collecting", report
    return True
