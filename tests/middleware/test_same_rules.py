"""The middleware installs alone, so it repeats some of the proxy's rules. These tests keep them equal."""

import ast
import sys
from itertools import product
from pathlib import Path

import sampler.capture
import sampler.credentials
import sampler.routes
import shadow_asgi
from sampler import Drop, Policy, ProxySettings, SamplingSettings, Scrubber, digest
from shadow_asgi import capture, credentials, exchanges, protocols, sampling
from tests.middleware.parts import scope_of


def test_it_imports_only_the_standard_library():
    imported = set()
    for path in Path(shadow_asgi.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {"shadow_asgi"}


def test_the_defaults_and_the_patterns_are_the_proxys():
    assert SamplingSettings().routes == sampling.DEFAULT_ROUTES
    assert ProxySettings().max_sample_size == exchanges.MAX_SAMPLE_SIZE
    assert set(exchanges.Drop) <= set(Drop)
    assert capture._LAST_EVENT == sampler.capture._LAST_EVENT
    assert protocols.BODY_NAMES_NOTHING == sampler.routes._BODY_NAMES_NOTHING
    assert protocols._LANGGRAPH_THREAD == sampler.routes._LANGGRAPH_THREAD
    assert credentials._SECRET_NAME == sampler.credentials._SECRET_NAME
    assert credentials._SECRET_VALUE.pattern.encode() == sampler.credentials._SECRET_VALUE.pattern


def test_it_takes_the_sessions_that_the_proxy_takes():
    ours, proxys = sampling.Policy(0.3, ["*"], "X-Session"), Policy(SamplingSettings(rate=0.3))
    keys = [f"séance {number}" for number in range(1000)]
    taken = [key for key in keys if ours.choose(scope_of(headers={"X-Session": key}))]
    assert taken == [key for key in keys if proxys.takes(digest(key))]
    assert 250 < len(taken) < 350


def test_it_covers_the_routes_that_the_proxy_covers():
    routes = (*sampling.DEFAULT_ROUTES, "/agents/*/runs/*/wait", "GET /search/", "* /any.thing")
    ours, proxys = sampling.Policy(1, routes, None), Policy(SamplingSettings(routes=routes))
    targets = ["/v1/responses?a=b", "/v1/responses/1", "/agents/a/b/runs/1/wait/", "/search", "/any.thing"]
    for method, target in product(["POST", "GET", "PUT"], [*targets, "/any-thing", "/"]):
        assert bool(ours.choose(scope_of(target, method=method))) == proxys.covers(method, target.encode())


def test_it_leaves_out_the_headers_that_the_proxy_leaves_out():
    names = [b"x-api-key", b"x-author", b"x-max-tokens", b"x-mine", b"referer", b"x-amz-signature"]
    values = [b"plain", b"Bearer abc", b"eyJabc", b"https://me:pw@host/a?token=1&b=2", b"/a?code=1"]
    for header in product(names, values):
        ours = credentials.Credentials({"x-mine"}).public_headers([header])
        assert ours == {name: [value] for name, value in Scrubber(["x-mine"]).headers([header])}
