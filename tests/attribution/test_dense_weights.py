import itertools
from xml.etree import ElementTree

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import layers
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.attribution.weights.dense_stack import DenseStack
from kerasgx.drawing import style

KERNELS = [[[1.0, -0.2], [-2.0, 0.0], [0.1, 0.7]], [[0.3, -3.0], [0.9, 0.1]]]
LABELS = {"input_labels": ["12:30", "<b>猫", "node"], "output_labels": ['"', "node"]}


def mlp(kernels, activation="relu"):
    dense = [layers.Dense(len(kernel[0]), activation) for kernel in kernels]
    model = keras.Sequential([keras.Input((len(kernels[0]),)), *dense])
    for layer, kernel in zip(dense, kernels, strict=True):
        layer.kernel.assign(np.float32(kernel))
    return model


def drawn(kind, model=None, **options):
    svg = ElementTree.fromstring(gx.draw_dense(model or mlp(KERNELS), **options).to_svg())
    return {g.findtext("{*}title"): g for g in svg.iterfind(f".//{{*}}g[@class='{kind}']")}


def test_each_label_is_on_its_unit_and_each_edge_has_its_colour():
    nodes, edges = drawn("node", **LABELS), drawn("edge", **LABELS)
    at = {
        name: [float(circle.get(axis)) for axis in ("cx", "cy")]
        for name, group in nodes.items()
        if (circle := group.find(".//{*}ellipse")) is not None
    }
    assert at["u0_0"][0] < at["u1_0"][0] < at["u2_0"][0]
    assert at["u0_0"][1] < at["u0_1"][1] < at["u0_2"][1]
    for column, side, labels in ((0, -1, LABELS["input_labels"]), (2, 1, LABELS["output_labels"])):
        for unit, label in enumerate(labels):
            text, (x, y) = (
                nodes[f"label{column}_{unit}"].find(".//{*}text"),
                at[f"u{column}_{unit}"],
            )
            assert text.text == label
            assert abs(float(text.get("y")) - y) < 8 < side * (float(text.get("x")) - x)
    widths = {}
    for i, kernel in enumerate(KERNELS):
        for (source, target), weight in np.ndenumerate(kernel):
            edge = edges[f"u{i}_{source}->u{i + 1}_{target}"]
            path = edge.find(".//{*}path")
            assert path.get("stroke") == (style.POSITIVE if weight >= 0 else style.NEGATIVE)
            assert (
                edge.find(".//{*}a").get("{http://www.w3.org/1999/xlink}title") == f"{weight:+.4g}"
            )
            widths[abs(weight)] = float(path.get("stroke-width", 1))
    assert sorted(widths, key=widths.get) == sorted(widths)


def test_options_choose_what_is_shown():
    strong = {"u0_0->u1_0", "u0_1->u1_0", "u0_2->u1_1", "u1_0->u2_1", "u1_1->u2_0"}
    assert drawn("edge", threshold=0.5).keys() == strong
    assert drawn("edge", threshold=0.5, output='"', **LABELS).keys() == {"u0_2->u1_1", "u1_1->u2_0"}
    assert drawn("node", threshold=1, prune=True).keys() == {"u0_0", "u0_1", "u1_0", "u2_0", "u2_1"}
    assert drawn("node", values=True)["value_u1_0_u2_1"].findtext(".//{*}text") == "-3.00"
    plain = drawn("edge", weights=False).values()
    assert {edge.find(".//{*}path").get("stroke") for edge in plain} == {"#999999"}
    model = mlp(KERNELS)
    model.layers[1].bias.assign([0.0, -4.0])
    assert drawn("edge", model, threshold=0.5, biases=True).keys() == strong | {"u1_bias->u2_1"}


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_the_suffix_sets_the_format(tmp_path, suffix, start):
    gx.draw_dense(mlp(KERNELS), tmp_path / f"weights.{suffix}")
    assert (tmp_path / f"weights.{suffix}").read_bytes().startswith(start)


def test_the_pydot_graph_is_the_picture_and_can_be_changed():
    picture = gx.draw_dense(mlp(KERNELS), values=True)
    before = picture.to_svg()
    assert (len(picture.graph.get_edges()), picture.to_svg()) == (10, before)
    picture.graph.del_edge("u0_0", "u1_0")
    assert picture.to_svg().count('class="edge"') == 9


