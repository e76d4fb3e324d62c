"""Gives each candidate's verdict on live traffic, and records its blocks, approvals and restarts."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field, fields, replace
from datetime import datetime

from shadow.candidates.clearance import what_to_choose
from shadow.config import Config
from shadow.core.errors import Conflict, NotFound
from shadow.gate import watermark
from shadow.gate.changes import Snapshot
from shadow.gate.current import current_comparisons
from shadow.gate.evidence import Evidence, gather
from shadow.gate.log_replay.kept import VERDICTS
from shadow.gate.losses import Unreported, reconcile
from shadow.gate.refusals import unsettled_routes, with_refusals
from shadow.gate.report import REBUILT_WARNING, SCRIPTED_WARNING, Report
from shadow.gate.stalls import failing_judges, scoreless_judges
from shadow.gate.versions import Version, Versions
from shadow.gate.writes import unchecked_writes, uncompared_calls
from shadow.storage.comparisons import RECORD, Comparison, GateEvent, stored_comparisons
from shadow.storage.paces import PACES, PaceSet
from stats import Circumstances, Decision, Hold, Pace, Verdict, approvable, decide, pace_for, words
from stats.store import Store, moment

# A verdict that was slow to work out is served from memory for ten times as long, and a minute at most.
_SLOW_SECONDS, _TIMES_ITS_COST, _CACHE_SECONDS = 0.3, 10, 60


@dataclass(frozen=True, slots=True)
class Assessment:
    """A report, the evidence behind it, and how many seconds it took to work out."""

    evidence: Evidence
    report: Report
    seconds: float
    snapshot: Snapshot | None = None
    made_at: float = field(default_factory=time.monotonic)

    async def still_holds(self, store: Store, until: datetime) -> bool:
        return self.snapshot is not None and await self.snapshot.still_holds(store, self.evidence, until)


class Gates:
    """The gates of all the candidates that are compared on live traffic."""

    def __init__(self, store: Store, config: Config) -> None:
        self.config = config
        self.versions = Versions(store)
        self._store = store
        self._assessments: dict[str, Assessment] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def current(self) -> dict[str, Comparison | None]:
        """Returns each candidate's comparison, or None until an evaluator takes up the configured version."""
        stored = await stored_comparisons(self._store)
        mark = await watermark.read(self._store, self.config.server.proxy_expiry)
        return current_comparisons(stored, self.config, mark.production_versions)

    async def comparison(self, name: str) -> Comparison | None:
        """Returns a candidate's current comparison, if it has one. Raises NotFound for an unknown name."""
        current = await self.current()
        if name not in current:
            raise NotFound(f"No candidate is named {name}. Known: {', '.join(current) or 'none'}.")
        return current[name]

    async def by_id(self, comparison_id: str) -> Comparison:
        """Returns any stored comparison, current or not. Raises NotFound."""
        for comparison in await stored_comparisons(self._store):
            if comparison.id == comparison_id:
                return comparison
        raise NotFound(f"No comparison has the id {comparison_id}.")

    async def of_live_traffic(self, comparison_id: str) -> Comparison:
        """Returns a comparison of live traffic.

        Raises NotFound for a suite's run, which is stored as a comparison but has no live verdict.
        """
        comparison = await self.by_id(comparison_id)
        if comparison.suite:
            raise NotFound(
                f"{comparison_id} is a run of the suite {comparison.suite}. See /suites/{comparison_id}."
            )
        return comparison

    async def all_versions(self) -> list[Version]:
        """Lists the versions of the latest comparisons, as far as the watermark."""
        mark = await watermark.read(self._store, self.config.server.proxy_expiry)
        return await self.versions.all(mark.at)

    async def is_scripted(self, comparison: Comparison | None = None) -> bool:
        """Returns whether a comparison's judges are scripted, or else those that score production now."""
        if comparison:
            return comparison.scripted
        running = filter(None, (await self.current()).values())
        return self.config.has_scripted_judge or any(comparison.scripted for comparison in running)

    async def report(self, name: str, version: str | None = None) -> Report:
        """Returns a candidate's verdict, which is `collecting` for a version that is not being compared."""
        comparison = await self.comparison(name)
        if comparison is None:
            reason = "No evaluator has taken up this version yet. Start `shadow run` or `shadow evaluate`."
        elif version not in (None, comparison.version):
            reason = f"Version {version} is not being compared: {name} is at version {comparison.version}."
        else:
            return (await self.assess(comparison)).report
        holds = (Hold("not_compared", reason),)
        return Report(Decision.COLLECTING, reasons=(reason,), holds=holds, candidate=name, version=version)

    async def assess(self, comparison: Comparison) -> Assessment:
        """Assesses a comparison, or returns its last assessment if that was slow to make and is recent."""
        if comparison.log:
            return await self._as_kept(comparison)
        last = self._assessments.get(comparison.id)
        if last and last.seconds > _SLOW_SECONDS:
            kept_for = min(_TIMES_ITS_COST * last.seconds, _CACHE_SECONDS)
            if time.monotonic() - last.made_at < kept_for:
                return last
        return await self._reassess(comparison)

    async def refresh(self) -> None:
        """Reassesses each current comparison that has news, so that a block is latched though nobody asks."""
        running = filter(None, (await self.current()).values())
        current = {comparison.id: comparison for comparison in running}
        mark = await watermark.read(self._store, self.config.server.proxy_expiry)
        for comparison in current.values():
            last = self._assessments.get(comparison.id)
            if not (last and await last.still_holds(self._store, mark.at)):
                await self._reassess(comparison)
        for ended_id in self._assessments.keys() - current.keys():
            del self._assessments[ended_id]

    async def approve(self, name: str, version: str | None, by: str, reason: str) -> Report:
        """Approves every block on a candidate, and returns the new verdict.

        Raises Conflict if the version is not being compared, is not blocked, or has a block that nobody can
        approve.
        """
        comparison = await self._running(name, version)
        blocks = (await self._reassess(comparison)).report.blocks
        if not blocks:
            raise Conflict(f"{name} is not blocked, so there is nothing to approve.")
        for metric in blocks:
            if not approvable(metric):
                raise Conflict(f"{name} is blocked on {metric}, which nobody can approve. Fix the candidate.")
        for metric in blocks:
            await RECORD.append(
                self._store, comparison.id, GateEvent("approve", time.time(), reason, metric, by)
            )
        return (await self._reassess(comparison)).report

    async def restart(self, name: str, version: str | None, by: str, reason: str) -> Report:
        """Restarts a comparison, so that no earlier evidence counts, and returns the new verdict.

        Raises Conflict if the version is not being compared.
        """
        comparison = await self._running(name, version)
        async with self._locks[comparison.id]:
            await RECORD.append(self._store, comparison.id, GateEvent("restart", time.time(), reason, by=by))
        return (await self._reassess(comparison)).report

    async def _running(self, name: str, version: str | None) -> Comparison:
        comparison = await self.comparison(name)
        if comparison is None or version not in (None, comparison.version):
            raise Conflict(f"That version of {name} is not being compared.")
        return comparison

    async def _as_kept(self, comparison: Comparison) -> Assessment:
        """Returns the verdict that a log's replay ended with, and its pairs, none of which is still open."""
        report = await VERDICTS.last(self._store, comparison.id)
        if report is None:
            raise NotFound(f"The replay {comparison.id} has no verdict. Run `shadow replay --keep` again.")
        all_closed = moment(time.time() + 2 * comparison.gate.session_max_age)
        evidence = await gather(self._store, comparison, all_closed, Unreported(0, []), None, finished=True)
        return Assessment(evidence, report, seconds=0)

    async def _reassess(self, comparison: Comparison) -> Assessment:
        """Gathers the evidence, decides, and records any new block so that it stays latched."""
        async with self._locks[comparison.id]:
            began = time.monotonic()
            last = self._assessments.get(comparison.id)
            expiry = self.config.server.proxy_expiry
            mark, current = await asyncio.gather(watermark.read(self._store, expiry), self.current())
            snapshot = Snapshot.take(self._store, mark.at)
            unreported = await reconcile(self._store, mark, expiry)
            finished = all(running is None or running.id != comparison.id for running in current.values())
            earlier = last.evidence if last else None
            evidence, rivals = await asyncio.gather(
                gather(self._store, comparison, mark.at, unreported, earlier, finished=finished),
                self.versions.above(comparison, mark.at),
            )
            refused = await unsettled_routes(self._store, self.config)
            own_refused = [tried for tried in refused if tried.candidate == comparison.candidate]
            circumstances = with_refusals(replace(evidence.circumstances, dominated_by=rivals), own_refused)
            if comparison.suite is None:
                circumstances = _with_writes(circumstances, evidence)
            verdict = await asyncio.to_thread(decide, evidence.pairs, comparison.gate, circumstances)
            for metric in verdict.blocks.keys() - circumstances.latched.keys():
                await RECORD.append(
                    self._store,
                    comparison.id,
                    GateEvent("block", time.time(), verdict.blocks[metric], metric),
                )
            if verdict.verdict is Decision.COLLECTING and not finished:
                verdict = await self._with_stall(verdict)
            assessment = Assessment(evidence, _report(evidence, verdict), time.monotonic() - began, snapshot)
            if not finished:
                await self._set_pace(comparison, pace_for(assessment.report))
            self._assessments[comparison.id] = assessment
            return assessment

    async def _with_stall(self, verdict: Verdict) -> Verdict:
        """Leads with the judges' failure if they give no scores, since waiting would then lift no hold."""
        # This hold asks for a judge, which is the wrong advice where there is one.
        replaced = [hold.message for hold in verdict.holds if hold.code == "no_quality"]
        if replaced and (stall := await scoreless_judges(self._store)):
            hold = Hold("no_quality", f"{stall.problem} {stall.fix}")
        elif stall := await failing_judges(self._store, self.config):
            hold = Hold("judges_down", f"{stall.problem} {stall.fix}")
        else:
            return verdict
        reasons = [reason for reason in verdict.reasons if reason not in replaced]
        holds = [other for other in verdict.holds if other.message not in replaced]
        return replace(verdict, reasons=(hold.message, *reasons), holds=(hold, *holds))

    async def _set_pace(self, comparison: Comparison, pace: Pace) -> None:
        """Tells the evaluators, through the store, how much of the traffic a comparison still needs."""
        last = await PACES.last(self._store, comparison.id) or PaceSet(Pace.JUDGED)
        if last.pace is not pace:
            await PACES.append(self._store, comparison.id, PaceSet(pace))


