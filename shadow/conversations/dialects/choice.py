"""Picks the dialect of a request."""

from sampler import Request
from shadow.config import Config
from shadow.conversations.dialects.a2a import A2A
from shadow.conversations.dialects.adk import Adk
from shadow.conversations.dialects.chat_ui import AgUi, Vercel
from shadow.conversations.dialects.dialect import Dialect
from shadow.conversations.dialects.langgraph import LangGraph
from shadow.conversations.dialects.own_api import OwnApi
from shadow.formats.agents import a2a, adk, ag_ui, langgraph, vercel
from shadow.formats.reader import Reader


class Dialects:
    def __init__(self, config: Config, reader: Reader) -> None:
        self._reader = reader
        self._by_protocol: dict[str, Dialect] = {
            langgraph.NAME: LangGraph(),
            a2a.NAME: A2A(config.conversations.client_context_ids),
            adk.NAME: Adk(),
            ag_ui.NAME: AgUi(),
            vercel.NAME: Vercel(),
        }
        sampling, self._own_keys = config.sampling, config.conversations.own_keys
        # A key in a header or a body may well be a user's id, which a candidate must be given as it is.
        is_conversations_key = bool(sampling.session_url or sampling.session_response_path)
        is_replaced = is_conversations_key if self._own_keys is None else self._own_keys
        self._own_api = OwnApi(sampling) if is_replaced else None

    def of(self, request: Request) -> Dialect | None:
        """Returns None where no conversation is held for the request's API."""
        if protocol := self._reader.agent_format(request):
            return self._by_protocol[protocol.NAME]
        return self._own_api if self._own_keys or not self._reader.builtin_format(request) else None
