import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit, logsumexp

import kerasgx as gx
from kerasgx.attribution.explain_text import log_odds

TEXT = "部屋は狭いが、朝食は最高だった。"


def margin(model, embedded, batch):
    logits = model.logits(tf.constant(embedded), tf.nest.map_structure(tf.constant, batch)).numpy()
    return float(logits[0, 1] - logits[0, 0])


def test_scores_add_up_to_the_change_in_log_odds(review_model, reviews):
    texts = reviews.test[0]
    explanations = gx.explain(review_model, texts, "positive")
    _, batch = next(review_model.batches(review_model.to_graphs(texts[0])))
    start = margin(review_model, np.zeros_like(review_model.embed(batch)), batch)
    assert explanations[0].delta == pytest.approx(logit(explanations[0].probability) - start, 1e-3)
    assert [why.text for why in explanations] == texts
    assert_allclose(
        [why.probability for why in explanations], review_model.predict(texts)[:, 1], 1e-4
    )
    for why in explanations:
        assert why.converged
        assert abs(why.scores.sum() - why.delta) <= 0.01 * abs(why.delta) + 1e-4


def test_scores_match_finite_differences_along_the_path(review_model):
    _, batch = next(review_model.batches(review_model.to_graphs(TEXT)))
    embedded = review_model.embed(batch).numpy()
    count, steps, nudge = embedded.shape[1], 200, 2e-3
    alphas = (np.arange(steps) + 0.5) / steps
    repeated = {name: tf.repeat(array, steps, axis=0) for name, array in batch.items()}
    expected = []
    for token in np.eye(count):
        ends = []
        for sign in (1, -1):
            points = (alphas[:, None] + sign * nudge * token)[..., None] * embedded
            logits = review_model.logits(tf.cast(points, "float32"), repeated).numpy()
            ends.append(np.mean(logits[:, 1] - logits[:, 0], dtype=float))
        expected.append((ends[0] - ends[1]) / (2 * nudge))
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
    monkeypatch.setattr(type(review_model), "logits", lambda *_: pytest.fail("traced again"))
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
        odds = log_odds(tensor)
    assert_allclose(odds, logits - np.stack(others, axis=1), atol=1e-4)
    assert np.isfinite(tape.gradient(odds, tensor)).all()
