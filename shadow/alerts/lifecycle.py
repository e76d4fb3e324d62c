"""How signals become incidents, and how those end. Pure functions, with the time passed in."""

import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import get_args

from shadow.alerts.incident import Incident, Scope, Signal, State
from shadow.config.alerts import AlertSettings, Severity
from stats import is_quality

# Whatever else goes wrong in the pipeline during one of these is most likely its effect.
_ROOT_CAUSES = ("store", "backlog")
_FLAGS_ON_ANSWERS = ("hard_fail", "thumbs_down")
_METRICS_IN_TITLE = 3


def at_least(severity: Severity, floor: Severity) -> bool:
    return get_args(Severity).index(severity) >= get_args(Severity).index(floor)


def raise_signals(
    incidents: Iterable[Incident],
    scope: Scope,
    signals: Iterable[Signal],
    now: datetime,
    settings: AlertSettings,
) -> list[Incident]:
    """The scope's incidents, oldest first, once each signal is in one."""
    own = sorted((each for each in incidents if each.scope == scope), key=lambda each: each.fired_at)
    for signal in sorted(signals, key=_precedence):
        # A detector's alarm happens once, whereas a limit can be passed again.
        if any(_holds(each, signal) for each in own if each.open or signal.kind == "drift"):
            continue
        homes = [place for place, each in enumerate(own) if _belongs(signal, each, settings.group_window)]
        if homes:
            home = own[homes[-1]]
            moved = (*home.moved, signal)
            own[homes[-1]] = replace(home, moved=moved, title=_title(scope, moved))
        else:
            own.append(_opened(scope, signal, own, now))
    return own


def follow(
    incident: Incident,
    signals: Sequence[Signal],
    watches: Collection[str],
    now: datetime,
    settings: AlertSettings,
) -> Incident:
    """An open incident, given all the signals of its scope and the drift watches that are still kept."""
    firing = {signal.key for signal in signals if not signal.ended_at}
    moved = tuple(
        replace(each, ended_at=None if each.key in firing else each.ended_at or now)
        for each in incident.moved
    )
    incident = replace(incident, moved=moved)
    # A detector has proof of a recovery. A limit may be crossed again in a moment.
    settled = now - timedelta(seconds=settings.resolve_after)
    if all(each.ended_at and (each.kind == "drift" or each.ended_at <= settled) for each in moved):
        abandoned = any(each.kind == "drift" and each.source not in watches for each in moved)
        incident = replace(incident, resolved_at=now, resolution=_resolution(incident, abandoned))
    return restated(incident, now)


def restated(incident: Incident, now: datetime) -> Incident:
    state: State = "firing"
    if incident.resolved_at:
        state = "resolved"
    elif incident.silenced and now < incident.silenced.until:
        state = "silenced"
    elif incident.acknowledged:
        state = "acknowledged"
    return replace(incident, state=state)


def _precedence(signal: Signal) -> tuple[object, ...]:
    """The first signal opens the incident, gives it its severity, and chooses its examples."""
    rank = get_args(Severity).index(signal.severity)
    return -rank, signal.metric not in _ROOT_CAUSES, not _is_about_answers(signal), signal.fired_at


def _is_about_answers(signal: Signal) -> bool:
    return signal.kind != "pipeline" and (is_quality(signal.metric) or signal.metric in _FLAGS_ON_ANSWERS)


def _holds(incident: Incident, signal: Signal) -> bool:
    return any(each.key == signal.key for each in incident.moved)


def _belongs(signal: Signal, incident: Incident, group_window: float) -> bool:
    """A trouble that is graver, or that began well after the page went out, deserves a page of its own."""
    if not incident.open or not at_least(incident.severity, signal.severity) or incident.about == "test":
        return False
    # Whoever was paged for slow or failed requests has not been told that the answers are bad.
    if _is_about_answers(signal) and not any(map(_is_about_answers, incident.moved)):
        return False
    explained = any(
        each.metric in _ROOT_CAUSES
        if each.kind == "pipeline"
        else each.metric == signal.metric and not each.slice and not each.ended_at
        for each in incident.moved
    )
    return explained or signal.since <= incident.fired_at + timedelta(seconds=group_window)


def _opened(scope: Scope, signal: Signal, earlier: Sequence[Incident], now: datetime) -> Incident:
    # A silence outlasts its incident, or a trouble that comes and goes would page through it.
    silences = [
        each.silenced
        for each in earlier
        if each.silenced
        and each.silenced.until > now
        and at_least(each.severity, signal.severity)
        and any(moved.metric == signal.metric for moved in each.moved)
    ]
    incident = Incident(
        id=uuid.uuid4().hex[:12],
        title=_title(scope, [signal]),
        severity=signal.severity,
        about=scope.about,
        candidate=scope.candidate,
        comparison=scope.comparison,
        since=signal.since,
        fired_at=now,
        silenced=silences[-1] if silences else None,
        moved=(signal,),
    )
    return restated(incident, now)


def _title(scope: Scope, moved: Sequence[Signal]) -> str:
    metrics = list(dict.fromkeys(signal.metric.replace("_", " ") for signal in moved))
    more = len(metrics) - _METRICS_IN_TITLE
    names = ", ".join(metrics[:_METRICS_IN_TITLE]) + (f" and {more} more" if more > 0 else "")
    return {
        "production": f"Production is worse: {names}",
        "candidate": f"Candidate {scope.candidate} needs a look: {names}",
        "pipeline": f"Shadow cannot see all of production: {names}",
        "test": "Test page from Shadow",
    }[scope.about]


def _resolution(incident: Incident, abandoned: bool) -> str:
    if incident.about == "test":
        return "The test is over."
    if not abandoned:
        return "All that moved is back within its limit."
    cause = "The comparison ended" if incident.comparison else "A new warm-up began"
    return f"{cause}, so this is no longer watched. It was not seen to recover."
