"""How signals become incidents, and how those end. Pure functions, with the time passed in."""

import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import get_args

from shadow.alerts.incident import Incident, Scope, Signal, SignalKey, State
from shadow.config.alerts import AlertSettings, Severity
from stats import is_quality, words

# Whatever else goes wrong in the pipeline during one of these is most likely its effect.
_ROOT_CAUSES = ("store", "backlog")
_FLAGS_ON_ANSWERS = ("hard_fail", "thumbs_down")
_METRICS_IN_TITLE = 3


def at_least(severity: Severity, floor: Severity) -> bool:
    """Returns whether `severity` is as severe as `floor`, or more so."""
    return get_args(Severity).index(severity) >= get_args(Severity).index(floor)


def raise_signals(
    incidents: Iterable[Incident],
    scope: Scope,
    signals: Iterable[Signal],
    now: datetime,
    settings: AlertSettings,
) -> list[Incident]:
    """Adds each signal to an incident or opens one for it. Returns the scope's incidents, oldest first."""
    in_scope = [incident for incident in incidents if incident.scope == scope]
    in_scope.sort(key=lambda incident: incident.fired_at)
    for signal in sorted(signals, key=_precedence):
        # A detector's alarm happens once, whereas a limit can be passed again.
        if any(_holds(incident, signal) for incident in in_scope if incident.open or signal.kind == "drift"):
            continue
        for position, incident in reversed(list(enumerate(in_scope))):
            if _belongs(signal, incident, settings.group_window):
                moved = (*incident.moved, signal)
                in_scope[position] = replace(incident, moved=moved, title=_title(scope, moved))
                break
        else:
            in_scope.append(_opened(scope, signal, in_scope, now))
    return in_scope


def follow(
    incident: Incident,
    signals: Sequence[Signal],
    watches: Collection[str],
    now: datetime,
    settings: AlertSettings,
) -> Incident:
    """Marks which of an open incident's signals have ended, and resolves it once all have settled.

    `signals` are all those of the incident's scope. `watches` names the drift watches that still run.
    """
    firing = {signal.key for signal in signals if not signal.ended_at}
    moved = []
    for signal in incident.moved:
        ended_at = None if signal.key in firing else signal.ended_at or now
        moved.append(replace(signal, ended_at=ended_at))
    incident = replace(incident, moved=tuple(moved))
    # A drift alarm ends on proof of a recovery. Other signals wait, as a limit may soon be crossed again.
    settled = now - timedelta(seconds=settings.resolve_after)
    if all(signal.ended_at and (signal.kind == "drift" or signal.ended_at <= settled) for signal in moved):
        abandoned = any(signal.kind == "drift" and signal.source not in watches for signal in moved)
        incident = replace(incident, resolved_at=now, resolution=_resolution(incident, abandoned))
    return restated(incident, now)


def recovery(incident: Incident, under_way: Mapping[SignalKey, str], settings: AlertSettings) -> list[str]:
    """Describes each signal of an open incident that has ended, or whose recovery is `under_way`."""
    sentences = []
    for signal in incident.moved if incident.open else ():
        if signal.ended_at:
            where = f" in {signal.slice}" if signal.slice else ""
            when = words.moment(signal.ended_at.timestamp())
            ended = f"{words.label(signal.metric)}{where}: back within its limit since {when}."
            if signal.kind != "drift":
                ended += f" That must last {words.duration(settings.resolve_after)}."
            sentences.append(ended)
        elif signal.key in under_way:
            sentences.append(under_way[signal.key])
    return sentences


def lifted(incidents: Iterable[Incident], chosen: Incident, by: str, now: datetime) -> list[Incident]:
    """Ends an incident's silence, and returns every incident that this changes.

    Earlier incidents may hold the same silence, or another on the same metric, and would pass it on again.
    """
    metrics = {signal.metric for signal in chosen.moved}
    changed = []
    for incident in incidents:
        silence = incident.silenced
        if incident.scope != chosen.scope or silence is None or silence.until <= now:
            continue
        would_pass_on = not incident.open and any(signal.metric in metrics for signal in incident.moved)
        if silence == chosen.silenced or would_pass_on:
            changed.append(replace(incident, silenced=replace(silence, until=now, lifted_by=by)))
    return changed


