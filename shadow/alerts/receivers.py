"""Makes one attempt to reach a receiver. The notifier does the retrying."""

import asyncio
import logging
import os
from collections.abc import Mapping
from datetime import UTC, datetime

import aiohttp
from pydantic import JsonValue

from shadow.alerts import payloads
from shadow.alerts.payloads import Notification
from shadow.config.alerts import Address, Receiver

_PAGERDUTY = "https://events.pagerduty.com/v2/enqueue"
_TIMEOUT = 10


class Undelivered(Exception):
    """A receiver was not reached. The message is safe to log, unlike a library's, which may quote the URL."""


async def send(receiver: Receiver, page: Notification, *, again: bool = False) -> None:
    """Sends a page in the receiver's own format. Raises Undelivered.

    `again` means that the receiver already has this state of the incident.
    """
    url, incident = _url(receiver), page.incident
    headers = {"Authorization": f"Bearer {_secret(receiver.token_env)}"} if receiver.token_env else {}
    match receiver.kind:
        case "webhook":
            await _request("POST", url, payloads.webhook(page), headers)
        case "slack":
            await _request("POST", url, payloads.slack(page), headers)
        case "pagerduty":
            await _request(
                "POST", url or _PAGERDUTY, payloads.pagerduty(page, _secret(receiver.key_env)), headers
            )
        case "alertmanager":
            api = url.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2"
            if incident.state == "silenced" and incident.silenced and not again:
                await _request(
                    "POST", f"{api}/silences", payloads.alertmanager_silence(page, incident.silenced), headers
                )
            await _request("POST", f"{api}/alerts", payloads.alertmanager(page, datetime.now(UTC)), headers)
        case "apprise":
            await asyncio.to_thread(_apprise, url, page)


async def ping(address: Address) -> None:
    """Requests the URL of a dead man's switch. Raises Undelivered."""
    await _request("GET", _url(address), None, {})


def unset(address: Address) -> list[str]:
    """Lists the environment variables that the address names and that are missing or blank."""
    names = [address.url_env]
    if isinstance(address, Receiver):
        names.append(address.token_env)
        if address.kind == "pagerduty":
            names.append(address.key_env)
    return [name for name in names if name and not os.environ.get(name, "").strip()]


def _url(address: Address) -> str:
    if address.url_env:
        return _secret(address.url_env)
    return address.url.get_secret_value().strip() if address.url else ""


def _secret(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if value:
        return value
    raise Undelivered(f"{name} is not set in the server's environment")


async def _request(method: str, url: str, body: JsonValue, headers: Mapping[str, str]) -> None:
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_TIMEOUT), trust_env=True) as session,
            # A redirect turns a POST into a GET, whose 200 would pass for a delivery.
            session.request(method, url, json=body, headers=headers, allow_redirects=False) as reply,
        ):
            status = reply.status
    except TimeoutError:
        raise Undelivered(f"no answer in {_TIMEOUT} seconds") from None
    except ValueError:
        raise Undelivered("its URL or token cannot be sent over HTTP") from None
    except aiohttp.ClientError as error:
        raise Undelivered(f"cannot be reached ({type(error).__name__})") from None
    if status >= 300:
        raise Undelivered(f"HTTP {status}")


def _apprise(url: str, page: Notification) -> None:
    import apprise

    # Apprise's warnings quote parts of the URL.
    logging.getLogger("apprise").disabled = True
    notifier = apprise.Apprise()
    if not notifier.add(url):
        raise Undelivered("Apprise does not understand its URL")
    kind = apprise.NotifyType.FAILURE if page.incident.open else apprise.NotifyType.SUCCESS
    if not notifier.notify(page.text, page.headline, kind, body_format=apprise.NotifyFormat.TEXT):
        raise Undelivered("Apprise could not deliver it")
