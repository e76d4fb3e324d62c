"""A candidate that is a model or a prompt, with nothing deployed.

A provider that speaks the request's own format is sent the request itself, with only the candidate's changes.
For any other, the request is translated and sent through litellm.
"""

import asyncio
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Self

from judges import Answer, Task, Turn, is_filter_error, load_litellm
from sampler import Request, Response
from shadow.candidates import providers
from shadow.candidates.addressing import own_headers
from shadow.candidates.case import Case
from shadow.candidates.litellm_call import LitellmCall
from shadow.candidates.paced import CHECK_TIMEOUT, PacedCandidate, Played
from shadow.candidates.prompting import Body, put_prompt
from shadow.candidates.providers import ENDPOINTS, Model, setup_fault
from shadow.candidates.replay_rules import json_body, with_json_body
from shadow.candidates.timed_client import TimedClient, open_timed_client
from shadow.candidates.translation import from_anthropic, from_chat, from_responses
from shadow.candidates.translation.chat_request import ChatRequest
from shadow.config.candidates import CandidateSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats import anthropic_messages, openai_chat, openai_responses, writer
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader, error_text
from shadow.formats.routes import BuiltinFormat
from shadow.formats.statuses import usual_status
from shadow.formats.values import Object

_TRANSLATIONS: dict[BuiltinFormat, Callable[[Object], ChatRequest]] = {
    openai_chat: from_chat.translate,
    openai_responses: from_responses.translate,
    anthropic_messages: from_anthropic.translate,
}
_CHAT = Request("POST", "/v1/chat/completions", (), b"")
# The request's other headers were meant for production.
_PROTOCOL_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_TOO_LONG = re.compile(
    r"context[_ ](length|window|size|limit)|(prompt|input) is too long|input token count", re.IGNORECASE
)
_OPTION_NAME = re.compile(r"[a-z]+(_[a-z]+)+|temperature|thinking|reasoning|verbosity")


