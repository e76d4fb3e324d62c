"""What a run records of its settings and its machine. Only names of variables appear, never values."""

import hashlib
import json
import platform
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version as installed
from pathlib import Path

from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.suites.duplicates import without_hashes
from shadow.suites.grading import Grading
from shadow.suites.runs import FORMAT, Header, Planned
from shadow.suites.suite import Suite, SuiteTask


def describe(
    suite: Suite,
    folder: Path,
    tasks: Sequence[SuiteTask],
    config: Config,
    grading: Grading,
    server: CandidateSettings | None,
    version: str | None,
) -> Header:
    commit = _commit(folder)
    name = server.name if server else "command"
    version = version or (server.version if server else commit[:8] or name)
    own = bool(server is None or server.url == suite.agent.url or server.name == suite.agent.candidate)
    scripted = {
        "agent": suite.agent.scripted and own,
        "simulated user": suite.user_model is None and any(task.user for task in tasks),
        "judges": any(judge.scripted for judge in config.judges),
    }
    reach = {"url", "model", "path", "strip_fields"}
    asking = {"route", "model", "body", "recorded_tools"} if server else {"command"}
    settings = {
        **suite.model_dump(mode="json", exclude={"version", "name", "tasks", "concurrency", "user_model"}),
        "agent": (
            suite.agent.model_dump(mode="json", include=asking)
            | (server.model_dump(mode="json", include=reach) if server else {})
            # A header's value may be a key that was pasted into the config.
            | {"name": name, "version": version, "headers": sorted(server.headers) if server else None}
        ),
        "user_model": suite.user_model and suite.user_model.model,
        "judges": [judge.model for judge in config.judges],
        "rubric": config.panel.rubric if config.judges else None,
        "graders": [grader.name for grader in config.graders],
        "gate": {"alpha": config.gate.alpha, "margins": config.gate.gated},
    }
    redaction = grading.redactor.begin()
    environment = {"shadow": installed("shadow-eval"), "python": platform.python_version()}
    environment |= {"system": f"{platform.system()} {platform.machine()}", "commit": commit}
    return Header(
        shadow_suite_run=FORMAT,
        id=secrets.token_hex(8),
        suite=suite.name,
        started_at=datetime.now(UTC).replace(microsecond=0),
        agent=name,
        version=version,
        trials=suite.trials,
        tasks={
            task.id: Planned(task.digest, task.kind, task.purpose, task.origin.sample if task.origin else "")
            for task in tasks
        },
        panel=grading.panel.fingerprint,
        dimensions=grading.panel.dimensions,
        judges=tuple(judge.name for judge in config.judges),
        scripted=tuple(part for part, is_script in scripted.items() if is_script),
        settings={key: without_hashes(redaction.text(value)) for key, value in _flat("", settings)},
        environment={key: value for key, value in environment.items() if value},
    )


def fingerprint(header: Header) -> str:
    """Equal for two runs only if one may finish what the other began."""
    parts = (header.suite, header.tasks, header.panel, header.settings, header.environment)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _flat(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(f"{key}.{name}".lstrip("."), inner)
    elif value not in (None, []):
        yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _commit(folder: Path) -> str:
    try:
        git = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True)
    except OSError:
        return ""
    return git.stdout.strip() if git.returncode == 0 else ""
