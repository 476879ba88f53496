import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasgx.drawing import Caption, highlight, style, token_graph
from kerasgx.drawing.tokens import MAX_TOKENS

CAPTION = Caption("<script>&", 0.9, "check", True)
AWKWARD = ["<script>", "<!--", "&", "&amp;", "<unk>", "12:30", '"', "node", "node", "\\N", "a\\"]


def drawn(picture, kind):
    """The SVG group of each node or edge, by its generated id."""
    groups = ElementTree.fromstring(picture.to_svg()).iterfind(f".//{{*}}g[@class='{kind}']")
    return {group.findtext("{*}title"): group for group in groups}


def text_of(group):
    return "".join(text.text for text in group.iterfind(".//{*}text")).strip()


def test_labels_are_drawn_literally():
    links = [(0, child, "nmod:poss") for child in range(1, len(AWKWARD))]
    picture = token_graph(AWKWARD, np.ones(len(AWKWARD)), links, CAPTION)
    nodes = drawn(picture, "node")
    assert [text_of(nodes[f"n{i}"]) for i in range(len(AWKWARD))] == AWKWARD
    assert {text_of(edge) for edge in drawn(picture, "edge").values()} == {"nmod:poss"}
    assert "“&lt;script&gt;&amp;”: 90.0%" in picture.to_svg()


@given(st.text(st.characters(), max_size=8), st.text(max_size=8))
def test_any_text_gives_a_well_formed_picture(token, label):
    picture = token_graph([token, "b"], np.ones(2), [(0, 1, label)], Caption(label, 1, "c", True))
    assert drawn(picture, "node").keys() == {"n0", "n1"}


def test_heads_are_on_top_and_size_and_colour_follow_the_score():
    links = [(2, 0, "a"), (2, 1, "b")]
    nodes = drawn(token_graph(["x", "x", "x"], np.array([-3, 1, 0.1]), links, CAPTION), "node")
    texts = [nodes[f"n{i}"].find(".//{*}text") for i in range(3)]
    sizes, heights = ([float(text.get(name)) for text in texts] for name in ("font-size", "y"))
    assert sizes[0] > sizes[1] > sizes[2]
    assert heights[2] < min(heights[:2])
    fills = [nodes[name].find(".//{*}path").get("fill") for name in ("n0", "n1")]
    assert fills == [style.NEGATIVE, style.POSITIVE]


def test_a_long_text_keeps_its_strongest_tokens_and_says_so():
    count = 20_000
    scores = np.zeros(count)
    scores[::100] = np.arange(200) + 1
    picture = token_graph(
        ["x"] * count, scores, [(i, i + 1, "a") for i in range(count - 1)], CAPTION
    )
    assert drawn(picture, "node").keys() == {f"n{i}" for i in range(5000, count, 100)}
    assert len(drawn(picture, "edge")) == MAX_TOKENS - 1
    assert "150 strongest of 20,000" in picture.to_svg()


def test_japanese_needs_no_system_font_and_no_dot(tmp_path, run_python):
    (tmp_path / "fonts.conf").write_text("<fontconfig></fontconfig>")
    run_python(
        f"""
import numpy as np
from kerasgx.drawing import Caption, token_graph
for name, token in [("a.png", "猫"), ("b.png", "犬"), ("a.pdf", "猫")]:
    picture = token_graph([token], np.ones(1), [], Caption("x", 1, "c", True))
    picture.save({str(tmp_path)!r} + "/" + name)
""",
        FONTCONFIG_FILE=str(tmp_path / "fonts.conf"),
        PATH="",
    )
    page = pypdf.PdfReader(tmp_path / "a.pdf").pages[0]
    assert "猫" in page.extract_text()
    assert all("IPAexGothic" in font["/BaseFont"] for font in page["/Resources"]["/Font"].values())
    from matplotlib.image import imread

    # The two glyphs are equally wide, unlike each other, and darker than a box's thin outline.
    first, second = (imread(tmp_path / name)[..., :3] for name in ("a.png", "b.png"))
    assert (np.abs(first - second).max(axis=-1) > 0.3).sum() > 400


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(ValueError, match="2 for 3 scores"):
        token_graph(["a", "b"], np.ones(3), [], CAPTION)
    with pytest.raises(ValueError, match="must end in one of"):
        token_graph(["a"], np.ones(1), [], CAPTION).save(tmp_path / "tree.jpg")


@given(st.text("<>&\"' \r\n猫😀ab", min_size=4, max_size=20))
def test_a_highlighted_text_is_the_input_text(text):
    fragment = highlight(text, np.array([[0, 1], [2, 3]]), np.array([1.0, -1.0]), CAPTION)
    parser, shown = HTMLParser(), []
    parser.handle_data = shown.append
    parser.feed(re.search('<p class="kerasgx-text".*?</p>', fragment, re.DOTALL)[0])
    assert "".join(shown) == text
    assert "<script>" not in fragment
