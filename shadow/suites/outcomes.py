"""Graders that look at what the agent left behind, whatever it claims."""

import asyncio
import hashlib
import json
import os
from pathlib import Path

import jmespath
from yarl import URL

from judges import PASS, Finding
from sampler import Ending, Request
from shadow.core.errors import UserError
from shadow.core.http import exchange, open_session
from shadow.suites.suite import FileGrader, OutcomeGrader, StateGrader, UntouchedGrader
from shadow.suites.workspace import Workspace

MAX_BYTES = 16 * 2**20
_LONGEST_STATE_SHOWN = 500

# Each file's digest, by its path within the trial's folder.
Snapshot = dict[str, str]


def snapshot(grader: UntouchedGrader, folder: Path) -> Snapshot:
    """Digests each file that the grader's patterns match, or that lies in a folder which they match."""
    matched: set[Path] = set()
    for pattern in grader.paths:
        matched.update(folder.glob(pattern))
    for path in list(matched):
        if not path.is_symlink():
            matched.update(path.rglob("*"))
    digests = {}
    for path in matched:
        # Python writes __pycache__ on merely running a test, so it does not count as a change.
        if "__pycache__" not in path.parts:
            digests[str(path.relative_to(folder))] = _digest(path)
    return digests


async def check(grader: OutcomeGrader, space: Workspace, before: Snapshot) -> Finding:
    """Runs one grader. `before` is its snapshot from before the agent ran, if it takes one."""
    match grader.type:
        case "file":
            return await asyncio.to_thread(_check_file, grader, space.folder)
        case "untouched":
            after = await asyncio.to_thread(snapshot, grader, space.folder)
            changed = sorted({name for name, _ in before.items() ^ after.items()})
            return Finding(0.0, f"it changed {', '.join(map(ascii, changed[:5]))}") if changed else PASS
        case "command":
            done = await space.run(grader.run)
            return PASS if done.status == grader.status else Finding(0.0, f"the command {done.account}")
        case "state":
            return await _check_state(grader, space)


def _digest(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    try:
        if not path.is_file():
            return "no file"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def _check_file(grader: FileGrader, folder: Path) -> Finding:
    path = Path(os.path.realpath(folder / grader.path))
    try:
        found = path.is_relative_to(folder) and path.exists()
        if found and grader.pattern:
            if path.stat().st_size > MAX_BYTES:
                return Finding(None, f"{grader.path} is over {MAX_BYTES // 2**20} MiB")
            found = path.is_file() and bool(grader.pattern.search(path.read_text("utf-8", "replace")))
    except OSError as error:
        return Finding(None, f"{grader.path}: {error.strerror}")
    if found == (grader.expect == "present"):
        return PASS
    subject = f"the pattern in {grader.path}" if grader.pattern and path.exists() else grader.path
    return Finding(0.0, f"{subject} is {'present' if found else 'missing'}")


async def _check_state(grader: StateGrader, space: Workspace) -> Finding:
    """Compares an endpoint's JSON with what the grader expects.

    An endpoint that does not answer says nothing of the agent, so the finding is then unknown.
    """
    for source in grader.headers_env.values():
        if source not in os.environ:
            raise UserError(f"grader {grader.name}: {source} is not set. Export it.")
    headers = tuple((name, os.environ[source].strip()) for name, source in grader.headers_env.items())
    url = URL(grader.url.replace("{trial}", space.trial))
    async with open_session() as session:
        request = Request("GET", url.raw_path_qs, headers, b"")
        response = await exchange(session, str(url.origin()), request, space.limit, MAX_BYTES)
    if response.ending is not Ending.COMPLETE or not 200 <= response.status < 300:
        cause = f"HTTP {response.status}" if response.ending is Ending.COMPLETE else response.ending
        return Finding(None, f"the state endpoint failed: {cause}")
    try:
        state = jmespath.search(grader.select.replace("{trial}", space.trial), json.loads(response.body))
    except (ValueError, TypeError, RecursionError):
        return Finding(None, "the state is not JSON that `select` can read")
    if state == grader.equals:
        return PASS
    found = json.dumps(state, ensure_ascii=False)
    if len(found) >= _LONGEST_STATE_SHOWN:
        found = "something else"
    wanted = json.dumps(grader.equals, ensure_ascii=False)
    return Finding(0.0, f"the state is {found}, not {wanted}")
