"""Reading a pair in Chromium, on its own page and blind in review."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from judges.transcript import Answer, Step, ToolCall
from tests.shadow.server.dashboard.test_pages import fits
from tests.shadow.server.dashboard.test_people import gated, store_pairs

POLICY = "\n\n".join(f"Rule {number}: an item may be returned within **30 days**." for number in range(40))
TEXT = f"""## Your refund

| item | paid |
|---|--:|
| tent | $89 |

```python
refund(order="A4")
```

<b onclick="x">raw</b> ![chart](/pixel.png) [here](javascript:alert(1)) [the shop](https://shop.example)

{POLICY}

You will get $200."""
STEPS = tuple(Step(ToolCall("find_order", {"id": number}), '{"item": "tent"}') for number in range(12))
CALLS = (ToolCall("send_mail", {"to": "Ana"}), ToolCall("close_ticket", {}))
PRODUCTION = Answer(TEXT, tool_calls=CALLS, steps=STEPS)
CANDIDATE = replace(
    PRODUCTION, text=TEXT.replace("$200", "$900"), tool_calls=CALLS[::-1], steps=STEPS[:2] + STEPS[3:]
)


@pytest.fixture(scope="module")
def site(new_site, tmp_path_factory):
    with new_site(gated(tmp_path_factory.mktemp("site"), "next")) as site:
        store_pairs(site, CANDIDATE, range(10), against=PRODUCTION)
        yield site


def test_what_is_equal_is_folded_and_each_difference_is_one_key_away(site, page):
    page.goto(site.at("/pairs/{next}/s0000"))
    shown = page.inner_text("main")
    assert "9 equal calls" in shown
    assert shown.count("No such call") == 1
    assert "Rule 20" not in shown
    jumps = page.get_by_role("navigation", name="Differences")
    expect(jumps).to_contain_text("2 differences")
    page.keyboard.press("n")
    expect(page.locator(".current")).to_contain_text('{"id": 2}')
    page.get_by_role("button", name="Next difference").click()
    expect(jumps).to_contain_text("2 of 2")
    expect(page.locator(".current")).to_have_text(["200", "900"])
    expect(page.locator(".current").last).to_be_in_viewport()
    page.locator("#answers .formatted summary").click()
    assert "Rule 20" in page.inner_text("main")
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits(page)


@pytest.mark.parametrize("path", ["/pairs/{next}/s0000", "/review/pairs?by=Ana"])
def test_markdown_is_formatted_and_inert_with_its_raw_text_a_click_away(site, page, path):
    page.goto(site.at(path))
    for fold in page.locator(".rows.formatted summary").all():
        fold.click()
    expect(page.get_by_role("cell", name="$89").first).to_have_css("text-align", "right")
    expect(page.locator(".answer pre").first).to_have_text('refund(order="A4")')
    assert page.locator(".answer :is(a, img, b, script, [onclick], [src], [href])").count() == 0
    assert not [url for url in page.requested if "pixel" in url]
    shown = page.inner_text("main")
    assert '<b onclick="x">raw</b>' in shown
    assert "the shop (https://shop.example)" in shown
    assert "## Your refund" not in shown
    page.get_by_label("Raw text").check()
    assert "## Your refund" in page.inner_text("main")
    expect(page.get_by_role("cell", name="$89")).to_have_count(0)


def test_a_review_marks_the_same_differences_folds_nothing_and_names_no_side(site, page):
    page.goto(site.at("/review/pairs?by=Ana"))
    expect(page.get_by_role("navigation", name="Differences")).to_contain_text("2 differences")
    assert page.inner_text("main").count("Rule 20") == 2
    assert not {"production", "candidate"} & set(page.content().lower().replace('"', " ").split())
