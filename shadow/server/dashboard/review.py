"""The review pages, for drawn pairs and for single answers.

Each page's address holds the ticket of what it shows. Back and Reload therefore show the same answers again,
and scores can never be saved on others.
"""

from collections.abc import Mapping

from aiohttp import web

from shadow.reports.addresses import link
from shadow.server.api import pair_review, review
from shadow.server.backend import BACKEND
from shadow.server.dashboard.pages import posted, read_form, see, show

routes = web.RouteTableDef()

# The forms that hold a label, which an expired sign-in must not lose.
LABEL_FORMS = ("/review", "/review/pairs")


@routes.get("/review")
async def answer_page(request: web.Request) -> web.StreamResponse:
    """Show an answer to label. First ask for the person's name, and lead with pairs that a verdict awaits."""
    if not request.query.get("by", "").strip():
        return show(request, "reviewer.html")
    backend, given = request.app[BACKEND], await read_form(review.Asking, request)
    drawn = await backend.pair_review.progress(given.by)
    if drawn and drawn.labels_needed != 0 and set(request.query) == {"by"}:
        return see(link("review", "pairs", by=given.by), given.by)
    view = await review.read_review(backend, given)
    if view.item and not given.ticket:
        return see(link("review", by=given.by, needs=given.needs, last=given.last, ticket=view.item.ticket))
    return show(request, "review.html", view=view, given=given, has_pairs=drawn is not None)


@routes.post("/review")
async def label_answer(request: web.Request) -> web.StreamResponse:
    """Store a person's scores, and redirect to the next answer."""
    given = await read_form(review.Scored, request, scores=_scores(await posted(request), "score"))
    needs = (await read_form(review.Asking, request)).needs
    await review.add_review(request.app[BACKEND], given)
    return see(link("review", by=given.by, needs=needs, last=given.ticket), given.by)


@routes.post("/review/skip")
async def skip_answer(request: web.Request) -> web.StreamResponse:
    given = await read_form(review.Skipped, request)
    needs = (await read_form(review.Asking, request)).needs
    await review.skip_review(request.app[BACKEND], given)
    return see(link("review", by=given.by, needs=needs), given.by)


@routes.get("/review/pairs")
async def pair_page(request: web.Request) -> web.StreamResponse:
    """Show a drawn pair to label."""
    if not request.query.get("by", "").strip():
        return see("/review")
    backend, given = request.app[BACKEND], await read_form(pair_review.AskingForPair, request)
    if not given.ticket and (item := await backend.pair_review.next_for(given.by)):
        return see(link("review", "pairs", by=given.by, ticket=item.ticket))
    view = await pair_review.read_pair_review(backend, given)
    return show(request, "review_pair.html", view=view, given=given)


@routes.post("/review/pairs")
async def label_pair(request: web.Request) -> web.StreamResponse:
    """Store a person's scores of both answers, and redirect to the next pair."""
    form = await posted(request)
    given = await read_form(pair_review.ScoredPair, request, a=_scores(form, "a"), b=_scores(form, "b"))
    await pair_review.label_pair(request.app[BACKEND], given)
    return see(link("review", "pairs", by=given.by), given.by)


@routes.post("/review/pairs/skip")
async def skip_pair(request: web.Request) -> web.StreamResponse:
    given = await read_form(pair_review.SkippedPair, request)
    await pair_review.skip_pair(request.app[BACKEND], given)
    return see(link("review", "pairs", by=given.by), given.by)


def _scores(form: Mapping[str, object], group: str) -> dict[str, object]:
    """Returns the form's fields that are named GROUP.DIMENSION, by dimension."""
    return {name.removeprefix(f"{group}."): form[name] for name in form if name.startswith(f"{group}.")}
