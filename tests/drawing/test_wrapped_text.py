import warnings

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kerasgx.drawing import Caption, highlight_chart
from kerasgx.drawing.wrapped_text import MAX_LINES

CAPTION = Caption("$x$", 0.9, "check", True)


def chart_of(tokens):
    ends = np.cumsum([len(token) for token in tokens], dtype=int)
    spans = np.stack([ends - [len(token) for token in tokens], ends], axis=1)
    return highlight_chart("".join(tokens), spans, np.ones(len(tokens)), CAPTION)


@given(st.lists(st.sampled_from(["朝食", "。", "$a$", "W" * 70, "最高だった", " "]), max_size=40))
def test_all_of_the_text_is_inside_the_figure_in_order(tokens):
    chart = chart_of(tokens)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        chart.draw_without_rendering()
    body = [text for text in chart.texts if text.get_fontsize() == 11]
    assert "".join(text.get_text() for text in body) == "".join(tokens)
    places = [(-text.get_position()[1], text.get_position()[0]) for text in body]
    assert places == sorted(set(places))
    for text in body:
        if text.get_text().strip():
            assert chart.bbox.contains(*text.get_window_extent().max)


def test_a_very_long_text_says_what_is_left_out():
    notes = [text.get_text() for text in chart_of(["猫\n"] * 500).texts]
    assert f"Showing the first {MAX_LINES} of 500 lines" in notes
