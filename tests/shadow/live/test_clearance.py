"""A candidate at a URL is not called until something shows that it cannot act."""

from datetime import UTC, datetime

import pytest
from structlog.testing import capture_logs

from shadow.candidates.clearance import is_known_provider, what_to_choose
from shadow.gate import status
from shadow.storage.counts import count_pairs
from shadow.storage.times import BEGINNING
from tests.shadow.live.rig import WRONG, questions, twin

WIDE_MARGINS = {"cost": False, "success": 0.2, "hard_fail": 0.2, "error": 0.2}


@pytest.mark.parametrize(
    ("url", "is_known"),
    [
        ("https://api.openai.com", True),
        ("https://API.anthropic.com:443/", True),
        ("https://api.groq.com/openai", True),
        ("http://api.openai.com", False),
        ("https://api.openai.com:8443", False),
        ("https://api.openai.com.example.com", False),
        ("https://agent.api.openai.com", False),
        ("https://example.com/api.openai.com", False),
        ("https://api.openai.com@example.com", False),
        ("", False),
    ],
)
def test_a_provider_is_known_by_its_exact_host_over_https(url, is_known):
    assert is_known_provider(url) is is_known


async def test_an_undeclared_candidate_is_sent_nothing_and_is_not_blamed_once_declared(live):
    urls = {"twin": await live.serve(twin), "saboteur": await live.serve(lambda question: WRONG)}

    async def start(side_effects):
        entries = [{"name": name, "url": url, "side_effects": side_effects} for name, url in urls.items()]
        await live.start({}, candidates=entries, gate={"margins": WIDE_MARGINS})

    with capture_logs() as logged:
        await start(None)
        await live.send(questions(60, every=1, special="Earlier"))
    assert live.asked == []
    assert what_to_choose("twin") in [entry.get("error") for entry in logged]
    waiting = await live.report("twin")
    assert (waiting.verdict, waiting.reasons) == ("collecting", (what_to_choose("twin"),))
    assert await live.outcomes() == {"twin": {"side_effects"}, "saboteur": {"side_effects"}}
    assert await count_pairs(live.store, waiting.comparison, BEGINNING) == []
    ledger = await status.read(live.store, live.config)
    assert (ledger.stages.stored, ledger.dropped) == (60, {})
    await live.backend.alerts.check(datetime.now(UTC))
    assert await live.backend.alerts.incidents() == []

    await start("none")
    await live.send(questions(80))
    assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}
    assert not any(question.startswith("Earlier") for question in live.asked)

    # Taking the declaration back ends a promotion.
    await start(None)
    await live.beat()
    assert await live.outcome("twin") == {"side_effects"}
