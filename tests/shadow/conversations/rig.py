"""Conversations from production's exchange to a candidate's answer, over sockets, without a queue."""

from contextlib import AsyncExitStack
from functools import partial

from judges import Answer
from sampler import Salt
from shadow.candidates.factory import open_candidate
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.conversations.candidate import OwnConversations
from shadow.conversations.journal import MemoryJournal
from shadow.conversations.tracker import Tracker
from shadow.core.listening import listening
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.redaction.redactor import Redactor
from shadow.sources.samples import SampleReader
from tests.shadow.conversations.servers import Agent, Client

SALT = Salt("the tests' salt")
SERVERS = ["langgraph", "langgraph_updates", "a2a", "adk", "ag_ui", "vercel"]
SCRIPT = ["one", "two", "refund", "yes", "five"]


class Stage:
    """Every call makes its own tracker and its own evaluator's state, so only the journal lasts."""

    def __init__(self, journal=None, **sections):
        self.stack, self.journal, self.config = (
            AsyncExitStack(),
            journal or MemoryJournal(),
            Config(**sections),
        )
        self.production = Agent()

    async def __aenter__(self):
        self.url = await self.serve(self.production)
        return self

    async def __aexit__(self, *_):
        await self.stack.aclose()

    async def serve(self, agent):
        return await self.stack.enter_async_context(listening(agent.app(), "127.0.0.1:0", "test"))

    def client(self, protocol):
        return Client(protocol, self.url, self.production)

    async def samples(self, protocol, script=SCRIPT):
        client = self.client(protocol)
        return [await client.say(text) for text in script]

    async def follow(self, sample, tracker=None):
        config = self.config
        reader = SampleReader(Reader(config.formats), Prices({}), Redactor(config.redaction), config, SALT)
        return await (tracker or Tracker(config, self.journal)).follow(reader.case(sample, ()))

    async def cases(self, protocol, script=SCRIPT):
        return [await self.follow(sample) for sample in await self.samples(protocol, script)]

    async def candidate(self, agent, name="next", **settings):
        """Returns a function that asks the agent for its answer to a case."""
        url = await self.serve(agent)
        place = {"api_base": f"{url}/v1"} if "model" in settings else {"url": url, "side_effects": "none"}
        settings = CandidateSettings(name=name, **place, **settings)
        candidate = open_candidate(settings, Reader(self.config.formats), Prices({}))
        send = partial((await self.stack.enter_async_context(candidate)).reply, retry_for=0)
        own = OwnConversations(settings, self.journal, SALT)

        async def ask(case, *, restarted=False):
            evaluator = OwnConversations(settings, self.journal, SALT) if restarted else own
            return await evaluator.answer(case, send)

        return ask


def gist(result):
    """An answer's outcome and text, or a skip's reason."""
    return (result.outcome, result.text) if isinstance(result, Answer) else result.reason


def productions(cases):
    return [gist(case.production) for case in cases]
