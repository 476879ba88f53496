import json
import zipfile
from collections import Counter
from dataclasses import replace

import pytest

import kerasgx as gx
from kerasgx.datasets import japanese


def test_chabsa(real_data):
    data = gx.datasets.load("chabsa")
    assert Counter(data.labels) == {"positive": 1670, "negative": 1143}
    assert 0.18 < len(data.test[0]) / len(data) < 0.22
    assert not set(data.train[0]) & set(data.test[0])


def test_jrte(real_data):
    assert Counter(gx.datasets.load("jrte").labels) == {"positive": 3406, "negative": 818}
    data = gx.datasets.load("jrte", neutral=True)
    assert (len(data), len(data.test[0])) == (5553, 553)
    assert "non-commercial" in data.credit


def test_reviews_are_distinct_and_credited(reviews):
    assert len(set(reviews.texts)) == len(reviews) > 300
    assert "model-labelled" in reviews.credit


def test_an_archive_is_downloaded_once(server, monkeypatch):
    folder, url = server
    sentences = [
        {"sentence": text, "opinions": [{"polarity": polarity} for polarity in polarities]}
        for text, polarities in [
            ("増収", ["positive", "neutral"]),
            ("横ばい", ["positive", "negative"]),
            ("減益", ["negative", "positive", "negative"]),
        ]
    ]
    with zipfile.ZipFile(folder / "a", "w") as archive:
        for inner in ("chABSA-dataset", "chabsa-dataset/chABSA-dataset"):
            archive.writestr(f"{inner}/e1_ann.json", json.dumps({"sentences": sentences}))
        archive.writestr("__MACOSX/chABSA-dataset/._e1_ann.json", b"\0")
    monkeypatch.setattr(japanese, "CHABSA", replace(japanese.CHABSA, url=f"{url}/a"))
    data = gx.datasets.load("chabsa")
    assert (data.texts, data.labels) == (["増収", "減益"], ["positive", "negative"])
    (folder / "a").unlink()
    assert gx.datasets.load("chabsa") == data


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (japanese.JRTE, "wrong.tsv", "SHA256"),
        (japanese.LIVEDOOR, "wrong.tsv", "SHA256"),
        (japanese.CHABSA, "wrong.zip", "whole zip archive"),
        (japanese.CHABSA, "missing.zip", "set KERASGX_DATA"),
    ],
)
def test_a_bad_download_is_refused_and_not_kept(server, source, name, message):
    folder, url = server
    for wrong in ("wrong.tsv", "wrong.zip"):
        (folder / wrong).write_text("something else")
    with pytest.raises((OSError, ValueError), match=message):
        replace(source, url=f"{url}/{name}").open()
    assert not list((folder.parent / "cache").iterdir())


def test_missing_data_and_unknown_names_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("KERASGX_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="KERASGX_DATA is set"):
        gx.datasets.load("jrte")
    with pytest.raises(ValueError, match="chabsa"):
        gx.datasets.load("chabs")


def test_livedoor(real_data):
    assert len(gx.datasets.load("livedoor")) == 7367
    pair = ["sports-watch", "topic-news"]
    bodies, titled = (
        gx.datasets.load("livedoor", categories=pair, titles=t) for t in (False, True)
    )
    assert Counter(bodies.labels) == {"sports-watch": 900, "topic-news": 770}
    assert sum("Sports Watch" in text.split("\n")[0] for text in titled.texts) >= 493
    assert sum("Sports Watch" in text.split("\n")[0] for text in bodies.texts) < 20
    with pytest.raises(ValueError, match=r"sports-watch.*\['sport'\]"):
        gx.datasets.load("livedoor", categories="sport")
