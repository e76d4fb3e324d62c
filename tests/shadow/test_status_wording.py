"""What `shadow status` says of money and of routes."""

from shadow.config import Config
from shadow.reports.ledger import spent_today
from shadow.reports.unsampled import unsampled_advice
from shadow.storage.spend import Spend


def test_an_assumed_price_is_not_called_spent():
    assert spent_today(Spend(dollars=4.81, estimated_dollars=4.78), None) == (
        "Spent today: $0.03, and calls with no known price, which budget.unpriced counts as $4.78."
    )
    assert spent_today(Spend(dollars=2), 0.5) == "Spent today: $2.00. That is 50% of the budget."


def test_nobody_is_advised_to_sample_background_runs():
    advice = unsampled_advice({"POST /threads/*/runs": 3, "POST /ask": 1}, Config())
    assert "background runs have no answer" in advice
    assert '"/ask"' in advice
    assert '"/threads/*/runs"' not in advice
