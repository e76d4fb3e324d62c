"""Builds the request body that each kind of receiver takes for an incident."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from html import escape

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from shadow.alerts.incident import Incident, Silence
from stats import words

# Alertmanager ends an alert that is not sent again. This leaves room for a restart of the server.
ALERTMANAGER_RESEND, _ALERTMANAGER_EXPIRY = 60, timedelta(minutes=30)
_PAGERDUTY_SUMMARY, _SLACK_SECTION = 1024, 3000
_SIGNALS_LISTED = 8
# How the comment on each of our silences in Alertmanager begins.
SILENCE_COMMENT = "Silenced in Shadow:"


@dataclass(frozen=True, slots=True)
class Notification:
    """An incident, with the text and links that a page about it carries."""

    incident: Incident
    # The server's address, for links.
    base: str
    # The examples' text by sample. It is empty unless the receiver opted in.
    excerpts: Mapping[str, str] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return self.base + self.incident.path

    @property
    def headline(self) -> str:
        incident = self.incident
        return f"[{incident.severity if incident.open else 'resolved'}] {incident.title}"

    @property
    def story(self) -> str:
        """Describes the incident without links: its resolution, signals, top issues and excerpts."""
        incident = self.incident
        lines = [incident.resolution, *(signal.summary for signal in incident.moved[:_SIGNALS_LISTED])]
        if len(incident.moved) > _SIGNALS_LISTED:
            lines.append(f"{len(incident.moved) - _SIGNALS_LISTED} more moved too.")
        if incident.issues:
            issues = ", ".join(
                f"{words.title(issue.category)} ({issue.count:,})" for issue in incident.issues
            )
            lines.append(f"Top issues: {issues}.")
        return "\n".join(filter(None, [*lines, *self.excerpts.values()]))

    @property
    def links(self) -> dict[str, str]:
        links = {"Incident": self.url}
        for number, example in enumerate(self.incident.examples, 1):
            links[f"Example {number}"] = self.base + example.path
        return links

    @property
    def text(self) -> str:
        return "\n".join([self.story, *(f"{name}: {url}" for name, url in self.links.items())])


def webhook(page: Notification) -> JsonValue:
    """Builds the generic webhook's body: the whole incident, with links and a summary."""
    body: dict[str, JsonValue] = to_jsonable_python(page.incident, inf_nan_mode="null")
    examples: list[JsonValue] = [
        {
            "sample": example.sample,
            "side": example.side,
            "url": page.base + example.path,
            "text": page.excerpts.get(example.sample),
        }
        for example in page.incident.examples
    ]
    return {"version": 1, **body, "url": page.url, "summary": page.story, "examples": examples}


def slack(page: Notification) -> JsonValue:
    """Builds a Slack message. Slices and excerpts are users' text, so they go where Slack reads no markup."""
    links = " · ".join(f"<{escape(url, quote=False)}|{name}>" for name, url in page.links.items())
    story = f"{page.headline}\n{page.story}"[:_SLACK_SECTION]
    return {
        "text": escape(page.headline, quote=False),
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": story, "emoji": False}},
            {"type": "section", "text": {"type": "mrkdwn", "text": links}},
        ],
    }


def pagerduty(page: Notification, routing_key: str) -> JsonValue:
    """Builds a PagerDuty event. A silenced incident is sent as acknowledged."""
    incident = page.incident
    action = {"firing": "trigger", "resolved": "resolve"}.get(incident.state, "acknowledge")
    event: dict[str, JsonValue] = {
        "routing_key": routing_key,
        "dedup_key": f"shadow-{incident.id}",
        "event_action": action,
    }
    if action != "trigger":
        return event
    return event | {
        "payload": {
            "summary": f"{incident.title}. {incident.moved[0].summary}"[:_PAGERDUTY_SUMMARY],
            "source": page.base,
            "severity": incident.severity,
            "timestamp": incident.fired_at.isoformat(),
            "component": incident.candidate or incident.about,
            "custom_details": {"description": page.story},
        },
        "client": "Shadow",
        "client_url": page.url,
        "links": [{"href": url, "text": name} for name, url in page.links.items()],
    }


def alertmanager(page: Notification, now: datetime) -> JsonValue:
    """Builds an Alertmanager alert. Its labels are its identity, so they hold only what never changes."""
    incident = page.incident
    labels: dict[str, JsonValue] = {
        "alertname": f"Shadow{incident.about.title()}",
        "incident": incident.id,
        "severity": incident.severity,
    }
    if incident.candidate:
        labels["candidate"] = incident.candidate
    return [
        {
            "labels": labels,
            "annotations": {"summary": incident.title, "description": page.text},
            "startsAt": incident.fired_at.isoformat(),
            "endsAt": (incident.resolved_at or now + _ALERTMANAGER_EXPIRY).isoformat(),
            "generatorURL": page.url,
        }
    ]


def alertmanager_silence(page: Notification, silence: Silence) -> JsonValue:
    return {
        "matchers": [{"name": "incident", "value": page.incident.id, "isRegex": False}],
        "startsAt": silence.at.isoformat(),
        "endsAt": silence.until.isoformat(),
        "createdBy": silence.by,
        "comment": f"{SILENCE_COMMENT} {page.url}",
    }
