import io

import numpy as np
import pypdf
import pytest
from fontTools import subset, ttLib

from kerasgx import drawing
from kerasgx.drawing import fonts

CAPTION = drawing.Caption("a", "50%", "", converged=True)


def pictures(word):
    chart = drawing.highlight_chart(word, np.array([[0, len(word)]]), np.ones(1), CAPTION)
    tree = drawing.token_graph([word], np.ones(1), [], CAPTION)
    in_tree = pypdf.PdfReader(io.BytesIO(tree._render("pdf"))).pages[0].extract_text()
    return chart, [" ".join(text.get_text() for text in chart.texts), in_tree]


@pytest.mark.parametrize(("word", "font"), [("这", "CJK"), ("한", "CJK"), ("क", "Devanagari")])
def test_a_picture_names_the_font_that_it_lacks(word, font, monkeypatch):
    monkeypatch.setattr(fonts, "_installed", list)
    assert all(f"install Noto Sans {font}" in text for text in pictures(word)[1])
    assert not any("install" in text for text in pictures("猫é")[1])


@pytest.mark.filterwarnings("error")
def test_an_installed_font_is_used(tmp_path, monkeypatch):
    font, cutter = ttLib.TTFont(fonts.fallback_file()), subset.Subsetter()
    cutter.populate(text="a")
    cutter.subset(font)
    for table in font["cmap"].tables:
        table.cmap = {ord("한"): "a"} if table.isUnicode() else {}
    for name in font["name"].names:
        name.string = "Hangul Test" if name.nameID in (1, 4, 16) else name.string
    font.save(tmp_path / "hangul.ttf")
    monkeypatch.setattr(fonts, "_installed", lambda: [str(tmp_path / "hangul.ttf")])
    chart, texts = pictures("한")
    assert not any("install" in text for text in texts)
    chart.savefig(io.BytesIO(), format="png")
