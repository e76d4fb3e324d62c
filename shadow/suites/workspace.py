"""A trial's fresh folder, and the commands that run in it."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from shadow.core.errors import UserError
from shadow.suites import processes
from shadow.suites.processes import Finished
from shadow.suites.suite import Suite, SuiteTask

log = structlog.get_logger()

_INHERITED = ("PATH", "LANG", "LC_ALL", "TZ")
# A shorter value is no key, and hiding it would garble the output.
_SHORTEST_SECRET = 8


@dataclass(frozen=True, slots=True)
class Workspace:
    """The folder, time limit and environment of one trial."""

    trial: str
    folder: Path
    # The conversation so far, as JSON. It lies outside the folder, so no grader sees it.
    messages: Path
    limit: float
    suite_folder: Path
    # The variables that the suite's `env_from` passes to commands, with their values.
    passed: Mapping[str, str]

    async def run(
        self,
        argv: Sequence[str],
        stdin: str = "",
        limit: float | None = None,
        outlive: ExitStack | None = None,
    ) -> Finished:
        """Runs a command in the folder, and hides the passed variables' values in its output.

        Raises UserError if the program cannot be started.
        """
        words = [
            word.replace("{python}", sys.executable).replace("{suite}", str(self.suite_folder))
            for word in argv
        ]
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= dict.fromkeys(("HOME", "TMPDIR"), str(self.messages.parent))
        environment |= {"TRIAL_ID": self.trial, "TRIAL_MESSAGES": str(self.messages), **self.passed}
        try:
            done = await processes.run(words, self.folder, environment, limit or self.limit, stdin, outlive)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise UserError(f"{argv[0]} cannot be run: {cause}. Check the command and PATH.") from None
        return replace(done, stdout=self.hide(done.stdout), stderr=self.hide(done.stderr))

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text, "utf-8")

    def hide(self, text: str) -> str:
        """Replaces the value of each passed variable with its name, unless it is too short to be a key."""
        for name, value in self.passed.items():
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, f"[{name}]")
        return text


@asynccontextmanager
async def prepare(suite: Suite, path: Path, task: SuiteTask, trial: str) -> AsyncIterator[Workspace]:
    """Yields a fresh workspace once its set-up has run. Raises UserError if set-up fails.

    Tear-down runs whatever happens, and then the folder is deleted.
    """
    path = path.resolve()
    with ExitStack() as stack:
        made = stack.enter_context(tempfile.TemporaryDirectory(prefix="trial-", ignore_cleanup_errors=True))
        folder, home = Path(made).resolve() / "work", Path(made).resolve() / "home"
        space = Workspace(
            trial, folder, home / "messages.json", suite.limit(task), path.parent, _passed_variables(suite)
        )
        await asyncio.to_thread(_fill, space, path, (*suite.copy_in, *task.copy_in), task.files)
        try:
            for command in (*suite.setup, *task.setup):
                done = await space.run(command, outlive=stack)
                if done.status != 0:
                    raise UserError(f"setup: {command[0]} {done.account}")
            yield space
        finally:
            for command in (*task.teardown, *suite.teardown):
                done = await space.run(command)
                if done.status != 0:
                    log.warning("teardown_failed", task=task.id, command=command[0], status=done.status)


def _passed_variables(suite: Suite) -> dict[str, str]:
    for source in suite.env_from.values():
        if source not in os.environ:
            raise UserError(f"env_from: {source} is not set. Export it.")
    return {name: os.environ[source] for name, source in suite.env_from.items()}


def _fill(space: Workspace, suite: Path, sources: Sequence[str], files: Mapping[str, str]) -> None:
    space.folder.mkdir()
    space.messages.parent.mkdir()
    try:
        for name in sources:
            source = (suite.parent / name).resolve()
            if suite.is_relative_to(source):
                raise UserError(f"copy_in: {name} holds the suite, and so its graders. Name less.")
            if source.is_dir():
                shutil.copytree(source, space.folder, dirs_exist_ok=True)
            else:
                shutil.copy(source, space.folder)
        space.write(files)
    except OSError as error:
        raise UserError(f"copy_in or files: {error}.") from None
