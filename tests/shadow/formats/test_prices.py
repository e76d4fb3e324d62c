import pytest

from judges.catalog import load_litellm
from judges.prices import Price
from judges.transcript import Answer, Task
from shadow.formats.prices import Prices

PRICES = Prices(
    {"own": Price(input=2, output=10, cache_read=0.2, cache_write=3), "gpt-5": Price(input=1, output=1)}
)
ASKED = Task((), model="own")


def cost(model, input_tokens=1_000_000, output_tokens=100_000, **cache):
    answer = Answer(model=model, input_tokens=input_tokens, output_tokens=output_tokens, **cache)
    return PRICES.cost(answer, ASKED)


@pytest.mark.parametrize("model", ["own", "own-2026-03-14", "vendor/own", None])
def test_a_configured_price_covers_the_models_other_names(model):
    assert cost(model) == pytest.approx(3)


def test_cached_tokens_are_charged_once_however_the_format_counts_them():
    as_openai = cost("own", 1_000_000, cache_read_tokens=600_000)
    as_anthropic = cost("own", 400_000, cache_read_tokens=600_000, cache_write_tokens=0)
    assert as_openai == as_anthropic == pytest.approx(0.8 + 0.12 + 1)
    assert cost("own", 0, 0, cache_write_tokens=1_000_000) == pytest.approx(3)


def test_a_configured_price_beats_litellms():
    assert cost("gpt-5-2025-08-07", cache_read_tokens=5) == pytest.approx(1.1)


@pytest.mark.parametrize(("model", "tokens"), [("gpt-4o-mini", 1000), ("gemini-2.5-pro", 300_000)])
def test_other_models_cost_what_litellm_says_long_contexts_included(model, tokens):
    listed = load_litellm().cost_per_token(model=model, prompt_tokens=tokens, completion_tokens=500)
    assert cost(model, tokens, 500) == pytest.approx(sum(listed))


def test_unknown_is_not_zero_nor_the_price_of_the_model_that_was_asked_for():
    assert cost("unheard-of") is None
    assert cost("own", output_tokens=None) is None
