"""The report, in a real browser."""

import json

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import kerasgx as gx
from kerasgx import cli
from kerasgx.drawing import report
from kerasgx.runs.report.trained import _comparison
from kerasgx.tasks.task import Terms

HOSTILE = "</script><script>alert(1)</script><img src=x onerror=alert(2)><!--"


@pytest.fixture
def opened(browser_page):
    return lambda path: browser_page(path.as_uri())


def test_clicks_work_and_hostile_text_stays_text(review_model, reviews, tmp_path, opened):
    texts, labels = [HOSTILE, *reviews.test[0][::3]], ["positive", *reviews.test[1][::3]]
    options = {"title": HOSTILE, "notes": [HOSTILE], "language": "en"}
    metrics = gx.runs.write_run(tmp_path, review_model, reviews.train, (texts, labels), **options)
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
    cards.first.locator(".tree summary").click()
    expect(cards.first.locator(".graph svg")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_thousand_examples_put_only_a_page_of_them_on_show(tmp_path, opened):
    examples = [
        report.Example(f"Line {i}", "c", HOSTILE, True, [HOSTILE], {"m": f"<p>view {i}</p>"})
        for i in range(1000)
    ]
    html = report.page(report.Heading("t"), Terms(), ("", ""), examples, report.Overview({}, [], 0))
    (tmp_path / "a.html").write_text(html, "utf-8")
    page = opened(tmp_path / "a.html")
    expect(page.locator("#count")).to_have_text("20 of 1,000 shown")
    page.select_option("#class", index=1)
    expect(page.locator(".truth").first).to_have_text(HOSTILE)
    expect(page.locator(".view").last).to_have_text("view 19")


def test_a_manager_reads_churn_rightly_in_the_language_of_the_data(tmp_path, opened, monkeypatch):
    rng = np.random.default_rng(0)
    months = rng.integers(1, 72, 600)
    labels = np.where(months + rng.normal(0, 12, 600) < 25, "解約", "継続")
    table = pd.DataFrame({"顧客": [f"C{i:04}" for i in range(600)], "月数": months, "結果": labels})
    monkeypatch.chdir(tmp_path)
    table.astype(str).mask(table.eq(months[0]), "半年").to_csv("a.csv", index=False)
    line = "train table a.csv --label 結果 --ignore 顧客 --architecture mlp --epochs 30 --out run"
    assert cli.run(line.split()) == 0
    page = opened(tmp_path / "run/report.html")
    assert page.get_attribute("html", "lang") == "ja"
    assert "95% 信頼区間" in page.inner_text("#verdict")
    assert "数値でないため、欠損としました。例: '半年'" in page.text_content("#reading")
    assert page.inner_text(".trend h3") == "月数 が小さいほど「解約」寄り"

    answers = pd.read_csv("run/test_predictions.csv")
    assert answers["顧客"].tolist() == table["顧客"][answers["line"] - 2].tolist()
    chosen, truth = answers["probability_解約"] >= 0.3, answers["結果"] == "解約"
    page.fill("#threshold", "30")
    assert page.inner_text("#recall") == f"{chosen[truth].mean():.1%}"
    assert page.inner_text("#precision") == f"{truth[chosen].mean():.1%}"

    page.fill("#search", answers["顧客"][0].lower())
    expect(page.locator(".example .title")).to_have_text([f"{answers['line'][0]} 行目"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_poor_model_of_77_classes_is_called_so_and_fits_a_phone(tmp_path, opened):
    rng, codes = np.random.default_rng(0), np.arange(77 * 12) % 77
    table = pd.DataFrame({"code": [f"c{x}" for x in codes], "noise": rng.normal(size=len(codes))})
    labels = [f"a_long_name_with_no_place_to_break_it_{x}" for x in codes]
    train, test = (table[:616], labels[:616]), (table[616:], labels[616:])
    untrained = gx.models.TableClassifier.from_data(*train, architecture="mlp")
    metrics = gx.runs.write_run(tmp_path, untrained, train, test)
    assert metrics["verdict"]["against_baseline"] == "worse"
    page = opened(tmp_path / "report.html")
    assert "A simpler model is better" in page.inner_text("#verdict")
    assert "not clearly better than always giving the same answer" in page.inner_text("#verdict")
    expect(page.locator("#mix-ups tr")).to_have_count(11)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator("#search").bounding_box()["y"] < 12 * 700


def test_the_report_s_comparison_is_that_of_the_predicted_classes():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3))).add_prefix("x")
    model = gx.models.TableClassifier.from_data(table, [0, 1] * 6, architecture="mlp")
    unpredicted = gx.explain(model, table, (1 - model.predict_labels(table)).tolist())
    figures = _comparison(model, [[why] for why in unpredicted]).figures["integrated_gradients"]
    whys = gx.explain(model, table)
    curves = gx.attribution.deletion_curve, gx.attribution.insertion_curve
    assert figures == pytest.approx([curve(model, whys, [0.2]).mean() for curve in curves])
