"""The tokens that Kafka's OAUTHBEARER mechanism asks for."""

import asyncio
import os
import time
from functools import cache

import aiohttp
from aiokafka.abc import AbstractTokenProvider

from sampler.queue.contract import QueueUnavailable
from sampler.queue.settings import QueueSettings

_TIMEOUT = aiohttp.ClientTimeout(total=10)
_SHARE_OF_LIFETIME_USED = 0.8


def sasl_password(settings: QueueSettings) -> str:
    """Read the SASL password from the environment. Raises QueueUnavailable if it is not set."""
    if password := os.environ.get(settings.sasl_password_env):
        return password
    raise QueueUnavailable(f"Kafka: {settings.sasl_password_env} is not set. Put the SASL password in it.")


def token_provider(settings: QueueSettings) -> "TokenProvider":
    """Return the one provider for these settings, so that all their clients share its token."""
    return _provider_for(settings.model_dump_json())


@cache
def _provider_for(settings: str) -> "TokenProvider":
    return TokenProvider(QueueSettings.model_validate_json(settings))


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """A source of tokens for aiokafka: AWS's signer, an OAuth endpoint, a file or the environment."""

    def __init__(self, settings: QueueSettings) -> None:
        self._settings = settings
        self._token = ""
        self._renew_at = 0.0

    def extensions(self) -> dict[str, str]:
        return self._settings.sasl_extensions

    async def token(self) -> str:
        """Return a current token. Raises QueueUnavailable, whose message holds no secret."""
        settings = self._settings
        if settings.sasl_mechanism == "AWS_MSK_IAM":
            return await asyncio.to_thread(_sign_for_msk, settings.aws_region)
        if settings.sasl_token_url:
            return await self._from_endpoint(settings.sasl_token_url)
        if not settings.sasl_token_file:
            return sasl_password(settings)
        try:
            return settings.sasl_token_file.read_text().strip()
        except OSError as error:
            raise QueueUnavailable(f"queue.sasl_token_file: {error.strerror}. Check the path.") from None

    async def _from_endpoint(self, url: str) -> str:
        """Fetch a token with OAuth's client credentials grant, or reuse the last one while it is fresh."""
        if time.monotonic() < self._renew_at:
            return self._token
        settings = self._settings
        form = {"grant_type": "client_credentials"}
        if settings.sasl_scope:
            form["scope"] = settings.sasl_scope
        login = {
            "Authorization": aiohttp.encode_basic_auth(settings.sasl_username or "", sasl_password(settings))
        }
        try:
            async with aiohttp.request("POST", url, data=form, headers=login, timeout=_TIMEOUT) as response:
                response.raise_for_status()
                grant = await response.json()
            self._token = str(grant["access_token"])
            lifetime = float(grant.get("expires_in", 0))
        except (aiohttp.ClientError, TimeoutError, KeyError, TypeError, ValueError) as error:
            cause = getattr(error, "status", type(error).__name__)
            raise QueueUnavailable(
                f"queue.sasl_token_url: it gave no token ({cause}). "
                f"Check it, queue.sasl_username and {settings.sasl_password_env}."
            ) from None
        self._renew_at = time.monotonic() + _SHARE_OF_LIFETIME_USED * lifetime
        return self._token


def _sign_for_msk(region: str | None) -> str:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError:
        raise QueueUnavailable("Kafka: AWS_MSK_IAM needs Shadow's `msk` extra. Install it.") from None
    try:
        token, _ = MSKAuthTokenProvider.generate_auth_token(region)
    except Exception as error:  # The signer fails in many ways where botocore finds no credentials.
        raise QueueUnavailable(
            f"Kafka: no token could be signed for MSK ({type(error).__name__}). Check the AWS credentials."
        ) from None
    return str(token)
