"""The agent under test: a server or a command. It is given only a conversation and a folder."""

import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Protocol

from pydantic import ValidationError

from judges import Answer, Outcome, Task, first_problem
from shadow.candidates.case import Case
from shadow.candidates.factory import open_candidate
from shadow.candidates.paced import PacedCandidate
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.core.errors import UserError
from shadow.core.skips import Skip
from shadow.formats import writer
from shadow.formats.openai_chat import written_messages
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.seal.seals import Seals
from shadow.suites.suite import Suite, SuiteTask
from shadow.suites.workspace import Workspace
from shadow.tools import offline, recording

# Someone is waiting for a suite, so a mistyped URL should not take a minute to show.
_RETRY_SECONDS = 5.0


class Agent(Protocol):
    """The agent under test, however it is reached."""

    async def reply(self, task: SuiteTask, asked: Task, space: Workspace, seconds: float) -> Answer:
        """Returns the agent's answer, which may be a failure. Raises UserError if it was never reached."""


def choose(suite: Suite, config: Config, named: str | None) -> CandidateSettings | None:
    """Returns the server that a candidate's name or a URL means, or None for the suite's command.

    Raises UserError if the name is unknown, the URL is bad, or no agent is named.
    """
    named = named or suite.agent.candidate or suite.agent.url
    if named is None and suite.agent.command:
        return None
    known = {candidate.name: candidate for candidate in config.candidates}
    if named is None and len(known) == 1:
        return config.candidates[0]
    if named in known:
        return known[named]
    production = config.production
    try:
        if named == "production" and production.url:
            return CandidateSettings(name=named, url=production.url, version=production.version)
        if named and "://" in named:
            return CandidateSettings(name="agent", url=named, retry_for=_RETRY_SECONDS)
    except ValidationError as error:
        raise UserError(f"agent: {first_problem(error)}.") from None
    names = list(known)
    if production.url:
        names.append("production")
    problem = f"no candidate is named {named}" if named else "the suite names none"
    alternatives = f", or one of {', '.join(names)}" if names else ""
    raise UserError(f"agent: {problem}. Give --agent a URL{alternatives}.")


@asynccontextmanager
async def connected(suite: Suite, config: Config, server: CandidateSettings | None) -> AsyncIterator[Agent]:
    """Yields the agent: the server if there is one, and otherwise the suite's command."""
    if server is None:
        yield _Command(suite.agent.command or ())
        return
    async with AsyncExitStack() as stack:
        replays = None
        if suite.agent.recorded_tools:
            replays = await stack.enter_async_context(offline.listening(config))
        # A suite's tasks are not production's requests, so an agent at a URL needs no seal.
        seals = await stack.enter_async_context(Seals(config)) if server.command or server.allow else None
        candidate = open_candidate(server, Reader(config.formats), Prices(config.prices), replays, seals)
        yield _Server(await stack.enter_async_context(candidate), suite, config)


class _Command:
    """An agent that runs once for each turn, reads the last message on stdin and answers on stdout."""

    def __init__(self, argv: tuple[str, ...]) -> None:
        self._argv = argv

    async def reply(self, task: SuiteTask, asked: Task, space: Workspace, seconds: float) -> Answer:
        space.messages.write_text(json.dumps(written_messages(asked)))
        done = await space.run(self._argv, asked.turns[-1].text, seconds)
        answer = Answer(done.stdout.strip(), latency=done.seconds)
        if done.status != 0:
            outcome = Outcome.TIMEOUT if done.status is None else Outcome.ERROR
            return replace(answer, outcome=outcome, error=f"the command {replace(done, stdout='').account}")
        return replace(answer, outcome=Outcome.TRUNCATED) if done.cut else answer


class _Server:
    """An agent that is asked over HTTP, as a candidate is."""

    def __init__(self, candidate: PacedCandidate, suite: Suite, config: Config) -> None:
        self._candidate, self._settings, self._formats = candidate, suite.agent, config.formats

    async def reply(self, task: SuiteTask, asked: Task, space: Workspace, seconds: float) -> Answer:
        asked = replace(asked, model=self._candidate.settings.model or asked.model or self._settings.model)
        request = writer.request(
            asked, task.route or self._settings.route, self._settings.body, self._formats
        )
        case = Case(space.trial, asked, None, request, recording=recording.from_steps(task.recorded))
        try:
            answer = await self._candidate.ask(case, space.limit)
        except Skip as problem:
            raise UserError(problem.message) from None
        if (answer.latency or 0) > seconds and not answer.outcome.failed:
            return replace(answer, outcome=Outcome.TIMEOUT, error="the conversation ran out of time")
        return answer
