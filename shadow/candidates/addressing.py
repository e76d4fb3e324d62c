"""Gives a request the candidate's own path, model and credentials, in place of production's."""

import os
import re
from dataclasses import replace

from judges import own_call_headers
from sampler import Headers, Request, expects_client_host
from shadow.candidates.replay_rules import json_body, with_json_body
from shadow.config.candidates import CandidateSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats.routes import key_header, model_in_path, with_model_in_path

_NOT_FORWARDED = frozenset(
    {"host", "connection", "expect", "transfer-encoding", "content-length", "content-md5", "content-digest"}
    # Production's account. The proxy has removed the secrets among these already.
    | {"authorization", "cookie", "x-api-key", "api-key", "openai-organization", "openai-project"}
    | {"anthropic-workspace-id", "anthropic-organization-id", "chatgpt-account-id", "x-goog-user-project"}
    | {"x-goog-api-key", "x-amz-security-token", "x-amz-date", "x-amz-content-sha256"}
    # A backend that both sides share would reply with production's stored answer.
    | {"idempotency-key", "x-idempotency-key"}
)
_NAMES_A_PERSON = re.compile(r"e-?mail|phone|user-?name|(full|first|last|display|principal)-?name")
_IDENTIFIES_A_USER = re.compile(
    r"user(?!-agent)|customer|account|principal|subject|tenant|session|(real|client|connecting)-ip|^forwarded$"
)
_ADDRESS = re.compile(r"[\w.+-]@[\w-]+\.[A-Za-z]{2}")


def addressed(request: Request, settings: CandidateSettings, extra_headers: Headers = ()) -> Request:
    """`extra_headers` replace captured headers of the same name. Raises Skip."""
    usual_target = request.target
    if settings.path:
        _, mark, query = request.target.partition("?")
        request = replace(request, target=settings.path + ("" if "?" in settings.path else mark + query))
    if model_in_path(request.target):
        usual_target = request.target
        if settings.model:
            request = _with_model(request, settings.model)
    elif settings.model and isinstance(body := json_body(request), dict):
        request = with_json_body(request, body | {"model": settings.model})
    added = (*own_headers(settings, usual_target).items(), *extra_headers)
    dropped = _NOT_FORWARDED | {name.lower() for name, _ in added}
    kept = tuple((name, value) for name, value in request.headers if name.lower() not in dropped)
    return replace(request, headers=kept + added)


def _with_model(request: Request, model: str) -> Request:
    """Replaces the model in the path, and removes a second mention in the body, which would contradict it."""
    body = json_body(request)
    if isinstance(body, dict) and body.pop("model", None):
        request = with_json_body(request, body)
    return replace(request, target=with_model_in_path(request.target, model))


def without_user_headers(request: Request, settings: CandidateSettings) -> Request:
    """Takes out what a model provider need not know about the user, from a request in a provider's format.

    An agent of the team's own may speak that format too, and need a user's id. So ids are kept for a
    candidate that shows no sign of being a provider.
    """
    is_provider = bool(settings.model or settings.api_key_env) or not expects_client_host(settings.base_url)
    wanted = {name.lower() for name in settings.forward_headers}

    def is_private(name: str, value: str) -> bool:
        if _NAMES_A_PERSON.search(name) or (name != "user-agent" and _ADDRESS.search(value)):
            return True
        return is_provider and _IDENTIFIES_A_USER.search(name) is not None

    kept = [
        (name, value)
        for name, value in request.headers
        if name.lower() in wanted or not is_private(name.lower(), value)
    ]
    return replace(request, headers=tuple(kept))


def own_headers(settings: CandidateSettings, target: str = "") -> dict[str, str]:
    """Returns the candidate's own headers, with its key where the format of `target` takes one."""
    headers = {}
    if settings.api_key_env:
        headers = key_header(target, secret(settings.api_key_env, settings))
    headers |= {name.lower(): value for name, value in settings.headers.items()}
    headers |= {name.lower(): secret(variable, settings) for name, variable in settings.headers_env.items()}
    return headers | own_call_headers()


def secret(variable: str, settings: CandidateSettings) -> str:
    value = os.environ.get(variable, "").strip()
    if not value or not value.isprintable():
        raise Skip(
            SkipReason.CANDIDATE_SETUP,
            f"candidate {settings.name}: {variable} is not set to one line of text. "
            "Set it in the evaluator's environment.",
        )
    return value
