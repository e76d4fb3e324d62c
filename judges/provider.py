"""Makes one request through litellm and interprets the result, so that callers need not know litellm."""

import asyncio
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any

from judges import caching, prices
from judges.catalog import load_litellm
from judges.own_calls import own_call_headers
from judges.refusals import is_filter_error
from judges.scorecard import Usage
from judges.settings import ModelSettings

# A `role` and its `content`. With `turn_ends`, the content up to the last of those offsets is worth caching.
Message = Mapping[str, Any]

_CAUSES_READ = 4
_PLACEHOLDER_KEY = "none"
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
# Providers echo keys whole or partly starred out.
_KEY_SHAPE = re.compile(r"\bsk-[\w*.-]+|(?<=key=)[^\s&'\"]+|(?<=Bearer )\S+")
_LACKS_KEY = re.compile("api[ _]key.* must be set|missing credentials", re.IGNORECASE)
_LACKS_GOOGLE_AUTH = re.compile(r"No module named '(google|vertexai)|Google Cloud SDK not found")
# Gemini states how long to wait in the error's body.
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")


class Fault(Enum):
    """The kind of a failed request, which decides whether it is retried and whether the model is down."""

    PASSING = auto()  # throttled, slow or unreachable: try again
    SETUP = auto()  # key, model name or address: nothing will work until someone fixes it
    TOO_LONG = auto()  # this request does not fit the model, or its rate limit
    FILTERED = auto()  # the provider's filter stopped this request
    REQUEST = auto()  # refused without saying whether the content or the setup is to blame


class CallFailed(Exception):
    """A request that failed. Its message holds no credential.

    `fix` tells the user what to do, and `retry_after` is the wait in seconds that the provider asked for.
    """

    def __init__(self, fault: Fault, cause: str, fix: str = "", retry_after: float = 0) -> None:
        super().__init__(cause)
        self.fault, self.fix, self.retry_after = fault, fix, retry_after


@dataclass(frozen=True, slots=True)
class Completion:
    """A model's reply to one request. `cut_off` means that the reply reached its token limit."""

    text: str
    cut_off: bool
    usage: Usage
    reasoning: str = ""
    refused: bool = False
    # The prompt's size as the provider reports it, or 0 if it reports none.
    prompt_tokens: int = 0


async def complete(
    settings: ModelSettings, messages: Sequence[Message], options: Mapping[str, object]
) -> Completion:
    """Sends one request, with no retry. Raises CallFailed if it fails or times out."""
    key = _api_key(settings)
    if not load_litellm.cache_info().currsize:
        # The first import takes seconds, so it runs off the event loop.
        await asyncio.to_thread(load_litellm)
    litellm = load_litellm()
    try:
        # litellm's own timeout applies between bytes, so a slow but steady reply would never reach it.
        async with asyncio.timeout(settings.timeout):
            response = await litellm.acompletion(
                model=settings.model,
                messages=[_as_sent(message, settings.model) for message in messages],
                api_base=settings.api_base,
                api_key=key,
                max_tokens=settings.max_tokens,
                timeout=settings.timeout,
                max_retries=0,
                # The mark keeps a gateway that logs to Shadow from having the judges' calls sampled.
                headers=own_call_headers(),
                **options,
            )
        choice = response.choices[0]
    except Exception as error:  # litellm lets through whatever a provider's client raises
        raise _classify_error(error, settings, key) from None
    message = choice.message
    text = message.content or ""
    extras = getattr(message, "provider_specific_fields", None) or {}
    refusal = getattr(message, "refusal", None) or extras.get("refusal")
    return Completion(
        text,
        cut_off=choice.finish_reason == "length",
        usage=_usage(response, settings, messages, text),
        reasoning=getattr(message, "reasoning_content", None) or "",
        refused=choice.finish_reason == "content_filter" or bool(refusal),
        prompt_tokens=getattr(getattr(response, "usage", None), "prompt_tokens", 0) or 0,
    )


def _as_sent(message: Message, model: str) -> dict[str, object]:
    content, turn_ends = message["content"], message.get("turn_ends")
    if turn_ends and caching.needs_marks(model):
        content = caching.marked_blocks(content, turn_ends)
    return {"role": message["role"], "content": content}


def _api_key(settings: ModelSettings) -> str | None:
    """Finds the key to send, or None to leave it to litellm. Raises CallFailed if `api_key_env` is empty."""
    if settings.api_key_env:
        key = os.environ.get(settings.api_key_env, "").strip()
        if key:
            return key
        raise CallFailed(
            Fault.SETUP, f"{settings.api_key_env} is not set", "Export it, or correct api_key_env."
        )
    # A local server needs no key, but these two clients refuse to call without one.
    provider = settings.model.partition("/")[0]
    keyless = provider in ("openai", "anthropic") and not os.environ.get(f"{provider.upper()}_API_KEY")
    if settings.api_base and keyless:
        return _PLACEHOLDER_KEY
    return None


