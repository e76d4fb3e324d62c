"""Makes one call through litellm, and reports it as the HTTP response that the provider gave."""

import asyncio
import json
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from copy import deepcopy
from threading import Thread
from typing import Any

from judges import load_litellm
from sampler import Ending, Response
from shadow.candidates import providers
from shadow.candidates.addressing import own_headers
from shadow.candidates.providers import Model
from shadow.candidates.translation.chat_request import ChatRequest, untranslatable
from shadow.config.candidates import CandidateSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats.values import fields, objects

_JSON = (("Content-Type", "application/json"),)
# These fetch an image's URL themselves. For the others litellm would fetch it, from inside our network.
_FETCH_IMAGES = ("openai", "anthropic")
_CONNECT_TIMEOUT = 10.0
_CAUSES_READ = 8
_STRIP_IT = "Set another value in params, or list it in strip_fields (--candidate-without)."


class LitellmCall:
    """One attempt. It is timed on a thread of its own, from when litellm has built the request."""

    def __init__(self, settings: CandidateSettings, model: Model, request: ChatRequest) -> None:
        self._settings, self._model = settings, model
        self._messages = request.messages
        self._options = request.options | deepcopy(settings.params)
        self._sent_at: float | None = None
        self._answered_at: float | None = None

    async def send(self, timeout: float) -> Response:
        """Returns a Chat Completion, or the provider's error as it came. Raises Skip."""
        result: Future[Response] = Future()
        result.set_running_or_notify_cancel()

        def run() -> None:
            try:
                result.set_result(self._call(timeout))
            except Exception as error:
                result.set_exception(error)

        # A pool's threads would be waited for when the process ends.
        Thread(target=run, name="litellm-call", daemon=True).start()
        try:
            # litellm's own timeout applies between bytes, so a slow but steady reply would never reach it.
            return await asyncio.wait_for(asyncio.wrap_future(result), timeout)
        except TimeoutError:
            ending = Ending.UNREACHABLE if self._sent_at is None else Ending.TIMEOUT
            return Response(0, (), b"", timeout, ending)

    def _call(self, timeout: float) -> Response:
        litellm, provider = load_litellm(), self._model.provider
        self._check_images()
        headers = own_headers(self._settings.model_copy(update={"api_key_env": None}), anthropic=False)
        key = providers.api_key(provider, self._settings)
        try:
            self._check_response_format()
            completion = litellm.completion(
                model=str(self._model),
                messages=self._messages,
                api_base=providers.api_base(provider, self._settings),
                api_key=key,
                extra_headers=headers,
                # Connecting gives up first, so that a server we never reached is not blamed for a timeout.
                timeout=litellm.main.httpx.Timeout(timeout, connect=min(_CONNECT_TIMEOUT, timeout / 2)),
                max_retries=0,
                logger_fn=self._note_time,
                **self._options,
            )
        except Skip:
            raise
        except Exception as error:  # litellm lets through whatever a provider's client raises
            if self._sent_at is None:
                raise self._never_sent(error) from None
            return self._failure(error)
        body = completion.model_dump(mode="json", warnings=False)
        # The same model costs differently at each provider.
        body["model"] = str(self._model)
        return Response(200, _JSON, json.dumps(body).encode(), self._latency())

    def _note_time(self, details: Mapping[str, Any]) -> None:
        if details.get("log_event_type") == "pre_api_call":
            self._sent_at, self._answered_at = time.monotonic(), None
        elif self._answered_at is None:
            self._answered_at = time.monotonic()

    def _latency(self) -> float:
        ended = self._answered_at or time.monotonic()
        return ended - (self._sent_at or ended)

    def _check_images(self) -> None:
        for message in objects(self._messages):
            is_fetched = self._model.provider in _FETCH_IMAGES and message.get("role") == "user"
            schemes = ("data:", "https://") if is_fetched else ("data:",)
            for part in objects(message.get("content")):
                if "image_url" in part and not str(fields(part["image_url"])["url"]).startswith(schemes):
                    raise untranslatable("image's URL", None, "Shadow fetches nothing that a request names.")

    def _check_response_format(self) -> None:
        """Refuses the two ways in which litellm would handicap a model that has no such option."""
        if "response_format" not in self._options:
            return
        asked = {name: deepcopy(self._options.get(name)) for name in ("response_format", "tools")}
        where = {"model": self._model.name, "custom_llm_provider": self._model.provider}
        map_options = load_litellm().get_optional_params
        without, mapped = map_options(**where, tools=deepcopy(asked["tools"])), map_options(**where, **asked)
        is_dropped = {**mapped, "json_mode": None} == {**without, "json_mode": None}
        # It forces a call to a tool of its own, so that the request's tools could never be called.
        shuts_out_tools = asked["tools"] and mapped.get("tool_choice") != without.get("tool_choice")
        if is_dropped or shuts_out_tools:
            raise untranslatable("option", "response_format", "Choose a model that has it.")

    def _never_sent(self, error: Exception) -> Skip:
        """Explains a call that litellm would not make. Its own words may quote the request."""
        litellm = load_litellm()
        if isinstance(error, litellm.UnsupportedParamsError):
            named = [name for name in self._options if name in str(error)]
            return untranslatable("option", named[0] if named else None, _STRIP_IT)
        said = str(error).lower()
        signs = (
            "api key",
            "api_key",
            "api base",
            "api_base",
            "credential",
            "no module named",
            "sdk not found",
        )
        if isinstance(error, litellm.AuthenticationError | ImportError) or any(s in said for s in signs):
            return providers.setup_fault(
                self._settings,
                f"litellm lacks a key, an address or a package for {self._model.provider}. Set the "
                "provider's variables, or api_key_env and api_base.",
            )
        return untranslatable("part of the request", None)

    def _failure(self, error: Exception) -> Response:
        """Finds what happened on the wire, since litellm guesses a status, such as 500 for no server."""
        for cause in _causes(error):
            # Providers' clients are built on more than one package with these names.
            kinds = {kind.__name__ for kind in type(cause).__mro__}
            if "HTTPStatusError" in kinds:
                reply = cause.response  # type: ignore[attr-defined]
                headers = (*_JSON, ("Retry-After", reply.headers.get("retry-after", "")))
                return Response(reply.status_code, headers, reply.content, self._latency())
            if kinds & {"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError"}:
                return Response(0, (), b"", self._latency(), Ending.UNREACHABLE)
            if "TransportError" in kinds:
                ending = Ending.TIMEOUT if "TimeoutException" in kinds else Ending.CUT
                return Response(0, (), b"", self._latency(), ending)
        if isinstance(error, load_litellm().AuthenticationError):
            return Response(401, (), b"", self._latency())
        raise Skip(SkipReason.CANDIDATE_UNREADABLE, "litellm could not read its provider's response.")


def _causes(error: BaseException) -> Iterator[BaseException]:
    cause: BaseException | None = error
    for _ in range(_CAUSES_READ):
        if cause is None:
            return
        yield cause
        cause = cause.__cause__ or cause.__context__
