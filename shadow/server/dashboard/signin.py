"""Signs people in and out. A person gives the main token once, and their browser keeps a signed cookie."""

import re
import time

from aiohttp import web

from shadow.core.inputs import Input
from shadow.server.backend import BACKEND
from shadow.server.dashboard.pages import read_form, see, show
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


def ask(request: web.Request) -> web.Response:
    """Show the sign-in form in place of the requested page. Signing in leads back to that page."""
    can_return = request.method == "GET" and request.path != "/signin"
    return show(request, "signin.html", 401, next=request.raw_path if can_return else "/", refused=False)


@routes.post("/signin")
@requires(Access.OPEN)
async def sign_in(request: web.Request) -> web.StreamResponse:
    """Check the main token, set the pass cookie, and redirect to the page that was requested."""
    guard, given = request.app[GUARD], await read_form(_Credentials, request)
    try:
        guard.check_token(request, given.token, Access.FULL, by_hand=True)
    except Denied as denial:
        if denial.status == 429:
            return show(request, "signin.html", 429, next=given.next, refused=str(denial))
        return show(request, "signin.html", 401, next=given.next, refused="That is not the main token.")
    response = see(given.next if _LOCAL_PATH.fullmatch(given.next) else "/")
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