def test_a_wide_model_keeps_its_strongest_and_says_so():
    model = mlp([np.full(shape, 0.01) for shape in ((784, 512), (512, 512), (512, 10))])
    for layer, at in zip(model.layers, ((700, 400), (400, 300), (300, 9)), strict=True):
        layer.kernel.value[at].assign(5)
    edges = drawn("edge", model)
    assert {"u0_700->u1_400", "u1_400->u2_300", "u2_300->u3_9"} < edges.keys()
    assert len(edges) == 300
    assert "1,748 of 1,818 units and 668,372 of 668,672 edges" in gx.draw_dense(model).to_svg()


def test_normalisation_is_folded_in():
    inner = keras.Sequential([layers.Dense(4), layers.BatchNormalization(), layers.ReLU()])
    x = keras.Input((3,))
    h = layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])(layers.Rescaling(2, 1)(x))
    h = layers.BatchNormalization()(layers.Dropout(0.5)(inner(h)))
    model = keras.Model(x, layers.Dense(2)(keras.ops.tanh(layers.Dense(5, use_bias=False)(h))))
    rng = np.random.default_rng(0)
    model.set_weights([rng.uniform(0.2, 1, w.shape) for w in model.get_weights()])
    stack, rows = DenseStack.of(model, None, None, None), rng.normal(size=(6, 3))
    h = rows
    for kernel, bias, then in zip(
        stack.kernels, stack.biases, (keras.ops.relu, np.tanh, np.array), strict=True
    ):
        h = np.array(then(h @ kernel + bias))
    assert_allclose(h, model(rows), atol=1e-5)


def test_layer_normalisation_is_folded_but_for_each_example_s_spread():
    model = keras.Sequential(
        [keras.Input((3,)), layers.LayerNormalization(epsilon=0), layers.Dense(2)]
    )
    model.layers[0].gamma.assign([1.0, 2, 3])
    stack, rows = DenseStack.of(model, None, None, None), np.array([[1.0, 5, 2]])
    assert_allclose(rows @ stack.kernels[0] / rows.std(), model(rows), atol=1e-5)
    assert "own spread" in gx.draw_dense(model).to_svg()


def test_other_models_are_refused_by_layer_name():
    x = keras.Input((3,))
    branched = keras.Model(x, layers.Add(name="merge")([x, layers.Dense(3)(x)]))
    tail = [layers.Conv1D(2, 1, name="conv"), layers.Flatten(), layers.Dense(2, name="head")]
    convolutional = keras.Sequential([keras.Input((3, 1)), *tail])
    unbuilt = keras.Sequential([layers.Dense(2)], name="bare")
    for model, message in (
        (branched, "'merge'"),
        (convolutional, "'conv'"),
        (unbuilt, "'bare' is not"),
    ):
        with pytest.raises(ValueError, match=message):
            gx.draw_dense(model)
    assert len(drawn("edge", convolutional, layers=["head"])) == 12
    with pytest.raises(ValueError, match="1 for 3 inputs"):
        gx.draw_dense(mlp(KERNELS), input_labels=["a"])


@given(st.lists(st.integers(1, 5), min_size=2, max_size=4), st.integers(1, 12))
def test_the_strongest_paths_are_those_of_a_full_search(sizes, top):
    rng = np.random.default_rng(top)
    kernels = [rng.normal(size=shape) for shape in itertools.pairwise(sizes)]
    every = {
        path: np.prod([k[at] for k, at in zip(kernels, itertools.pairwise(path), strict=True)])
        for path in np.ndindex(*sizes)
    }
    result = gx.weight_paths(mlp(kernels), top=top)
    best = sorted(every, key=lambda path: -abs(every[path]))[:top]
    assert list(result.paths.iloc[:, :-1].itertuples(index=False, name=None)) == best
    assert_allclose(result.paths.weight, [every[path] for path in best], 1e-5)
    total = sum(weight for path, weight in every.items() if path[0] == path[-1] == 0)
    assert result.effects.iloc[0, 0] == pytest.approx(total, abs=1e-5)


def test_real_rows_show_which_units_are_active():
    # The second hidden unit is never active on positive inputs.
    model = mlp([[[1.0, -1.0], [2.0, -1.0]], [[1.0], [-5.0]]])
    result = gx.weight_paths(model, np.random.default_rng(0).uniform(1, 2, (30, 2)))
    assert_allclose(result.effects, [[6], [7]])
    assert_allclose(result.gradients, [[1], [2]], atol=1e-5)
    assert [axes.get_title() for axes in result.draw().axes[:2]] == [
        "By the weights",
        "By integrated gradients",
    ]