def _usage(response: Any, settings: ModelSettings, messages: Sequence[Message], text: str) -> Usage:
    """Reads the tokens that a response used, and prices them."""
    usage = getattr(response, "usage", None)
    if not (usage and usage.total_tokens):
        # Usage that the provider did not report is estimated, so that a token budget still runs out.
        texts = [*(message["content"] for message in messages), text]
        return Usage(1, sum(map(prices.estimate_tokens, texts)), None)
    details = usage.prompt_tokens_details
    bill = prices.Bill(
        input=usage.prompt_tokens,
        output=max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens),
        cache_read=getattr(details, "cached_tokens", 0) or 0,
        cache_write=getattr(details, "cache_creation_tokens", 0) or 0,
        charged=getattr(usage, "cost", None) or None,
    )
    price = None
    if settings.input_price is not None and settings.output_price is not None:
        price = prices.Price(input=settings.input_price, output=settings.output_price)
        price = caching.with_cache_rates(price, settings.model)
    return Usage(1, usage.total_tokens, prices.cost(settings.model, bill, price))


def _classify_error(error: Exception, settings: ModelSettings, key: str | None) -> CallFailed:
    """Turns an error from litellm into a CallFailed, with its kind of fault and a suggested fix."""
    litellm = load_litellm()
    status = getattr(error, "status_code", None)
    cause = _without_secrets(str(error), key)
    if isinstance(error, TimeoutError | litellm.Timeout):
        return CallFailed(Fault.PASSING, f"no reply within {settings.timeout:g} s", "Raise its timeout.")
    # OpenAI answers 429 to a request that is larger than a whole minute's allowance. Waiting cannot help.
    exceeds_rate_limit = status == 429 and "request too large" in cause.lower()
    if isinstance(error, litellm.ContextWindowExceededError) or status == 413 or exceeds_rate_limit:
        return CallFailed(Fault.TOO_LONG, cause, "Lower panel.transcript_limit.")
    filtered = status in (400, 403, 422) and is_filter_error(_text_with_causes(error))
    if isinstance(error, litellm.ContentPolicyViolationError) or filtered:
        return CallFailed(Fault.FILTERED, cause)
    if _LACKS_GOOGLE_AUTH.search(str(error)):
        return CallFailed(Fault.SETUP, "google-auth is not installed", "Install Shadow's `vertex` extra.")
    if status in (401, 403) or _LACKS_KEY.search(cause):
        variable = settings.api_key_env or "the provider's variable, or name another with api_key_env"
        # A firewall in front of a provider also answers 403, to content that it dislikes.
        fault = Fault.REQUEST if status == 403 else Fault.SETUP
        return CallFailed(fault, cause, f"Put a valid key in {variable}.")
    if status in (400, 404, 422):
        fix = "Check api_base, and that model is written provider/name, like openai/gpt-6-sol."
        return CallFailed(Fault.SETUP if status == 404 else Fault.REQUEST, cause, fix)
    fix = "Check api_base and the network."
    if status == 429:
        fix = "Set requests_per_minute, or check the quota."
    return CallFailed(Fault.PASSING, cause, fix, _retry_after(error))


def _text_with_causes(error: BaseException) -> str:
    """Joins an error's text to its causes', since litellm may keep only the message of a provider's body."""
    texts: list[str] = []
    cause: BaseException | None = error
    while cause is not None and len(texts) < _CAUSES_READ:
        texts.append(f"{cause} {getattr(cause, 'body', '')}")
        cause = cause.__context__
    return " ".join(texts)


def _retry_after(error: Exception) -> float:
    """Reads the seconds that the provider asks to wait, from the error's body or Retry-After, or 0."""
    delay = _RETRY_DELAY.search(_text_with_causes(error))
    if delay:
        return float(delay[1])
    headers = getattr(error, "litellm_response_headers", None) or {}
    header = headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    date = parsedate_tz(header)
    if date:
        return max(mktime_tz(date) - time.time(), 0)
    return 0


def _without_secrets(text: str, key: str | None) -> str:
    """Reduces an error's text to one short line, without credentials, traceback or litellm's prefixes."""
    secrets = [value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= 8]
    if key and key != _PLACEHOLDER_KEY:
        secrets.insert(0, key)
    for secret in secrets:
        text = text.replace(secret, "[key]")
    text = text.partition("Traceback (most recent")[0]
    text = _KEY_SHAPE.sub("[key]", text)
    line = " ".join(text.split())
    line = re.sub(r"^(litellm\.\w+: )+", "", line)
    return line[:400].rstrip(".")
