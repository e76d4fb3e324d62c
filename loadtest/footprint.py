"""Measures what `shadow run` costs while it starts, while it is idle and while every judge is down.

Two installations of the released commit and two of this one start in turn, each on an empty folder, and store
one pair. One of each is then left idle. The others lose their judges and are sent more requests. All four are
measured over the same minute, with their child processes. Agents and judges are scripted.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil
from aiohttp import web

from loadtest import released
from loadtest.figures import Figure, show
from shadow.demo.judge import PERSONALITIES, judge_app
from tests.harness import Services, Shadow, scripted_judge
from tests.waiting import answers

_WAITING_SAMPLES = 40
_SETTLE_SECONDS, _MEASURED_SECONDS = 15, 60
_START_SECONDS = 300
_REQUEST = {"model": "agent", "messages": [{"role": "user", "content": "Where is my order?"}]}
_RESPONSE = {
    "model": "agent",
    "choices": [{"message": {"role": "assistant", "content": "It ships today."}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 12, "completion_tokens": 4, "total_tokens": 16},
}


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    written_bytes: int


class Installation:
    """A `shadow run` with one candidate and three judges, at its default intervals."""

    def __init__(self, stack: ExitStack, environment: dict[str, str], agent: str, judges: str) -> None:
        self.shadow = Shadow(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(self.shadow.close)
        self.shadow.environment |= environment
        del self.shadow.config["server"]["interval"]
        candidate = {"name": "twin", "url": agent}
        if environment:
            # The released commit does not know this key, and None leaves it out.
            candidate["side_effects"] = None
        self.shadow.configure(
            production={"url": agent},
            candidates=[candidate],
            judges=[scripted_judge(judges, name) for name in PERSONALITIES],
        )
        began = time.monotonic()
        self._process = psutil.Process(self.shadow.start("run").pid)
        self._wait_until(lambda: answers(f"{self.shadow.admin}/readyz"))
        self.ask(1)
        # Asking the server would add to the work that is being timed.
        self._wait_until(lambda: '"stored"' in self.shadow.log)
        self.start_seconds = time.monotonic() - began
        self.start_cpu_seconds = self.usage().cpu_seconds

    def ask(self, count: int) -> None:
        for _ in range(count):
            self.shadow.ask(_REQUEST).raise_for_status()

    def usage(self) -> Usage:
        processes = [self._process, *self._process.children(recursive=True)]
        return Usage(
            sum(sum(process.cpu_times()[:2]) for process in processes),
            sum(process.io_counters().write_bytes for process in processes),
        )

    def _wait_until(self, condition) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(self.shadow.log)
            time.sleep(0.1)


def agent_app() -> web.Application:
    async def complete(_: web.Request) -> web.Response:
        return web.json_response(_RESPONSE)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    return app


def rates(installations: list[Installation]) -> list[tuple[float, float]]:
    """Returns the cores that each installation takes, and the KB that it writes in a second."""
    time.sleep(_SETTLE_SECONDS)
    before = [installation.usage() for installation in installations]
    time.sleep(_MEASURED_SECONDS)
    after = [installation.usage() for installation in installations]
    return [
        (
            (last.cpu_seconds - first.cpu_seconds) / _MEASURED_SECONDS,
            (last.written_bytes - first.written_bytes) / _MEASURED_SECONDS / 1000,
        )
        for first, last in zip(before, after, strict=True)
    ]


def start_figures(old: list[Installation], new: list[Installation]) -> list[Figure]:
    old_seconds, new_seconds = (statistics.mean(run.start_seconds for run in runs) for runs in (old, new))
    old_cpu, new_cpu = (statistics.mean(run.start_cpu_seconds for run in runs) for runs in (old, new))
    return [
        Figure("start to first pair, released", old_seconds, "s"),
        Figure("start to first pair", new_seconds, "s"),
        Figure("start to first pair, beside released", new_seconds / old_seconds, "x", at_most=0.6),
        Figure("CPU until the first pair, released", old_cpu, "s"),
        Figure("CPU until the first pair", new_cpu, "s"),
    ]


def measure() -> list[Figure]:
    old = released.environment()
    # The released commit has its bytecode, as an installed package does.
    packages = ["sampler", "judges", "stats", "shadow"]
    subprocess.run([sys.executable, "-m", "compileall", "-qq", *packages], cwd=released.ROOT, check=True)
    with ExitStack() as stack:
        lasting = Services()
        stack.callback(lasting.close)
        agent, judges = lasting.serve(agent_app()), lasting.serve(judge_app())
        with ExitStack() as until_outage:
            failing = Services()
            until_outage.callback(failing.close)
            failing_judges = failing.serve(judge_app())
            old_idle = Installation(stack, old, agent, judges)
            new_idle = Installation(stack, {}, agent, judges)
            new_down = Installation(stack, {}, agent, failing_judges)
            old_down = Installation(stack, old, agent, failing_judges)
        old_down.ask(_WAITING_SAMPLES)
        new_down.ask(_WAITING_SAMPLES)
        measured = rates([old_idle, new_idle, old_down, new_down])
    (old_cores, old_writes), (cores, writes), (old_down_cores, _), (down_cores, _) = measured
    return [
        *start_figures([old_idle, old_down], [new_idle, new_down]),
        Figure("idle cores, released", old_cores),
        Figure("idle cores", cores),
        Figure("idle cores, beside released", cores / old_cores, "x", at_most=0.2),
        Figure("idle writes a second, released", old_writes, "KB"),
        Figure("idle writes a second", writes, "KB", at_most=30),
        Figure("cores with every judge down, released", old_down_cores),
        Figure("cores with every judge down", down_cores),
        Figure("cores with every judge down, beside idle", down_cores / cores, "x", at_most=2),
    ]


if __name__ == "__main__":
    figures = measure()
    for figure in figures:
        show(figure)
    sys.exit(any(figure.missed for figure in figures))
