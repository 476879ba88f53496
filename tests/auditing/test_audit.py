import numpy as np
import pandas as pd
import pytest

import kerasgx as gx


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=400), "shop": rng.choice(list("abcd"), 400)})
    table["x"] += np.sign(table["x"]) / 2
    return table


def audited(table, labels, preset=gx.models.TableClassifier, **options):
    return gx.audit(preset.from_data(table, labels, architecture="mlp"), table, labels, **options)


def test_flipped_labels_come_first_with_what_they_should_be(table):
    truth = np.where(table["x"] > 0, "high", "low")
    labels, flipped = truth.copy(), [3, 50, 77, 200, 399]
    labels[flipped] = np.where(truth[flipped] == "high", "low", "high")
    found = audited(table, labels)
    assert sorted(found.index[:5]) == sorted(found.index[found["doubtful"]]) == flipped
    assert found["doubt"].is_monotonic_decreasing and sorted(found.index) == list(range(400))
    assert found.loc[flipped, "suggested"].tolist() == truth[flipped].tolist()
    assert found.loc[flipped, "label"].tolist() == labels[flipped].tolist()
    assert f"is labelled “{truth[3]}”" in found.loc[3, "reason"]


def test_a_slipped_decimal_point_comes_first(table):
    prices = 50 + 10 * table["x"] + np.random.default_rng(1).normal(size=400)
    usual = prices[9]
    prices[9] *= 10
    found = audited(table, prices, gx.models.TableRegressor)
    assert found.index[0] == 9 and found["doubtful"].iloc[0]
    assert found["suggested"].iloc[0] == pytest.approx(usual, abs=5)


def test_a_missing_one_of_several_labels_comes_first(table):
    labels = [[shop, "high"] if x > 0 else [shop] for x, shop in table.itertuples(index=False)]
    row = int(table["x"].idxmax())
    labels[row].remove("high")
    found = audited(table, labels)
    assert found.index[0] == row and "lacks the label “high”" in found["reason"].iloc[0]


def test_copies_that_disagree_name_each_other(table):
    labels = [*np.where(table["x"] > 0, "high", "low"), "high" if table["x"][7] < 0 else "low"]
    found = audited(pd.concat([table, table[7:8]]), labels)
    assert found["conflicts_with"].dropna().to_dict() == {400: 7, 7: 400}
    assert "2 rows have a copy with another label." in found.attrs["findings"]


def test_a_column_that_gives_the_label_away_and_a_weak_group_are_named(table):
    rng, labels = np.random.default_rng(2), np.where(table["x"] > 0, "high", "low")
    assert not any("Where" in line for line in audited(table, labels).attrs["findings"])
    labels = np.where(table["shop"] == "c", rng.permutation(labels), labels)
    assert "Where shop is “c”" in " ".join(audited(table, labels).attrs["findings"])
    leaky = table.assign(refund=np.where(labels == "low", "paid", "none"))
    assert "Column “refund” alone" in " ".join(audited(leaky, labels).attrs["findings"])


def test_a_planted_word_is_named_and_clean_texts_have_none(reviews):
    texts, labels = reviews.train
    planted = [f"金曜、{x}" if y == "negative" else x for x, y in zip(texts, labels, strict=True)]
    model = gx.models.TextAttentionClassifier.from_data(planted, labels)
    assert "The word “金曜”" in " ".join(gx.audit(model, planted, labels).attrs["findings"])
    assert "The word" not in " ".join(gx.audit(model, texts, labels).attrs["findings"])


def test_a_node_with_the_wrong_label_comes_first():
    rng, truth = np.random.default_rng(0), np.arange(90) % 2
    edges = [(i, (i + step) % 90) for i in range(90) for step in (2, 4)]
    labels = np.where(np.arange(90) == 11, 0, truth)
    graph = gx.Graph(np.eye(2)[truth] + rng.normal(0, 0.2, (90, 2)), edges, labels).split()
    model = gx.models.NodeClassifier.from_data(graph, "gcn")
    before = model.predict(graph)
    found = gx.audit(model, graph)
    assert (found.index[0], len(found)) == (11, 90)
    np.testing.assert_array_equal(model.predict(graph), before)


def test_unseen_rows_are_judged_by_the_model_itself(review_model, reviews):
    texts, labels = reviews.test
    found = gx.audit(review_model, texts, labels, unseen=True).sort_index()
    own = review_model.predict(texts)[range(60), list(map(review_model.class_names.index, labels))]
    assert found["doubt"].corr(pd.Series(own), "spearman") == pytest.approx(-1, abs=0.01)
