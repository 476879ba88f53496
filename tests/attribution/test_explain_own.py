"""`gx.explain` and the measures of trust, for own models of images, series, texts and rows."""

import json
import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers, ops
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.attribution.any_model.baselines import channels_are_last
from kerasgx.attribution.subjects.own.spans import located

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def built(*stack):
    return keras.Sequential(stack)


@pytest.fixture(scope="module")
def cnn():
    keras.utils.set_random_seed(0)
    return built(
        keras.Input((20, 24, 3), dtype="uint8"),
        layers.Rescaling(1 / 255),
        layers.Conv2D(4, 4, 4, activation="tanh", name="maps"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(3, "softmax"),
    )


IMAGES = RNG.integers(256, size=(2, 20, 24, 3), dtype=np.uint8)


def test_an_image_gets_a_score_a_pixel_and_an_overlay(cnn, tmp_path):
    why = gx.explain(cnn, IMAGES[0], "cat", class_names=["dog", "cat", "owl"])
    arrays = gx.integrated_gradients(cnn, IMAGES[:1], 1)
    assert_allclose(why.heat_map, arrays.attributions[0].sum(axis=-1), atol=1e-8)
    assert why.probability == pytest.approx(float(cnn(IMAGES[:1])[0, 1]))
    assert sum(score for _, score in why.contributions()) == pytest.approx(why.scores.sum())
    assert len(why.draw(tmp_path / "why.png").axes) == 2
    assert "<svg" in why._repr_html_()
    assert len(json.loads(json.dumps(pickle.loads(pickle.dumps(why)).to_dict()))["scores"]) == 480


def test_two_baselines_see_black_pixels(cnn):
    image = IMAGES[0].copy()
    image[:4, :4] = 0
    assert not gx.explain(cnn, image).heat_map[:4, :4].any()
    both = gx.explain(cnn, image, 0, baseline="black_and_white")
    ends = cnn(np.stack([image, 0 * image, 0 * image + 255])).numpy()[:, 0]
    assert both.delta == pytest.approx(ends[0] - ends[1:].mean(), abs=1e-6)
    assert both.heat_map[:4, :4].all()
    assert gx.explain(cnn, image, baseline="blur").heat_map[3, 3]
    assert not gx.explain(cnn, 0 * image + 77, baseline="blur").scores.any()


def test_grad_cam_and_an_inner_layer_follow_their_formulas(cnn):
    maps = keras.Model(cnn.inputs[0], cnn.get_layer("maps").output)(IMAGES[:1]).numpy()[0]
    cams = np.maximum(maps @ cnn.layers[-1].kernel.numpy() / 30, 0)
    cam = cams[..., target := int(cams.sum(axis=(0, 1)).argmax())]
    why = gx.explain(cnn, IMAGES[0], target, method="grad_cam")
    assert_allclose(
        why.heat_map, ops.image.resize(cam[..., None], (20, 24))[..., 0] / 16, atol=1e-7
    )
    assert (why.signed, cam.any()) == (False, True)
    inner = gx.explain(cnn, IMAGES[0], 2, layer="maps")
    head = keras.Sequential([keras.Input(maps.shape), *cnn.layers[-2:]])
    expected = gx.integrated_gradients(head, maps[None], 2).attributions[0]
    assert_allclose(inner.heat_map, expected.sum(axis=-1), atol=1e-7)


def test_occlusion_removes_patches(cnn):
    why, without = gx.explain(cnn, IMAGES[0], 0, method="occlusion"), IMAGES[:1].copy()
    without[0, 2:4, 4:6] = 0
    assert why.heat_map[2:4, 4:6].sum() == pytest.approx(
        float((cnn(IMAGES[:1]) - cnn(without))[0, 0]), abs=1e-6
    )


def test_all_methods_are_compared_on_images(cnn):
    table, _ = gx.compare_explanations(cnn, IMAGES, baseline="blur")
    assert {"grad_cam", "occlusion", "integrated_gradients"} < set(table.index)
    assert table.comprehensiveness["integrated_gradients"] > table.comprehensiveness["random"]


def test_a_series_is_a_map_of_time_by_channel():
    model, x = built(keras.Input((4, 2)), layers.Flatten(), layers.Dense(1)), RNG.random((3, 4, 2))
    whys = gx.explain(model, x, feature_names=["sun", "rain"], background=x)
    kernel = model.layers[-1].kernel.numpy().reshape(4, 2)
    assert_allclose([why.heat_map for why in whys], (x - x.mean(axis=0)) * kernel, atol=1e-6)
    assert whys[0].baseline == pytest.approx(np.mean(model(x)), abs=1e-6)
    assert whys[0].to_frame().channel[:3].tolist() == ["sun", "rain", "sun"]
    assert [x.get_text() for x in whys[0].draw().axes[0].get_yticklabels()] == ["sun", "rain"]
    assert set() < set(gx.overview(whys)["name"]) <= {"sun", "rain"}


def test_columns_are_named_from_a_table_and_deleted_to_their_baseline():
    table = pd.DataFrame({"age": [30.1, 50], "<b>": [1.0, 0]})
    model = built(keras.Input((2,)), layers.Dense(1, "sigmoid"))
    why = gx.explain(model, table.iloc[0], 1, baseline=table.iloc[1])
    assert why.names == ["age = 30.1", "<b> = 1"]
    assert "<b> =" not in why.to_html()
    curve = gx.attribution.deletion_curve(model, [why], [0, 1])
    assert_allclose(curve[0], model(table.to_numpy())[:, 0], atol=1e-6)
    with pytest.raises(ValueError, match=r"`method` must be one of.*'random'\]"):
        gx.explain(model, table, method="grad_cam")


@pytest.fixture(scope="module")
def transformer():
    keras.utils.set_random_seed(0)
    text = keras.Input((), dtype="string")
    split = layers.TextVectorization(vocabulary=["dont", "go"], output_sequence_length=6)
    x = layers.Embedding(4, 4, "normal", mask_zero=True)(split(text))
    x = layers.GlobalAveragePooling1D()(layers.MultiHeadAttention(2, 2)(x, x))
    return keras.Model(text, layers.Dense(2)(x))


def test_words_are_highlighted_where_they_were_typed(transformer):
    why, longer = gx.explain(transformer, ["Don't  GO, <i>!", "go " * 9])
    assert (why.text, why.tokens, len(longer.tokens)) == (
        "Don't  GO, <i>!",
        ["Don't", "GO", "i"],
        6,
    )
    assert why.scores.sum() == pytest.approx(why.delta, rel=0.01)
    maps = gx.attention_maps(transformer, "Don't go now")
    assert (maps.tokens, maps.layers[0].shape) == (["dont", "go", "now"], (2, 3, 3))
    received = gx.explain(transformer, "Don't go now", method="attention").scores
    assert_allclose(received, maps.rollout().mean(axis=0), atol=1e-6)


def test_a_word_is_not_found_in_a_tag_that_was_removed():
    assert located("a<br /> b r", ["a", "b", "r"]).spans.tolist() == [[0, 1], [8, 9], [10, 11]]
    assert located("ＡＢ 10", ["ab", "number"]).text == "ab number"


@pytest.mark.parametrize("mask_zero", [True, False])
def test_padding_is_shown_only_where_it_counts(mask_zero):
    pooled = [layers.Embedding(4, 2, mask_zero=mask_zero), layers.GlobalAveragePooling1D()]
    model = built(keras.Input((5,), dtype="int32"), *pooled)
    why = gx.explain(model, [0, 3, 0, 1, 0], vocabulary=["_", "one"])
    assert why.tokens == ["3", "_", "one", *["[padding]"] * (not mask_zero)]
    assert why.scores.sum() == pytest.approx(why.delta, abs=1e-6)


def test_inputs_of_several_kinds_add_up_and_held_ones_are_listed(transformer, cnn):
    shapes = {"age": ((1,), "float32"), "photo": ((20, 24, 3), "uint8"), "note": ((), "string")}
    inputs = {name: keras.Input(shape, dtype=dtype) for name, (shape, dtype) in shapes.items()}
    inputs["scale"] = keras.Input((1,))
    parts = [inputs["age"], cnn(inputs["photo"]), transformer(inputs["note"])]
    head = layers.Dense(1)
    model = keras.Model(inputs, head(layers.concatenate(parts)) * inputs["scale"])
    why = gx.explain(model, {"age": 3, "photo": IMAGES[0], "note": "go", "scale": 2}, fixed="scale")
    assert (list(why.parts), why.fixed) == (["photo", "note", "columns"], ("scale",))
    assert why.parts["columns"].scores == pytest.approx(6 * head.kernel.numpy()[0], 1e-4)
    assert why.scores.sum() == pytest.approx(why.delta, rel=0.01)
    assert why.to_frame().iloc[-1, :2].tolist() == ["columns", "age = 3"]
    assert "Held fixed: scale" in why.to_html()
    assert len(why.draw().axes) == 4


def test_a_series_beside_an_image_is_neither_drawn_nor_blurred_as_one(cnn):
    photo, steps = keras.Input((20, 24, 3), name="photo"), keras.Input((12, 2), name="steps")
    model = keras.Model([photo, steps], cnn(photo)[:, 0] + ops.sum(steps, axis=(1, 2)))
    x = RNG.random((12, 2))
    why = gx.explain(model, [IMAGES[0], x], baseline="blur").parts["steps"]
    assert why.channels == ["channel 0", "channel 1"]
    assert_allclose(why.heat_map, x, atol=1e-5)


def test_two_sigmoids_do_not_mirror_each_other():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "sigmoid")])
    model.set_weights([np.array([[1, 0], [-1, 0]]), np.zeros(2)])
    names = {"class_names": ["toxic", "spam"], "feature_names": ["insults", "thanks"]}
    table = gx.overview(gx.explain(model, np.ones((4, 2)), "toxic", **names))
    assert table[["class", "name"]].to_numpy().tolist() == [["toxic", "insults"]]


def test_many_bands_are_told_from_the_sides_of_an_image():
    shapes = [(64, 64, 13), (4, 4, 8), (32, 3, 3), (13, 64, 64), (3, 32, 48)]
    assert [channels_are_last((1, *shape)) for shape in shapes] == [True] * 3 + [False] * 2


def test_a_comparison_leaves_occlusion_out_where_it_would_take_too_long():
    model = keras.Sequential([keras.Input((2001,)), keras.layers.Dense(1)])
    with pytest.warns(UserWarning, match="Occlusion is left out"):
        table, _ = gx.compare_explanations(model, np.ones((1, 2001)), randomise=False)
    assert set(table.index) == {"integrated_gradients", "gradient_x_input", "random"}
