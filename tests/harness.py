"""Real `shadow` processes, and scripted services for them to talk to."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, suppress

import pytest
import requests
import tomli_w

from shadow.core.listening import listening
from tests.waiting import answers, eventually, free_port


class Services:
    """Serves aiohttp applications from a thread, so that a test can be plain blocking code."""

    def __init__(self):
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._stack = AsyncExitStack()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def serve(self, app, port=0):
        """The application's URL."""
        return self._wait(self._stack.enter_async_context(listening(app, f"127.0.0.1:{port}", "test")))

    def close(self):
        self._wait(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _run(self):
        # Leaving the runner cancels handlers that still wait.
        with self._runner:
            self._loop.run_forever()

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def harmless(candidate):
    """Declares that a scripted agent cannot act, unless it is to be sealed or `side_effects` is None."""
    if "url" in candidate and "gateway_listen" not in candidate:
        candidate = {"side_effects": "none"} | candidate
    return {key: value for key, value in candidate.items() if value is not None}


def scripted_judge(url, name="scripted-fair", **settings):
    """A [[judges]] entry for `shadow.demo.judge.judge_app`, or any other local server at `url`."""
    reach = {"api_base": f"{url}/v1", "api_key_env": "SCRIPTED_JUDGE_KEY"}
    return {"model": f"openai/{name}", "name": name, "scripted": True, **reach, **settings}


class Shadow:
    """One installation in a folder of its own: a config on free ports, and the processes started from it."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"SCRIPTED_JUDGE_KEY": "none", "COLUMNS": "200"}
        self.processes = []
        # Words that go before each command, such as those that change its user.
        self.prefix = []
        proxy, admin, server = (f"127.0.0.1:{free_port()}" for _ in range(3))
        self.proxy, self.admin, self.server = (f"http://{address}" for address in (proxy, admin, server))
        self.config = {
            "proxy": {"listen": proxy, "admin_listen": admin},
            "sampling": {"rate": 1.0},
            "server": {"listen": server, "interval": 0.5},
        }
        self.configure()

    def configure(self, **sections):
        """Write the config. A section that is a table is merged into what it held."""
        if "candidates" in sections:
            sections["candidates"] = [harmless(candidate) for candidate in sections["candidates"]]
        for name, values in sections.items():
            self.config[name] = (
                {**self.config.get(name, {}), **values} if isinstance(values, dict) else values
            )
        (self.folder / "shadow.toml").write_text(tomli_w.dumps(self.config))
        return self

    def start(self, *arguments):
        """A long-running command in a process group of its own. Its log goes to `self.log`."""
        with (self.folder / "shadow.log").open("a") as log:
            process = subprocess.Popen(**self._launch(arguments), stderr=log, start_new_session=True)
        self.processes.append(process)
        return process

    def run(self, *arguments):
        """`shadow run`, once it serves."""
        process = self.start("run", *arguments)
        self.await_ready()
        return process

    def await_ready(self):
        def ready():
            if any(process.poll() == 2 for process in self.processes):
                raise RuntimeError(self.log)
            return answers(f"{self.admin}/readyz") and answers(f"{self.server}/readyz")

        eventually(ready)

    def command(self, *arguments):
        """Run to its end. If it takes too long, whatever it started is killed with it."""
        capture = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(**self._launch(arguments), **capture, start_new_session=True) as process:
            try:
                output = process.communicate(timeout=400)
            except BaseException:
                self.kill(process)
                raise
        return subprocess.CompletedProcess(process.args, process.returncode, *output)

    def json(self, *arguments):
        result = self.command(*arguments, "--json")
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    def ask(self, body, path="/v1/chat/completions", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return requests.post(self.proxy + path, json=body, headers=headers, timeout=60)

    def get(self, path, **query):
        reply = requests.get(f"{self.server}/api/v1{path}", query, timeout=60)
        assert reply.ok, reply.text
        return reply.json()

    def post(self, path, **body):
        return requests.post(f"{self.server}/api/v1{path}", json=body, timeout=60)

    def settled(self, sampled, seconds=120):
        """The status, once this many samples are each stored or counted under a reason."""

        def accounted_for():
            status = self.get("/status")
            assert status["stages"]["stored"] + sum(status["dropped"].values()) == sampled, status
            assert status["stages"]["sampled"] == sampled, status
            return status

        return eventually(accounted_for, seconds)

    def report(self, candidate, units):
        """A candidate's verdict, once it has read this many units. Each candidate's gets there by itself."""

        def whole():
            report = self.get(f"/candidates/{candidate}/gate")
            assert report["units"] == units, report
            return report

        return eventually(whole)

    @property
    def log(self):
        return (self.folder / "shadow.log").read_text()

    def stop(self, process):
        process.terminate()
        return process.wait(60)

    def kill(self, process):
        """kill -9 of a process and its children."""
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        for process in self.processes:
            self.kill(process)

    def _launch(self, arguments):
        command = [*self.prefix, sys.executable, "-m", "shadow", *map(str, arguments)]
        return {"args": command, "cwd": self.folder, "env": os.environ | self.environment}


@pytest.fixture
def services():
    services = Services()
    yield services
    services.close()


@pytest.fixture
def shadow(tmp_path, services):
    shadow = Shadow(tmp_path)
    yield shadow
    shadow.close()
    if shadow.processes:
        print(shadow.log[-5000:])
