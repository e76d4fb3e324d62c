"""An incident as each kind of receiver wants it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from html import escape

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from shadow.alerts.incident import Incident, Silence

# Alertmanager ends an alert that is not sent again. This leaves room for a restart of the server.
ALERTMANAGER_RESEND, _ALERTMANAGER_EXPIRY = 60, timedelta(minutes=30)
_PAGERDUTY_SUMMARY, _SLACK_SECTION = 1024, 3000
_SIGNALS_TOLD = 8


@dataclass(frozen=True, slots=True)
class Notification:
    incident: Incident
    # The server's address, for links.
    base: str
    # By sample, where the receiver opted in.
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
        incident = self.incident
        lines = [incident.resolution, *(signal.summary for signal in incident.moved[:_SIGNALS_TOLD])]
        if len(incident.moved) > _SIGNALS_TOLD:
            lines.append(f"{len(incident.moved) - _SIGNALS_TOLD} more moved too.")
        if incident.issues:
            lines.append(
                f"Top issues: {', '.join(f'{each.category} ({each.count})' for each in incident.issues)}."
            )
        return "\n".join(filter(None, [*lines, *self.excerpts.values()]))

    @property
    def links(self) -> dict[str, str]:
        examples = enumerate(self.incident.examples, 1)
        return {"Incident": self.url} | {
            f"Example {number}": self.base + each.path for number, each in examples
        }

    @property
    def text(self) -> str:
        return "\n".join([self.story, *(f"{name}: {url}" for name, url in self.links.items())])


def webhook(page: Notification) -> JsonValue:
    body: dict[str, JsonValue] = to_jsonable_python(page.incident, inf_nan_mode="null")
    examples: list[JsonValue] = [
        {
            "sample": each.sample,
            "side": each.side,
            "url": page.base + each.path,
            "text": page.excerpts.get(each.sample),
        }
        for each in page.incident.examples
    ]
    return {"version": 1, **body, "url": page.url, "summary": page.story, "examples": examples}


def slack(page: Notification) -> JsonValue:
    """Slices and excerpts are users' text, so they go where Slack reads no markup."""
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
    """Labels are an alert's identity, so they hold only what never changes."""
    incident = page.incident
    labels: dict[str, JsonValue] = {
        "alertname": f"Shadow{incident.about.title()}",
        "incident": incident.id,
        "severity": incident.severity,
    }
    return [
        {
            "labels": labels | ({"candidate": incident.candidate} if incident.candidate else {}),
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
        "comment": f"Silenced in Shadow: {page.url}",
    }
