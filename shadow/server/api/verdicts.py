"""Routes for the pipeline's status, the comparisons and their verdicts."""

from pydantic import Field

from shadow.core.inputs import Input
from shadow.gate import status
from shadow.gate.report import Numbers, Report
from shadow.gate.versions import Version
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.server.guard import Access
from shadow.storage.comparisons import Comparison, stored_comparisons

endpoints = Endpoints()


class Candidate(Input):
    name: str
    version: str | None = None


# An approval or a restart, with who asks for it and why.
class Signed(Candidate):
    by: str = Field(min_length=1, max_length=200)
    reason: str = Field(min_length=1, max_length=2000)


class ById(Input):
    id: str


@endpoints.get("/status", Access.READ)
async def read_status(backend: Backend) -> status.Status:
    """How many samples have passed each stage, and why the others were dropped."""
    return await status.read(backend.store, backend.config)


@endpoints.get("/candidates", Access.READ)
async def list_candidates(backend: Backend) -> dict[str, Comparison | None]:
    """Each candidate's current comparison."""
    return await backend.gates.current()


@endpoints.get("/candidates/{name}/gate", Access.READ)
async def read_gate(backend: Backend, given: Candidate) -> Report:
    """The verdict. The status is always 200, and any `version` but the current one is `collecting`."""
    return await backend.gates.report(given.name, given.version)


@endpoints.get("/candidates/{name}/numbers")
async def read_numbers(backend: Backend, given: Candidate) -> Numbers:
    """The pairs that the verdict rests on, as columns of numbers."""
    comparison = await backend.gates.comparison(given.name)
    if comparison is None:
        return Numbers()
    assessment = await backend.gates.assess(comparison)
    return Numbers.of(assessment.evidence.pairs)


@endpoints.post("/candidates/{name}/approve")
async def approve(backend: Backend, given: Signed) -> Report:
    """Accept a block, on record. A block on safety, errors or a hard fail is refused with 409."""
    return await backend.gates.approve(given.name, given.version, given.by, given.reason)


@endpoints.post("/candidates/{name}/restart")
async def restart(backend: Backend, given: Signed) -> Report:
    """Begin the comparison again from now, on record."""
    return await backend.gates.restart(given.name, given.version, given.by, given.reason)


@endpoints.get("/comparisons", Access.READ)
async def list_comparisons(backend: Backend) -> list[Comparison]:
    """Every comparison, past ones too."""
    return await stored_comparisons(backend.store)


@endpoints.get("/comparisons/{id}/gate", Access.READ)
async def read_comparison_gate(backend: Backend, given: ById) -> Report:
    """Any comparison's verdict, under the margins that it ran with."""
    comparison = await backend.gates.of_live_traffic(given.id)
    assessment = await backend.gates.assess(comparison)
    return assessment.report


@endpoints.get("/versions", Access.READ)
async def list_versions(backend: Backend) -> list[Version]:
    """Each version's quality, cost and latency, its paired changes from production, and what dominates it."""
    return await backend.gates.all_versions()
