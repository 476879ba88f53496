from dataclasses import replace

import keras
import numpy as np
import pytest
import spacy
from numpy.testing import assert_allclose, assert_array_equal

import kerasgx as gx
from kerasgx import attribution

RNG = np.random.default_rng(0)
LABELS = ["no", "yes"] * 100
TEXTS = [
    " ".join(RNG.permutation([label, *(f"w{i}" for i in RNG.choice(30, 9, replace=False))]))
    for label in LABELS
]


@pytest.fixture(scope="module")
def model():
    """A sum of word embeddings, for which closing a gate is the same as deleting the word."""
    keras.utils.set_random_seed(0)
    model = gx.models.TextGraphClassifier.from_data(
        TEXTS, LABELS, spacy.blank("en"), graph="static", num_layers=0, learning_rate=0.02
    )
    model.fit(TEXTS, LABELS, epochs=6, verbose=0)
    return model


def test_curves_match_the_model_on_shortened_texts(model):
    explanations = gx.explain(model, [TEXTS[0], TEXTS[1] + " w1 w2", ""], method="random")
    fractions = [0, 0.2, 0.7, 1]
    deletion = attribution.deletion_curve(model, explanations, fractions)
    insertion = attribution.insertion_curve(model, explanations, fractions)
    for why, counts, *found in zip(
        explanations, ([0, 2, 7, 10], [0, 3, 9, 12], [0] * 4), deletion, insertion, strict=True
    ):
        ranked = [why.tokens[i] for i in np.argsort(-why.scores)]
        texts = [[" ".join(ranked[n:]) for n in counts], [" ".join(ranked[:n]) for n in counts]]
        column = model.class_names.index(why.label)
        assert_allclose(found, [model.predict(some)[:, column] for some in texts], atol=1e-5)
    assert_allclose(
        attribution.comprehensiveness(model, explanations), deletion @ [1, -1, 0, 0], atol=1e-6
    )
    assert_allclose(
        attribution.sufficiency(model, explanations), insertion @ [0, -1, 0, 1], atol=1e-6
    )


def test_agreement_has_its_textbook_values(model):
    why = replace(gx.explain(model, "a bb c d"), scores=np.array([4.0, 3, 2, 1]))
    marked = why.within([(0, 1), (4, 6)])
    assert marked.tolist() == [True, False, True, False]
    found = attribution.rationale_agreement([why, why], [marked, [0] * 4])
    assert found == pytest.approx({"auc": 3 / 4, "average_precision": 5 / 6, "examples": 1})
    with pytest.raises(ValueError, match="3 for 4 scores"):
        attribution.rationale_agreement([why], [[0, 1, 0]])


def test_shuffled_weights_give_other_scores_and_leave_the_model_alone(model):
    explanations = gx.explain(model, TEXTS[:60])
    assert abs(attribution.randomisation_check(model, explanations).mean()) < 0.3
    blind = gx.explain(model, TEXTS[:5], method="random")
    assert_allclose(attribution.randomisation_check(model, blind), 1)
    assert_array_equal(gx.explain(model, TEXTS[:60])[0].scores, explanations[0].scores)


def test_the_comparison_puts_chance_last(model):
    rationales = [[word in LABELS for word in text.split()] for text in TEXTS[:40]]
    table, plot = gx.compare_explanations(model, TEXTS[:40], rationales=rationales)
    assert table.index[-1] == "random"
    best, chance = table.loc["integrated_gradients"], table.loc["random"]
    assert best.comprehensiveness > 3 * chance.comprehensiveness
    assert best.rationale_auc == 1 > 0.65 > chance.rationale_auc
    assert [len(axes.lines) for axes in plot.axes] == [5, 5], "Four methods, and the fifth's mark."


def test_the_overview_ranks_the_telling_word_first(model):
    table = gx.overview(gx.explain(model, TEXTS), top=3)
    assert table.groupby("class").head(1)[["class", "name", "examples"]].values.tolist() == [
        ["no", "no", 100],
        ["yes", "yes", 100],
    ]
    assert gx.overview([]).empty


def test_any_transformer_gives_maps_and_a_rollout():
    x = keras.Input((None, 4))
    first, second = keras.layers.MultiHeadAttention(2, 3), keras.layers.MultiHeadAttention(5, 3)
    h = first(x, x)
    inner = keras.Model(x, second(h, h, use_causal_mask=True, return_attention_scores=True)[0])
    example = RNG.normal(size=(1, 3, 4)).astype("float32")
    maps = gx.attention_maps(keras.Sequential([inner]), example, ["$a$", "<b>", "猫"])
    h, expected = first(example, example, return_attention_scores=True)
    assert_allclose(maps.layers[0], expected[0], atol=1e-6)
    assert maps.layers[1].shape == (5, 3, 3)
    assert not np.triu(maps.layers[1], 1).any()
    steps = [(scores.mean(axis=0) + np.eye(3)) / 2 for scores in maps.layers]
    assert_allclose(maps.rollout(), steps[1] @ steps[0], atol=1e-6)
    labels = maps.draw(layer="rollout").axes[0].get_xticklabels()
    assert [(text.get_text(), text.get_parse_math()) for text in labels] == [
        (token, False) for token in maps.tokens
    ]
