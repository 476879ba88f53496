"""The report, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

import kerasgx as gx
from kerasgx.drawing.report import Example, report

HOSTILE = "</script><script>alert(1)</script><img src=x onerror=alert(2)><!--"


@pytest.fixture
def opened(browser_page):
    return lambda path: browser_page(path.as_uri())


def test_clicks_work_and_hostile_text_stays_text(review_model, reviews, tmp_path, opened):
    texts, labels = [HOSTILE, *reviews.test[0][::3]], ["positive", *reviews.test[1][::3]]
    metrics = gx.runs.write_run(
        tmp_path, review_model, reviews.train, (texts, labels), title=HOSTILE, notes=[HOSTILE]
    )
    assert json.loads((tmp_path / "metrics.json").read_bytes()) == metrics
    page = opened(tmp_path / "report.html")
    cards = page.locator(".example")
    assert page.title() == page.inner_text("h1") == HOSTILE
    assert "Which explanation to trust" in page.inner_text("body")
    expect(cards).to_have_count(20)
    page.click("#more")
    expect(cards).to_have_count(len(texts))
    expect(page.locator(".kerasgx-text")).to_have_count(len(texts))
    assert sorted(page.locator(".kerasgx-text").all_text_contents()) == sorted(texts)

    (right, wrong), (missed, _) = metrics["confusion_matrix"]
    page.check("#mistakes")
    expect(cards).to_have_count(wrong + missed)
    page.uncheck("#mistakes")
    page.select_option("#class", "negative")
    expect(cards).to_have_count(right + wrong)
    expect(cards.first).to_contain_text("Scores sum to")
    page.select_option("#method", "attention")
    expect(cards.first).to_contain_text("By attention")
    cards.first.locator("summary").click()
    expect(cards.first.locator(".graph svg")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_thousand_examples_put_only_a_page_of_them_on_show(tmp_path, opened):
    examples = [
        Example(f"Line {i}", f"c{i % 50}", HOSTILE, True, [HOSTILE], {"m": f"<p>view {i}</p>"}, "")
        for i in range(1000)
    ]
    (tmp_path / "a.html").write_text(
        report("t", [], task="classification", examples=examples, overview=gx.overview([])), "utf-8"
    )
    page = opened(tmp_path / "a.html")
    expect(page.locator("#count")).to_have_text("20 of 1,000 shown")
    page.select_option("#class", index=1)
    expect(page.locator(".truth").first).to_have_text(HOSTILE)
    expect(page.locator(".view").last).to_have_text("view 19")
