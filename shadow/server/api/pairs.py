"""Routes for pairs and samples with their text: filtered lists, and one in full."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from shadow.core.errors import NotFound
from shadow.core.inputs import Input
from shadow.gate.evidence import counted_since
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.comparisons import Comparison, stored_comparisons
from shadow.storage.filters import MAX_LIMIT, Choices, Filters, filter_choices
from shadow.storage.listing import Key, find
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

_BATCH = 500


class OfCandidate(Filters):
    name: str


class OfComparison(Filters):
    id: str


class OfSide(Input):
    comparison: str | None = None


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


@endpoints.get("/filters")
async def read_filters(backend: Backend, given: OfSide) -> Choices:
    """The metrics, slices, categories, graders and skips of a comparison's newest pairs, or of samples."""
    return await choices(backend, await backend.gates.by_id(given.comparison) if given.comparison else None)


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
    counted = await _without_discarded(backend, comparison, filters)
    found = await find(backend.store, _side(comparison), counted)
    return Page(
        await read_pairs_at(backend.store, comparison, found.keys, backend.panel.dimensions),
        found.next,
        comparison,
        scripted=await backend.gates.is_scripted(comparison),
        searched_to=found.searched_to,
        searched_from=found.searched_from,
        previous=found.previous,
        count=found.count,
        counted_since=counted.since if counted.since != filters.since else None,
    )


async def every_pair(
    backend: Backend, comparison: Comparison | None, filters: Filters
) -> AsyncIterator[list[Pair]]:
    """Yield a whole list in batches. Keys are found many at a time, since each ranking reads them all."""
    filters = await _without_discarded(backend, comparison, filters)
    cursor = None
    while True:
        step = filters.model_copy(update={"cursor": cursor, "limit": MAX_LIMIT, "count": False})
        found = await find(backend.store, _side(comparison), step)
        for start in range(0, len(found.keys), _BATCH):
            keys = found.keys[start : start + _BATCH]
            yield await read_pairs_at(backend.store, comparison, keys, backend.panel.dimensions)
        cursor = found.next
        if cursor is None:
            return


async def choices(backend: Backend, comparison: Comparison | None) -> Choices:
    dimensions = comparison.dimensions if comparison else backend.panel.dimensions
    return await filter_choices(backend.store, _side(comparison), dimensions)


async def _without_discarded(backend: Backend, comparison: Comparison | None, filters: Filters) -> Filters:
    """Begin the filters' span where the comparison last began, unless they ask for the earlier pairs."""
    if comparison is None or comparison.suite or filters.discarded:
        return filters
    began = await counted_since(backend.store, comparison)
    return filters.model_copy(update={"since": max(filters.since, began)})


def _side(comparison: Comparison | None) -> str:
    return comparison.id if comparison else PRODUCTION


async def _detail(backend: Backend, comparison: Comparison | None, sample: str) -> Detail:
    """Return a sample's pair in this comparison, or else production's answer alone. Raises NotFound."""
    sides = await sides_of_sample(backend.store, sample)
    captured_at = sides.pop(_side(comparison), None)
    if captured_at is None:
        raise NotFound(f"No {'pair' if comparison else 'sample'} has the id {sample}.")
    (pair,) = await read_pairs_at(
        backend.store, comparison, [Key(0, captured_at, sample)], backend.panel.dimensions
    )
    others = [stored for stored in await stored_comparisons(backend.store) if stored.id in sides]
    turns = await turns_around(backend.store, _side(comparison), pair)
    return Detail(pair, comparison, await backend.gates.is_scripted(comparison), others, turns)