def restated(incident: Incident, now: datetime) -> Incident:
    """Returns the incident with the `state` that it has at `now`."""
    state: State = "firing"
    if incident.resolved_at:
        state = "resolved"
    elif incident.silenced and now < incident.silenced.until:
        state = "silenced"
    elif incident.acknowledged:
        state = "acknowledged"
    return replace(incident, state=state)


def _precedence(signal: Signal) -> tuple[object, ...]:
    """Orders signals. The first opens the incident, gives it its severity, and chooses its examples."""
    rank = get_args(Severity).index(signal.severity)
    return -rank, signal.metric not in _ROOT_CAUSES, not _is_about_answers(signal), signal.fired_at


def _is_about_answers(signal: Signal) -> bool:
    return signal.kind != "pipeline" and (is_quality(signal.metric) or signal.metric in _FLAGS_ON_ANSWERS)


def _holds(incident: Incident, signal: Signal) -> bool:
    return any(held.key == signal.key for held in incident.moved)


def _belongs(signal: Signal, incident: Incident, group_window: float) -> bool:
    """Returns whether the signal should join the incident.

    A signal that is more severe, or that began well after the page went out, gets a page of its own.
    """
    if not incident.open or not at_least(incident.severity, signal.severity) or incident.about == "test":
        return False
    # Whoever was paged for slow or failed requests has not been told that the answers are bad.
    if _is_about_answers(signal) and not any(map(_is_about_answers, incident.moved)):
        return False
    explained = any(_explains(earlier, signal) for earlier in incident.moved)
    return explained or signal.since <= incident.fired_at + timedelta(seconds=group_window)


def _explains(earlier: Signal, signal: Signal) -> bool:
    """Returns whether `earlier` is a root cause in the pipeline, or the same metric firing on all traffic."""
    if earlier.kind == "pipeline":
        return earlier.metric in _ROOT_CAUSES
    return earlier.metric == signal.metric and not earlier.slice and not earlier.ended_at


def _opened(scope: Scope, signal: Signal, earlier: Sequence[Incident], now: datetime) -> Incident:
    # A silence outlasts its incident, or a problem that comes and goes would page through it.
    silence = None
    for previous in earlier:
        still_silenced = previous.silenced and previous.silenced.until > now
        same_metric = any(moved.metric == signal.metric for moved in previous.moved)
        if still_silenced and same_metric and at_least(previous.severity, signal.severity):
            silence = previous.silenced
    incident = Incident(
        id=uuid.uuid4().hex[:12],
        title=_title(scope, [signal]),
        severity=signal.severity,
        about=scope.about,
        candidate=scope.candidate,
        comparison=scope.comparison,
        since=signal.since,
        fired_at=now,
        silenced=silence,
        moved=(signal,),
    )
    return restated(incident, now)


def _title(scope: Scope, moved: Sequence[Signal]) -> str:
    metrics = list(dict.fromkeys(words.title(signal.metric) for signal in moved))
    more = len(metrics) - _METRICS_IN_TITLE
    names = ", ".join(metrics[:_METRICS_IN_TITLE]) + (f" and {more} more" if more > 0 else "")
    return {
        "production": f"Production is worse: {names}",
        "candidate": f"{words.candidate(scope.candidate or 'candidate')} needs a look: {names}",
        "pipeline": f"Shadow cannot see all of production: {names}",
        "test": "Test page from Shadow",
    }[scope.about]


def _resolution(incident: Incident, abandoned: bool) -> str:
    if incident.about == "test":
        return "The test is over."
    if not abandoned:
        return "All that moved is back within its limit."
    cause = "The comparison ended or began again" if incident.comparison else "A new warm-up began"
    return f"{cause}, so this is no longer watched. It was not seen to recover."
