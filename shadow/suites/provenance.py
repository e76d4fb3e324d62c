"""Records a run's settings and machine. Only the names of variables appear, never their values."""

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
    """Builds the header of a new run. `server` is None where the agent is the suite's command."""
    commit = _commit(folder)
    if server:
        name = server.name
        version = version or server.version
    else:
        name = "command"
        version = version or commit[:8] or name
    planned = {}
    for task in tasks:
        origin = task.origin.sample if task.origin else ""
        planned[task.id] = Planned(task.digest, task.kind, task.purpose, origin)
    settings = {
        **suite.model_dump(mode="json", exclude={"version", "name", "tasks", "concurrency", "user_model"}),
        "agent": _agent_settings(suite, server, name, version),
        "user_model": suite.user_model and suite.user_model.model,
        "judges": [judge.model for judge in config.judges],
        "rubric": config.panel.rubric if config.judges else None,
        "graders": [grader.name for grader in config.graders],
        "gate": {"alpha": config.gate.alpha, "margins": config.gate.gated},
    }
    redaction = grading.redactor.begin()
    return Header(
        shadow_suite_run=FORMAT,
        id=secrets.token_hex(8),
        suite=suite.name,
        started_at=datetime.now(UTC).replace(microsecond=0),
        agent=name,
        version=version,
        trials=suite.trials,
        tasks=planned,
        panel=grading.panel.fingerprint,
        dimensions=grading.panel.dimensions,
        judges=tuple(judge.name for judge in config.judges),
        scripted=tuple(_scripted_parts(suite, tasks, config, server)),
        settings={key: without_hashes(redaction.text(value)) for key, value in _flat("", settings)},
        environment=_environment(commit),
    )


def fingerprint(header: Header) -> str:
    """Returns a key that two runs share only if one may finish what the other began."""
    parts = (header.suite, header.tasks, header.panel, header.settings, header.environment)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _scripted_parts(
    suite: Suite, tasks: Sequence[SuiteTask], config: Config, server: CandidateSettings | None
) -> Iterator[str]:
    """Names the parts of a run that are scripts, with no model behind them."""
    # The suite's `scripted` describes its own agent, and not one that the command line chose instead.
    is_suites_agent = server is None or server.url == suite.agent.url or server.name == suite.agent.candidate
    if suite.agent.scripted and is_suites_agent:
        yield "agent"
    if suite.user_model is None and any(task.user for task in tasks):
        yield "simulated user"
    if any(judge.scripted for judge in config.judges):
        yield "judges"


def _environment(commit: str) -> dict[str, str]:
    environment = {
        "shadow": installed("shadow-eval"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "commit": commit,
    }
    return {key: value for key, value in environment.items() if value}


def _agent_settings(
    suite: Suite, server: CandidateSettings | None, name: str, version: str
) -> dict[str, object]:
    if server is None:
        command = suite.agent.model_dump(mode="json", include={"command"})
        return {**command, "name": name, "version": version}
    return {
        **suite.agent.model_dump(mode="json", include={"route", "model", "body", "recorded_tools"}),
        **server.model_dump(mode="json", include={"url", "model", "path", "strip_fields"}),
        "name": name,
        "version": version,
        # Only names are kept, since a header's value may be a key that was pasted into the config.
        "headers": sorted(server.headers),
        # A model or a prompt has no url, and the digest tells one prompt from another.
        **({} if server.url else {"url": None, "build": server.build}),
    }


def _flat(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Yields nested settings as dotted keys with text values, and leaves out None and empty lists."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(f"{key}.{name}".lstrip("."), inner)
    elif value not in (None, []):
        yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _commit(folder: Path) -> str:
    """Returns the git commit that the folder is at, or "" if there is none."""
    try:
        git = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True)
    except OSError:
        return ""
    return git.stdout.strip() if git.returncode == 0 else ""
