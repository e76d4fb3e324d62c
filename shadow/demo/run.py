"""Sends the example customers through the proxy until both candidates have a verdict."""

import asyncio
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
from pydantic import JsonValue
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from shadow.cli.options import err, out
from shadow.cli.verdicts import print_verdict
from shadow.client import Api, Unavailable
from shadow.demo.customers import requests
from shadow.demo.stage import Stage, set_stage
from shadow.errors import UserError
from stats.verdict import Decision, Verdict

_CANDIDATES = ("defective", "sound")
_MOST_REQUESTS = 1500
# How far the traffic runs ahead of the evaluator, and how often progress is printed off a terminal.
_LEAD = 100
_STALL_SECONDS = 300


async def run_demo(judges: Sequence[str], keep: bool) -> None:
    if judges:
        await _check(judges)
    out.print(
        "Two new versions of a scripted support agent are on trial. One is defective.\n"
        "Requests take the real proxy, queue, evaluator and store.\n"
        f"Judges: {', '.join(judges) or 'scripted'}.\n"
    )
    demo = asyncio.current_task()
    assert demo
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, demo.cancel)
    with tempfile.TemporaryDirectory(prefix="shadow-demo-") as folder:
        async with set_stage(Path(folder), judges) as stage, aiohttp.ClientSession() as session:
            api = Api(session, stage.server)
            await _await_start(stage, api)
            for name, verdict in (await _send_traffic(stage, api)).items():
                out.print()
                print_verdict(name, verdict)
            if not keep:
                out.print("\n`shadow demo --keep` leaves this running, with its dashboard.")
                return
            out.print(
                f"\nDashboard: {stage.server}\nProxy:     {stage.proxy}\nConfig:    {stage.config}",
                soft_wrap=True,
            )
            out.print("Ctrl-C stops it and deletes its data.")
            with suppress(asyncio.CancelledError):
                await stage.shadow.wait()


async def _check(models: Sequence[str]) -> None:
    from judges import JudgeSettings, Panel

    with err.status("Trying the judges"):
        for name, problem in await Panel([JudgeSettings(model=model) for model in models]).check():
            if problem:
                raise UserError(f"--judge {name}: {problem}")


async def _await_start(stage: Stage, api: Api) -> None:
    with err.status("Starting Shadow"):
        for _ in range(_STALL_SECONDS * 5):
            with suppress(Unavailable):
                if (await api.get(dict[str, Any], "/status"))["proxies"]:
                    return
            if stage.shadow.returncode is not None:
                break
            await asyncio.sleep(0.2)
    raise UserError(f"The demo could not start: {_last_words(stage)}")


async def _send_traffic(stage: Stage, api: Api) -> dict[str, Verdict]:
    waiting, sent, done, stalled = requests(_MOST_REQUESTS), 0, 0, 0
    columns = (TextColumn("{task.description}"), BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Judging", total=_LEAD)
        while stalled < _STALL_SECONDS:
            batch = waiting[sent : done + _LEAD]
            await asyncio.gather(*(_ask(api.session, stage.proxy, body) for body in batch))
            sent += len(batch)
            await asyncio.sleep(1)

            status = await api.get(dict[str, Any], "/status")
            before, done = done, status["stages"]["stored"] + sum(status["dropped"].values())
            stalled = 0 if done > before else stalled + 1
            verdicts = {name: await api.get(Verdict, f"/candidates/{name}/gate") for name in _CANDIDATES}
            standing = ", ".join(f"{name}: {each.verdict}" for name, each in verdicts.items())
            progress.update(bar, description=standing, completed=done, total=sent)
            if progress.disable and done // _LEAD > before // _LEAD:
                err.print(f"{done} requests judged. {standing}")
            if done == _MOST_REQUESTS or Decision.COLLECTING not in (
                each.verdict for each in verdicts.values()
            ):
                return verdicts
    raise UserError(f"The demo made no progress for {_STALL_SECONDS} s: {_last_words(stage)}")


async def _ask(session: aiohttp.ClientSession, proxy: str, body: JsonValue) -> None:
    async with session.post(f"{proxy}/v1/chat/completions", json=body, raise_for_status=True) as response:
        await response.read()


def _last_words(stage: Stage) -> str:
    return stage.log.read_text().strip().rpartition("\n")[2]
