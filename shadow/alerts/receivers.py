"""Makes one attempt to reach a receiver. The notifier does the retrying."""

import asyncio
import logging
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from urllib.parse import urlencode
from uuid import UUID

import aiohttp
from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from shadow.alerts import payloads
from shadow.alerts.incident import Incident
from shadow.alerts.payloads import Notification
from shadow.config.alerts import Address, Receiver

_PAGERDUTY = "https://events.pagerduty.com/v2/enqueue"
_TIMEOUT = 10


class _AlertmanagerSilence(BaseModel):
    id: UUID
    comment: str
    status: dict[str, str]


_SILENCES = TypeAdapter(list[_AlertmanagerSilence])


class Undelivered(Exception):
    """A receiver was not reached. The message is safe to log, unlike a library's, which may quote the URL."""


async def send(receiver: Receiver, page: Notification, *, again: bool = False) -> None:
    """Sends a page in the receiver's own format. Raises Undelivered.

    `again` means that the receiver already has this state of the incident.
    """
    url, incident = _url(receiver), page.incident
    headers = _headers(receiver)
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
            api = _alertmanager_api(receiver)
            if incident.state == "silenced" and incident.silenced and not again:
                await _request(
                    "POST", f"{api}/silences", payloads.alertmanager_silence(page, incident.silenced), headers
                )
            await _request("POST", f"{api}/alerts", payloads.alertmanager(page, datetime.now(UTC)), headers)
        case "apprise":
            await asyncio.to_thread(_apprise, url, page)


async def end_silence(receiver: Receiver, incident: Incident) -> None:
    """Expires Shadow's silences of an incident, if the receiver keeps any. Raises Undelivered."""
    if receiver.kind != "alertmanager":
        return
    api, headers = _alertmanager_api(receiver), _headers(receiver)
    query = urlencode({"filter": f'incident="{incident.id}"'})
    try:
        silences = _SILENCES.validate_json(
            await _request("GET", f"{api}/silences?{query}", None, headers, read=True)
        )
    except ValidationError:
        raise Undelivered("its list of silences is not Alertmanager's") from None
    for silence in silences:
        if silence.status.get("state") != "expired" and silence.comment.startswith(payloads.SILENCE_COMMENT):
            await _request("DELETE", f"{api}/silence/{silence.id}", None, headers)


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


def _headers(receiver: Receiver) -> dict[str, str]:
    return {"Authorization": f"Bearer {_secret(receiver.token_env)}"} if receiver.token_env else {}


def _alertmanager_api(receiver: Receiver) -> str:
    return _url(receiver).rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2"


def _url(address: Address) -> str:
    if address.url_env:
        return _secret(address.url_env)
    return address.url.get_secret_value().strip() if address.url else ""


def _secret(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if value:
        return value
    raise Undelivered(f"{name} is not set in the server's environment")


async def _request(
    method: str, url: str, body: JsonValue, headers: Mapping[str, str], *, read: bool = False
) -> bytes:
    """Makes one request. Returns the reply's body if `read` is set. Raises Undelivered."""
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_TIMEOUT), trust_env=True) as session,
            # A redirect turns a POST into a GET, whose 200 would pass for a delivery.
            session.request(method, url, json=body, headers=headers, allow_redirects=False) as reply,
        ):
            status, content = reply.status, await reply.read() if read else b""
    except TimeoutError:
        raise Undelivered(f"no answer in {_TIMEOUT} seconds") from None
    except ValueError:
        raise Undelivered("its URL or token cannot be sent over HTTP") from None
    except aiohttp.ClientError as error:
        raise Undelivered(f"cannot be reached ({type(error).__name__})") from None
    if status >= 300:
        raise Undelivered(f"HTTP {status}")
    return content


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