def _with_writes(circumstances: Circumstances, evidence: Evidence) -> Circumstances:
    """Adds what follows from the candidate's writes that found no recording."""
    steps = evidence.steps
    holds = unchecked_writes(steps, are_checked=evidence.comparison.checks_writes)
    # A twin has such a write only where production made an untied call.
    unrecorded = evidence.untied if 0 < steps.pairs_with_stand_ins <= evidence.untied else 0
    return replace(circumstances, holds=(*circumstances.holds, *holds), unrecorded_calls=unrecorded)


def _report(evidence: Evidence, verdict: Verdict) -> Report:
    comparison = evidence.comparison
    warnings = [
        f"{entry.by} restarted this comparison at {words.moment(entry.at)}: {entry.reason}"
        for entry in evidence.record
        if entry.action == "restart"
    ]
    if verdict.probes and verdict.probes.mended_at:
        warnings.append(
            f"The judges missed planted defects until {words.moment(verdict.probes.mended_at)}, so no "
            "earlier pair counts."
        )
    # A suite's steps are its simulated user's, and never passed the gateway.
    live = comparison.suite is None
    if live:
        warnings += evidence.steps.warnings()
    warnings += uncompared_calls(comparison.stand_in_hosts)
    if live and evidence.untied:
        warnings.append(
            f"{words.counted(evidence.untied, 'tool call')} of production's arrived untied, and no "
            "recording holds such a call. Have the agent pass on the baggage header."
        )
    if evidence.is_rebuilt:
        warnings.append(REBUILT_WARNING)
    if comparison.scripted:
        warnings.append(SCRIPTED_WARNING)
    verdict = replace(verdict, warnings=(*verdict.warnings, *warnings))
    if comparison.awaits_clearance and verdict.verdict is not Decision.BLOCK:
        hold = Hold("side_effects", what_to_choose(comparison.candidate))
        verdict = replace(verdict, verdict=Decision.COLLECTING, reasons=(hold.message,), holds=(hold,))
    return Report(
        **{verdict_field.name: getattr(verdict, verdict_field.name) for verdict_field in fields(verdict)},
        candidate=comparison.candidate,
        version=comparison.version,
        production_version=comparison.production_version,
        comparison=comparison.id,
        judges=comparison.judges,
        record=evidence.record,
        as_of=time.time(),
        steps=evidence.steps.steps if live else None,
    )
