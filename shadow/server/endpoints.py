"""Declares JSON routes as typed functions, from which their handlers and OpenAPI entries are derived."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

import orjson
from aiohttp import web
from pydantic import ValidationError
from pydantic_core import to_json

from shadow.core.errors import InvalidInput
from shadow.core.inputs import Input
from shadow.server.backend import BACKEND
from shadow.server.guard import Access, requires

FunctionT = TypeVar("FunctionT", bound=Callable[..., Awaitable[Any]])
InputT = TypeVar("InputT", bound=Input)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One JSON route: its function, the access that it needs, and the types of its input and output."""

    method: str
    path: str
    access: Access
    function: Callable[..., Awaitable[Any]]
    input: type[Input] | None
    output: Any

    @property
    def summary(self) -> str:
        return inspect.getdoc(self.function) or ""

    def route(self) -> web.RouteDef:
        """Build the aiohttp route, which validates the input, calls the function and answers in JSON."""

        @requires(self.access)
        async def handle(request: web.Request) -> web.StreamResponse:
            given = [await read_input(self.input, request)] if self.input else []
            return json_response(await self.function(request.app[BACKEND], *given))

        return web.route(self.method, self.path, handle)


class Endpoints(list[Endpoint]):
    """A module's routes, which the decorators `get` and `post` register.

    A route is `async def name(backend: Backend, given: SomeInput) -> SomeRecord`, and may leave out `given`.
    """

    def get(self, path: str, access: Access = Access.FULL) -> Callable[[FunctionT], FunctionT]:
        return self._register("GET", path, access)

    def post(self, path: str, access: Access = Access.FULL) -> Callable[[FunctionT], FunctionT]:
        return self._register("POST", path, access)

    def _register(self, method: str, path: str, access: Access) -> Callable[[FunctionT], FunctionT]:
        def register(function: FunctionT) -> FunctionT:
            hints = get_type_hints(function)
            self.append(
                Endpoint(method, f"/api/v1{path}", access, function, hints.get("given"), hints["return"])
            )
            return function

        return register


async def read_input(shape: type[InputT], request: web.Request) -> InputT:
    """Validate a request's query, JSON body and path fields as `shape`. Raises InvalidInput."""
    return parse(shape, {**request.query, **await json_body(request), **request.match_info})


def parse(shape: type[InputT], values: Mapping[str, object]) -> InputT:
    """Validate `values` as `shape`. Raises InvalidInput, which names the first field at fault."""
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"])) or "request"
        raise InvalidInput(f"{field}: {problem['msg'].removeprefix('Value error, ')}.") from None


async def json_body(request: web.Request) -> dict[str, Any]:
    """Return the body as a JSON object, which is empty if there is no body. Raises InvalidInput."""
    try:
        body = orjson.loads(await request.read() or b"{}")
    except orjson.JSONDecodeError as error:
        raise InvalidInput(f"body: not JSON ({error}).") from None
    if not isinstance(body, dict):
        raise InvalidInput("body: send a JSON object.")
    return body


def json_response(value: object, status: int = 200) -> web.Response:
    """Answer with `value` as JSON, in which NaN and the infinities become null."""
    return web.Response(
        body=to_json(value, inf_nan_mode="null"), status=status, content_type="application/json"
    )
