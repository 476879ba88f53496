import pytest

import kerasgx as gx


def test_a_failure_leaves_the_earlier_run_whole(review_model, reviews, tmp_path, monkeypatch):
    (tmp_path / "model.keras").write_text("earlier")
    (tmp_path / "run.json").write_text(settings := '{"format_version": 2, "kind": "text"}')
    monkeypatch.setattr(
        "kerasgx.runs.writing.trained_report", lambda *_: "\ud800 cannot be written"
    )
    with pytest.raises(UnicodeError):
        gx.runs.write_run(tmp_path, review_model, reviews.train, reviews.test)
    assert [file.read_text() for file in sorted(tmp_path.iterdir())] == ["earlier", settings]
