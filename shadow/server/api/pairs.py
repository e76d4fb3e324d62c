"""Routes for pairs and samples with their text: filtered lists, and one in full."""

from dataclasses import dataclass

from shadow.core.errors import NotFound
from shadow.core.inputs import Input
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.comparisons import Comparison, stored_comparisons
from shadow.storage.listing import Filters, Key, find
from shadow.storage.pairs import (
    Page,
    Pair,
    SessionTurn,
    read_pairs_at,
    sides_of_sample,
    turns_around,
)
from stats.store import PRODUCTION

endpoints = Endpoints()


class OfCandidate(Filters):
    name: str


class OfComparison(Filters):
    id: str


class One(Input):
    sample: str


class OnePair(One):
    comparison: str


@dataclass(frozen=True, slots=True)
class Detail:
    pair: Pair
    comparison: Comparison | None
    scripted: bool
    # The other comparisons that have a pair for this sample.
    others: list[Comparison]
    # The nearest turns of its conversation, itself among them.
    turns: list[SessionTurn]


@endpoints.get("/candidates/{name}/pairs")
async def list_pairs(backend: Backend, given: OfCandidate) -> Page:
    """The current comparison's pairs. Pass `next` as `cursor` for more."""
    comparison = await backend.gates.comparison(given.name)
    return await page(backend, comparison, given) if comparison else Page([], None)


@endpoints.get("/comparisons/{id}/pairs")
async def list_comparison_pairs(backend: Backend, given: OfComparison) -> Page:
    """Any comparison's pairs. Pass `next` as `cursor` for more."""
    return await page(backend, await backend.gates.by_id(given.id), given)


@endpoints.get("/samples")
async def list_samples(backend: Backend, given: Filters) -> Page:
    """Production's answers alone. Pass `next` as `cursor` for more."""
    return await page(backend, None, given)


@endpoints.get("/pairs/{comparison}/{sample}")
async def read_pair(backend: Backend, given: OnePair) -> Detail:
    """One pair, with both scorecards."""
    return await _detail(backend, await backend.gates.by_id(given.comparison), given.sample)


@endpoints.get("/samples/{sample}")
async def read_sample(backend: Backend, given: One) -> Detail:
    """One of production's answers, with its scorecard."""
    return await _detail(backend, None, given.sample)


async def page(backend: Backend, comparison: Comparison | None, filters: Filters) -> Page:
    """Return one page of a comparison's pairs, or of production's samples if `comparison` is None."""
    found = await find(backend.store, comparison.id if comparison else PRODUCTION, filters)
    pairs = await read_pairs_at(backend.store, comparison, found.keys, backend.panel.dimensions)
    return Page(pairs, found.next, comparison, await backend.gates.is_scripted(comparison), found.searched_to)


async def _detail(backend: Backend, comparison: Comparison | None, sample: str) -> Detail:
    """Return a sample's pair in this comparison, or else production's answer alone. Raises NotFound."""
    sides = await sides_of_sample(backend.store, sample)
    captured_at = sides.pop(comparison.id if comparison else PRODUCTION, None)
    if captured_at is None:
        raise NotFound(f"No {'pair' if comparison else 'sample'} has the id {sample}.")
    (pair,) = await read_pairs_at(
        backend.store, comparison, [Key(0, captured_at, sample)], backend.panel.dimensions
    )
    others = [stored for stored in await stored_comparisons(backend.store) if stored.id in sides]
    turns = await turns_around(backend.store, comparison.id if comparison else PRODUCTION, pair)
    return Detail(pair, comparison, await backend.gates.is_scripted(comparison), others, turns)
