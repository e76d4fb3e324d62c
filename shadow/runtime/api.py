"""A typed client for the server's JSON routes."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import quote

import aiohttp
from pydantic import TypeAdapter

from judges.calibration import Label
from shadow.alerts.baselines import Baselines
from shadow.alerts.incident import Incidents, LiveIncident, Tested
from shadow.core.errors import Unavailable, UserError
from shadow.formats.request_options import RequestOptions
from shadow.gate.report import Numbers, Report
from shadow.gate.status import Status
from shadow.storage.forgetting import Forgotten
from shadow.storage.labels import BATCH, LabelledAnswer
from shadow.storage.pairs import Page, Pair

if TYPE_CHECKING:
    from shadow.reports.comparison_view import ComparisonView

ShapeT = TypeVar("ShapeT")


@dataclass(frozen=True, slots=True)
class Api:
    """A client of one server.

    A call that the server rejects raises UserError with the server's message. It raises Unavailable if the
    server cannot be reached or answers with a 5xx status.
    """

    session: aiohttp.ClientSession
    url: str

    async def status(self) -> Status:
        return await self.get(Status, "/status")

    async def candidate_name(self, name: str | None) -> str:
        """Return the name that was given, or else that of the only candidate."""
        if name is not None:
            return name
        names = list(await self.get(dict[str, Any], "/candidates"))
        if not names:
            raise UserError(
                "There is no candidate. Add [[candidates]] to the config, or run with --candidate."
            )
        if len(names) > 1:
            raise UserError(f"There are several candidates. Name one of: {', '.join(names)}.")
        return names[0]

    async def verdict(self, candidate: str | None, version: str | None = None) -> Report:
        return await self.get(Report, await self._candidate_path(candidate, "gate"), version=version)

    async def put_on_record(
        self,
        candidate: str | None,
        action: Literal["approve", "restart"],
        version: str | None,
        by: str,
        reason: str,
    ) -> Report:
        """Approve or restart a candidate's comparison, recording who did it and why."""
        path = await self._candidate_path(candidate, action)
        return await self.post(Report, path, version=version, by=by, reason=reason)

    async def numbers(self, candidate: str | None) -> Numbers:
        """Return the pairs that a candidate's verdict rests on, as columns of numbers."""
        return await self.get(Numbers, await self._candidate_path(candidate, "numbers"))

    async def current_comparison(self, candidate: str | None) -> str:
        """Return the id of the candidate's current comparison."""
        report = await self.verdict(candidate)
        if report.comparison is None:
            raise UserError(f"{report.candidate}: {report.reasons[0]}")
        return report.comparison

    async def comparison_view(self, comparison: str) -> "ComparisonView":
        # The statistics take seconds to import, and few commands need them.
        from shadow.reports.comparison_view import ComparisonView

        return await self.get(ComparisonView, _path("comparisons", comparison))

    async def pages(
        self,
        comparison: str | None,
        size: int,
        since: str | None = None,
        until: str | None = None,
        *,
        discarded: bool = False,
        lost: bool = False,
    ) -> AsyncIterator[Page]:
        """Yield a comparison's pairs, or else production's samples, from the newest back."""
        path = _path("comparisons", comparison, "pairs") if comparison else "/samples"
        cursor = None
        while True:
            page = await self.get(
                Page,
                path,
                limit=size,
                since=since,
                until=until,
                cursor=cursor,
                discarded="true" if discarded else None,
                lost="true" if lost else None,
            )
            yield page
            cursor = page.next
            if not cursor:
                return

    async def request_options(self, pairs: Sequence[Pair]) -> dict[str, RequestOptions]:
        """Return the redacted path and options of each pair's request, by sample id."""
        keys = [(pair.captured_at.isoformat(), pair.id) for pair in pairs]
        return await self.post(dict[str, RequestOptions], "/envelopes", samples=keys)

    async def labelled_answers(self) -> list[LabelledAnswer]:
        return await self.get(list[LabelledAnswer], "/labels")

    async def add_labels(self, labels: Sequence[Label]) -> None:
        """Store labels. A person's later label of an answer replaces their earlier one."""
        for start in range(0, len(labels), BATCH):
            await self.post(object, "/labels", labels=list(map(asdict, labels[start : start + BATCH])))

    async def disliked_samples(self) -> list[str]:
        return await self.get(list[str], "/feedback/down")

    async def add_feedback(self, response_id: str, thumbs: str) -> None:
        await self.post(object, "/feedback", response_id=response_id, thumbs=thumbs)

    async def forget(self, key: str) -> Forgotten:
        return await self.post(Forgotten, "/forget", key=key)

    async def incidents(self, *, only_open: bool) -> Incidents:
        return await self.get(Incidents, "/incidents", open=only_open)

    async def incident(self, incident: str) -> LiveIncident:
        return await self.get(LiveIncident, _path("incidents", incident))

    async def acknowledge(self, incident: str, by: str) -> LiveIncident:
        return await self.post(LiveIncident, _path("incidents", incident, "acknowledge"), by=by)

    async def silence(self, incident: str, by: str, duration: str) -> LiveIncident:
        return await self.post(LiveIncident, _path("incidents", incident, "silence"), by=by, seconds=duration)

    async def unsilence(self, incident: str, by: str) -> LiveIncident:
        return await self.post(LiveIncident, _path("incidents", incident, "unsilence"), by=by)

    async def send_test_page(self, by: str, severity: str) -> Tested:
        return await self.post(Tested, "/alerts/test", by=by, severity=severity)

    async def baselines(self, drop: float | None, metric: str | None) -> Baselines:
        return await self.get(Baselines, "/baseline", drop=drop, metric=metric)

    async def replace_baselines(self, by: str, reason: str) -> Baselines:
        return await self.post(Baselines, "/baseline/replace", by=by, reason=reason)

    async def get(self, shape: type[ShapeT], path: str, /, **query: str | int | float | None) -> ShapeT:
        """Call a path under /api/v1, and read its answer as `shape`."""
        given = {name: str(value) for name, value in query.items() if value is not None}
        return TypeAdapter(shape).validate_json(await self._call("GET", path, params=given))

    async def post(self, shape: type[ShapeT], path: str, /, **body: object) -> ShapeT:
        """Post `body` as JSON to a path under /api/v1, and read its answer as `shape`."""
        return TypeAdapter(shape).validate_json(await self._call("POST", path, json=body))

    async def _candidate_path(self, name: str | None, action: str) -> str:
        return _path("candidates", await self.candidate_name(name), action)

    async def _call(self, method: str, path: str, **options: Any) -> bytes:
        try:
            async with self.session.request(method, f"{self.url}/api/v1{path}", **options) as response:
                if response.ok:
                    return await response.read()
                is_json = response.content_type == "application/json"
                message = (await response.json()).get("error") if is_json else None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"server {self.url}: {error or 'it timed out'}.") from None
        if response.status >= 500:
            raise Unavailable(message or f"server {self.url}: HTTP {response.status}.")
        raise UserError(message or f"server {self.url}: HTTP {response.status}. Is that Shadow's address?")


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)
