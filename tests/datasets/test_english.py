import io
import tarfile
from collections import Counter
from dataclasses import replace

import pytest

import kerasgx as gx
from kerasgx.datasets import english


def test_rt_polarity(real_data):
    data = gx.datasets.load("rt-polarity")
    assert Counter(data.labels) == {"positive": 5331, "negative": 5331}
    assert any("…" in text for text in data.texts)


def test_sst2_has_its_split_and_its_word_labels(real_data):
    data = gx.datasets.load("sst2")
    assert (len(data.train[0]), len(data.test[0])) == (6920 + 872, 1821)
    text = "It 's a lovely film with lovely performances by Buy and Accorsi ."
    assert [(text[start:end], sign) for start, end, sign in data.marks[text]] == [
        ("lovely", 0.5)
    ] * 2
    assert not any("-LRB-" in text for text in data.texts)


def test_movie_rationales(real_data):
    data = gx.datasets.load("movie-rationales")
    assert Counter(data.labels) == {"positive": 1000, "negative": 1000}
    assert sum(map(bool, data.marks.values())) == 1798  # Two of them are the same review.
    assert not any("<POS>" in text or "<NEG>" in text for text in data.texts)


def test_a_tar_archive_is_read_in_place(server, monkeypatch):
    folder, url = server
    with tarfile.open(folder / "a.tar.gz", "w:gz") as archive:
        for name, content in [
            ("pos", b"good \x85 \r\n"),
            ("neg", b"bad\n\n"),
        ]:
            member = tarfile.TarInfo(f"rt-polaritydata/rt-polarity.{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    (folder / "cut.tar.gz").write_bytes((folder / "a.tar.gz").read_bytes()[:60])
    source = replace(english.RT_POLARITY, url=f"{url}/a.tar.gz", sha256=None)
    monkeypatch.setattr(english, "RT_POLARITY", source)
    assert gx.datasets.load("rt-polarity").texts == ["good …", "bad"]
    assert len(list((folder.parent / "cache").rglob("*"))) == 1
    with pytest.raises(OSError, match="not a whole archive"):
        list(replace(source, url=f"{url}/cut.tar.gz").files())
    with pytest.raises(OSError, match="no known download address"):
        gx.datasets.load("movie-rationales")
