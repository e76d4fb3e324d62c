"""A run as a file of JSON Lines: a header, then one line for each trial as it finishes."""

import fcntl
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from pydantic import TypeAdapter, ValidationError

from judges import Usage
from sampler import make_private_folder, private_opener
from shadow.core.errors import UserError
from shadow.core.metrics import measure
from shadow.storage.transcripts import Transcript
from shadow.suites.suite import Kind, Purpose
from stats import Probing

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Planned:
    """What a run's header records of one task."""

    digest: str
    kind: Kind
    purpose: Purpose
    # The live sample that the task was drafted from.
    origin: str = ""


@dataclass(frozen=True, slots=True)
class Header:
    """What was run, how and where. It holds no secret. A new field needs a default."""

    shadow_suite_run: int
    id: str
    suite: str
    started_at: datetime
    agent: str
    version: str
    trials: int
    tasks: Mapping[str, Planned]
    panel: str
    dimensions: tuple[str, ...]
    judges: tuple[str, ...]
    # Which of agent, simulated user and judges were scripts.
    scripted: tuple[str, ...]
    settings: Mapping[str, str]
    environment: Mapping[str, str]

    @property
    def label(self) -> str:
        return self.agent if self.version == self.agent else f"{self.agent} {self.version}"

    def sample(self, task: str, trial: int) -> str:
        """Returns the id of one trial, which the agent is given and the store keeps."""
        return hashlib.sha256(f"{self.id} {trial} {task}".encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Trial:
    """One attempt at a task. `reward` repeats the scorecard's `success`, for tools that read rows."""

    task_id: str
    trial: int
    reward: int | None
    transcript: Transcript

    @property
    def passed(self) -> bool | None:
        return self.transcript.scorecard.success

    @property
    def metrics(self) -> dict[str, float]:
        return measure(self.transcript.answer, self.transcript.scorecard)

    @property
    def faults(self) -> list[str]:
        """Lists why the trial did not pass: the agent's error, then each grade short of full credit."""
        faults = []
        if self.transcript.answer.error:
            faults.append(self.transcript.answer.error)
        for grade in self.transcript.scorecard.grades:
            if grade.credit != 1:
                unknown = " (unknown)" if grade.credit is None else ""
                faults.append(f"{grade.grader}{unknown}: {grade.detail or 'it failed'}")
        return faults


@dataclass(frozen=True, slots=True)
class Run:
    """A run's header, and the trials that it has finished."""

    header: Header
    trials: Sequence[Trial]
    # The file keeps neither of these, so they are those of the process that finished the run.
    probes: Probing | None = None
    judge_usage: Mapping[str, Usage] = field(default_factory=dict)

    def by_task(self) -> dict[str, list[Trial]]:
        """Groups the trials by task, in the suite's order."""
        grouped = defaultdict(list)
        for trial in sorted(self.trials, key=lambda trial: trial.trial):
            grouped[trial.task_id].append(trial)
        return {name: grouped[name] for name in self.header.tasks}

    @property
    def missing(self) -> list[tuple[str, int]]:
        """Lists the task id and the number of each trial that is yet to be run."""
        done = {(trial.task_id, trial.trial) for trial in self.trials}
        missing = []
        for number in range(self.header.trials):
            for name in self.header.tasks:
                if (name, number) not in done:
                    missing.append((name, number))
        return missing


_HEADER, _TRIAL = TypeAdapter(Header), TypeAdapter(Trial)


def read(path: Path) -> Run:
    """Reads a finished run. Raises UserError for any other file."""
    try:
        run = _parse(path.read_text("utf-8-sig").strip().encode().splitlines())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except (ValidationError, UnicodeError, IndexError):
        raise UserError(f"{path}: this is not a run. `shadow suite run --out FILE` writes one.") from None
    if run.header.shadow_suite_run > FORMAT:
        raise UserError(f"{path}: a later release wrote this run. Upgrade Shadow.")
    if run.missing:
        raise UserError(f"{path}: the run lacks {len(run.missing)} of its trials. Finish it first.")
    return run


def read_so_far(path: Path) -> Run | None:
    """Reads the trials that a run has finished, or None if the file is no run."""
    try:
        return _parse([line for line in path.read_bytes().splitlines(keepends=True) if line.endswith(b"\n")])
    except (ValidationError, IndexError):
        return None


def rewrite(path: Path, run: Run) -> None:
    """Replaces the file in one step, so that a crash leaves the old run or the new."""
    draft = path.with_suffix(".rewritten")
    with open(draft, "wb", opener=private_opener) as file:
        file.write(_HEADER.dump_json(run.header) + b"\n")
        for trial in run.trials:
            file.write(_TRIAL.dump_json(trial) + b"\n")
    draft.replace(path)


class Log:
    """A run in progress. A trial that `add` has returned from survives any crash."""

    def __init__(self, file: BinaryIO, header: Header, fresh: bool) -> None:
        self._file = file
        file.seek(0)
        # A last line without its end was being written when the process died.
        lines = [] if fresh else [line for line in file if line.endswith(b"\n")]
        # A run that finished no trial has nothing to go on with, and its start may be long ago.
        if len(lines) < 2:
            lines = []
        file.truncate(sum(map(len, lines)))
        if not lines:
            self._write(_HEADER.dump_json(header))
        kept = _parse(lines) if lines else Run(header, [])
        self._trials = list(kept.trials)
        self.run = Run(kept.header, self._trials)

    def add(self, trial: Trial) -> None:
        self._write(_TRIAL.dump_json(trial))
        self._trials.append(trial)

    def _write(self, line: bytes) -> None:
        self._file.write(line + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())


@contextmanager
def resume(path: Path, header: Header, fresh: bool) -> Iterator[Log]:
    """Locks the file and resumes the run that it holds, or begins one with `header`.

    Raises UserError if another process holds the lock, or the file is damaged or cannot be written.
    """
    try:
        make_private_folder(path.parent)
        with open(path, "a+b", opener=private_opener) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                log = Log(file, header, fresh)
            except BlockingIOError:
                raise UserError(f"{path}: another process is making this same run. Wait for it.") from None
            except ValidationError:
                raise UserError(f"{path}: the interrupted run is damaged. Pass --fresh.") from None
            yield log
    except OSError as error:
        raise UserError(f"{error.filename or path}: {error.strerror}.") from None


def _parse(lines: Sequence[bytes]) -> Run:
    return Run(_HEADER.validate_json(lines[0]), [_TRIAL.validate_json(line) for line in lines[1:] if line])
