"""The half of `shadow replay` that reads log files: what it says first, its progress and its verdict."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rich.progress import Progress

from sampler import Salt, load_salt
from sampler.queue import QueueSettings, QueueUnavailable
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.core.errors import Unavailable
from shadow.gate.log_replay.run import LogReplay, Options
from shadow.gate.replay import Replayed, require_scorers
from shadow.reports.console import err
from shadow.reports.escaping import one_line
from shadow.sources.log_files.log import Log
from shadow.storage.log_index import open_log_index
from stats import counted


def replay_log(
    config: Config, candidate: CandidateSettings, options: Options, *, dry_run: bool
) -> Replayed | None:
    """Reads the files, says what their replay will cost, and runs it unless this is a dry run."""
    require_scorers(config)
    salt = salt_for(config, is_kept=options.keeper is not None)
    with open_log_index() as index:
        log = Log(index, config, salt)
        with _progress() as progress:
            bar = progress.add_task("Reading", total=_size(options.files))
            log.read(options.files, lambda size: progress.advance(bar, size))
            replay = LogReplay(log, config, candidate, salt, options)
        for sentence in (*on_the_log(log), *_on_the_cost(replay)):
            say(sentence)
        if dry_run:
            return None
        try:
            with _progress() as progress:
                bar = progress.add_task("Replaying", total=replay.planned, completed=replay.resumed)
                verdict = asyncio.run(replay.run(lambda: progress.advance(bar)))
        except KeyboardInterrupt:
            say("Interrupted. Run the same command again to go on from here.")
            raise
    if options.keeper:
        say(f"Kept. With `shadow serve`, see {config.server.url}/comparisons/{replay.comparison.id}")
    return verdict


def salt_for(config: Config, *, is_kept: bool) -> Salt:
    """Loads the installation's salt where `shadow forget` will need it. Otherwise no broker is asked."""
    try:
        return asyncio.run(load_salt(config.queue if is_kept else QueueSettings(), config.data_dir))
    except QueueUnavailable as error:
        raise Unavailable(str(error)) from None


def _progress() -> Progress:
    return Progress(console=err, transient=True, disable=not err.is_terminal)


def _size(files: Sequence[Path]) -> int | None:
    with suppress(OSError):
        return sum(file.stat().st_size for file in files) or None
    return None


def say(sentence: str) -> None:
    err.print(one_line(sentence), markup=False, highlight=False, soft_wrap=True)


def on_the_log(log: Log) -> Iterator[str]:
    repeats = f", and left out {counted(log.repeats, 'repeat')}" if log.repeats else ""
    yield f"Read {counted(log.samples, 'sample')} from {' and '.join(log.kinds)}{repeats}."
    for reason, skipped in log.skipped.items():
        yield f"Skipped {skipped.count:,} as {reason}, such as {skipped.first}"


def _on_the_cost(replay: LogReplay) -> Iterator[str]:
    if replay.resumed:
        yield f"Resuming after {counted(replay.resumed, 'sample')}. To start over, add --fresh."
    preview, left = replay.preview, replay.planned - replay.resumed
    rounded = float(f"{left * preview.tokens:.2g}")
    cost = f"{rounded:,.0f} tokens"
    if preview.dollars:
        cost += f" and ${max(left * preview.dollars, 0.01):,.2f}"
    yield f"Replaying all {left:,} would take about {cost}. It stops once the verdict is in."
    if preview.unpriced:
        yield f"No price is known for {', '.join(preview.unpriced)}."
