"""The work of `shadow improve`: what it reads, what it says on the way, and what it leaves behind."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress

from shadow.cli.options import ask_server
from shadow.cli.replay_log import on_the_log, salt_for, say
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.core.errors import UserError
from shadow.formats.prices import Prices
from shadow.improve.allowance import Allowance, OutOfBudget
from shadow.improve.examples import Feedback, logged_conversations, stored_conversations
from shadow.improve.feedback import feedback_on
from shadow.improve.run import Improver, Options
from shadow.improve.search import Best
from shadow.improve.trial import Trial
from shadow.reports.console import err, out, print_json
from shadow.reports.improvement import candidate_entry, diff_of, print_trial
from shadow.runtime.api import Api
from shadow.sources.exports import exported, is_export
from shadow.sources.log_files.log import Log
from shadow.sources.stored_samples import StoredSample, from_store
from shadow.storage.log_index import open_log_index
from shadow.storage.pairs import Pair
from stats import counted, words

_MOST_STORED, _PAGE = 5000, 500
_NOT_SHOWN = 3


@dataclass(frozen=True, slots=True)
class _Result:
    """What `--json` prints."""

    better: bool
    calls: int
    dollars: float
    prompt_file: Path | None = None
    diff: str = ""
    candidates: str | None = None
    test: Trial | None = None


def improve_prompt(
    config: Config, options: Options, files: Sequence[Path], output: Path, *, dry_run: bool, as_json: bool
) -> int:
    """Runs the command, and returns its exit status."""
    improver = Improver(config, options)
    _prepare(improver, files, config, options.focus)
    for sentence in _on_the_plan(improver):
        say(sentence)
    if dry_run:
        return 0
    run = _Run(improver, output)
    try:
        with improver.connected(), _showing_progress(improver.allowance):
            trial = run.search_and_test()
    except (KeyboardInterrupt, UserError):
        if run.winner:
            say(f"Stopped. {run.file} holds the best prompt so far, which has not been tested.")
        else:
            say("Stopped before any proposal had taken the lead, so no prompt was written.")
        raise
    finally:
        allowance = improver.allowance
        say(f"Made {counted(allowance.calls, 'call')}, for about {words.dollars(allowance.dollars)}.")

    result = _conclude(improver, options.agent.model_copy(update={"name": _free_name(config)}), run, trial)
    if as_json:
        print_json(result)
    else:
        _print(result)
    return 0 if result.better else _NOT_SHOWN


@contextmanager
def _showing_progress(allowance: Allowance) -> Iterator[None]:
    """Shows the calls made, as a bar on a terminal, and elsewhere as a line after each tenth of them."""
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Calls", total=allowance.max_calls)

        def advance() -> None:
            progress.advance(bar)
            if not err.is_terminal and allowance.calls % math.ceil(allowance.max_calls / 10) == 0:
                say(f"Call {allowance.calls:,} of at most {allowance.max_calls:,}.")

        allowance.on_call = advance
        yield


class _Run:
    """The search and the test. `file` holds the winner so far, whenever they end."""

    def __init__(self, improver: Improver, output: Path) -> None:
        self.winner: str | None = None
        self._improver, self._output = improver, output
        self._unproven = output.with_name(f"{output.name}.unproven")
        # Only a prompt that is shown to be better may replace a file, which a candidate may be reading.
        self.file = self._unproven if output.exists() else output

    def search_and_test(self) -> Trial | None:
        search = self._improver.search(self._keep)
        say(f"The search ended after {counted(search.proposals, 'proposal')}, because {search.ending}.")
        for reason, count in search.rejections.most_common():
            say(f"Rejected {count:,}, because {reason}.")
        if self.winner is None:
            return None
        say("Testing the best prompt against the seed.")
        try:
            return self._improver.test(self.winner)
        except OutOfBudget:
            say("Retries or dearer calls than expected used up the budget before the test ended.")
            return None

    def settle(self, *, is_better: bool) -> None:
        """Moves the winner to the output, or else away from it so that nobody ships it."""
        self.file = self.file.replace(self._output if is_better else self._unproven)

    def _keep(self, best: Best) -> None:
        seed, merit = self._improver.seed, words.figure(best.merit, "credit")
        if best.prompt == seed.text:
            say(f"The seed's merit in the search is {merit}.")
            return
        try:
            self.file.write_text(seed.restored(best.prompt) + "\n", encoding="utf-8")
        except OSError as error:
            raise UserError(f"--output: {self.file}: {error.strerror}. Name another file.") from None
        self.winner = best.prompt
        say(f"A proposal leads with {merit}, after {counted(self._improver.allowance.calls, 'call')}.")


def _prepare(improver: Improver, files: Sequence[Path], config: Config, focus: str | None) -> None:
    if files and not any(map(is_export, files)):
        with open_log_index() as index:
            log = Log(index, config, salt_for(config, is_kept=False))
            log.read(files)
            for sentence in on_the_log(log):
                say(sentence)
            improver.prepare(logged_conversations(log), {})
        return
    if len(files) > 1:
        raise UserError("A file from `shadow export` is read alone. Give just that one.")
    if files:
        samples, feedback = exported(files[0], _MOST_STORED), dict[str, Feedback]()
    else:
        samples, feedback = ask_server(config, lambda api: _read_store(api, focus))
    say(f"Read {counted(len(samples), 'stored sample')}.")
    prices = Prices(config.prices)
    cases = [sample.case(config, prices) for sample in samples]
    improver.prepare(stored_conversations(cases, config.gate), feedback)


async def _read_store(api: Api, focus: str | None) -> tuple[list[StoredSample], dict[str, Feedback]]:
    """Reads the newest samples that still have their text, and what was said of their answers."""
    samples: list[StoredSample] = []
    pairs: list[Pair] = []
    async for page in api.pages(None, _PAGE):
        found = from_store(page.pairs, await api.request_options(page.pairs))
        samples += found
        pairs += page.pairs
        if not found or len(samples) >= _MOST_STORED:
            break
    return samples, feedback_on(pairs, set(await api.disliked_samples()), await api.labelled_answers(), focus)


def _on_the_plan(improver: Improver) -> Iterator[str]:
    split, allowance = improver.split, improver.allowance
    for reason, count in improver.left_out.items():
        yield f"Left out {counted(count, 'conversation')} as {reason}."
    if not improver.is_passage:
        yield "No request holds this prompt, so it takes the place of each request's instructions."
    yield (
        f"It learns from {counted(len(split.training), 'conversation')}, "
        f"chooses by {len(split.validation):,} and tests on {len(split.test):,}."
    )
    if improver.search_judges != improver.test_judges:
        yield f"The judge {improver.test_judges[0].name} is kept out of the search, and scores the test."
    elif improver.test_judges:
        yield "One judge scores the search and the test, so a prompt may win by pleasing it. Add a second."
    yield (
        f"It makes at most {counted(allowance.max_calls, 'call')}, of which {allowance.reserved.total():,} "
        f"are set aside for the test. They may cost about {words.dollars(improver.expected_dollars)}."
    )
    if unpriced := improver.estimator.unpriced:
        yield f"No price is known for {', '.join(unpriced)}, so budget.unpriced stands in."


def _free_name(config: Config) -> str:
    """Names the new candidate, since one from an earlier run may still be in the config."""
    taken = {candidate.name for candidate in config.candidates}
    name, number = "improved", 1
    while name in taken:
        number += 1
        name = f"improved-{number}"
    return name


def _conclude(improver: Improver, agent: CandidateSettings, run: _Run, trial: Trial | None) -> _Result:
    calls, dollars = improver.allowance.calls, improver.allowance.dollars
    if run.winner is None:
        return _Result(False, calls, dollars)
    better = trial is not None and not trial.doubts
    run.settle(is_better=better)
    assert agent.system_prompt_file is not None
    seed = improver.seed
    diff = diff_of(seed.original, seed.restored(run.winner), agent.system_prompt_file, run.file)
    entry = None
    if better and not improver.needs_values:
        entry = candidate_entry(agent, run.file, is_passage=improver.is_passage)
    return _Result(better, calls, dollars, run.file, diff, entry, trial)


def _print(result: _Result) -> None:
    if result.test:
        print_trial(result.test, result.diff)
    if result.prompt_file is None:
        advice = "No prompt is shown to be better: none beat the seed in the search, so none was written."
    elif not result.better:
        advice = f"The prompt that is not shown to be better is in {result.prompt_file}."
    elif result.candidates:
        advice = (
            f"Read the diff. Then add this to the config, to try it on fresh traffic:\n\n{result.candidates}"
        )
    else:
        advice = (
            f"Read the diff. Only your agent can fill in the variables of {result.prompt_file}, so to try "
            "it on fresh traffic, build the agent with it, and add its command or url to [[candidates]]."
        )
    out.print(f"\n{advice}", soft_wrap=True)
