import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit, logsumexp

import kerasgx as gx

TEXT = "部屋は狭いが、朝食は最高だった。"


def margins(model, text, scales):
    """The log-odds of class 1, with the tokens' features times each row of `scales`."""
    [(_, batch)] = model.schema.batches(model.schema.read([text]))
    embedded = model.encoder({name: tf.repeat(x, len(scales), 0) for name, x in batch.items()})
    embedded["features"] *= np.float32(scales)[..., None]
    return np.diff(model.calibrated_outputs(embedded))[:, 0].astype(float)


def test_scores_add_up_to_the_change_in_log_odds(review_model, reviews):
    texts = reviews.test[0]
    explanations = gx.explain(review_model, texts, "positive")
    [start] = margins(review_model, texts[0], [[0]])
    assert explanations[0].delta == pytest.approx(logit(explanations[0].probability) - start, 1e-3)
    assert [why.text for why in explanations] == texts
    assert_allclose(
        [why.probability for why in explanations], review_model.predict(texts)[:, 1], 1e-4
    )
    for why in explanations:
        assert why.converged
        assert abs(why.scores.sum() - why.delta) <= 0.01 * abs(why.delta) + 1e-4


def test_scores_match_finite_differences_along_the_path(review_model):
    alphas, nudge = (np.arange(200)[:, None] + 0.5) / 200, 2e-3
    expected = []
    for token in np.eye(len(review_model.schema.read(TEXT)[0])):
        up, down = (margins(review_model, TEXT, alphas + step * token) for step in (nudge, -nudge))
        expected.append(np.mean(up - down) / (2 * nudge))
    assert_allclose(
        gx.explain(review_model, TEXT, "positive", steps=512).scores, expected, atol=0.02
    )


def test_signs_say_which_way_a_word_pushes(review_model):
    why = gx.explain(review_model, TEXT)
    scores = dict(zip(why.tokens, why.scores, strict=True))
    assert why.label == "positive"
    assert scores["最高"] == why.scores.max() > 0 > scores["狭い"]
    assert_allclose(gx.explain(review_model, TEXT, "negative").scores, -why.scores, atol=1e-5)
    frame = why.to_frame()
    assert frame.loc[frame["rank"] == 1, ["token", "start", "end"]].values.tolist() == [
        ["最高", 10, 12]
    ]


def test_same_input_same_answer_in_any_company(review_model):
    weights = review_model.get_weights()
    alone = gx.explain(review_model, TEXT)
    assert_array_equal(gx.explain(review_model, TEXT).scores, alone.scores)
    assert_allclose(
        gx.explain(review_model, [TEXT * 5, TEXT, ""])[1].scores, alone.scores, atol=1e-5
    )
    for before, after in zip(weights, review_model.get_weights(), strict=True):
        assert_array_equal(before, after)


def test_an_empty_text_has_an_empty_explanation(review_model):
    why = gx.explain(review_model, "")
    assert (why.tokens, len(why.to_frame()), why.converged) == ([], 0, True)
    assert why.label in why._repr_html_()
    assert gx.explain(review_model, []) == []


def test_a_miss_is_flagged_everywhere(review_model):
    why = gx.explain(review_model, TEXT, tolerance=0, max_steps=1)
    assert not why.converged
    for shown in (repr(why), why.to_html(), why.draw().to_svg()):
        assert "not converged" in shown.lower()


def test_new_lengths_are_not_traced_again(review_model, monkeypatch):
    gx.explain(review_model, TEXT)
    review_model.predict(TEXT)
    monkeypatch.setattr(type(review_model), "parts", lambda *_: pytest.fail("traced again"))
    texts = ["猫", TEXT * 3, TEXT * 7]
    probabilities = [gx.explain(review_model, text).probability for text in texts]
    assert_allclose(probabilities, review_model.predict(texts).max(axis=1), 1e-5)


def test_bad_arguments_are_named(review_model):
    with pytest.raises(ValueError, match=r"`target` must be one of \['negative', 'positive'\]"):
        gx.explain(review_model, TEXT, target=1)
    with pytest.raises(TypeError, match="integrated_gradients"):
        gx.explain(object(), TEXT)


@given(arrays("float32", (3, 4), elements=st.floats(-200, 200, width=32)))
def test_log_odds_are_exact_at_any_confidence(logits):
    others = [logsumexp(np.delete(logits, i, axis=1), axis=1) for i in range(4)]
    tensor = tf.constant(logits)
    with tf.GradientTape() as tape:
        tape.watch(tensor)
        odds = gx.tasks.Classification(tuple("abcd")).explained(tensor)
    assert_allclose(odds, logits - np.stack(others, axis=1), atol=1e-4)
    assert np.isfinite(tape.gradient(odds, tensor)).all()


def test_occlusion_and_gradient_x_input_follow_their_definitions(review_model):
    alone = np.eye(len(review_model.schema.read(TEXT)[0]))
    [whole] = margins(review_model, TEXT, [[1]])
    occlusion, gradient = (
        gx.explain(review_model, [TEXT * 2, TEXT, ""], "positive", method=method)[1]
        for method in ("occlusion", "gradient_x_input")
    )
    assert_allclose(occlusion.scores, whole - margins(review_model, TEXT, 1 - alone), atol=1e-4)
    up, down = (margins(review_model, TEXT, 1 + step * alone) for step in (1e-3, -1e-3))
    assert_allclose(gradient.scores, (up - down) / 2e-3, atol=0.03)
    assert (occlusion.converged, occlusion.completeness_gap) == (None, None)
    assert "no check" in occlusion.to_html()
    with pytest.raises(ValueError, match=r"`method` must be one of .*'attention'\]"):
        gx.explain(review_model, TEXT, method="attention_output")


def test_edge_attention_lies_on_the_edges_and_is_what_tokens_receive(review_model):
    maps, [graph] = gx.attention_maps(review_model, TEXT), review_model.schema.read(TEXT)
    assert np.shape(maps.layers) == (2, 4, len(graph), len(graph))
    assert_array_equal(np.any(maps.layers, axis=(0, 1)), graph.adjacency())
    assert_allclose(np.sum(maps.layers, axis=-1), 1, atol=1e-5)
    why = gx.explain(review_model, [TEXT * 2, TEXT], method="attention")[1]
    assert_allclose(why.scores, np.mean(maps.layers, axis=(0, 1)).sum(axis=0), atol=1e-5)
    assert maps.draw(head=3).axes[0].get_title() == "Attention: layer 1, head 3"
    with pytest.raises(ValueError, match="`head` must be from 0 to 3"):
        maps.draw(head=4)


def test_the_table_marks_the_weights_above_the_mean(review_model):
    frame = gx.explain(review_model, TEXT).to_frame()
    assert list(frame) == ["token", "start", "end", "weight", "rank", "normalized", "highlighted"]
    assert_allclose(frame.normalized, np.maximum(frame.weight - frame.weight.mean(), 0))
    assert_array_equal(frame.highlighted, frame.weight > frame.weight.mean())


def test_a_notebook_shows_the_tree_and_not_its_source(review_model):
    shown = gx.explain(review_model, TEXT)._repr_html_()
    assert "<svg" in shown
    assert "&lt;svg" not in shown
