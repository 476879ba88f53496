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


def test_a_failure_leaves_the_earlier_run_whole(review_model, reviews, tmp_path, monkeypatch):
    (tmp_path / "model.keras").write_text("earlier")
    monkeypatch.setattr("kerasgx.runs.writing.report", lambda *_, **__: "\ud800 cannot be written")
    with pytest.raises(UnicodeError):
        gx.runs.write_run(tmp_path, review_model, reviews.train, reviews.test)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
