"""Signs people in and out. A person gives the main token once, and their browser keeps a signed cookie."""

import re
import time

from aiohttp import web

from shadow.core.errors import InvalidInput
from shadow.core.inputs import Input
from shadow.server.backend import BACKEND
from shadow.server.dashboard.pages import posted, read_form, see, show
from shadow.server.dashboard.review import LABEL_FORMS
from shadow.server.denial import Denied
from shadow.server.guard import GUARD, Access, requires
from shadow.server.passes import COOKIE, PASS_SECONDS

routes = web.RouteTableDef()

# Matches a path on this site. Browsers read "//host" and "/\host" as another site, and they drop tabs and
# line breaks before parsing.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


class _Credentials(Input):
    token: str = ""
    next: str = "/"


async def ask(request: web.Request) -> web.Response:
    """Show the sign-in form in place of the requested page. Signing in leads back to that page.

    A label that was being posted travels in the form, and is saved once the person has signed in.
    """
    label = await _label_for(request.path, request)
    can_return = (request.method == "GET" and request.path != "/signin") or label
    destination = request.raw_path if can_return else "/"
    return show(request, "signin.html", 401, next=destination, label=label, refused=False)


async def _label_for(path: str, request: web.Request) -> dict[str, str]:
    """Return the posted fields other than the sign-in's own, if they are a label on its way to `path`."""
    if path not in LABEL_FORMS:
        return {}
    try:
        form = await posted(request)
    except (InvalidInput, web.HTTPRequestEntityTooLarge):
        return {}
    return {name: str(value) for name, value in form.items() if name not in _Credentials.model_fields}


@routes.get("/signin")
@requires(Access.OPEN)
async def sign_in_page(request: web.Request) -> web.StreamResponse:
    """Show the sign-in form, or lead to the overview where no token is needed or the person is signed in."""
    passes, store = request.app[GUARD].passes, request.app[BACKEND].store
    if passes is None or await passes.admits(request.cookies.get(COOKIE, ""), store):
        return see("/")
    return show(request, "signin.html", next="/", label={}, refused=False)


@routes.post("/signin")
@requires(Access.OPEN)
async def sign_in(request: web.Request) -> web.StreamResponse:
    """Check the main token, set the pass cookie, and redirect to the page that was requested."""
    guard, given = request.app[GUARD], await read_form(_Credentials, request)
    label = await _label_for(given.next, request)
    try:
        guard.check_token(request, given.token, Access.FULL, by_hand=True)
    except Denied as denial:
        status, refused = (429, str(denial)) if denial.status == 429 else (401, "That is not the main token.")
        return show(request, "signin.html", status, next=given.next, label=label, refused=refused)
    response = see(given.next if _LOCAL_PATH.fullmatch(given.next) else "/")
    if label:
        # After 307 Temporary Redirect, a browser posts the same form again.
        response.set_status(307)
    if guard.passes:
        secure = request.app[BACKEND].config.server.url.startswith("https:")
        # SameSite is Lax so that a link in an alert opens its incident without another sign-in.
        response.set_cookie(
            COOKIE,
            guard.passes.issue(time.time()),
            max_age=PASS_SECONDS,
            httponly=True,
            secure=secure,
            samesite="Lax",
        )
    return response


@routes.post("/signout")
@requires(Access.OPEN)
async def sign_out(request: web.Request) -> web.StreamResponse:
    """Revoke the browser's pass and delete its cookie."""
    if passes := request.app[GUARD].passes:
        await passes.revoke(request.cookies.get(COOKIE, ""), request.app[BACKEND].store)
    response = see("/")
    response.del_cookie(COOKIE)
    return response
