"""Sends samples to a candidate, and tells its failures from ours."""

import asyncio
import os
import random
import time
from dataclasses import replace
from typing import Self

from aiolimiter import AsyncLimiter

from sampler.messages import Ending, Headers, Request, Response, Sample
from shadow.evaluator.line import open_line
from shadow.evaluator.replay_rules import Skipped, make_safe, with_overrides
from shadow.evaluator.settings import CandidateSettings
from shadow.formats.bodies import header

__all__ = ["CHOSEN_SKIPS", "Candidate", "Skipped"]

# Decided before the candidate is called, so leaving these out hides none of its results.
CHOSEN_SKIPS = frozenset({"server_state", "hosted_tools", "caller_rejected"})

_SETUP_STATUSES = (401, 403, 404)
# This many in a row, from a candidate that used to answer, mean that a key expired or a route moved.
_SETUP_STREAK = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_CHECK_TIMEOUT = 10.0
_NOT_FORWARDED = frozenset(
    {"host", "connection", "expect", "transfer-encoding", "content-length", "content-md5", "content-digest"}
    # Production's account. The proxy has removed the secrets among these already.
    | {"authorization", "cookie", "x-api-key", "api-key", "openai-organization", "openai-project"}
    # A backend that both sides share would reply with production's stored answer.
    | {"idempotency-key", "x-idempotency-key"}
)


class Candidate:
    """Open it with `async with`. Any number of calls may run at once."""

    def __init__(self, settings: CandidateSettings) -> None:
        self.settings = settings
        self._limiter = AsyncLimiter(1, 60 / settings.max_per_minute) if settings.max_per_minute else None
        # It starts full: until one request succeeds, a rejection is the set-up's fault.
        self._rejections = _SETUP_STREAK
        self._down_since: float | None = None

    async def __aenter__(self) -> Self:
        self._opening = open_line(self.settings.url, self.settings.max_response_size)
        self._line = await self._opening.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._opening.__aexit__(None, None, None)

    async def replay(self, sample: Sample, extra_headers: Headers = ()) -> Response:
        """The candidate's response, failed or not. Raises Skipped where there is none to hold against it.

        `extra_headers` replace captured headers of the same name.
        """
        production = sample.response.status
        if production in (401, 403):
            # The candidate would get our credentials, and so answer a caller whom production turned away.
            raise Skipped("caller_rejected", f"production refused the caller with HTTP {production}.")
        request = self._address(
            make_safe(sample.request, self.settings), (("X-Shadow-Id", sample.id), *extra_headers)
        )
        response = await self._send_patiently(request, retry_throttled=production != 429)
        if 200 <= response.status < 300:
            self._rejections = 0
        # A status that production gave too is down to the request, and both sides are charged with it.
        elif response.status in _SETUP_STATUSES and response.status != production:
            self._rejections += 1
            if self._rejections >= _SETUP_STREAK:
                raise Skipped("candidate_setup", self._setup_problem(response.status))
        return response

    async def send(self, request: Request, extra_headers: Headers = ()) -> Response:
        """Sends a request of the caller's own making: the candidate's headers, overrides, rate limit and
        retries apply, and the rules that protect production do not. Raises Skipped."""
        return await self._send_patiently(self._address(request, extra_headers), retry_throttled=True)

    async def check(self) -> str | None:
        """A problem and its fix, or None. It only asks for the list of models, so the agent does not run."""
        try:
            headers = {**self._own_headers(anthropic=True), **self._own_headers(anthropic=False)}
            request = Request("GET", "/v1/models", tuple(headers.items()), b"")
            response = await self._send_once(request, min(self.settings.timeout, _CHECK_TIMEOUT))
        except Skipped as problem:
            return problem.message
        if not response.status:
            return self._unreachable_problem()
        return self._setup_problem(401) if response.status == 401 else None

    def _address(self, request: Request, extra_headers: Headers) -> Request:
        anthropic = request.target.partition("?")[0].endswith("/v1/messages")
        request = with_overrides(request, self.settings)
        added = (*self._own_headers(anthropic=anthropic).items(), *extra_headers)
        dropped = _NOT_FORWARDED | {name.lower() for name, _ in added}
        kept = tuple((name, value) for name, value in request.headers if name.lower() not in dropped)
        return replace(request, headers=kept + added)

    def _own_headers(self, *, anthropic: bool) -> dict[str, str]:
        headers = {}
        if self.settings.api_key_env:
            key = self._secret(self.settings.api_key_env)
            headers = {"x-api-key": key} if anthropic else {"authorization": f"Bearer {key}"}
        headers |= {name.lower(): value for name, value in self.settings.headers.items()}
        headers |= {name.lower(): self._secret(source) for name, source in self.settings.headers_env.items()}
        return headers | {"X-Shadow": "1"}

    def _secret(self, variable: str) -> str:
        value = os.environ.get(variable, "").strip()
        if not value or not value.isprintable():
            raise Skipped(
                "candidate_setup",
                f"candidate {self.settings.name}: {variable} is not set to one line of text. "
                "Set it in the evaluator's environment.",
            )
        return value

    async def _send_patiently(self, request: Request, *, retry_throttled: bool) -> Response:
        """Sends again only where the agent cannot have run: no connection, or a 429."""
        patience, pause = self.settings.retry_for, _FIRST_PAUSE
        first_failure = None
        while True:
            if self._limiter:
                await self._limiter.acquire()
            response = await self._send_once(request, self.settings.timeout)
            now = time.monotonic()
            first_failure = first_failure or now
            wait = pause * random.uniform(0.5, 1)
            if response.ending is Ending.UNREACHABLE:
                # Timed from the outage's start, so that a dead candidate does not slow every sample.
                self._down_since = self._down_since or now
                if now + wait > min(first_failure, self._down_since) + patience:
                    raise Skipped("candidate_unreachable", self._unreachable_problem())
            else:
                self._down_since = None
                if response.status != 429 or not retry_throttled:
                    return response
                wait = max(wait, _retry_after(response))
                if now + wait > first_failure + patience:
                    raise Skipped(
                        "candidate_throttled",
                        f"candidate {self.settings.name}: it keeps answering HTTP 429. "
                        "Set max_per_minute, or raise its quota.",
                    )
            await asyncio.sleep(wait)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _send_once(self, request: Request, timeout: float) -> Response:
        try:
            return await self._line(request, timeout)
        except ValueError:
            raise Skipped("unreadable_request", "request: its path or a header cannot be sent.") from None

    def _unreachable_problem(self) -> str:
        return (
            f"candidate {self.settings.name}: nothing answers at {self.settings.url}. "
            "Start it, or check the url and its certificate."
        )

    def _setup_problem(self, status: int) -> str:
        fix = "Check its api_key_env or headers_env: production's credentials are never replayed."
        if status == 404:
            fix = (
                "Check its model, path and url. The request's whole path, /v1 included, is added to the url."
            )
        return f"candidate {self.settings.name}: it rejects requests with HTTP {status}. {fix}"


def _retry_after(response: Response) -> float:
    try:
        return float(header(response.headers, "retry-after"))
    except ValueError:
        return 0.0
