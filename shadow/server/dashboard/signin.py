"""A person gives the main token once, and their browser keeps a pass in its place."""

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

# Browsers read "//host" and "/\host" as another site, and drop tabs and line breaks before they look.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class _Credentials(Input):
    token: str = ""
    next: str = "/"


def ask(request: web.Request) -> web.Response:
    """Takes the place of the page that was asked for, and leads back to it."""
    again = request.method == "GET" and request.path != "/signin"
    return show(request, "signin.html", 401, next=request.raw_path if again else "/", refused=False)


@routes.post("/signin")
@requires(Access.OPEN)
async def sign_in(request: web.Request) -> web.StreamResponse:
    guard, given = request.app[GUARD], await read_form(_Credentials, request)
    try:
        guard.check_token(request, given.token, Access.FULL, by_hand=True)
    except Denied as refusal:
        if refusal.status == 429:
            return show(request, "signin.html", 429, next=given.next, refused=str(refusal))
        return show(request, "signin.html", 401, next=given.next, refused="That is not the main token.")
    response = see(given.next if _OWN_PATH.fullmatch(given.next) else "/")
    if guard.passes:
        secure = request.app[BACKEND].config.server.url.startswith("https:")
        # Lax, so that a link in an alert opens its incident.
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
    if passes := request.app[GUARD].passes:
        await passes.revoke(request.cookies.get(COOKIE, ""), request.app[BACKEND].store)
    response = see("/")
    response.del_cookie(COOKIE)
    return response
