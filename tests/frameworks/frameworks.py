"""How each framework's agent and client are started, and the config that Shadow needs for it."""

import json
import os
import shlex
import shutil
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.absent import ROOT
from tests.frameworks.environments import node_modules, python_environment
from tests.waiting import eventually, free_port

HERE = Path(__file__).parent
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OPENAI_API_KEY": "none",
}


@dataclass(frozen=True)
class Framework:
    """One framework, whose files are in the folder of its name."""

    name: str
    # The agent's server. Without one the agent runs in the client, and the proxy is in front of its model.
    server: str | None
    client: str = "python talk.py"
    example: Path | None = None
    # The lines that docs/frameworks.md gives for it.
    sampling: dict = field(default_factory=dict)
    # The steps that an answer shows when the agent has tracked an order.
    steps: tuple = ("track",)
    # A sample is one of the customer's turns, or else one call to the model.
    samples_per_conversation: int = 4


FRAMEWORKS = [
    Framework(
        "langgraph",
        "langgraph dev --no-browser --no-reload --n-jobs-per-worker 20 --port {port}",
        example=ROOT / "examples" / "langgraph",
    ),
    Framework("openai_agents", server=None, steps=(), samples_per_conversation=5),
    Framework("a2a", "python agent.py {port}", sampling={"routes": ["/a2a"]}, steps=()),
    Framework(
        "adk", "adk api_server --no-reload --session_service_uri memory:// --port {port} .", "node talk.mjs"
    ),
    Framework("agui", "python agent.py {port}", "node talk.mjs", sampling={"routes": ["/agent"]}),
    Framework("vercel", "node agent.mjs {port}", "node talk.mjs", sampling={"routes": ["/api/chat"]}),
]


class Processes:
    """A framework's servers and client. Each runs in a copy of its files, and logs to `log` there."""

    def __init__(self, framework, folder):
        self.framework = framework
        self.folder = folder
        self.source = HERE / framework.name
        self.environment = os.environ | OFFLINE
        self.started = {}
        self.ports = {}
        if (self.source / "requirements.lock").exists():
            self.environment["PATH"] = f"{python_environment(self.source)}{os.pathsep}{os.environ['PATH']}"
        if (self.source / "package-lock.json").exists():
            (folder / "node_modules").symlink_to(node_modules(self.source))

    def serve(self, name, model_url, public_url):
        """Starts the agent in front of a model, and returns its URL."""
        if self.framework.server is None:
            return model_url
        port = self.ports[name] = free_port()
        variables = {"OPENAI_BASE_URL": f"{model_url}/v1", "PUBLIC_URL": public_url}
        self._start(name, self.framework.server.format(port=port), variables)
        return f"http://127.0.0.1:{port}"

    def await_servers(self):
        for name in self.ports:
            eventually(lambda name=name: self._listens(name), seconds=240)

    def connect(self, url):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._start("client", f"{self.framework.client} {url}", {}, **pipes)

    def say(self, texts):
        """Sends each customer's text at once, and returns the replies. Both are keyed by order number."""
        client = self.started["client"]
        print(json.dumps(texts), file=client.stdin, flush=True)
        line = client.stdout.readline()
        assert line, self.log("client")
        return {int(number): reply for number, reply in json.loads(line).items()}

    def log(self, name):
        return (self.folder / name / "log").read_text()[-3000:]

    def close(self):
        for process in self.started.values():
            with process:
                process.kill()

    def _start(self, name, command, variables, **pipes):
        home = self.folder / name
        leftovers = shutil.ignore_patterns(".*", "node_modules")
        shutil.copytree(self.source, home, ignore=leftovers)
        if self.framework.example:
            shutil.copytree(self.framework.example, home, ignore=leftovers, dirs_exist_ok=True)
        for runner in HERE.glob("talk.*"):
            shutil.copy(runner, home)
        with (home / "log").open("w") as log:
            streams = {"stdout": log, "stderr": log, **pipes}
            environment = self.environment | variables
            self.started[name] = subprocess.Popen(shlex.split(command), cwd=home, env=environment, **streams)

    def _listens(self, name):
        if self.started[name].poll() is not None:
            raise RuntimeError(self.log(name))
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports[name])) == 0
