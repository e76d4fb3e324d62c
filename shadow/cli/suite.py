"""`shadow suite`: run, score, add to and audit suites of tasks."""

import asyncio
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shadow.cli.options import AsJson, ConfigPath, Listen
from shadow.core.errors import UserError
from shadow.reports.console import err, out, print_json

if TYPE_CHECKING:
    from shadow.suites.runner import Runner
    from shadow.suites.runs import Run

app = typer.Typer(no_args_is_help=True, help="Run a file of tasks offline, and grow it from live failures.")

SuiteFile = Annotated[Path, typer.Argument(help="The suite, in YAML or JSON Lines.")]


@app.command()
def run(
    file: SuiteFile,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME|URL", help="A candidate, production or a URL to test.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="What to call this build of the agent.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only tasks with this tag. Repeatable.")] = None,
    trials: Annotated[
        int | None, typer.Option("--trials", "-k", min=1, max=100, help="For each task.")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, max=256, help="Trials at a time.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="An earlier run's file to compare with.")] = None,
    keep: Annotated[Path | None, typer.Option("--out", help="Copy the run's file here.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write a report in Markdown here.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not resume an interrupted run.")] = False,
    store: Annotated[bool, typer.Option(help="Store the run, for the dashboard and the audit.")] = True,
    listen: Listen = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Run every task against an agent. Exit 0 promote, 1 block, 3 undecided."""
    from shadow.config import load
    from shadow.reports import suite_files
    from shadow.reports.suite_terminal import print_run
    from shadow.reports.terminal import exit_status
    from shadow.runtime.suite_client import upload
    from shadow.suites import files, runs
    from shadow.suites.runner import Choices, Runner
    from shadow.suites.summary import summarise
    from shadow.tools import offline
    from stats import Verdict

    settings, suite = offline.moved(load(config), listen or ()), files.load(file)
    overrides = {"trials": trials or suite.trials, "concurrency": concurrency or suite.concurrency}
    runner = Runner(
        suite.model_copy(update=overrides), file, settings, Choices(tag or (), agent, version, fresh)
    )
    baseline_run = runs.read(baseline) if baseline else None
    finished, path = asyncio.run(_with_progress(runner))
    summary = summarise(finished, baseline_run, settings.gate)
    if as_json:
        print_json(summary)
    else:
        print_run(finished, summary)
    err.print(f"\nThe run is in {path}", soft_wrap=True)
    if store:
        try:
            asyncio.run(upload(settings, finished, baseline_run, summary))
        except UserError as error:
            err.print(f"It was not stored: {error}")
    if keep:
        _write(keep, path.read_text("utf-8"))
    if junit:
        _write(junit, suite_files.junit(finished, summary))
    if markdown:
        _write(markdown, suite_files.markdown(finished, summary))
    raise typer.Exit(exit_status(Verdict(summary.verdict)))


@app.command()
def score(
    file: Annotated[Path, typer.Argument(help="Rows of task_id and reward, in CSV or JSON Lines.")],
    threshold: Annotated[float, typer.Option(min=0, max=1, help="The least reward that passes.")] = 1.0,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Give pass@k and pass^k for trials that were recorded elsewhere."""
    from shadow.config import load
    from shadow.suites.scores import score_file

    rates = score_file(file, threshold, load(config).gate.alpha)
    if as_json:
        print_json(rates)
    else:
        from shadow.reports.suite_terminal import print_rates

        print_rates(rates)


@app.command()
def add(
    file: SuiteFile,
    pair: Annotated[list[str] | None, typer.Option(metavar="ID", help="This pair. Repeatable.")] = None,
    incident: Annotated[str | None, typer.Option(metavar="ID", help="This incident's examples.")] = None,
    thumbs_down: Annotated[
        int, typer.Option(metavar="N", help="The latest answers that users disliked.")
    ] = 0,
    worst: Annotated[int, typer.Option(metavar="N", help="A candidate's worst regressions.")] = 0,
    candidate: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose pairs, if there are several.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Draft tasks from live traffic, and add them to a suite or begin one."""
    from shadow.config import load
    from shadow.runtime.suite_client import draft_tasks
    from shadow.suites import files
    from shadow.suites.additions import add_drafts
    from stats import counted

    if not (pair or incident or thumbs_down or worst):
        raise UserError("suite add: nothing was chosen. Give --pair, --incident, --thumbs-down or --worst.")
    settings = load(config)
    existing_tasks = files.load(file).tasks if file.exists() else ()
    drafts = asyncio.run(draft_tasks(settings, pair or [], incident, thumbs_down, worst, candidate))
    result = add_drafts(file, existing_tasks, drafts)
    if as_json:
        print_json(result)
    else:
        out.print(f"Added {counted(len(result.added), 'task')} to {file}. Read them before you commit them.")
        if result.duplicates:
            out.print(f"It held {result.duplicates:,} already.")
        if result.need_a_judge:
            out.print(
                f"These got an untried assertion, which needs a judge: {', '.join(result.need_a_judge)}."
            )
    if result.gone:
        raise UserError(f"{', '.join(result.gone)}: no live sample with this id still has its text.")


@app.command()
def audit(
    file: SuiteFile,
    run: Annotated[list[Path] | None, typer.Option(help="Also read this run's file. Repeatable.")] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Find the tasks that are flaky, broken, idle, repeated or missing."""
    from shadow.config import load
    from shadow.core.errors import Unavailable
    from shadow.reports.suite_terminal import print_audit
    from shadow.runtime.suite_client import read_history
    from shadow.suites import audit as auditing
    from shadow.suites import files, runs
    from shadow.suites.summary import tally

    settings, suite = load(config), files.load(file)
    from_files: list[auditing.Past] = []
    for path in run or ():
        past_run = runs.read(path)
        from_files.append((past_run.header, tally(past_run)))
    try:
        stored, common = asyncio.run(read_history(settings, suite.name))
    except Unavailable as error:
        stored, common = [], []
        err.print(f"Neither stored runs nor production's traffic were read: {error}")
    runs_by_id = {header.id: (header, results) for header, results in (*from_files, *stored)}
    result = asyncio.run(auditing.audit(suite, file, settings, list(runs_by_id.values()), common))
    if as_json:
        print_json(result)
    else:
        print_audit(result)


async def _with_progress(runner: "Runner") -> tuple["Run", Path]:
    """Run a suite with a progress bar, and return the run and its file. An interruption exits with 130."""
    from rich.progress import MofNCompleteColumn, Progress

    # SIGTERM cancels the run, which ends each trial's commands and runs its tear-down, as Ctrl-C does.
    main_task = asyncio.current_task()
    assert main_task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main_task.cancel)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:

        def show(run: "Run") -> None:
            done, total = len(run.trials), len(run.header.tasks) * run.header.trials
            if not progress.tasks:
                progress.add_task("Trials", total=total)
                if done:
                    err.print(f"Resuming after {done:,} of {total:,} trials. --fresh would begin again.")
            elif progress.disable and done < total and done % max(total // 10, 10) == 0:
                err.print(f"{done:,} of {total:,} trials")
            progress.update(progress.task_ids[0], completed=done)

        try:
            return await runner.run(show)
        except asyncio.CancelledError:
            err.print("Interrupted. The same command resumes the run.")
            raise typer.Exit(130) from None
        except UserError:
            if any(task.completed for task in progress.tasks):
                err.print("The finished trials are kept. The same command resumes the run.")
            raise


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
