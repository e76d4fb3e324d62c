import pytest

from stats import words


@pytest.mark.parametrize(
    ("metric", "value", "written"),
    [
        ("latency", 0.216, "216 ms"),
        ("latency", 0.9999, "1.00 s"),
        ("first_output", 0.0004, "0.4 ms"),
        ("cost", 9e-06, "$0.000009"),
        ("cost", 0.04251, "$0.0425"),
        ("cost", 0.05, "$0.05"),
        ("cost", 0, "$0.00"),
        ("cost", 1234.5, "$1,234.50"),
        ("tokens", 999.7, "1,000 tokens"),
        ("tool_calls", 1, "1 call"),
        ("error", 0.025, "2.5%"),
        ("success", 0.9, "90.0%"),
        ("correctness", 4.1, "4.10"),
        ("correctness", None, "\N{EN DASH}"),
    ],
)
def test_a_figure_has_its_unit_and_no_exponent(metric, value, written):
    assert words.figure(value, metric) == written


def test_a_change_that_rounds_to_zero_has_no_sign():
    assert [words.change(-1e-9, metric) for metric in ("safety", "error", "cost")] == ["0.00", "0.0%", "0%"]
    assert [words.change(-0.25, metric) for metric in ("safety", "error", "cost")] == [
        "-0.25",
        "-25.0%",
        "-25%",
    ]
    assert words.change(0.25) == "+0.25"


def test_a_share_is_never_rounded_to_all_or_nothing():
    shares = (0, 0.0001, 0.05, 0.5, 0.996, 0.9999, 1)
    assert list(map(words.percent, shares)) == ["0%", "<0.1%", "5.0%", "50%", "99.6%", ">99.9%", "100%"]


def test_names_are_written_as_words():
    assert (words.label("user_preference"), words.title("user_preference")) == (
        "User preference",
        "user preference",
    )
    assert (words.candidate("candidate"), words.candidate("v2")) == ("The candidate", "Candidate v2")
