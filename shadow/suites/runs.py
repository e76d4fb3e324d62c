"""A run as a file of JSON Lines: a header, then one line for each trial as it finishes."""

import fcntl
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from pydantic import TypeAdapter, ValidationError

from sampler import make_private_folder, private_opener
from shadow.core.errors import UserError
from shadow.core.metrics import measure
from shadow.storage.transcripts import Transcript
from shadow.suites.suite import Kind, Purpose

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Planned:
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
        """The id of one trial, as the agent is told it and as the store keeps it."""
        return hashlib.sha256(f"{self.id} {trial} {task}".encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Trial:
    """`reward` repeats the scorecard's `success`, for tools that read trials as rows."""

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
        """Why it did not pass."""
        error, grades = self.transcript.answer.error, self.transcript.scorecard.grades
        missed = [
            f"{each.grader}{' (unknown)' if each.credit is None else ''}: {each.detail or 'it failed'}"
            for each in grades
            if each.credit != 1
        ]
        return [error, *missed] if error else missed


@dataclass(frozen=True, slots=True)
class Run:
    header: Header
    trials: Sequence[Trial]

    def by_task(self) -> dict[str, list[Trial]]:
        """In the suite's order."""
        grouped = defaultdict(list)
        for each in sorted(self.trials, key=lambda each: each.trial):
            grouped[each.task_id].append(each)
        return {name: grouped[name] for name in self.header.tasks}

    @property
    def missing(self) -> list[tuple[str, int]]:
        done = {(each.task_id, each.trial) for each in self.trials}
        planned = ((name, number) for number in range(self.header.trials) for name in self.header.tasks)
        return [each for each in planned if each not in done]


_HEADER, _TRIAL = TypeAdapter(Header), TypeAdapter(Trial)


def read(path: Path) -> Run:
    """A finished run. Raises UserError."""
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
        file.writelines(
            line + b"\n" for line in (_HEADER.dump_json(run.header), *map(_TRIAL.dump_json, run.trials))
        )
    draft.replace(path)


def _parse(lines: Sequence[bytes]) -> Run:
    return Run(_HEADER.validate_json(lines[0]), [_TRIAL.validate_json(line) for line in lines[1:] if line])


class Log:
    """A run in progress. A trial that `add` has returned from survives any crash."""

    def __init__(self, file: BinaryIO, header: Header, fresh: bool) -> None:
        self._file = file
        file.seek(0)
        # A last line without its end was being written when the process died.
        lines = [] if fresh else [line for line in file if line.endswith(b"\n")]
        # A run that finished no trial has nothing to go on with, and its start may be long ago.
        lines = lines if lines[1:] else []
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
    """Goes on with the run that the file holds, or begins it with `header`. Raises UserError."""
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
