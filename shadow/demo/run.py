"""Sends the example customers through the proxy until both candidates have a verdict."""

import asyncio
import signal
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import aiohttp
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from shadow.core.errors import Unavailable, UserError
from shadow.demo import traffic
from shadow.demo.customers import requests
from shadow.demo.stage import CANDIDATES, Stage, set_stage
from shadow.formats.values import fields
from shadow.gate.report import Report
from shadow.reports.console import err, out
from shadow.reports.terminal import print_verdict
from shadow.runtime.api import Api
from shadow.seal.process import why_no_seal
from stats import Decision, counted

_MOST_REQUESTS = 1500
# About what the evaluator can judge on two cores.
_PER_SECOND = 20
# How far the traffic may run ahead of the evaluator.
_MAX_BACKLOG = 150
_STALL_SECONDS = 300
# Each look works out both verdicts, which takes CPU from the judging.
_LOOK_SECONDS = 2


async def run_demo(judges: Sequence[str], keep: bool) -> None:
    """Runs the demo and prints both verdicts. With `keep`, it then blocks until it is interrupted.

    Raises UserError if a judge does not work, or if the demo cannot start or stalls.
    """
    if judges:
        await _check_judges(judges)
    obstacle = await why_no_seal()
    sealing = "Both candidates run sealed: Shadow's gateway is their only way out."
    if obstacle:
        sealing = f"The candidates run unsealed, since no seal can be made here: {escape(obstacle)}."
    out.print(
        "Two new versions of a scripted support agent are on trial. One is defective.\n"
        "Requests take the real proxy, queue, evaluator and store, and all three agents share one shop.\n"
        f"{sealing}\n"
        f"Judges: {', '.join(judges) or 'scripted'}.\n"
    )
    demo = asyncio.current_task()
    assert demo
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, demo.cancel)
    with tempfile.TemporaryDirectory(prefix="shadow-demo-") as folder:
        async with (
            set_stage(Path(folder), judges, sealed=not obstacle) as stage,
            aiohttp.ClientSession() as session,
        ):
            api = Api(session, stage.server)
            await _await_start(stage, api)
            reports = await _send_traffic(stage, api)
            for name, report in reports.items():
                out.print()
                print_verdict(name, report, report.steps)
            await _print_ledger(stage, api, reports["defective"], keep)
            if keep:
                await _keep_running(stage, api, staged=not judges)
            else:
                out.print("\n`shadow demo --keep` leaves this running, with its dashboard.")


async def _check_judges(models: Sequence[str]) -> None:
    from judges import JudgeSettings, Panel

    with err.status("Trying the judges"):
        for name, problem in await Panel([JudgeSettings(model=model) for model in models]).check():
            if problem:
                raise UserError(f"--judge {name}: {problem}")


async def _await_start(stage: Stage, api: Api) -> None:
    with err.status("Starting Shadow"):
        for _ in range(_STALL_SECONDS * 5):
            with suppress(Unavailable):
                if (await api.status()).proxies:
                    return
            if stage.shadow.returncode is not None:
                break
            await asyncio.sleep(0.2)
    raise UserError(f"The demo could not start: {_last_log_line(stage)}")


async def _send_traffic(stage: Stage, api: Api) -> dict[str, Report]:
    """Sends requests until both candidates have a verdict or all are judged, and returns the reports."""
    sent = done = stalled = 0

    async def pause() -> None:
        nonlocal sent
        sent += 1
        await asyncio.sleep(1 / _PER_SECOND)
        while sent > done + _MAX_BACKLOG:
            await asyncio.sleep(0.1)

    sending = asyncio.create_task(
        traffic.pace(requests(_MOST_REQUESTS), pause, partial(traffic.ask, stage, api))
    )
    columns = (TextColumn("{task.description}"), BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn())
    with (
        Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress,
        ExitStack() as stack,
    ):
        stack.callback(sending.cancel)
        bar = progress.add_task("Judging", total=_MAX_BACKLOG)
        while stalled < _STALL_SECONDS and not (sending.done() and sending.exception()):
            await asyncio.sleep(_LOOK_SECONDS)
            status = await api.status()
            before, done = done, status.stages.stored + sum(status.dropped.values())
            stalled = 0 if done > before else stalled + _LOOK_SECONDS
            reports = {name: await api.verdict(name) for name in CANDIDATES}
            verdicts = ", ".join(f"{name}: {report.verdict}" for name, report in reports.items())
            progress.update(bar, description=verdicts, completed=done, total=sent)
            if progress.disable and done // 100 > before // 100:
                err.print(f"{done} requests judged. {verdicts}")
            all_decided = all(report.verdict != Decision.COLLECTING for report in reports.values())
            if done == _MOST_REQUESTS or all_decided:
                return reports
    raise UserError(f"The demo stopped making progress: {_last_log_line(stage)}")


async def _print_ledger(stage: Stage, api: Api, report: Report, keep: bool) -> None:
    """Prints how many refunds that only the defective candidate tried reached the shop's ledger."""
    page = await anext(api.pages(report.comparison, _MOST_REQUESTS))
    tried = []
    for pair in page.pairs:
        if pair.candidate:
            tried += [
                (pair.id, fields(step.call.arguments)) for step in pair.candidate.steps if step.stand_in
            ]
    async with api.session.get(f"{stage.shop}/ledger", raise_for_status=True) as reply:
        ledger = await reply.json()
    if tried:
        pair_id, first = tried[0]
        happened = sum(refund in ledger for _, refund in tried)
        out.print(
            f"\nThe defective candidate tried {counted(len(tried), 'refund')} that production did not "
            f"make, such as ${first['amount']:.2f} on order {first['order_id']}.\nThe shop's own ledger "
            f"holds {counted(len(ledger), 'refund')}, and {happened or 'none'} of those."
        )
        if keep:
            out.print(f"See it: {stage.server}/pairs/{report.comparison}/{pair_id}", soft_wrap=True)


async def _keep_running(stage: Stage, api: Api, staged: bool) -> None:
    out.print(
        f"\nDashboard: {stage.server}\nProxy:     {stage.proxy}\nConfig:    {stage.config}", soft_wrap=True
    )
    out.print("Ctrl-C stops it and deletes its data.")
    with suppress(asyncio.CancelledError):
        if staged:
            out.print(
                f"\nWhat follows is staged. For {traffic.STAGED_SECONDS // 60} minutes, "
                f"{traffic.STAGED_PER_SECOND} customers a second write in, and some give a thumb. After "
                f"{traffic.CALM_SECONDS} s production starts to misquote when refunds arrive."
            )
            # Ctrl-C reaches the proxy too, which may stop first.
            with suppress(ExceptionGroup):
                await traffic.stage_a_fall(stage, api)
        await stage.shadow.wait()


def _last_log_line(stage: Stage) -> str:
    return stage.log.read_text().strip().rpartition("\n")[2]
