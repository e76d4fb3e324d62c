"""The agent under test: a server or a command. It is given a conversation and a folder, and no more."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Protocol

from pydantic import ValidationError

from judges.documents import first_problem
from judges.transcript import Answer, Outcome, Task
from shadow.config import Config
from shadow.errors import UserError
from shadow.evaluator.replay import Candidate, Skipped
from shadow.evaluator.settings import CandidateSettings
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader, Unreadable
from shadow.suites import wire
from shadow.suites.suite import Suite, SuiteTask
from shadow.suites.workspace import Workspace
from shadow.tools import offline, recording
from shadow.tools.replays import Replays, play

# Someone is waiting for a suite, so a mistyped URL should not take a minute to show.
_PATIENCE = 5.0


class Agent(Protocol):
    async def reply(self, task: SuiteTask, asked: Task, space: Workspace, seconds: float) -> Answer:
        """Its answer, which may be a failure. Raises UserError where the agent was never reached."""


def choose(suite: Suite, config: Config, named: str | None) -> CandidateSettings | None:
    """The server that is meant by a candidate's name or a URL, or None for the suite's command."""
    named = named or suite.agent.candidate or suite.agent.url
    if named is None and suite.agent.command:
        return None
    known = {each.name: each for each in config.candidates}
    if named is None and len(known) == 1:
        return config.candidates[0]
    if named in known:
        return known[named]
    production = config.production
    try:
        if named == "production" and production.url:
            return CandidateSettings(name=named, url=production.url, version=production.version)
        if named and "://" in named:
            return CandidateSettings(name="agent", url=named, retry_for=_PATIENCE)
    except ValidationError as error:
        raise UserError(f"agent: {first_problem(error)}.") from None
    names = ", ".join([*known, *(["production"] if production.url else [])])
    raise UserError(
        f"agent: {f'no candidate is named {named}' if named else 'the suite names none'}. "
        f"Give --agent a URL{f', or one of {names}' if names else ''}."
    )


@asynccontextmanager
async def connected(suite: Suite, config: Config, server: CandidateSettings | None) -> AsyncIterator[Agent]:
    if server is None:
        yield _Command(suite.agent.command or ())
        return
    # A client has one timeout, which leaves out the time spent waiting for the rate limit.
    limits = {suite.limit(task) for task in suite.active}
    share = server.max_per_minute and server.max_per_minute / len(limits)
    async with AsyncExitStack() as stack:
        clients = {
            limit: await stack.enter_async_context(
                Candidate(server.model_copy(update={"timeout": limit, "max_per_minute": share}))
            )
            for limit in limits
        }
        recorded = suite.agent.recorded_tools
        replays = await stack.enter_async_context(offline.listening(config)) if recorded else None
        yield _Server(clients, replays, suite, config)


class _Command:
    def __init__(self, argv: tuple[str, ...]) -> None:
        self._argv = argv

    async def reply(self, task: SuiteTask, asked: Task, space: Workspace, seconds: float) -> Answer:
        space.messages.write_text(json.dumps(wire.messages(asked)))
        done = await space.run(self._argv, asked.turns[-1].text, seconds)
        answer = Answer(done.stdout.strip(), latency=done.seconds)
        if done.status != 0:
            outcome = Outcome.TIMEOUT if done.status is None else Outcome.ERROR
            return replace(answer, outcome=outcome, error=f"the command {replace(done, stdout='').account}")
        return replace(answer, outcome=Outcome.TRUNCATED) if done.cut else answer


class _Server:
    def __init__(
        self, clients: dict[float, Candidate], replays: Replays | None, suite: Suite, config: Config
    ) -> None:
        self._replays = replays
        self._clients, self._settings, self._formats = clients, suite.agent, config.formats
        self._reader, self._prices = Reader(config.formats), Prices(config.prices)

    async def reply(self, task: SuiteTask, asked: Task, space: Workspace, seconds: float) -> Answer:
        client = self._clients[space.limit]
        asked = replace(asked, model=client.settings.model or asked.model or self._settings.model)
        request = wire.request(asked, task.route or self._settings.route, self._settings.body, self._formats)
        try:
            response, steps = await play(
                self._replays,
                recording.from_steps(task.recorded),
                lambda tie: client.send(request, (("X-Shadow-Id", space.trial), *tie)),
            )
            answer = await asyncio.to_thread(self._reader.answer, request, response)
        except (Skipped, Unreadable) as problem:
            raise UserError(str(problem)) from None
        if response.latency > seconds and not answer.outcome.failed:
            answer = replace(answer, outcome=Outcome.TIMEOUT, error="the conversation ran out of time")
        return replace(answer, steps=steps, cost=await asyncio.to_thread(self._prices.cost, answer, asked))
