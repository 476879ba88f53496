"""Needs the `hub` extra."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import kerasgx as gx

PIECES = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "un",
    "##believ",
    "##able",
    "good",
    "!",
    "'",
    "s",
]
TEXT = " Unbelievable!  good's 5€ 猫"


@pytest.fixture(scope="module", params=[("Bert", 2, "softmax"), ("DistilBert", 1, None)], ids=str)
def model(request):
    from keras_hub import models

    family, classes, activation = request.param
    keras.utils.set_random_seed(0)
    tokenizer = getattr(models, f"{family}Tokenizer")(PIECES, lowercase=True)
    model = getattr(models, f"{family}TextClassifier")(
        getattr(models, f"{family}Backbone")(len(PIECES), 2, 2, 8, 16, max_sequence_length=20),
        classes,
        getattr(models, f"{family}TextClassifierPreprocessor")(tokenizer, 20),
        activation=activation,
    )
    rng = np.random.default_rng(0)
    model.set_weights([w + rng.normal(0, 0.4, w.shape) for w in model.get_weights()])
    return model


def test_pieces_are_merged_into_words_that_add_up(model):
    why, empty = gx.explain(model, [TEXT, ""], 1)
    assert why.tokens == ["Unbelievable", "!", "good", "'", "s", "5€", "猫"]
    assert empty.tokens == []
    inputs = {name: np.array(x) for name, x in model.preprocessor([TEXT, TEXT]).items()}
    inputs["token_ids"][1, 1:10] = PIECES.index("[MASK]")
    outputs = model(inputs).numpy()[:, -1]
    whole, masked = logit(outputs) if model.num_classes == 2 else outputs
    assert why.probability == pytest.approx(expit(whole), abs=1e-5)
    assert why.scores.sum() == pytest.approx(whole - masked, rel=0.011, abs=2e-4)


def test_attention_is_rolled_out_to_the_words(model):
    maps = gx.attention_maps(model, TEXT)
    assert maps.tokens[:4] == ["[CLS]", "un", "##believ", "##able"]
    assert np.shape(maps.layers) == (2, 2, 11, 11)
    first = maps.rollout()[0]
    why = gx.explain(model, [TEXT, "good " * 17], method="attention")[0]
    assert_allclose(why.scores, [first[1:4].sum(), *first[4:10]], atol=1e-5)


def test_a_text_that_would_be_cut_is_refused(model):
    with pytest.raises(ValueError, match=r"reads 20 word pieces.*21"):
        gx.explain(model, "good " * 19)


def test_an_image_is_preprocessed_as_predict_does_it():
    from keras_hub import layers, models

    keras.utils.set_random_seed(0)
    converter = layers.ViTImageConverter(image_size=(8, 8), scale=1 / 255)
    backbone = models.ViTBackbone((8, 8, 3), 4, 1, 2, 8, 8)
    model = models.ViTImageClassifier(backbone, 3, models.ViTImageClassifierPreprocessor(converter))
    image = np.random.default_rng(0).integers(256, size=(12, 10, 3))
    why, ends = gx.explain(model, image, 1), model.predict(np.stack([image, 0 * image]), verbose=0)
    assert (why.heat_map.shape, why.converged) == ((12, 10), True)
    assert why.delta == pytest.approx(ends[0, 1] - ends[1, 1], abs=1e-5)


@pytest.mark.parametrize(
    ("classes", "activation", "loss"), [(3, "sigmoid", "binary_crossentropy"), (1, None, "mse")]
)
def test_several_labels_and_a_regression_are_explained_as_such(classes, activation, loss):
    from keras_hub import models

    model = models.BertTextClassifier(
        models.BertBackbone(len(PIECES), 1, 1, 4, 4, max_sequence_length=8),
        classes,
        models.BertTextClassifierPreprocessor(models.BertTokenizer(PIECES), 8),
        activation=activation,
    )
    model.compile(loss=loss)
    why = gx.explain(model, "good !", method="occlusion")
    assert_allclose(why.predictions, model(model.preprocessor(["good !"]))[0], atol=1e-5)
