"""The candidates that have a gateway of their own: sealed ones, and those that a network confines."""

from typing import Self

from sampler import Ending, Request, Response
from shadow.candidates.clearance import Clearance
from shadow.candidates.http import HttpCandidate
from shadow.candidates.timed_client import open_timed_client
from shadow.config.candidates import CandidateSettings
from shadow.core.errors import Unavailable, UserError
from shadow.core.skips import Skip, SkipReason
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.seal.seals import Seal, Seals


class ConfinedCandidate(HttpCandidate):
    """A service at a URL that calls out through its `gateway_listen`, as a pod under a NetworkPolicy does."""

    def __init__(self, settings: CandidateSettings, reader: Reader, prices: Prices, seals: Seals) -> None:
        super().__init__(settings, reader, prices)
        self._seals = seals

    async def __aenter__(self) -> Self:
        self._replays = (await self._seals.gateway(self.settings)).replays
        return await super().__aenter__()


class SealedCandidate(HttpCandidate):
    """A command that Shadow starts, or a URL that is sent nothing unless `shadow seal` answers there."""

    def __init__(self, settings: CandidateSettings, reader: Reader, prices: Prices, seals: Seals) -> None:
        super().__init__(settings, reader, prices)
        self._seals = seals

    async def __aenter__(self) -> Self:
        gateway = await self._seals.gateway(self.settings)
        self._replays = gateway.replays
        self._seal = self._seals.seal(self.settings, gateway)
        self.clearance = _SealClearance(self.settings, self._seal)
        opening = open_timed_client(
            self.settings.base_url, self.settings.max_response_size, self._seal.connect
        )
        self._client = await self._connections.enter_async_context(opening)
        return self

    async def _send(self, request: Request, timeout: float) -> Response:
        if self._seal.is_retired:
            raise self._skip(SkipReason.GATEWAY_FAULT, "a reload has replaced it.")
        with self._seal.in_use():
            await self._await_command()
            response = await super()._send(request, timeout)
        if response.ending is Ending.CUT and not await self._seal.is_there():
            raise self._skip(SkipReason.GATEWAY_FAULT, "`shadow seal` stopped while it was answering.")
        return response

    async def _await_command(self) -> None:
        """Raises Skip if the command is not running."""
        try:
            await self._seal.listening()
        except Unavailable as problem:
            raise self._skip(SkipReason.CANDIDATE_UNREACHABLE, str(problem)) from None
        except UserError as problem:
            raise self._skip(SkipReason.CANDIDATE_SETUP, str(problem)) from None

    def _skip(self, reason: SkipReason, problem: str) -> Skip:
        return Skip(reason, f"candidate {self.settings.name}: {problem}")


class _SealClearance(Clearance):
    def __init__(self, settings: CandidateSettings, seal: Seal) -> None:
        super().__init__(settings)
        self._seal = seal

    async def seek(self) -> bool:
        """Once granted it stays so, since the seal proves itself again on each connection."""
        self.is_granted = self.is_granted or await self._seal.is_there()
        return self.is_granted

    async def require(self) -> None:
        """Also waits for the command to listen, so that whoever is waiting learns at once why it cannot."""
        await super().require()
        try:
            await self._seal.listening()
        except UserError as problem:
            raise UserError(f"candidate {self._settings.name}: {problem}") from None
