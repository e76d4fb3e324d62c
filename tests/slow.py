"""Marks as `slow` the tests that need a process, broker, store or browser, for `make test-fast` to omit."""

import pytest

_FIXTURES = {
    "shadow",
    "broker",
    "kafka",
    "clickhouse",
    "browser",
    "site",
    "new_site",
    "live",
    "rig",
    "opening",
}
_PATHS = (
    "loadtest/",
    "tests/deploy/",
    "tests/e2e/",
    "tests/judges/test_calibrate_command.py",
    "tests/middleware/test_stdio.py",
    "tests/sampler/test_kafka.py",
    "tests/sampler/test_process.py",
    "tests/sampler/test_queue.py",
    "tests/shadow/conversations/",
    "tests/shadow/gate/test_gates.py",
    "tests/shadow/improve/test_command.py",
    "tests/shadow/gate/test_idle.py",
    "tests/shadow/ingest/test_litellm_logs.py",
    "tests/shadow/live/",
    "tests/shadow/probes/test_commands.py",
    "tests/shadow/server/test_guard.py",
    "tests/shadow/tools/test_tau_bench.py",
    "tests/shadow/tools/test_ties.py",
    "tests/shadow/traces/test_omitted_options.py",
    "tests/shadow/worker/test_consumer.py",
    "tests/stats/store/test_replicated.py",
    "tests/stats/test_simulation.py",
)
# These start first, so that a run does not end with one of them alone on one core.
_LONGEST = ("loadtest/", "tests/deploy/", "tests/e2e/")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(_PATHS) or _FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    items.sort(key=lambda item: not item.nodeid.startswith(_LONGEST))
