import json
import re

import keras
import numpy as np
import pytest

import kerasgx as gx
from kerasgx.runs.metrics import score


def test_metrics_by_hand():
    truth, predicted = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    metrics = score(truth, predicted, np.zeros(4, int), "zeros", ["a", "b", "absent"])
    assert metrics["confusion_matrix"] == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert metrics["classes"][1] == pytest.approx(
        {"name": "b", "precision": 0.5, "recall": 1, "f1": 2 / 3, "count": 1}
    )
    assert metrics["test_macro_f1"] == pytest.approx((0.8 + 2 / 3) / 2)
    assert metrics["test_accuracy"] == metrics["baseline_accuracy"] == 0.75


def test_the_report_is_self_contained_and_keeps_text_as_text(review_model, reviews, tmp_path):
    hostile = "<script>alert(1)</script><img src=x>"
    metrics = gx.runs.write_run(
        tmp_path,
        review_model,
        reviews.train,
        reviews.test,
        keras.callbacks.History(),
        title=hostile,
        notes=[hostile],
        new_texts=[hostile],
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert not re.search("<script|<img src=x", page)
    assert all(url.startswith("data:") for url in re.findall(r'(?:src="|href="|url\()(.{5})', page))
    assert f"{metrics['baseline_accuracy']:.1%}" in page
    assert "Right answers" in page
    assert "Wrong answers" in page
    assert json.loads((tmp_path / "metrics.json").read_bytes()) == metrics


def test_a_failure_leaves_the_earlier_run_whole(review_model, reviews, tmp_path, monkeypatch):
    (tmp_path / "model.keras").write_text("earlier")
    monkeypatch.setattr("kerasgx.runs.folder.report", lambda *_: "\ud800 cannot be written")
    with pytest.raises(UnicodeError):
        gx.runs.write_run(tmp_path, review_model, reviews.train, reviews.test)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
