"""A candidate at a URL, which is sent production's request."""

from dataclasses import replace
from typing import Self

from judges import Answer
from sampler import Headers, Request, Response, expects_client_host
from sampler.tools import baggage
from shadow.candidates.addressing import addressed, own_headers, without_user_headers
from shadow.candidates.case import Case
from shadow.candidates.paced import CHECK_TIMEOUT, PacedCandidate, Played
from shadow.candidates.timed_client import open_timed_client
from shadow.config.candidates import CandidateSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats.bodies import header
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.statuses import usual_status
from shadow.formats.steps import with_gateway_steps
from shadow.storage.refused_routes import Tried
from shadow.tools.replays import Player, Replay
from shadow.tools.sealed import SealedGateway

_GEMINI_ROUTE = "/v1/models/any:generateContent"
_UNKNOWN_HOST = (400, 421)


class HttpCandidate(PacedCandidate):
    def __init__(
        self, settings: CandidateSettings, reader: Reader, prices: Prices, replays: Player | None = None
    ) -> None:
        super().__init__(settings, reader, prices)
        self._replays = replays
        # Whether it knows itself only by the name that clients call production. None until that shows.
        self._needs_client_host = None if expects_client_host(settings.base_url) else False

    async def __aenter__(self) -> Self:
        opening = open_timed_client(self.settings.url, self.settings.max_response_size)
        self._client = await self._connections.enter_async_context(opening)
        return self

    async def check(self) -> str | None:
        """Returns a problem and its fix, or None. It only asks for the list of models, so no agent runs."""
        try:
            response = await self._list_models(
                own_headers(self.settings, "/v1/messages") | own_headers(self.settings)
            )
            if response.status == 401 and self.settings.api_key_env:
                # Google reads a bearer token as OAuth, so its own header is tried alone.
                second = await self._list_models(own_headers(self.settings, _GEMINI_ROUTE))
                response = second if second.status == 200 else response
        except Skip as problem:
            return problem.message
        if not response.status:
            return self._blame.unreachable().message
        return self._blame.misconfigured(401).message if usual_status(response) == 401 else None

    def tried(self) -> list[Tried]:
        return self._replays.tried() if isinstance(self._replays, SealedGateway) else []

    async def _list_models(self, headers: dict[str, str]) -> Response:
        request = Request("GET", "/v1/models", tuple(headers.items()), b"")
        return await self._send(request, min(self.settings.timeout, CHECK_TIMEOUT))

    def _prepare(self, case: Case) -> tuple[Request, list[str]]:
        request, removed = super()._prepare(case)
        if not self._reader.is_providers_format(request):
            return request, removed
        sent = without_user_headers(request, self.settings)
        return sent, removed + [name for name, value in request.headers if (name, value) not in sent.headers]

    async def _play(self, case: Case, request: Request, timeout: float) -> Played:
        """Falls back to the client's Host. It is not tried first, since a router takes it to production."""
        sample = case.sample
        if not (sample and sample.host) or self._needs_client_host is False:
            return await self._play_once(case, request, timeout)
        as_the_client = (("Host", sample.host),)
        if self._needs_client_host:
            return await self._play_once(case, request, timeout, as_the_client)
        response, steps = await self._play_once(case, request, timeout)
        if response.status in _UNKNOWN_HOST and response.status != sample.response.status:
            response, steps = await self._play_once(case, request, timeout, as_the_client)
            if 200 <= response.status < 300:
                self._needs_client_host = True
        elif 200 <= response.status < 300:
            self._needs_client_host = False
        return response, steps

    async def _play_once(self, case: Case, request: Request, timeout: float, headers: Headers = ()) -> Played:
        """Sends the request once. Each sending is a new replay, with production's results all unused."""
        headers = (("X-Shadow-Id", case.id), *headers)
        if self._replays is None:
            return await self._send(addressed(request, self.settings, headers), timeout), ()

        async def send(replay_id: str) -> Response:
            tie = baggage.tied([header(request.headers, "baggage")], baggage.REPLAY, replay_id)
            return await self._send(addressed(request, self.settings, (*headers, ("baggage", tie))), timeout)

        latency = case.production.latency if case.production else None
        replay = Replay(
            case.id, case.recording, self.settings.name, once=case.once, production_latency=latency
        )
        return await self._replays.play(replay, send)

    async def _send(self, request: Request, timeout: float) -> Response:
        try:
            return await self._client(request, timeout)
        except ValueError:
            raise Skip(
                SkipReason.UNREADABLE_REQUEST, "request: its path or a header cannot be sent."
            ) from None

    def _priced_answer(self, case: Case, request: Request, played: Played) -> Answer:
        response, steps = played
        answer = with_gateway_steps(self._reader.answer(request, response), steps)
        return self._prices.priced(answer, replace(case.task, model=self.settings.model or case.task.model))
