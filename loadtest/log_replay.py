"""Measures how `shadow replay` grows with its log: python -m loadtest.log_replay [MEGABYTES]

It replays a log of 100 MB, and then one ten times as large, to a scripted candidate on this machine.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from loadtest.figures import Figure, show
from tests.harness import Services

_GROWTH = 10
_WORDS = 1200
_REPLY = {
    "model": "m",
    "choices": [
        {"message": {"role": "assistant", "content": "It ships on Friday."}, "finish_reason": "stop"}
    ],
    "usage": {"prompt_tokens": 2500, "completion_tokens": 5},
}
_CONFIG = """
prices.m = { input = 1, output = 5 }
graders = [{ name = "right", type = "pattern", pattern = "Friday" }]
"""


@dataclass(frozen=True)
class Run:
    lines: int
    cpu_seconds: float
    peak_megabytes: float


def write_log(path: Path, megabytes: int) -> int:
    """Writes different exchanges of about 10 KB, a second apart. Half have a session. Returns their count."""
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(5000)]
    lines = 0
    with path.open("w") as file:
        while file.tell() < megabytes * 1e6:
            question = f"Order {lines}: {' '.join(draw.choices(words, k=_WORDS))}"
            exchange = {
                "started_at": 1_767_000_000 + lines,
                "session": f"user {lines}" if lines % 2 else None,
                "request": {"body": {"model": "m", "messages": [{"role": "user", "content": question}]}},
                "response": {"body": _REPLY},
            }
            file.write(json.dumps(exchange) + "\n")
            lines += 1
    return lines


def replay(megabytes: int, url: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        lines = write_log(Path(folder, "log.jsonl"), megabytes)
        Path(folder, "shadow.toml").write_text(_CONFIG)
        command = [
            sys.executable,
            "-m",
            "shadow",
            "replay",
            "log.jsonl",
            "--candidate",
            url,
            "--no-side-effects",
        ]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The twin was not promoted: exit status {os.waitstatus_to_exitcode(status)}.")
    return Run(lines, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


async def answer(request: web.Request) -> web.Response:
    await request.read()
    return web.json_response(_REPLY)


def main() -> None:
    megabytes = int(sys.argv[1]) if sys.argv[1:] else 100
    candidate, services = web.Application(), Services()
    candidate.router.add_post("/v1/chat/completions", answer)
    try:
        url = services.serve(candidate)
        small, large = replay(megabytes, url), replay(_GROWTH * megabytes, url)
    finally:
        services.close()
    figures = []
    for run in (small, large):
        figures.append(Figure(f"CPU for {run.lines:,} lines", run.cpu_seconds, "s"))
        figures.append(Figure(f"peak memory for {run.lines:,} lines", run.peak_megabytes, "MiB"))
    figures.append(Figure("CPU, large over small", large.cpu_seconds / small.cpu_seconds, "x", at_most=12))
    figures.append(
        Figure("memory, large over small", large.peak_megabytes / small.peak_megabytes, "x", at_most=1.2)
    )
    for figure in figures:
        show(figure)
    sys.exit(any(figure.missed for figure in figures))


if __name__ == "__main__":
    main()
