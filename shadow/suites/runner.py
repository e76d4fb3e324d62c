"""Runs a suite's trials, several at a time, and keeps each as it finishes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from judges import JudgesUnavailable, Model
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.evaluation.batch import for_each
from shadow.evaluation.prober import Prober
from shadow.formats.redaction.redactor import Redactor
from shadow.suites import agents, provenance, runs, workspace
from shadow.suites.agents import Agent
from shadow.suites.conversation import converse
from shadow.suites.grading import Grading
from shadow.suites.runs import Log, Run, Trial
from shadow.suites.suite import Suite, SuiteTask
from stats import Probing

# A callback that gets the run so far: once before the first trial, and then after each.
OnProgress = Callable[[Run], None]


@dataclass(frozen=True, slots=True)
class Choices:
    """What the command line chose beyond the suite's own settings."""

    tags: Collection[str] = ()
    agent: str | None = None
    version: str | None = None
    fresh: bool = False


class Runner:
    """One run of a suite against one agent.

    Building one checks all that can be checked before a trial runs, and raises UserError.
    """

    def __init__(self, suite: Suite, path: Path, config: Config, choices: Choices) -> None:
        self._suite, self._path, self._config, self._choices = suite, path, config, choices
        tasks = _select(suite, choices.tags)
        _require_runnable(suite, tasks, config)
        self._tasks = {task.id: task for task in tasks}
        self._server = agents.choose(suite, config, choices.agent)
        if suite.agent.recorded_tools and not (self._server and config.tools):
            raise UserError("agent: recorded_tools needs an HTTP agent, and [[tools]] in the config.")
        self._grading = Grading(config, tasks, path.parent)
        self._user = Model(suite.user_model) if suite.user_model else None
        self._header = provenance.describe(
            suite, path.parent, tasks, config, self._grading, self._server, choices.version
        )

    async def run(self, on_progress: OnProgress) -> tuple[Run, Path]:
        """Runs the trials that are still missing, and returns the run and its file.

        A fault that is not the agent's raises UserError, and the run can then be resumed.
        """
        unfinished = self._config.data_dir / "suites" / f"{provenance.fingerprint(self._header)}.unfinished"
        with runs.resume(unfinished, self._header, self._choices.fresh) as log:
            on_progress(log.run)
            async with agents.connected(self._suite, self._config, self._server) as agent:
                run_trial = partial(self._run_trial, agent, log, on_progress)
                await for_each(log.run.missing, run_trial, self._suite.concurrency)
            run = replace(log.run, probes=await self._probe(log.run), judge_usage=self._grading.usage)
            return run, unfinished.replace(unfinished.with_name(f"{run.header.id}.jsonl"))

    async def _probe(self, run: Run) -> Probing | None:
        """Probes the judges on the agent's answers, each of which a small suite uses several times."""
        prober = Prober(self._grading.panel)
        answers = {_judging_key(trial.task_id, trial.trial): trial.transcript for trial in run.trials}
        await prober.exhaust(answers, self._suite.concurrency)
        return await prober.result()

    async def _run_trial(
        self, agent: Agent, log: Log, on_progress: OnProgress, trial: tuple[str, int]
    ) -> None:
        name, number = trial
        task, sample = self._tasks[name], log.run.header.sample(name, number)
        with blaming(task, self._grading.redactor):
            async with workspace.prepare(self._suite, self._path, task, sample) as space:
                before = await self._grading.before(task, space)
                answer = await converse(task, agent, self._user, space)
                outcome = await self._grading.outcome(task, space, before)
            transcript = await self._grading.score(task, answer, outcome, _judging_key(name, number))
        success = transcript.scorecard.success
        log.add(Trial(name, number, None if success is None else int(success), transcript))
        on_progress(log.run)


def _judging_key(task: str, trial: int) -> str:
    return f"{trial} {task}"


@contextmanager
def blaming(task: SuiteTask, redactor: Redactor) -> Iterator[None]:
    """Re-raises a fault as a UserError that names the task, on one redacted line."""
    try:
        yield
    except (UserError, JudgesUnavailable, OSError, ValueError) as error:
        raise UserError(f"task {task.id}: {' '.join(redactor.begin().text(str(error)).split())}") from None


def _select(suite: Suite, tags: Collection[str]) -> list[SuiteTask]:
    """Returns the active tasks that have any of the tags, or all of them if no tag is given."""
    known = sorted({tag for task in suite.active for tag in task.tags})
    wanted: set[str] = set()
    for option in tags:
        wanted.update(tag.strip().lower() for tag in option.split(","))
    unknown = sorted(wanted - set(known))
    if unknown:
        raise UserError(f"--tag {unknown[0]}: no task has it. Known: {', '.join(known) or 'none'}.")
    if not suite.active:
        raise UserError(f"suite {suite.name}: it has no task to run. Add one under `tasks:`.")
    return [task for task in suite.active if not wanted or wanted & set(task.tags)]


def _require_runnable(suite: Suite, tasks: Sequence[SuiteTask], config: Config) -> None:
    for task in tasks:
        if task.user and not (task.user.script or suite.user_model):
            raise UserError(f"task {task.id}: user: nobody can play it. Set user_model, or give it a script.")
    judge_keys = set()
    for judge in config.judges:
        # Without api_key_env, litellm reads the provider's usual variable.
        provider = judge.model.partition("/")[0]
        judge_keys.add(judge.api_key_env or f"{provider.upper()}_API_KEY")
    shared = sorted(judge_keys & set(suite.env_from.values()))
    if shared:
        raise UserError(f"env_from: {shared[0]} is a judge's key. Give the agent a variable of its own.")