class ModelCandidate(PacedCandidate):
    def __init__(self, settings: CandidateSettings, reader: Reader, prices: Prices) -> None:
        super().__init__(settings, reader, prices)
        self._prompt = settings.prompt
        self._model: Model | None = None
        self._clients: dict[str, TimedClient] = {}

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(load_litellm)
        if name := self.settings.model:
            self._model = providers.named_model(name)
        for provider, base in {endpoint.provider: endpoint.base for endpoint in ENDPOINTS.values()}.items():
            if self._model is None or self._model.provider == provider:
                address = providers.api_base(provider, self.settings) or base
                opening = open_timed_client(address, self.settings.max_response_size)
                self._clients[provider] = await self._connections.enter_async_context(opening)
        return self

    async def check(self) -> str | None:
        """Returns a problem and its fix, or None. A named model is asked one short question."""
        try:
            if not self.settings.model:
                return await self._check_without_a_model()
            task = Task((Turn("user", "Reply with the word OK."),), model=self.settings.model)
            is_anthropic = self._model and self._model.provider == "anthropic"
            request = writer.request(task, "/v1/messages" if is_anthropic else _CHAT.target, {}, ())
            case = Case("check", task, None, request)
            played = await self._play(case, request, self.settings.timeout)
            if skip := self._blame.unavailable(played[0]):
                return skip.message
            answer = await self._read(case, request, played)
        except Skip as problem:
            return problem.message
        if answer.outcome.failed:
            return f"its answer to a test question failed, with HTTP {played[0].status}. Check api_base."
        return None

    async def _check_without_a_model(self) -> str | None:
        """Checks what can be, before a request says which model to call. Raises Skip."""
        own_headers(self.settings)
        if self.settings.api_base:
            response = await self._clients["openai"](Request("GET", "/models", (), b""), CHECK_TIMEOUT)
            return None if response.status else self._blame.unreachable().message
        for provider in self._clients:
            with suppress(Skip):
                providers.api_key(provider, self.settings)
                return None
        return "neither OPENAI_API_KEY nor ANTHROPIC_API_KEY is set. Set one, or api_key_env or api_base."

    def _adapt(self, case: Case, request: Request) -> Request:
        if agent := self._reader.agent_format(request):
            raise Skip(
                SkipReason.UNTRANSLATABLE,
                f"the request is for an agent's server ({agent.NAME}), and holds neither its prompt nor its "
                "tools. Sample the agent's calls to its model, or give the candidate a url or a command.",
            )
        if case.production and case.production.steps:
            raise Skip(
                SkipReason.UNTRANSLATABLE,
                "production ran tools of its own, which a model alone lacks. Sample the agent's calls to "
                "its model, or give the candidate a url.",
            )
        format_, body = self._parse(request)
        if self._prompt is None:
            return request
        put_prompt(body, format_, self._prompt)
        return with_json_body(request, body)

    def _parse(self, request: Request) -> tuple[BuiltinFormat, Body]:
        format_, body = self._reader.builtin_format(request), json_body(request)
        if format_ is None or format_ not in _TRANSLATIONS or not isinstance(body, dict):
            raise Skip(
                SkipReason.UNTRANSLATABLE,
                "a model or a prompt takes only OpenAI's and Anthropic's formats. Give the candidate a url.",
            )
        return format_, body

    def _model_for(self, case: Case, request: Request, format_: BuiltinFormat) -> Model:
        if self._model:
            return self._model
        if self.settings.model:
            raise setup_fault(
                self.settings,
                f"no provider is known for the model {self.settings.model}. Write it as provider/name. "
                "A server that imitates OpenAI is openai/name, with api_base.",
            )
        name, path = case.task.model or "", request.target.partition("?")[0]
        if model := providers.productions_model(name, path, format_, self.settings):
            return model
        if case.production and case.production.outcome.failed:
            raise Skip(
                SkipReason.UNTRANSLATABLE, "production failed too, and the request's model is unknown."
            )
        raise setup_fault(
            self.settings,
            "the request does not show who serves its model. Give model or api_base "
            "(--candidate-model, --candidate-api-base).",
        )

    async def _play(self, case: Case, request: Request, timeout: float) -> Played:
        format_, body = self._parse(request)
        model = self._model_for(case, request, format_)
        if model.provider == ENDPOINTS[format_].provider:
            sent = self._in_own_format(request, format_, body, model)
            try:
                response = await self._clients[model.provider](sent, timeout)
            except ValueError:
                raise Skip(SkipReason.UNREADABLE_REQUEST, "request: a header cannot be sent.") from None
        else:
            kept = {name: value for name, value in body.items() if name not in self.settings.params}
            response = await LitellmCall(self.settings, model, _TRANSLATIONS[format_](kept)).send(timeout)
        if skip := self._refusal(case, response, body):
            raise skip
        return response, ()

    def _in_own_format(self, request: Request, format_: BuiltinFormat, body: Body, model: Model) -> Request:
        params = dict(self.settings.params)
        if "max_tokens" in params:
            # The limit goes by whichever name this request and its format have for it.
            usual = "max_output_tokens" if format_ is openai_responses else "max_tokens"
            params[next((name for name in _TOKEN_LIMITS if name in body), usual)] = params.pop("max_tokens")
        key = providers.api_key(model.provider, self.settings)
        is_anthropic = format_ is anthropic_messages
        headers = {"content-type": "application/json"}
        if is_anthropic:
            headers |= dict([anthropic_messages.VERSION_HEADER, ("x-api-key", str(key))])
        else:
            headers["authorization"] = f"Bearer {key}"
        headers |= {
            name.lower(): value for name, value in request.headers if name.lower() in _PROTOCOL_HEADERS
        }
        headers |= own_headers(self.settings, ENDPOINTS[format_].path)
        sent = json.dumps(body | params | {"model": model.name}).encode()
        return Request("POST", ENDPOINTS[format_].path, tuple(headers.items()), sent)

    def _refusal(self, case: Case, response: Response, body: Body) -> Skip | None:
        """Says why a request that never reached the model is not the model's fault, or returns None."""
        status, said = response.status, error_text(response)
        if not 300 <= status < 500 or self._blame.unavailable(response):
            return None
        # A filter and a context window are the model's own, and users would meet them too.
        if is_filter_error(said) or _TOO_LONG.search(said) or status in (408, 413):
            return None
        if usual_status(response) not in (400, 422):
            is_shared = case.sample and case.sample.response.status == status
            return None if is_shared and status == 404 else self._blame.misconfigured(status)
        if case.production and (case.production.error or "").startswith(f"HTTP {status}"):
            return None
        # The provider's words may quote the request, so only the options that they name are repeated.
        named = [
            name for name in body | self.settings.params if _OPTION_NAME.fullmatch(name) and name in said
        ]
        over = f" over {', '.join(named)}" if named else ""
        return Skip(
            SkipReason.UNTRANSLATABLE,
            f"candidate {self.settings.name}: its provider rejects the request with HTTP {status}{over}. "
            "If the model lacks an option, list it in strip_fields (--candidate-without).",
        )

    def _priced_answer(self, case: Case, request: Request, played: Played) -> Answer:
        format_, body = self._parse(request)
        model, response = self._model_for(case, request, format_), played[0]
        if model.provider == ENDPOINTS[format_].provider:
            answer = self._reader.answer(request, response)
        else:
            answer = Reader().answer(_CHAT, response)
            if body.get("stream"):
                # The call was not streamed, so its first output cannot be set beside production's.
                answer = replace(answer, first_output=None)
        # An estimate counts the candidate's own prompt.
        return self._prices.priced(answer, replace(format_.task(body), model=str(model)))
