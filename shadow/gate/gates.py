"""Each candidate's verdict, and what people and the gate itself have put on record about it."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field, fields, replace

from shadow.config import Config
from shadow.core.errors import Conflict, NotFound
from shadow.gate import watermark
from shadow.gate.evidence import Evidence, gather
from shadow.gate.losses import reconcile
from shadow.gate.report import SCRIPTED_WARNING, Report
from shadow.gate.versions import Versions
from shadow.storage.comparisons import RECORD, Comparison, GateEvent, stored_comparisons
from stats import Decision, Hold, Verdict, approvable, decide, reasons
from stats.store import Store

# A verdict that took over _QUICK seconds is served from memory for ten times as long, and a minute at most.
_QUICK, _TIMES_ITS_COST, _OLDEST = 0.3, 10, 60


@dataclass(frozen=True, slots=True)
class Assessment:
    evidence: Evidence
    report: Report
    seconds: float
    made_at: float = field(default_factory=time.monotonic)


class Gates:
    def __init__(self, store: Store, config: Config) -> None:
        self.config = config
        self.versions = Versions(store)
        self._store = store
        self._assessments: dict[str, Assessment] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def current(self) -> dict[str, Comparison | None]:
        """Each candidate's comparison, or None until an evaluator takes up the configured version."""
        known = [each for each in await stored_comparisons(self._store) if each.suite is None]
        live = (await watermark.read(self._store, self.config.server.proxy_expiry)).production_versions
        # While a release of production rolls through the proxies, the config says which version is meant.
        production = {self.config.production.version} & set(live) or set(live[:1])
        known = [each for each in known if not production or each.production_version in production]
        wanted = {candidate.name: candidate for candidate in self.config.candidates}
        current: dict[str, Comparison | None] = dict.fromkeys(wanted)
        # Without a config, Shadow was started by flags, and only the store knows its candidates.
        by_flags = not (wanted or self.config.production.url)
        for each in known:
            listed = each.is_of(wanted[each.candidate]) if each.candidate in wanted else by_flags
            if listed and current.get(each.candidate) is None:
                current[each.candidate] = each
        return current

    async def comparison(self, name: str) -> Comparison | None:
        current = await self.current()
        if name not in current:
            raise NotFound(f"No candidate is named {name}. Known: {', '.join(current) or 'none'}.")
        return current[name]

    async def by_id(self, comparison_id: str) -> Comparison:
        for each in await stored_comparisons(self._store):
            if each.id == comparison_id:
                return each
        raise NotFound(f"No comparison has the id {comparison_id}.")

    async def of_live_traffic(self, comparison_id: str) -> Comparison:
        """Refuses a suite's run, which is stored as a comparison but has no live verdict."""
        comparison = await self.by_id(comparison_id)
        if comparison.suite:
            raise NotFound(
                f"{comparison_id} is a run of the suite {comparison.suite}. See /suites/{comparison_id}."
            )
        return comparison

    async def is_scripted(self, comparison: Comparison | None = None) -> bool:
        """Tells whether a comparison's judges are scripted, or else those that score production now."""
        if comparison:
            return comparison.scripted
        running = filter(None, (await self.current()).values())
        return self.config.has_scripted_judge or any(comparison.scripted for comparison in running)

    async def report(self, name: str, version: str | None = None) -> Report:
        """Whoever asks about another version than the one being compared is told `collecting`."""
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
        last = self._assessments.get(comparison.id)
        if (
            last
            and last.seconds > _QUICK
            and time.monotonic() - last.made_at < min(_TIMES_ITS_COST * last.seconds, _OLDEST)
        ):
            return last
        return await self._reassess(comparison)

    async def refresh(self) -> None:
        """Look at every current comparison, so that a block is latched whether or not anyone asks."""
        current = {each.id: each for each in (await self.current()).values() if each}
        for comparison in current.values():
            await self._reassess(comparison)
        self._assessments = {key: each for key, each in self._assessments.items() if key in current}

    async def approve(self, name: str, version: str | None, by: str, reason: str) -> Report:
        comparison = await self._running(name, version)
        blocks = (await self._reassess(comparison)).report.blocks
        if not blocks:
            raise Conflict(f"{name} is not blocked, so there is nothing to approve.")
        if barred := [metric for metric in blocks if not approvable(metric)]:
            raise Conflict(f"{name} is blocked on {barred[0]}, which nobody can approve. Fix the candidate.")
        for metric in blocks:
            await RECORD.append(
                self._store, comparison.id, GateEvent("approve", time.time(), reason, metric, by)
            )
        return (await self._reassess(comparison)).report

    async def restart(self, name: str, version: str | None, by: str, reason: str) -> Report:
        comparison = await self._running(name, version)
        async with self._locks[comparison.id]:
            await RECORD.append(self._store, comparison.id, GateEvent("restart", time.time(), reason, by=by))
        return (await self._reassess(comparison)).report

    async def _running(self, name: str, version: str | None) -> Comparison:
        comparison = await self.comparison(name)
        if comparison is None or version not in (None, comparison.version):
            raise Conflict(f"That version of {name} is not being compared.")
        return comparison

    async def _reassess(self, comparison: Comparison) -> Assessment:
        async with self._locks[comparison.id]:
            began = time.monotonic()
            last = self._assessments.get(comparison.id)
            expiry = self.config.server.proxy_expiry
            mark, current = await asyncio.gather(watermark.read(self._store, expiry), self.current())
            unreported = await reconcile(self._store, mark, expiry)
            finished = all(running is None or running.id != comparison.id for running in current.values())
            earlier = last.evidence if last else None
            evidence, rivals = await asyncio.gather(
                gather(self._store, comparison, mark.at, unreported, earlier, finished=finished),
                self.versions.above(comparison),
            )
            circumstances = replace(evidence.circumstances, dominated_by=rivals)
            verdict = await asyncio.to_thread(decide, evidence.pairs, comparison.gate, circumstances)
            for metric in verdict.blocks.keys() - circumstances.latched.keys():
                await RECORD.append(
                    self._store,
                    comparison.id,
                    GateEvent("block", time.time(), verdict.blocks[metric], metric),
                )
            assessment = Assessment(evidence, _report(evidence, verdict), time.monotonic() - began)
            self._assessments[comparison.id] = assessment
            return assessment


def _report(evidence: Evidence, verdict: Verdict) -> Report:
    comparison = evidence.comparison
    warnings = [
        f"{entry.by} restarted this comparison at {reasons.moment(entry.at)}: {entry.reason}"
        for entry in evidence.record
        if entry.action == "restart"
    ]
    # A suite's steps are its simulated user's, and never passed the gateway.
    live = comparison.suite is None
    if live:
        warnings += evidence.steps.warnings()
    if live and evidence.untied:
        warnings.append(
            f"{reasons.counted(evidence.untied, 'tool call')} of production's arrived untied, and no "
            "recording holds such a call. Have the agent pass on the baggage header."
        )
    if comparison.scripted:
        warnings.append(SCRIPTED_WARNING)
    verdict = replace(verdict, warnings=(*verdict.warnings, *warnings))
    return Report(
        **{each.name: getattr(verdict, each.name) for each in fields(verdict)},
        candidate=comparison.candidate,
        version=comparison.version,
        production_version=comparison.production_version,
        comparison=comparison.id,
        judges=comparison.judges,
        record=evidence.record,
        steps=evidence.steps.steps if live else None,
    )
